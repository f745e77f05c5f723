"""Parsing of the `choices:` section into labeled options."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from multiverse.errors import MultiverseError
from multiverse.spec.option_parameters import OptionParameter, format_label, get_parameters
from multiverse.spec.options import Catalog, Choice, Option, SelectionOption
from multiverse.spec.problems import KeyPath, ProblemCollector
from multiverse.spec.schema.base import StringList
from multiverse.spec.schema.validation import describe_value, format_unknown_name, validate_value
from multiverse.spec.yaml_parser import list_entries

MAX_OPTIONS = 2_000


@dataclass(frozen=True)
class OptionEntry:
    """An option that a spec lists, with its label.

    `source_option` is what the spec has at `key`: the option itself, or the shorthand that expanded to it.
    """

    option: Option
    label: str
    source_option: Option
    key: KeyPath


@dataclass(frozen=True)
class OptionExpression:
    """A parsed `name` or `name: parameters`, with the alternative values of each parameter that it sets."""

    option_type: type[Option]
    alternatives: Mapping[str, tuple[Any, ...]]

    @property
    def option_count(self) -> int:
        return prod(map(len, self.alternatives.values()))


def parse_choices(
    section: Any, catalog: Catalog, problems: ProblemCollector
) -> dict[str, tuple[OptionEntry, ...]]:
    """Return the options of each listed choice. A choice with any problem gets an empty tuple."""
    values_by_choice = validate_choice_names(section, ("choices",), catalog, problems)
    return {name: _parse_options(value, catalog[name], problems) for name, value in values_by_choice.items()}


def _parse_options(value: Any, choice: Choice, problems: ProblemCollector) -> tuple[OptionEntry, ...]:
    key = ("choices", choice.name)
    initial_problem_count = problems.count
    if value in (None, []):
        problems.add(key, "list at least one option, or remove the choice.")
    entries: list[OptionEntry] = []
    for element, element_key in list_entries(value or [], key):
        expression = parse_option_expression(element, element_key, choice, problems)
        if expression is None:
            continue
        if len(entries) + expression.option_count > MAX_OPTIONS:
            problems.add(key, f"a choice may list at most {MAX_OPTIONS:,} options.")
            break
        entries += expand_expression(expression, element_key, problems)
    if not entries and problems.count == initial_problem_count:
        problems.add(key, f"expected a list of options, but found {describe_value(value)}.")
    check_duplicates(entries, problems)
    return tuple(entries) if problems.count == initial_problem_count else ()


def validate_choice_names(
    section: Any, key: KeyPath, catalog: Catalog, problems: ProblemCollector
) -> dict[str, Any]:
    """Return the entries of the mapping `section` whose keys are choices, and report the other keys."""
    if not isinstance(section, dict):
        problems.add(key, f"expected a mapping from choices to options, but found {describe_value(section)}.")
        return {}
    for name in section:
        if name not in catalog:
            problems.add((*key, name), format_unknown_name("choice", name, catalog))
    return {name: value for name, value in section.items() if name in catalog}


def check_duplicates(entries: Iterable[OptionEntry], problems: ProblemCollector) -> None:
    """Report each entry that has the option or the label of an earlier one."""
    first_entries: dict[Option | str, OptionEntry] = {}
    for entry in entries:
        original = first_entries.get(entry.option) or first_entries.get(entry.label)
        if original:
            problems.add(entry.key, f"'{entry.label}' is already listed, as '{original.label}'. Keep one.")
        first_entries[entry.option] = first_entries[entry.label] = original or entry


def parse_option_expression(
    value: Any, key: KeyPath, choice: Choice, problems: ProblemCollector, noun: str = "option"
) -> OptionExpression | None:
    """Parse `name` or `{name: parameters}`, or return None if it is invalid. Messages call it a `noun`."""
    if isinstance(value, dict) and len(value) == 1:
        ((name, arguments),) = value.items()
    elif isinstance(value, str):
        name, arguments = value, None
    else:
        actual = f"a mapping with {len(value)} keys" if isinstance(value, dict) else describe_value(value)
        problems.add(key, f"expected `name` or `name: {{parameter: value}}` for each {noun}, not {actual}.")
        return None
    option_types = {option_type.name: option_type for option_type in choice.option_types}
    if name not in option_types:
        problems.add(key, format_unknown_name(noun, name, option_types))
        return None
    option_type = option_types[name]
    parse_arguments = _parse_conditions if issubclass(option_type, SelectionOption) else _parse_parameters
    alternatives = parse_arguments(option_type, arguments, (*key, name), problems)
    return None if alternatives is None else OptionExpression(option_type, alternatives)


def _parse_conditions(
    option_type: type[Option], arguments: Any, key: KeyPath, problems: ProblemCollector
) -> dict[str, Any] | None:
    if not isinstance(arguments, dict) or not arguments or [] in arguments.values():
        problems.add(key, f"write `{option_type.name}: {{COLUMN: VALUE}}`, with a column of the item table.")
        return None
    values_by_column = {
        column: validate_value(StringList, values, (*key, column), problems)
        for column, values in arguments.items()
    }
    if None in values_by_column.values():
        return None
    conditions = tuple(
        (str(column), tuple(sorted(set(values_by_column[column])))) for column in sorted(values_by_column)
    )
    return {"conditions": (conditions,)}


def _parse_parameters(
    option_type: type[Option], arguments: Any, key: KeyPath, problems: ProblemCollector
) -> dict[str, Any] | None:
    if arguments is None:
        return {}
    definitions = get_parameters(option_type)
    if not definitions and arguments != {}:
        problems.add(key, f"'{option_type.name}' takes no parameters.")
        return None
    if not isinstance(arguments, dict):
        if len(definitions) > 1:
            first_name = next(iter(definitions))
            problems.add(key, f"name the parameter, as in `{option_type.name}: {{{first_name}: ...}}`.")
            return None
        arguments = dict.fromkeys(definitions, arguments)
    alternatives: dict[str, Any] = {}
    for name, value in arguments.items():
        if name in definitions:
            alternatives[name] = _parse_alternatives(definitions[name], value, (*key, name), problems)
        else:
            problems.add((*key, name), format_unknown_name("parameter", name, definitions))
    is_valid = len(alternatives) == len(arguments) and all(alternatives.values())
    return alternatives if is_valid else None


def _parse_alternatives(
    parameter: OptionParameter, value: Any, key: KeyPath, problems: ProblemCollector
) -> tuple[Any, ...]:
    """Return the values of `parameter` that each give one option, or an empty tuple if any is invalid."""
    if value in (None, []):
        problems.add(key, "give a value, or remove the parameter.")
        return ()
    elements = list_entries(value, key)
    if parameter.is_set_valued:
        members = validate_value(parameter.annotation, [element for element, _ in elements], key, problems)
        return () if members is None else (tuple(sorted(set(members))),)
    alternatives = tuple(
        validate_value(parameter.annotation, element, element_key, problems)
        for element, element_key in elements
    )
    return () if None in alternatives else alternatives


def expand_expression(
    expression: OptionExpression, key: KeyPath, problems: ProblemCollector
) -> list[OptionEntry]:
    """Instantiate one option for each combination of the expression's parameter values."""
    option_type, alternatives = expression.option_type, expression.alternatives
    name = option_type.name
    for parameter in get_parameters(option_type).values():
        if parameter.is_required and parameter.name not in alternatives:
            problems.add(key, f"'{name}' needs a value: write `{name}: {{{parameter.name}: ...}}`.")
            return []
    entries = []
    for values in product(*alternatives.values()):
        try:
            option = option_type(**dict(zip(alternatives, values, strict=True)))
        except (ValueError, MultiverseError) as error:
            problems.add((*key, name), str(error))
        else:
            labeled_parameters = None if isinstance(option, SelectionOption) else alternatives
            entries.append(OptionEntry(option, format_label(option, labeled_parameters), option, key))
    return entries


def create_default_entry(choice: Choice) -> OptionEntry:
    """Create the entry that applies when a spec does not list `choice`."""
    option = choice.option_types[0]()
    return OptionEntry(option, option.name, option, ("choices",))
