"""The response indicators of `omitted: indicator`, as auxiliary items of a calibration.

They are in the likelihood, but not in a `Calibration`, so no link, table or item count has them. Each
belongs to one cycle, since it summarizes that cycle's items and booklets.

A student's indicators are locally dependent: running out of time sets all of them to 0. Calibrated together,
they would explain each other, and turn the scale toward the propensity to respond. So the items are
calibrated with one indicator per student, and then held fixed while the groups are fitted with all.
"""

from dataclasses import replace

import numpy as np

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.study import NOT_ADMINISTERED, Cycle, Items
from multiverse.irt.irf.response_functions import ItemResponseFunction
from multiverse.scaling.calibration.spec import CalibrationSpec
from multiverse.scaling.options.item_sets import get_item_column
from multiverse.scaling.options.response_functions import IrfOption
from multiverse.scaling.options.scoring import OmittedIndicator

_DEFAULT_DOMAIN_COLUMN = "content_domain"


def append_indicators(spec: CalibrationSpec, items: Items, cycles: list[Cycle]) -> tuple[Items, list[Cycle]]:
    """Return `items` and `cycles` with the indicators of `spec`, if it has any, as their last items."""
    if not isinstance(spec.omitted, OmittedIndicator):
        return items, cycles
    item_mask = np.isin(items.names, spec.items)
    names: list[str] = []
    extended_cycles = []
    for cycle in cycles:
        indicators = build_indicators(spec.omitted.by, items, cycle, item_mask)
        first_index = len(items.names) + len(names)
        extended_cycles.append(_append_responses(cycle, first_index, list(indicators.values())))
        names += [f"response indicator '{label}' of cycle {cycle.name}" for label in indicators]
    return _append_items(items, tuple(names)), extended_cycles


def build_indicators(column: str, items: Items, cycle: Cycle, item_mask: BoolArray) -> dict[str, IntArray]:
    """Return the responses [student] by label: 1 if all items of the domain were answered, and else 0.

    The files' indicators are used if `column` is empty, `item_mask[item]` has all items of `cycle`, and
    every country has them. Otherwise they are derived from the masked items. A country without any omitted
    or not-reached response gets none: its file has probably lost those codes.
    """
    is_scaled = item_mask[cycle.items]
    responses = cycle.responses[is_scaled]
    if not column and is_scaled.all() and _has_indicators_in_all_countries(cycle):
        indicators = dict(cycle.response_indicators)
    else:
        domains = _get_domains(column, items)[cycle.items[is_scaled]]
        indicators = {
            domain or "all": _derive_indicator(responses[domains == domain])
            for domain in np.unique(domains).tolist()
        }
    has_missing_code = (responses < NOT_ADMINISTERED).any(axis=0)
    is_coded = np.isin(cycle.country, np.unique(cycle.country[has_missing_code]))
    masked = {
        label: np.where(is_coded, values, np.int8(NOT_ADMINISTERED)) for label, values in indicators.items()
    }
    return {label: values for label, values in masked.items() if (values == 0).any() and (values == 1).any()}


def select_one_indicator(items: Items, cycle: Cycle) -> Cycle:
    """Return `cycle` with one indicator per student, and the others not administered.

    Students are sorted by country, indicators and score, and take the indicators in rotation. Each indicator
    so has a systematic sample, which does not depend on the order of the rows in the files.
    """
    is_indicator = cycle.items >= len(items.names) - items.indicator_count
    item_responses, indicators = cycle.responses[~is_indicator], cycle.responses[is_indicator]
    is_scored = item_responses >= 0
    max_scores = np.broadcast_to(items.max_scores[cycle.items[~is_indicator], None], is_scored.shape)
    score_shares = item_responses.sum(axis=0, where=is_scored) / max_scores.sum(0, where=is_scored).clip(1)
    order = np.lexsort((*item_responses, cycle.weights, score_shares, *indicators, cycle.country))
    is_administered = indicators != NOT_ADMINISTERED
    selected_ranks = order.argsort() % is_administered.sum(axis=0).clip(1)
    is_selected = is_administered.cumsum(axis=0) == selected_ranks + 1
    responses = cycle.responses.copy()
    responses[is_indicator] = np.where(is_selected, indicators, NOT_ADMINISTERED)
    return replace(cycle, responses=responses)


def build_indicator_irf(irf: IrfOption, items: Items) -> ItemResponseFunction:
    """Return the function that `irf` gives to a dichotomous multiple-choice item of weight 1.

    Many students of low ability answer every item, and the IEA's indicators have a lower asymptote too.
    """
    indicator = Items(
        names=("indicator",),
        units=("indicator",),
        max_scores=np.ones(1, int),
        multiple_choice=np.ones(1, bool),
        options=np.zeros(1, int),
        columns=dict.fromkeys(items.columns, ("1",)),
    )
    return irf.build_irfs(indicator)[0]


def _has_indicators_in_all_countries(cycle: Cycle) -> bool:
    has_indicator = np.zeros(len(cycle.weights), bool)
    for values in cycle.response_indicators.values():
        has_indicator |= values >= 0
    return len(np.unique(cycle.country[has_indicator])) == len(cycle.countries)


def _get_domains(column: str, items: Items) -> np.ndarray:
    if not column and _DEFAULT_DOMAIN_COLUMN in items.columns:
        column = _DEFAULT_DOMAIN_COLUMN
    if column in ("", OmittedIndicator.WHOLE_TEST):
        return np.full(len(items.names), "")
    return np.array(get_item_column(items, column))


def _derive_indicator(responses: IntArray) -> IntArray:
    """Return the indicator [student] of `responses[item, student]`; not administered if no item was."""
    is_complete = (responses >= NOT_ADMINISTERED).all(axis=0)
    is_administered = (responses != NOT_ADMINISTERED).any(axis=0)
    return np.where(is_administered, is_complete, NOT_ADMINISTERED).astype(np.int8)


def _append_responses(cycle: Cycle, first_index: int, indicators: list[IntArray]) -> Cycle:
    padding = ((0, len(indicators)), (0, 0))
    return replace(
        cycle,
        items=np.r_[cycle.items, first_index + np.arange(len(indicators))],
        responses=np.vstack([cycle.responses, *indicators]),
        times=None if cycle.times is None else np.pad(cycle.times, padding, constant_values=np.nan),
        positions=None if cycle.positions is None else np.pad(cycle.positions, padding),
    )


def _append_items(items: Items, names: tuple[str, ...]) -> Items:
    padding = (0, len(names))
    return Items(
        names=items.names + names,
        units=items.units + names,
        max_scores=np.pad(items.max_scores, padding, constant_values=1),
        multiple_choice=None if items.multiple_choice is None else np.pad(items.multiple_choice, padding),
        options=np.pad(items.options, padding),
        columns={column: values + ("",) * len(names) for column, values in items.columns.items()},
        indicator_count=len(names),
    )
