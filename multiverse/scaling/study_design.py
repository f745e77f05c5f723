"""The design of a study, without student data, as used for planning and linking."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components, shortest_path

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.study import NOT_REACHED, OMITTED, Cycle, Items, Study

_NO_PREDECESSOR = -9999  # the sentinel of scipy.sparse.csgraph


@dataclass(frozen=True)
class StudyDesign:
    """The items, cycles and countries of a study, and which kinds of response it has.

    `is_administered`, `has_omitted` and `has_not_reached` are [cycle, item]: whether any student has such a
    response. `has_times` is the same for response times, and `is_rotated` marks items at more than one
    booklet position. `last_positions[cycle]` is 0 if booklet positions are unknown. `is_adaptive[cycle]` says
    that students were routed to items by their responses.
    """

    items: Items
    cycles: tuple[str, ...]
    countries: tuple[tuple[str, ...], ...]
    is_administered: BoolArray
    has_omitted: BoolArray
    has_not_reached: BoolArray
    has_times: BoolArray
    last_positions: tuple[int, ...]
    is_rotated: BoolArray
    is_adaptive: BoolArray

    @cached_property
    def groups(self) -> tuple[tuple[str, str], ...]:
        """(country, cycle), by cycle."""
        return tuple(
            (country, cycle)
            for cycle, countries in zip(self.cycles, self.countries, strict=True)
            for country in countries
        )

    @cached_property
    def cycle_pairs(self) -> dict[tuple[int, int], tuple[str, ...]]:
        """The pairs of cycles that have countries in common, with those countries."""
        common = {
            (earlier, later): tuple(name for name in self.countries[earlier] if name in self.countries[later])
            for earlier, later in combinations(range(len(self.cycles)), 2)
        }
        return {pair: countries for pair, countries in common.items() if countries}

    def get_item_indices(self, item_names: tuple[str, ...]) -> IntArray:
        return np.array([self._item_indices[name] for name in item_names], int)

    def get_units(self, item_mask: BoolArray) -> tuple[str, ...]:
        """Return the sorted units of the masked items."""
        return tuple(sorted({self.items.units[item] for item in np.flatnonzero(item_mask)}))

    def find_cycle_path(self, earlier: int, later: int, item_mask: BoolArray) -> list[int]:
        """Return the shortest cycle path from `earlier` to `later` through shared items; empty if none."""
        is_administered = self.is_administered & item_mask
        cycle_distances = np.abs(np.subtract.outer(*2 * [np.arange(len(self.cycles))]))
        edge_lengths = (is_administered @ is_administered.T) * (1 + 1e-3 * cycle_distances)
        predecessors = shortest_path(edge_lengths, indices=later, return_predecessors=True)[1]
        path = [earlier]
        while path[-1] not in (later, _NO_PREDECESSOR):
            path.append(int(predecessors[path[-1]]))
        return path if path[-1] == later else []

    @cached_property
    def _item_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.items.names)}


@dataclass(frozen=True)
class StudyContext:
    """What an option needs to decide whether it has an effect on a study.

    `splits_countries` says that some cell of the grid divides the countries into calibration groups.
    `cycles` is empty if the responses are not available.
    """

    design: StudyDesign
    splits_countries: bool = False
    cycles: tuple[Cycle, ...] = ()

    @cached_property
    def has_one_country(self) -> bool:
        return len({country for country, _ in self.design.groups}) == 1 and not self.splits_countries

    def is_false_in_all_cycles(self, predicate: Callable[[Cycle], bool]) -> bool:
        """Return whether the responses are available and `predicate` holds for no cycle."""
        return bool(self.cycles) and not any(map(predicate, self.cycles))


def build_study_design(study: Study) -> StudyDesign:
    is_administered, has_omitted, has_not_reached, has_times, is_rotated = np.zeros(
        (5, len(study.cycles), len(study.items.names)), bool
    )
    for cycle_index, cycle in enumerate(study.cycles):
        is_administered[cycle_index, cycle.items] = True
        has_omitted[cycle_index, cycle.items] = [
            (responses == OMITTED).any() for responses in cycle.responses
        ]
        has_not_reached[cycle_index, cycle.items] = cycle.responses.min(axis=1) == NOT_REACHED
        if cycle.times is not None:
            has_times[cycle_index, cycle.items] = ~np.isnan(cycle.times).all(axis=1)
        if cycle.positions is not None:
            is_before_last = (cycle.positions > 0) & (
                cycle.positions < cycle.positions.max(axis=1, keepdims=True)
            )
            is_rotated[cycle_index, cycle.items] = is_before_last.any(axis=1)
    last_positions = tuple(
        0 if cycle.positions is None else int(cycle.positions.max()) for cycle in study.cycles
    )
    names, countries = zip(*((cycle.name, cycle.countries) for cycle in study.cycles), strict=True)
    return StudyDesign(
        study.items,
        names,
        countries,
        is_administered,
        has_omitted,
        has_not_reached,
        has_times,
        last_positions,
        is_rotated,
        np.array([cycle.adaptive_reason is not None for cycle in study.cycles]),
    )


def find_connected_components(has_item: BoolArray) -> IntArray:
    """Return the connected component of each row of `has_item[row, item]`; shared items connect rows."""
    overlap = has_item.astype(np.float32) @ has_item.T.astype(np.float32)
    if overlap[0].all():
        return np.zeros(len(has_item), int)
    return connected_components(overlap, directed=False)[1]
