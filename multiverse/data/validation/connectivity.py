"""Checks that booklets, countries and cycles share enough items to be linked on one scale."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.study import Cycle, Items
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_names

# A link with fewer items, or with a single unit, is reported as thin.
MIN_LINK_ITEMS = 5
_THIN_LINK_CONSEQUENCE = "Any bias in these few items passes fully into the comparisons that they link."


def _pack_bitsets(mask: BoolArray) -> IntArray:
    """Pack the last axis of `mask` into 64-bit words, which makes set intersections cheap."""
    packed = np.packbits(mask, axis=-1)
    word_count = -(-packed.shape[-1] // 8)
    words = np.zeros((*packed.shape[:-1], word_count * 8), dtype=np.uint8)
    words[..., : packed.shape[-1]] = packed
    return words.view(np.uint64)


def _find_intersections(first: IntArray, second: IntArray) -> BoolArray:
    """Return [i, j]: whether the bitsets `first[i]` and `second[j]` intersect."""
    return np.array([np.bitwise_or.reduce(second & bitset, axis=1) != 0 for bitset in first])


def _build_item_bitsets(cycle: Cycle) -> IntArray:
    """Return, for each item, the bitset of the students who have a score."""
    return np.array([_pack_bitsets(responses >= 0) for responses in cycle.responses])


def find_scored_items(cycle: Cycle, item_bitsets: IntArray | None = None) -> BoolArray:
    """Return [country, item of the cycle]: whether any student of the country has a score."""
    country = cycle.country.astype(np.min_scalar_type(len(cycle.countries)))
    country_bitsets = np.array([_pack_bitsets(country == index) for index in range(len(cycle.countries))])
    return _find_intersections(
        country_bitsets, _build_item_bitsets(cycle) if item_bitsets is None else item_bitsets
    )


def _find_components(adjacency: BoolArray, node_mask: BoolArray | None = None) -> list[BoolArray]:
    """Return a node mask for each connected component of the graph, restricted to `node_mask` if given."""
    is_unvisited = np.ones(len(adjacency), dtype=bool) if node_mask is None else node_mask.copy()
    components = []
    while is_unvisited.any():
        component = np.arange(len(is_unvisited)) == is_unvisited.argmax()
        frontier = component
        while frontier.any():
            is_unvisited &= ~frontier
            frontier = adjacency[frontier].any(axis=0) & is_unvisited
            component = component | frontier
        components.append(component)
    return components


def check_cycle_connectivity(
    cycle: Cycle, items: Items, location: str, estimates_items: bool = True
) -> list[Notice]:
    """Raise `DataError` for a disconnected design; return notices of thin links and unscored students.

    Unless `estimates_items`, the fixed item parameters define the scale, and no link is needed.
    """
    names, units = np.array(items.names)[cycle.items], np.array(items.units)[cycle.items]
    countries = np.array(cycle.countries)
    item_bitsets = _build_item_bitsets(cycle)
    has_scores = find_scored_items(cycle, item_bitsets)
    unscored_countries = countries[~has_scores.any(axis=1)].tolist()
    if unscored_countries:
        raise DataError(
            f"No student of {format_list(unscored_countries)} has a scored response{location}. Check "
            "`codes` and the item names, or leave the country out with `where`."
        )
    item_adjacency = _find_intersections(item_bitsets, item_bitsets)
    components = _find_components(item_adjacency)
    if estimates_items and len(components) > 1:
        has_disconnected_countries = len(_find_components(has_scores @ has_scores.T)) > 1
        descriptions = (
            f"[{format_list(names[component], 5)}; given in "
            f"{format_list(countries[has_scores[:, component].any(axis=1)], 5)}]"
            for component in components
        )
        raise DataError(
            f"The {'countries' if has_disconnected_countries else 'booklets'}{location} are not "
            f"connected: no student has items from two of these {len(components)} parts, so they share "
            f"no scale: {format_list(descriptions)}. Add the items that link them, or analyse one part at a "
            "time."
        )
    notices = []
    if estimates_items:
        notices = [*_report_thin_country_links(has_scores, cycle, names, units, location)] or [
            *_report_thin_booklet_link(item_adjacency, names, units, location)
        ]
    scored_count = int(np.bitwise_count(np.bitwise_or.reduce(item_bitsets)).sum())
    unscored_count = len(cycle.country) - scored_count
    if unscored_count:
        unscored_indices = np.unique(cycle.country[cycle.responses.max(axis=0) < 0])
        notices.append(
            Notice(
                f"{unscored_count:,} student(s){location} have no responses with a score. They stay in the "
                "sample, and add nothing to a fit unless their omissions are scored.",
                "info",
                "Where omissions are ignored, these students are assumed to be like the rest of their group.",
                groups=format_group_names(countries[unscored_indices].tolist(), cycle.name),
            )
        )
    return notices


def _is_thin(units: Sequence[str]) -> bool:
    return len(units) < MIN_LINK_ITEMS or len(set(units)) == 1


def _describe_link(names: Sequence[str], units: Sequence[str]) -> str:
    return f"{len(names)} item(s) in {len(set(units))} unit(s) ({format_list(names)})"


def _report_thin_country_links(
    has_scores: BoolArray, cycle: Cycle, names: np.ndarray, units: np.ndarray, location: str
) -> Iterator[Notice]:
    if has_scores.all():
        return
    countries = np.array(cycle.countries)
    unit_membership = units[:, None] == np.unique(units)
    shared_unit_counts = np.array([((has_scores & row) @ unit_membership).sum(axis=1) for row in has_scores])
    is_well_linked = (has_scores.astype(np.float32) @ has_scores.T >= MIN_LINK_ITEMS) & (
        shared_unit_counts > 1
    )
    for component in sorted(_find_components(is_well_linked), key=np.sum)[:-1]:
        link_mask = has_scores[component].any(axis=0) & has_scores[~component].any(axis=0)
        if _is_thin(units[link_mask].tolist()):
            yield (
                Notice(
                    f"Thin link{location}: only "
                    f"{_describe_link(names[link_mask].tolist(), units[link_mask].tolist())} join "
                    f"{format_list(countries[component])} to the other countries.",
                    "warning",
                    _THIN_LINK_CONSEQUENCE,
                    groups=format_group_names(countries[component].tolist(), cycle.name),
                    items=tuple(names[link_mask].tolist()),
                )
            )


def _report_thin_booklet_link(
    item_adjacency: BoolArray, names: np.ndarray, units: np.ndarray, location: str
) -> Iterator[Notice]:
    """Yield a notice if removing one unit, or the items with one neighbor set, disconnects the design."""
    if item_adjacency.all():
        return
    neighborhood_ids = np.unique(np.packbits(item_adjacency, axis=1), axis=0, return_inverse=True)[1].ravel()
    link_masks = [neighborhood_ids == neighborhood_id for neighborhood_id in np.unique(neighborhood_ids)] + [
        units == unit for unit in np.unique(units)
    ]
    for link_mask in link_masks:
        if _is_thin(units[link_mask].tolist()) and len(_find_components(item_adjacency, ~link_mask)) > 1:
            description = _describe_link(names[link_mask].tolist(), units[link_mask].tolist())
            yield Notice(
                f"Thin link{location}: only {description} join the booklets.",
                "warning",
                _THIN_LINK_CONSEQUENCE,
                items=tuple(names[link_mask].tolist()),
            )
            return


def check_cycle_links(cycles: Sequence[Cycle], items: Items) -> list[Notice]:
    """Raise `DataError` for disconnected cycles; return notices of thin and absent links."""
    is_administered = np.array([np.isin(np.arange(len(items.names)), cycle.items) for cycle in cycles])
    components = _find_components(is_administered @ is_administered.T)
    if len(components) > 1:
        names = np.array([cycle.name for cycle in cycles])
        raise DataError(
            "The cycles are not connected: "
            f"{' and '.join(f'[{format_list(names[component])}]' for component in components)} share no "
            "items. A link item needs one name in all cycles; where its column differs, give that in a "
            "column `column` of the cycle's item table."
        )
    notices = []
    for earlier, later in combinations(cycles, 2):
        pair = f"cycles {earlier.name} and {later.name}"
        link_items = np.intersect1d(earlier.items, later.items)
        units = [items.units[item] for item in link_items]
        if not units:
            notices.append(
                Notice(
                    f"No item is shared by {pair}, so their trend is chained through other cycles.",
                    "info",
                    "The errors of the links along the chain add up in these trends.",
                )
            )
        elif _is_thin(units):
            notices.append(
                Notice(
                    f"Thin link: only {_describe_link([items.names[item] for item in link_items], units)} "
                    f"join {pair}.",
                    "warning",
                    _THIN_LINK_CONSEQUENCE,
                    items=tuple(items.names[item] for item in link_items),
                )
            )
        if set(earlier.countries).isdisjoint(later.countries):
            notices.append(
                Notice(
                    f"No country is in both {pair}, so there is no trend between them. They name "
                    "countries like "
                    f"'{earlier.countries[0]}' and '{later.countries[0]}'.",
                    "warning",
                    "No trend is reported for this pair of cycles.",
                )
            )
    return notices
