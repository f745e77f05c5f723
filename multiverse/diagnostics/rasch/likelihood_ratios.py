"""Conditional likelihood ratio tests: Andersen's (1973) of the whole model, Kelderman's (1984) of one term.

The degrees of freedom are the increase in the rank of the information at the null estimates. That equals the
usual count on complete data, and remains correct if a group lacks an item or cannot reach a category.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc
lazy from scipy.stats import false_discovery_control

from multiverse.arrays import FloatArray, IntArray
from multiverse.diagnostics.rasch.estimation import CmlFit, count_identified_parameters, fit_cml
from multiverse.diagnostics.rasch.model import Term
from multiverse.diagnostics.rasch.responses import ResponseMatrix


@dataclass(frozen=True)
class ChiSquareTest:
    """A chi-square statistic. If `df` is 0 there is no test, and `p` is NaN."""

    statistic: float
    df: int

    @property
    def p(self) -> float:
        return float(chdtrc(self.df, self.statistic)) if self.df > 0 else np.nan

    @property
    def z(self) -> float:
        """The Wilson-Hilferty normal deviate, which still orders tests whose `p` underflows."""
        if self.df <= 0:
            return -np.inf
        variance = 2 / (9 * self.df)
        return float((np.cbrt(self.statistic / self.df) - 1 + variance) / np.sqrt(variance))

    @property
    def row(self) -> dict[str, float]:
        return {"statistic": self.statistic, "df": self.df, "p": self.p}


def run_andersen_tests(fit: CmlFit, score_group_count: int) -> dict[str, ChiSquareTest]:
    """Test parameter invariance across score groups and across countries."""
    return {
        "score": run_andersen_test(fit, assign_score_groups(fit.responses, score_group_count)),
        "country": run_andersen_test(fit, fit.responses.country),
    }


def run_andersen_test(fit: CmlFit, groups: IntArray) -> ChiSquareTest:
    """Test whether the parameters are equal in all `groups[student]`."""
    log_likelihood, parameter_count = 0.0, 0
    for group in np.unique(groups):
        group_fit = fit_cml(fit.responses.select_students(groups == group), fit.terms, fit)
        log_likelihood += group_fit.log_likelihood
        parameter_count += count_identified_parameters(group_fit.initial_information)
    return _compute_likelihood_ratio(fit, log_likelihood, parameter_count)


def assign_score_groups(responses: ResponseMatrix, group_count: int) -> IntArray:
    """Return each student's score group, cut at quantiles of the totals within a form. Ties go to the lower.

    Totals adjacent to the extremes stay in the outer groups, which would otherwise have no information.
    """
    strata = responses.form_strata
    counts_below = strata.counts.cumsum() - strata.counts
    counts_below -= counts_below[np.searchsorted(strata.groups, strata.groups)]
    form_sizes = np.bincount(strata.groups, strata.counts)[strata.groups]
    max_totals = (responses.forms @ responses.max_scores)[strata.groups]
    score_groups = (counts_below * group_count // form_sizes).astype(int)
    score_groups[strata.totals >= max_totals - 1] = group_count - 1
    score_groups[strata.totals <= 1] = 0
    return score_groups[strata.student_strata]


def run_kelderman_test(fit: CmlFit, term: Term) -> tuple[ChiSquareTest, CmlFit]:
    """Test adding `term`, on the students with scores on its items. Return the test and the extended fit."""
    responses = fit.responses.select_complete_cases(*term)
    if responses is not fit.responses:
        fit = fit_cml(responses, fit.terms, fit)
    extended_fit = fit_cml(responses, fit.terms | {term}, fit)
    parameter_count = count_identified_parameters(extended_fit.initial_information)
    return _compute_likelihood_ratio(fit, extended_fit.log_likelihood, parameter_count), extended_fit


def adjust_p_values(p_values: Iterable[float]) -> FloatArray:
    """Return Benjamini-Hochberg adjusted p-values. NaN does not count as a test, and stays NaN."""
    q_values = np.array(list(p_values), float)
    is_tested = ~np.isnan(q_values)
    if is_tested.any():
        q_values[is_tested] = false_discovery_control(q_values[is_tested])
    return q_values


def _compute_likelihood_ratio(null_fit: CmlFit, log_likelihood: float, parameter_count: int) -> ChiSquareTest:
    statistic = max(2 * (log_likelihood - null_fit.log_likelihood), 0.0)
    return ChiSquareTest(statistic, max(parameter_count - null_fit.free_parameter_count, 0))
