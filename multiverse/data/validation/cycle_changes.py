"""Detection of changes between cycles that a trend would count as a change in ability."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from multiverse.arrays import IntArray
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED, Cycle, Items
from multiverse.notices import Notice, format_group_names

_MISSING_CODES = frozendict({"omitted": OMITTED, "not reached": NOT_REACHED})
# A code that is at least this frequent in one cycle is not absent from another by chance, and matters.
_MIN_CODE_SHARE, _MIN_CODE_COUNT = 0.002, 20


def check_mode_changes(cycles: Sequence[Cycle], modes: Sequence[frozenset[str]]) -> Iterator[Notice]:
    """Yield a notice for each change of test mode. `modes[cycle]` is empty if the mode is unknown."""
    known = [(cycle, cycle_modes) for cycle, cycle_modes in zip(cycles, modes, strict=True) if cycle_modes]
    for (earlier, earlier_modes), (later, later_modes) in pairwise(known):
        if earlier_modes != later_modes:
            yield Notice(
                f"The test mode changes from {' and '.join(sorted(earlier_modes))} in {earlier.name} to "
                f"{' and '.join(sorted(later_modes))} in {later.name}.",
                "serious",
                "Any effect of the mode on the link items counts as a trend, and is in no reported error.",
                groups=_list_groups(earlier, later),
            )


def check_missing_code_changes(cycles: Sequence[Cycle], items: Items) -> Iterator[Notice]:
    """Yield a notice for each missing code that the link items of one cycle have and another cycle lacks."""
    counts = [_count_codes(cycle) for cycle in cycles]
    for earlier, later in combinations(range(len(cycles)), 2):
        link_items = np.intersect1d(cycles[earlier].items, cycles[later].items)
        for index, other_index in ((earlier, later), (later, earlier)):
            cycle, other = cycles[index], cycles[other_index]
            *code_counts, response_count = counts[index][:, np.isin(cycle.items, link_items)].sum(axis=1)
            for code_index, label in enumerate(_MISSING_CODES):
                count = code_counts[code_index]
                is_frequent = count >= max(_MIN_CODE_COUNT, _MIN_CODE_SHARE * response_count)
                if is_frequent and not counts[other_index][code_index].any():
                    yield Notice(
                        f"The missing codes differ between cycles: {count / response_count:.1%} of the "
                        f"responses to the link items are {label} in {cycle.name}, and none in {other.name}. "
                        f"Check `codes`, and whether {other.name} stores them as wrong or as empty.",
                        "serious",
                        "Trends are biased in the universes that score these responses differently in the "
                        "two cycles.",
                        groups=_list_groups(cycle, other),
                        items=tuple(items.names[item] for item in link_items),
                    )


def _count_codes(cycle: Cycle) -> IntArray:
    """Return [kind, item]: the count of each of `_MISSING_CODES`, and then of administered responses."""
    return np.array(
        [
            [
                *(np.count_nonzero(responses == code) for code in _MISSING_CODES.values()),
                np.count_nonzero(responses != NOT_ADMINISTERED),
            ]
            for responses in cycle.responses
        ]
    ).T


def _list_groups(*cycles: Cycle) -> tuple[str, ...]:
    return tuple(group for cycle in cycles for group in format_group_names(cycle.countries, cycle.name))
