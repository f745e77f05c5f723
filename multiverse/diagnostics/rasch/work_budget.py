"""Limit the analyses that refit the model many times to a budget of work.

Work is counted in multiplications: about I^3 for the information of a form of I items, and about P^3 to
factorize that of P parameters. Unlike a time limit, a count gives the same results on every machine.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from multiverse.diagnostics.rasch.responses import ResponseMatrix

OVER_BUDGET_SUFFIX = (
    ", since the design is large. Set `exhaustive: true` to wait for it all, or name fewer `items`."
)
# About ten seconds on one core, for each kind of refit.
_MAX_WORK = 3e9
# The work of a fit outside the symmetric functions.
_WORK_PER_FIT, _WORK_PER_RESPONSE, _WORK_PER_CUBED_PARAMETER = 5e5, 0.5, 0.5


@dataclass(frozen=True)
class RefitPlan:
    """The refits within the budget. Without DIF refits, score tests replace the likelihood ratio tests."""

    dependence_pairs: list[tuple[int, int]]
    has_dif_refits: bool
    has_purification: bool
    notices: list[str]


def plan_refits(responses: ResponseMatrix, *, exhaustive: bool) -> RefitPlan:
    budget = np.inf if exhaustive else _MAX_WORK
    notices = []
    forms = responses.forms.astype(float)
    information_work = (forms @ responses.max_scores) * forms.sum(axis=1) ** 2
    group_forms = np.unique(responses.form_country_strata.groups) // len(responses.countries)
    response_work = _WORK_PER_RESPONSE * np.bincount(responses.form) * len(responses.items)
    pooled_work = information_work + response_work
    country_work = information_work * np.bincount(group_forms) + response_work
    is_coadministered = forms.T @ forms > 0
    # A test of an item, or of a pair, uses only the forms that contain it.
    parameter_counts = (is_coadministered @ responses.max_scores).astype(float)
    overheads = _WORK_PER_FIT + _WORK_PER_CUBED_PARAMETER * parameter_counts**3

    pair_work = forms.T * pooled_work @ forms + np.minimum.outer(overheads, overheads)
    pair_work = np.triu(pair_work, 1) * is_coadministered
    if pair_work.sum() > budget:
        pair_work *= np.equal.outer(responses.units, responses.units)
        pair_work *= pair_work.sum() <= budget
        notices.append(
            f"Local dependence is {'tested only within units' if pair_work.any() else 'not tested'}"
        )
    has_dif_refits = bool(np.sum(country_work @ forms + overheads) <= budget)
    if not has_dif_refits:
        notices.append("DIF has score tests in the place of Kelderman's likelihood ratios")
    purification_step_count = min(len(responses.items) / 4, 15)
    has_purification = bool(purification_step_count * country_work.sum() <= budget)
    if not has_purification:
        notices.append("Purification is left out")
    pairs = [(int(first), int(second)) for first, second in np.argwhere(pair_work)]
    return RefitPlan(
        pairs, has_dif_refits, has_purification, [notice + OVER_BUDGET_SUFFIX for notice in notices]
    )


def select_scopes_within_budget(scopes: Mapping[str, ResponseMatrix]) -> set[str]:
    """Select the scopes, cheapest first, whose graphical model searches together fit in the budget.

    A search tests each pair of items several times, in models where every item may have DIF.
    """
    work = {
        scope: 2
        * len(responses.items) ** 2
        * float(len(responses.countries) * responses.max_scores.sum()) ** 3
        for scope, responses in scopes.items()
    }
    order = sorted(work, key=work.__getitem__)
    cumulative_work = np.cumsum([work[scope] for scope in order])
    return set(order[: np.searchsorted(cumulative_work, _MAX_WORK)])
