"""Matching of bundles to the universes of a grid, and the addition of those that the spec requests."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from multiverse.errors import SpecError
from multiverse.spec.choice_parser import OptionEntry, parse_choices
from multiverse.spec.grid.bundles import Bundle
from multiverse.spec.grid.space import GridAxis, GridSpace
from multiverse.spec.grid.universe_ids import compute_universe_id
from multiverse.spec.grid.universes import BundleMatch, Universe
from multiverse.spec.loading import Spec
from multiverse.spec.option_parameters import format_label
from multiverse.spec.options import Catalog, GridRules, Option
from multiverse.spec.problems import ProblemCollector


def match_bundles(
    spec: Spec,
    catalog: Catalog,
    space: GridSpace,
    universes: Sequence[Universe],
    bundles: Mapping[str, Bundle],
) -> tuple[tuple[BundleMatch, ...], tuple[Universe, ...]]:
    """Return the bundles that are run, and the universes to add for those that `universes` lack.

    A universe matches a bundle if they differ only in options that are inactive or identical on these data.
    """
    problems = ProblemCollector(spec.source_map)
    existing_ids = {universe.id for universe in universes}
    matches = []
    added_universes = {}
    for name, bundle in bundles.items():
        is_requested = name in spec.bundles
        entries_by_choice = parse_choices(dict(bundle.options), catalog, problems)
        try:
            universe = _build_bundle_universe(space, entries_by_choice)
        except SpecError as error:
            if is_requested:
                problems.add(
                    ("bundles",), *(f"'{name}' cannot be run: {reason}" for reason in error.problems)
                )
            continue
        if universe.id not in existing_ids:
            if not is_requested:
                continue
            added_universes[universe.id] = universe
        inactive_choices = space.rules.find_inactive_choices(universe.options)
        options_text = "; ".join(
            _describe_option(choice, entries[0], universe.options[choice])
            for choice, entries in entries_by_choice.items()
            if choice not in inactive_choices
        )
        matches.append(BundleMatch(name, bundle.title, universe.id, False, options_text, bundle.caveat))
    problems.raise_if_any()
    flagged_matches = tuple(replace(match, added=match.universe in added_universes) for match in matches)
    return flagged_matches, tuple(added_universes.values())


def _describe_option(choice: str, entry: OptionEntry, actual_option: Option) -> str:
    suffix = "" if actual_option == entry.option else f" (on these data, {format_label(actual_option)})"
    return f"{choice}: {entry.label}{suffix}"


def _build_bundle_universe(
    space: GridSpace, entries_by_choice: Mapping[str, Sequence[OptionEntry]]
) -> Universe:
    """Build a bundle's universe, using the grid's option wherever it lists an equivalent one."""
    rules = space.rules
    options = dict(space.defaults)
    for choice, entries in entries_by_choice.items():
        options[choice] = rules.get_effective_option(rules.expand_option(entries[0].option)[0])
    labels = {}
    for axis in space.axes:
        options[axis.choice], labels[axis.choice] = _find_equivalent_option(axis, options[axis.choice], rules)
    inactive_choices = rules.find_inactive_choices(options)
    options |= {choice: space.defaults[choice] for choice in inactive_choices if choice in options}
    reason = rules.find_incompatibility(options)
    if reason:
        raise SpecError(f"{reason}.")
    labels |= dict.fromkeys(labels.keys() & inactive_choices.keys(), "")
    active_options = {choice: option for choice, option in options.items() if choice not in inactive_choices}
    return Universe(compute_universe_id(active_options, space.id_baselines), options, labels)


def _find_equivalent_option(axis: GridAxis, option: Option, rules: GridRules) -> tuple[Option, str]:
    """Return the first option on `axis` with the same effective option, or else `option`, with its label."""
    effective_option = rules.get_effective_option(option)
    for candidate, grid_option in zip(axis.options, axis.grid_options, strict=True):
        if rules.get_effective_option(candidate) == effective_option:
            return candidate, grid_option.label
    return option, format_label(option)
