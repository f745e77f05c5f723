"""The treatment of items that duplicate others: a preset excludes them, and a list of items is rejected."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from multiverse.data.preparation.conversion import normalize_name
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.validation.dependence import find_dependencies
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice

_MAX_LISTED_ITEMS = 200


class _DependentSet(NamedTuple):
    reason: str
    normalized_names: set[str]
    redundant_names: list[str]


def exclude_redundant_items(
    raw_cycles: Sequence[RawCycle],
    retained_items: Sequence[dict[str, int]],
    notices: list[Notice],
    is_exclusion_allowed: bool,
) -> dict[str, str]:
    """Remove the redundant items from `retained_items`, and return the reason for each by item name.

    `retained_items` holds each cycle's row indices by normalized item name. Unless `is_exclusion_allowed`,
    redundant items raise `DataError` in a cycle whose spec lists its `items`.
    """
    reasons: dict[str, str] = {}
    problems = []
    known_sets: list[_DependentSet] = []
    for raw_cycle, raw_indices in zip(raw_cycles, retained_items, strict=True):
        # Repeat the earlier cycles' exclusions, so that the same copy remains as the link item.
        cycle_sets = [entry for entry in known_sets if entry.normalized_names <= raw_indices.keys()]
        _remove_items(raw_indices, cycle_sets)
        new_sets = _find_dependent_sets(raw_cycle, raw_indices)
        _remove_items(raw_indices, new_sets)
        known_sets += new_sets
        cycle_reasons = {name: reason for reason, _, names in cycle_sets + new_sets for name in names}
        if not cycle_reasons:
            continue
        reasons |= cycle_reasons
        explanation = format_list((f"({reason})" for reason in dict.fromkeys(cycle_reasons.values())), 30)
        item_names = format_list(cycle_reasons, _MAX_LISTED_ITEMS)
        if is_exclusion_allowed or raw_cycle.spec.items is None:
            notices.append(
                Notice(
                    f"Left out{raw_cycle.location}, because other items hold the same responses: "
                    f"{item_names} "
                    f"{explanation}.",
                    "info",
                    "These responses count once.",
                    items=tuple(cycle_reasons),
                )
            )
        else:
            problems.append(
                f"Some items{raw_cycle.location} are perfectly dependent after scoring, so their responses "
                f"would count twice: {explanation}. Remove {item_names} from `items`, or set their `scaled` "
                "to no in the item table."
            )
    if problems:
        raise DataError(*problems)
    return reasons


def _find_dependent_sets(raw_cycle: RawCycle, raw_indices: Mapping[str, int]) -> list[_DependentSet]:
    indices = list(raw_indices.values())
    names = [raw_cycle.items[index]["item"] for index in indices]
    responses = raw_cycle.responses if len(indices) == len(raw_cycle.items) else raw_cycle.responses[indices]
    return [
        _DependentSet(
            dependency.describe(names),
            {normalize_name(names[index]) for index in (dependency.item, *dependency.predictors)},
            [names[index] for index in dependency.redundant_items],
        )
        for dependency in find_dependencies(responses)
    ]


def _remove_items(raw_indices: dict[str, int], dependent_sets: Sequence[_DependentSet]) -> None:
    for _, _, names in dependent_sets:
        for name in names:
            raw_indices.pop(normalize_name(name), None)
