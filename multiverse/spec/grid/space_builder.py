"""Construction of a `GridSpace` from a spec and the rules of its data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.errors import SpecError
from multiverse.notices import Notice
from multiverse.spec.choice_parser import (
    OptionEntry,
    OptionExpression,
    check_duplicates,
    create_default_entry,
)
from multiverse.spec.grid.space import MAX_SCANNED_CELLS, GridAxis, GridSpace, OptionIndices
from multiverse.spec.grid.universes import GridOption, UntestedOption, compute_weight_factors
from multiverse.spec.loading import Spec
from multiverse.spec.option_parameters import format_label, list_changed_parameters
from multiverse.spec.options import Catalog, GridRules
from multiverse.spec.problems import ProblemCollector
from multiverse.spec.selectors import Selector

type EntriesByChoice = Mapping[str, Sequence[OptionEntry]]


def build_grid_space(spec: Spec, catalog: Catalog, rules: GridRules) -> GridSpace:
    """Expand shorthands, resolve the selectors, and drop options that the data make identical."""
    problems = ProblemCollector(spec.source_map)
    default_entries = {name: (create_default_entry(choice),) for name, choice in catalog.items()}
    expanded = {name: _expand_entries(entries, rules, problems) for name, entries in spec.choices.items()}
    all_entries: EntriesByChoice = {**default_entries, **expanded}
    for selector in spec.selectors:
        if all_entries[selector.choice]:
            selector.check_matches(all_entries[selector.choice], problems)
    problems.raise_if_any()

    reference_indices = {
        selector.choice: _find_best_match(selector, all_entries[selector.choice])
        for selector in spec.selectors.reference
    }
    retained: dict[str, list[OptionEntry]] = {}
    dropped_options = []
    reference_cell = []
    for name, entries in expanded.items():
        representatives = _find_representatives(entries, rules)
        retained[name] = []
        for entry, representative in zip(entries, representatives, strict=True):
            if entry is representative:
                retained[name].append(entry)
            else:
                reason = f"on these data it is identical to {representative.label}"
                dropped_options.append(UntestedOption(name, entry.label, reason))
        reference_cell.append(retained[name].index(representatives[reference_indices.get(name, 0)]))

    space = GridSpace(
        axes=tuple(
            GridAxis(name, _build_grid_options(entries), tuple(entry.option for entry in entries))
            for name, entries in retained.items()
        ),
        defaults={name: entries[0].option for name, entries in default_entries.items()},
        id_baselines={name: choice.id_baseline for name, choice in catalog.items()},
        rules=rules,
        exclusion_masks=tuple(_build_exclusion_masks(rule, retained) for rule in spec.selectors.exclusions),
        reference_cell=tuple(reference_cell),
        declared_weights=_resolve_declared_weights(spec, retained, problems),
        dropped_options=tuple(dropped_options),
        notices=tuple(_describe_unused_weights(spec, all_entries, retained)),
    )
    space = _resolve_reference(space, bool(spec.selectors.reference), problems)
    problems.raise_if_any()
    return space


def _expand_entries(
    entries: Sequence[OptionEntry], rules: GridRules, problems: ProblemCollector
) -> tuple[OptionEntry, ...]:
    """Replace each shorthand with its options. Returns an empty tuple if there is any problem."""
    initial_problem_count = problems.count
    expanded = []
    for entry in entries:
        try:
            options = rules.expand_option(entry.option)
        except SpecError as error:
            problems.add(entry.key, *error.problems)
            continue
        if not options:
            problems.add(entry.key, f"'{entry.label}' expands to no option on these data.")
        expanded += [
            entry
            if option == entry.option
            else OptionEntry(option, format_label(option), entry.option, entry.key)
            for option in options
        ]
    check_duplicates(expanded, problems)
    return tuple(expanded) if problems.count == initial_problem_count else ()


def _find_representatives(entries: Sequence[OptionEntry], rules: GridRules) -> list[OptionEntry]:
    """Return the entry that is run for each entry.

    Entries with the same effective option are represented by the one that equals it, or else by the first.
    """
    pairs = [(entry, rules.get_effective_option(entry.option)) for entry in entries]
    representatives = {option: entry for entry, option in pairs if entry.option == option}
    return [representatives.setdefault(option, entry) for entry, option in pairs]


def _find_best_match(selector: Selector, entries: Sequence[OptionEntry]) -> int:
    """Return the index of the first match, preferring one that changes only the selector's parameters."""
    indices = selector.find_matches(entries)
    pattern = selector.pattern
    if isinstance(pattern, OptionExpression) and pattern.alternatives:
        for index in indices:
            if set(list_changed_parameters(entries[index].option)) <= set(pattern.alternatives):
                return index
    return indices[0]


def _build_grid_options(entries: Sequence[OptionEntry]) -> tuple[GridOption, ...]:
    return tuple(GridOption(entry.label, entry.source_option.name) for entry in entries)


def _build_exclusion_masks(rule: Sequence[Selector], retained: EntriesByChoice) -> tuple[BoolArray, ...]:
    """Return, for each axis, the mask of the options that `rule` selects.

    An unlisted choice needs no mask: it has only its default, which any validated selector matches.
    """
    masks = []
    for name, entries in retained.items():
        selectors = [selector for selector in rule if selector.choice == name]
        mask = np.full(len(entries), not selectors)
        for selector in selectors:
            mask[selector.find_matches(entries)] = True
        masks.append(mask)
    return tuple(masks)


def _resolve_declared_weights(
    spec: Spec, retained: EntriesByChoice, problems: ProblemCollector
) -> dict[str, dict[str, float]] | None:
    """Return factors by choice and label, such that the options of one selector share its weight."""
    if spec.selectors.declared_weights is None:
        return None
    factors_by_choice: dict[str, dict[str, float]] = {}
    for selector, weight in spec.selectors.declared_weights:
        entries = retained.get(selector.choice, ())
        selector_factors = compute_weight_factors(
            _build_grid_options(entries), selector.find_matches(entries), weight
        )
        for option_label, factor in selector_factors.items():
            factors = factors_by_choice.setdefault(selector.choice, {})
            if option_label in factors:
                problems.add(selector.key, f"'{option_label}' already has a weight. Declare only one.")
            factors[option_label] = factor
    for name, factors in factors_by_choice.items():
        if len(factors) == len(retained[name]) and not any(factors.values()):
            problems.add(("weighting", "declared", name), "every option that is run has weight 0.")
    return factors_by_choice


def _describe_unused_weights(
    spec: Spec, all_entries: EntriesByChoice, retained: EntriesByChoice
) -> Iterator[Notice]:
    """Yield a notice for each option of a declared weight whose selector matches only dropped options."""
    for selector, _ in spec.selectors.declared_weights or ():
        if selector.choice not in retained or selector.find_matches(retained[selector.choice]):
            continue
        entries = all_entries[selector.choice]
        for index in selector.find_matches(entries):
            yield Notice(
                f"The weight declared for '{selector.choice}: {entries[index].label}' is not used, "
                "because on these data that option is identical to another, and is not run.",
                "warning",
                "The option that it equals keeps its own declared weight only.",
            )


def _resolve_reference(space: GridSpace, is_explicit: bool, problems: ProblemCollector) -> GridSpace:
    """Validate the reference cell. An implicit one that is incompatible moves to the first valid cell."""
    if not space.allowed_cell_count:
        problems.add(("exclude",), "every cell of the grid is excluded.")
        return space
    reference_text = space.format_cell(space.reference_cell)
    if not space.compute_allowed_mask(np.array([space.reference_cell], dtype=int))[0]:
        problems.add(
            ("reference" if is_explicit else "exclude",),
            f"the reference universe ({reference_text}) is excluded. Name another under `reference`.",
        )
        return space
    reason = space.find_incompatibility(space.mask_inactive(space.reference_cell))
    if not reason:
        return space
    if is_explicit:
        problems.add(
            ("reference",),
            f"the reference universe ({reference_text}) has incompatible options: {reason}. Name another.",
        )
        return space
    valid_cell = _find_first_valid_cell(space)
    if valid_cell is None:
        problems.add(
            ("choices",), f"no cell of the grid can be run. In the first ({reference_text}), {reason}."
        )
        return space
    notice = Notice(
        f"The reference is ({space.format_cell(valid_cell)}), because with the first options {reason}.",
        "info",
        "The reference values come from that universe.",
    )
    return replace(space, reference_cell=valid_cell, notices=(*space.notices, notice))


def _find_first_valid_cell(space: GridSpace) -> OptionIndices | None:
    """Search the first `MAX_SCANNED_CELLS` cells in grid order, and then as many random ones."""
    leading_cells = islice(product(*map(range, space.shape)), MAX_SCANNED_CELLS)
    random_cells = sorted(map(tuple, space.draw_uniform_cells().tolist()))
    candidates = np.array([*leading_cells, *random_cells], dtype=np.int32)
    for row in space.remove_excluded(candidates):
        cell = tuple(row.tolist())
        if not space.find_incompatibility(space.mask_inactive(cell)):
            return cell
    return None
