"""Selection of the items whose scores can be scaled, with notices of the others."""

from collections.abc import Mapping, Sequence

from multiverse.data.preparation.conversion import normalize_name
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.errors import DataError, format_list
from multiverse.notices import ITEMS_LEFT_OUT, Notice

_MAX_LISTED_ITEMS = 30


def select_administered_items(raw_cycle: RawCycle, notices: list[Notice]) -> dict[str, int]:
    """Return the index in `raw_cycle` of each item that any student was given, by normalized name."""
    raw_indices, absent_items = {}, []
    for index, row in enumerate(raw_cycle.items):
        if (raw_cycle.responses[index] != NOT_ADMINISTERED).any():
            raw_indices[normalize_name(row["item"])] = index
        else:
            absent_items.append(row["item"])
    if not raw_indices:
        raise DataError(f"No item{raw_cycle.location} has a response. Check `items` and `codes`.")
    if absent_items and "cycle" not in raw_cycle.ids:
        notices.append(_build_unscored_notice(raw_cycle, absent_items))
    return raw_indices


def select_varying_items(
    raw_cycle: RawCycle,
    score_counts: Sequence[Mapping[int, int]],
    max_score_by_item: Mapping[str, int],
    notices: list[Notice],
) -> dict[str, int]:
    """Return the index in `raw_cycle` of each item with at least two observed scores, by normalized name."""
    raw_indices, constant_items, unscored_items, items_with_gaps = {}, {}, [], {}
    for index, (row, scores) in enumerate(zip(raw_cycle.items, score_counts, strict=True)):
        item = row["item"]
        if len(scores) > 1:
            raw_indices[normalize_name(item)] = index
            unobserved_scores = [
                score for score in range(max_score_by_item[normalize_name(item)] + 1) if score not in scores
            ]
            if unobserved_scores:
                items_with_gaps[item] = f"{item} (score {format_list(unobserved_scores)})"
        elif scores:
            constant_items[item] = f"{item} (always {next(iter(scores))})"
        elif raw_cycle.responses[index].min() < NOT_ADMINISTERED or "cycle" not in raw_cycle.ids:
            unscored_items.append(item)
    if len(raw_indices) < 2:
        raise DataError(
            f"Only {len(raw_indices)} item(s){raw_cycle.location} have more than one score, and scaling "
            "needs at least 2. Check `items` and `codes`."
        )
    if constant_items:
        notices.append(
            Notice(
                f"Left out{raw_cycle.location}, because everybody has the same score, which is often a "
                f"scoring slip: {format_list(constant_items.values(), _MAX_LISTED_ITEMS)}.",
                "warning",
                ITEMS_LEFT_OUT,
                items=tuple(constant_items),
            )
        )
    if unscored_items:
        notices.append(_build_unscored_notice(raw_cycle, unscored_items))
    if items_with_gaps:
        notices.append(
            Notice(
                f"Some scores never occur{raw_cycle.location}, and keep their place: "
                f"{format_list(items_with_gaps.values())}.",
                "warning",
                "If the scores are miscoded, these items have the wrong weight.",
                items=tuple(items_with_gaps),
            )
        )
    return raw_indices


def check_constant_items(raw_cycle: RawCycle, score_counts: Sequence[Mapping[int, int]]) -> list[str]:
    """Return the problem of administered items with under two scores, if only some universes fix the items.

    All universes share one set of items. Without these items, the result of a universe with fixed parameters
    would depend on the other universes of the grid.
    """
    constant_items = [
        row["item"]
        for row, scores, responses in zip(raw_cycle.items, score_counts, raw_cycle.responses, strict=True)
        if len(scores) < 2 and (responses != NOT_ADMINISTERED).any()
    ]
    if not constant_items:
        return []
    item_names = format_list(constant_items, _MAX_LISTED_ITEMS)
    return [
        f"Fewer than two scores occur{raw_cycle.location} in {item_names}. "
        "`dif: fixed` uses such an item, but the spec's other universes cannot estimate it. Set its `scaled` "
        "to no in the item table, or run `dif: fixed` in a separate spec."
    ]


def _build_unscored_notice(raw_cycle: RawCycle, items: Sequence[str]) -> Notice:
    return Notice(
        f"Left out{raw_cycle.location}, because nobody has a score: {format_list(items, _MAX_LISTED_ITEMS)}.",
        "info",
        ITEMS_LEFT_OUT,
        items=tuple(items),
    )
