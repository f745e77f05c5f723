"""The `rasch` analysis: its settings and its sequence of tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from annotated_types import Ge, Gt, Le, Lt

from multiverse.diagnostics.analysis import AnalysisContext, Findings
from multiverse.diagnostics.frames import prepare_analysis, run_analysis
from multiverse.diagnostics.rasch.conditional_analysis import ConditionalAnalysis
from multiverse.diagnostics.rasch.country_dif import compute_country_residuals
from multiverse.diagnostics.rasch.estimation import CmlFit, fit_cml
from multiverse.diagnostics.rasch.item_fit import compute_item_curves
from multiverse.diagnostics.rasch.purification import purify_items
from multiverse.diagnostics.rasch.responses import ResponseMatrix
from multiverse.diagnostics.rasch.tables import (
    build_andersen_table,
    build_dependence_table,
    build_graphical_tables,
    build_item_test_table,
    build_purification_tables,
    build_threshold_table,
)
from multiverse.diagnostics.rasch.work_budget import (
    OVER_BUDGET_SUFFIX,
    RefitPlan,
    plan_refits,
    select_scopes_within_budget,
)
from multiverse.errors import format_list

# Model selection tests every pair of items in each iteration.
_MAX_GRAPHICAL_ITEMS = 30


@dataclass(frozen=True)
class RaschAnalysis(ConditionalAnalysis):
    """Conditional tests of the Rasch model, and models and purification for where it fails."""

    name = "rasch"
    level: Annotated[float, Gt(0), Lt(1), "The false discovery rate, within each family of tests."] = 0.05
    score_groups: Annotated[int, Ge(2), Le(10), "The number of score groups in Andersen's test."] = 2
    graphical: Annotated[
        Literal["units", "all", "none"], "Search for a loglinear model of each unit, or of all items at once."
    ] = "units"
    purify: Annotated[bool, "Drop items step by step, until the rest fit."] = True
    exhaustive: Annotated[bool, "Make every refit, however long a large design takes."] = False

    def examine_cycle(self, responses: ResponseMatrix, context: AnalysisContext) -> Findings:
        fit, plan = fit_cml(responses), plan_refits(responses, exhaustive=self.exhaustive)
        tables = {
            "rasch_tests": build_andersen_table(fit, self.score_groups),
            "rasch_thresholds": build_threshold_table(fit),
            "rasch_items": build_item_test_table(fit, self.level, has_dif_refits=plan.has_dif_refits),
            "rasch_residuals": compute_country_residuals(fit),
            "rasch_curves": compute_item_curves(fit),
        }
        notices = plan.notices.copy()
        unidentified_items = tables["rasch_thresholds"].query("threshold.isna()")["item"].unique()
        if len(unidentified_items):
            notices.append(
                f"Some thresholds of {format_list(unidentified_items)} have no finite estimate: no "
                "informative student has one of the scores, or the booklets are not linked. The tests "
                "allow for that."
            )
        if plan.dependence_pairs:
            tables["rasch_dependence"] = build_dependence_table(fit, plan.dependence_pairs)
        if self.graphical != "none":
            tables |= self._fit_graphical_models(responses, notices)
        if self.purify and plan.has_purification:
            tables |= self._run_purification(fit, plan, notices)
            items = tables["rasch_items"]
            items["kept_by_purification"] = ~items["item"].isin(tables["rasch_purification"]["item"])
        return Findings(tables, tuple(notices))

    def _select_scopes(self, responses: ResponseMatrix, notices: list[str]) -> dict[str, ResponseMatrix]:
        """Return the data of each graphical model: its items common to all countries, and complete cases."""
        labels = np.array(responses.units if self.graphical == "units" else ["all"] * len(responses.items))
        scopes, skipped = {}, []
        for scope in dict.fromkeys(labels.tolist()):
            item_mask = (labels == scope) & responses.common_item_mask
            if 2 <= item_mask.sum() <= _MAX_GRAPHICAL_ITEMS:
                complete_cases = responses.select_complete_cases(*np.flatnonzero(item_mask))
                if complete_cases.counts.any(axis=(1, 2)).all():
                    scopes[scope] = complete_cases.select_items(item_mask)
                    continue
            if (labels == scope).sum() > 1:
                skipped.append(scope)
        if skipped or not scopes:
            notices.append(
                f"There is no graphical model for {format_list(skipped) if scopes else 'these items'}. "
                f"One needs 2 to {_MAX_GRAPHICAL_ITEMS} items{' of a unit' * (self.graphical == 'units')}, "
                "and students in every country who have scores on them all."
            )
        over_budget = [] if self.exhaustive else sorted(scopes.keys() - select_scopes_within_budget(scopes))
        if over_budget:
            notices.append(f"There is no graphical model for {format_list(over_budget)}{OVER_BUDGET_SUFFIX}")
        return {scope: matrix for scope, matrix in scopes.items() if scope not in over_budget}

    def _fit_graphical_models(self, responses: ResponseMatrix, notices: list[str]) -> dict[str, pd.DataFrame]:
        scopes = self._select_scopes(responses, notices)
        if not scopes:
            return {}
        tables = build_graphical_tables(scopes, self.level, self.score_groups)
        tests = tables["rasch_graphical_tests"]
        single_anchor_scopes = tests["scope"][tests["anchors"] == 1].unique()
        if len(single_anchor_scopes):
            notices.append(
                f"In {format_list(single_anchor_scopes)}, only one item is left without DIF. The "
                "adjusted means rest on that item alone, and the data cannot show that it is the right "
                "one."
            )
        return tables

    def _run_purification(self, fit: CmlFit, plan: RefitPlan, notices: list[str]) -> dict[str, pd.DataFrame]:
        names = fit.responses.items
        pairs = [(names[first], names[second]) for first, second in plan.dependence_pairs]
        purification = purify_items(fit, pairs, self.level)
        if not purification.is_clean:
            notices.append(
                "Purification found no set of items that fits: tests still reject the last "
                f"{len(purification.fit.responses.items)}."
            )
        return build_purification_tables(fit, purification, self.score_groups)


def examine_rasch(
    responses: pd.DataFrame, items: pd.DataFrame | Sequence[str], country: str, **settings: Any
) -> Findings:
    """Test the Rasch or partial credit model by conditional maximum likelihood.

    Parameters
    ----------
    responses : pandas.DataFrame
        One row per student and one column per item, with a missing value where there is no score.
    items : pandas.DataFrame or sequence of str
        An item table, or the names or glob patterns of the item columns.
    country : str
        The column of `responses` that holds the country.
    **settings
        The settings of `rasch` in a spec: `countries`, `complete`, `targeted`, `level`, `score_groups`,
        `graphical`, `purify` and `exhaustive`.

    Returns
    -------
    Findings
        `tables` maps names such as `rasch_tests` and `rasch_items` to DataFrames. `notices` holds caveats.

    Raises
    ------
    SpecError
        If a setting is invalid, or names an unknown country.
    DataError
        If the responses cannot be analyzed, as when an adaptive test routed students by their scores.

    Notes
    -----
    The analysis follows Kreiner (2011). It is unweighted, and treats the students as independent.
    """
    data = {"responses": responses, "country": country}
    return run_analysis(*prepare_analysis(RaschAnalysis, settings, items, None, data))
