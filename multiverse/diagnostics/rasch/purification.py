"""Stepwise purification: remove the worst-fitting items until no test rejects the Rasch model."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.diagnostics.rasch.country_dif import run_dif_score_tests
from multiverse.diagnostics.rasch.estimation import CmlFit, fit_cml
from multiverse.diagnostics.rasch.item_fit import FIT_STATISTICS, compute_conditional_item_fit
from multiverse.diagnostics.rasch.likelihood_ratios import adjust_p_values, run_kelderman_test
from multiverse.diagnostics.rasch.responses import ResponseMatrix
from multiverse.scaling.study_design import find_connected_components

MIN_ITEMS = 3
# On a long test, a step removes up to one significant item per this many items.
_ITEMS_PER_REMOVAL = 15


@dataclass(frozen=True)
class ItemRemoval:
    step: int
    item: str
    reason: str
    q: float


@dataclass(frozen=True)
class PurificationResult:
    """The `fit` of the remaining items. `is_clean` if no test of these items or pairs is significant."""

    fit: CmlFit
    removals: tuple[ItemRemoval, ...]
    is_clean: bool


def purify_items(fit: CmlFit, pairs: Iterable[tuple[str, str]], level: float) -> PurificationResult:
    """Remove items for DIF, which distorts the other tests; then for misfit; then for dependence in `pairs`.

    Stops early at `MIN_ITEMS`, or if removing any flagged item would disconnect the design.
    """
    pairs = list(pairs)
    removals: list[ItemRemoval] = []
    step = 0
    while True:
        step += 1
        responses, item_count = fit.responses, len(fit.responses.items)
        reason, z_values, q_values = _find_violations(fit, pairs, level)
        flagged_items = [item for item in np.argsort(-z_values, kind="stable") if q_values[item] <= level]
        # Removing one item of a dependent pair resolves the dependence.
        max_removals = 1 if reason == "dependence" else max(item_count // _ITEMS_PER_REMOVAL, 1)
        min_remaining = max(MIN_ITEMS, item_count - max_removals)
        item_mask = np.ones(item_count, bool)
        component_count = _count_components(responses, item_mask)
        for item in flagged_items:
            trial_mask = item_mask & (np.arange(item_count) != item)
            if (
                trial_mask.sum() >= min_remaining
                and _count_components(responses, trial_mask) <= component_count
            ):
                item_mask = trial_mask
                removals.append(ItemRemoval(step, responses.items[item], reason, float(q_values[item])))
        if item_mask.all():
            return PurificationResult(fit, tuple(removals), is_clean=not flagged_items)
        fit = fit_cml(responses.select_items(item_mask))


def _find_violations(
    fit: CmlFit, pairs: list[tuple[str, str]], level: float
) -> tuple[str, FloatArray, FloatArray]:
    """Return the first kind of test that flags an item, with each item's z and adjusted p-value."""
    dif_tests = run_dif_score_tests(fit)
    q_values = adjust_p_values(test.p for test in dif_tests)
    if (q_values <= level).any():
        return "dif", np.array([test.z for test in dif_tests]), q_values

    item_fit = compute_conditional_item_fit(fit)
    q_values = item_fit[[f"{name}_q" for name in FIT_STATISTICS]].min(axis=1).to_numpy()
    if (q_values <= level).any():
        z_values = item_fit[[f"{name}_z" for name in FIT_STATISTICS]].abs().max(axis=1).to_numpy()
        return "misfit", z_values, q_values

    indices = {name: index for index, name in enumerate(fit.responses.items)}
    terms = [
        (indices[first], indices[second]) for first, second in pairs if {first, second} <= indices.keys()
    ]
    pair_tests = [run_kelderman_test(fit, term)[0] for term in terms]
    pair_q_values = adjust_p_values(test.p for test in pair_tests)
    z_values, q_values = np.zeros(len(indices)), np.ones(len(indices))
    for term, test, pair_q in zip(terms, pair_tests, pair_q_values, strict=True):
        if pair_q <= level:
            z_values[list(term)] += test.z
            q_values[list(term)] = np.minimum(q_values[list(term)], pair_q)
    return "dependence", z_values, q_values


def _count_components(responses: ResponseMatrix, item_mask: BoolArray) -> int:
    """Count the connected components of the selected items, where items in one form are connected."""
    return int(find_connected_components(responses.forms[:, item_mask].T).max()) + 1
