"""Selectors, with which `exclude`, `reference` and `weighting` refer to the listed options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Interval

from multiverse.errors import format_list, suggest_name
from multiverse.spec.choice_parser import (
    OptionEntry,
    OptionExpression,
    parse_option_expression,
    validate_choice_names,
)
from multiverse.spec.options import Catalog, Choice, Option
from multiverse.spec.problems import KeyPath, ProblemCollector
from multiverse.spec.schema.validation import describe_value, validate_value
from multiverse.spec.yaml_parser import MappingKey, list_entries

MAX_EXCLUSIONS = 1_000

DeclaredWeight = Annotated[float, Interval(ge=0, le=1e9)]


@dataclass(frozen=True)
class Selector:
    """A reference to options of one choice. `pattern` is a name, a label or `name: {parameter: value}`."""

    choice: str
    pattern: str | OptionExpression
    key: KeyPath

    def find_matches(self, entries: Sequence[OptionEntry]) -> list[int]:
        """Return the indices of the matching entries. A parameter not in the pattern matches any value."""

        def find_indices(predicate: Callable[[OptionEntry], bool]) -> list[int]:
            return [index for index, entry in enumerate(entries) if predicate(entry)]

        pattern = self.pattern
        if isinstance(pattern, OptionExpression):
            return find_indices(
                lambda entry: _is_match(pattern, entry.option) or _is_match(pattern, entry.source_option)
            )
        # `without` matches the expansions of `each_without` only if no option is written as `without`.
        return (
            find_indices(lambda entry: entry.source_option.name == pattern)
            or find_indices(lambda entry: entry.option.name == pattern)
            or find_indices(lambda entry: entry.label == pattern)
            or find_indices(lambda entry: _remove_spaces(entry.label) == _remove_spaces(pattern))
        )

    def check_matches(self, entries: Sequence[OptionEntry], problems: ProblemCollector) -> None:
        """Report a problem if the selector matches none of `entries`."""
        if self.find_matches(entries):
            return
        labels = [entry.label for entry in entries]
        hint = f"The grid has: {format_list(labels)}."
        if isinstance(self.pattern, OptionExpression):
            problems.add(
                self.key, f"no listed '{self.pattern.option_type.name}' has these parameters. {hint}"
            )
            return
        suggestion = suggest_name(self.pattern, [*labels, *(entry.source_option.name for entry in entries)])
        if suggestion.endswith("?"):
            hint = f"{hint} {suggestion}"
        problems.add(self.key, f"'{self.pattern}' matches no option. {hint}")


def _is_match(expression: OptionExpression, option: Option) -> bool:
    return type(option) is expression.option_type and all(
        getattr(option, name) in values for name, values in expression.alternatives.items()
    )


def _remove_spaces(text: str) -> str:
    return text.replace(" ", "")


@dataclass(frozen=True)
class SpecSelectors:
    """All selectors of a spec.

    A rule in `exclusions` excludes a cell if it selects the cell's option for every choice that it names.
    """

    exclusions: tuple[tuple[Selector, ...], ...]
    reference: tuple[Selector, ...]
    declared_weights: tuple[tuple[Selector, float], ...] | None

    def __iter__(self) -> Iterator[Selector]:
        for rule in self.exclusions:
            yield from rule
        yield from self.reference
        yield from (selector for selector, _ in self.declared_weights or ())


def parse_selectors(tree: Mapping[str, Any], catalog: Catalog, problems: ProblemCollector) -> SpecSelectors:
    """Parse the `exclude`, `reference` and `weighting.declared` sections of a spec."""
    rules = list_entries(tree.get("exclude", []), ("exclude",))
    if len(rules) > MAX_EXCLUSIONS:
        problems.add(("exclude",), f"a spec may have at most {MAX_EXCLUSIONS:,} exclusions.")
        rules = []
    for rule, key in rules:
        if rule == {}:
            problems.add(key, "an empty rule would exclude every cell.")
    exclusions = tuple(_parse_selector_mapping(rule, key, catalog, problems) for rule, key in rules)

    reference = _parse_selector_mapping(tree.get("reference", {}), ("reference",), catalog, problems)
    for selector in reference:
        if selector.key[-1] not in (0, selector.choice):
            problems.add(selector.key, "the reference has one option for each choice.")

    weighting = tree.get("weighting")
    declared = weighting.get("declared") if isinstance(weighting, dict) else None
    declared_weights = None if declared is None else _parse_declared_weights(declared, catalog, problems)
    return SpecSelectors(exclusions, reference, declared_weights)


def _parse_selector_mapping(
    section: Any, key: KeyPath, catalog: Catalog, problems: ProblemCollector
) -> tuple[Selector, ...]:
    """Parse a mapping from choices to one or more selectors."""
    selectors = []
    for name, value in validate_choice_names(section, key, catalog, problems).items():
        if value == []:
            problems.add((*key, name), "the list is empty.")
        for element, element_key in list_entries(value, (*key, name)):
            selectors.append(_parse_selector(element, element_key, catalog[name], problems))
    return tuple(filter(None, selectors))


def _parse_selector(value: Any, key: KeyPath, choice: Choice, problems: ProblemCollector) -> Selector | None:
    value = value.tree if isinstance(value, MappingKey) else value
    pattern = value if isinstance(value, str) else parse_option_expression(value, key, choice, problems)
    return None if pattern is None else Selector(choice.name, pattern, key)


def _parse_declared_weights(
    section: Any, catalog: Catalog, problems: ProblemCollector
) -> tuple[tuple[Selector, float], ...]:
    weighted_selectors = []
    for name, weights in validate_choice_names(section, ("weighting", "declared"), catalog, problems).items():
        key = ("weighting", "declared", name)
        if not isinstance(weights, dict):
            actual = describe_value(weights)
            problems.add(key, f"expected a mapping from options to weights, but found {actual}.")
            continue
        for pattern, value in weights.items():
            selector = _parse_selector(pattern, (*key, pattern), catalog[name], problems)
            weight = validate_value(DeclaredWeight, value, (*key, pattern), problems)
            if selector and weight is not None:
                weighted_selectors.append((selector, weight))
    return tuple(weighted_selectors)
