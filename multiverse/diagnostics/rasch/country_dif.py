"""DIF by country, conditional on the total score: contingency tests, residuals and score tests."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import pinvh
from scipy.special import chdtrc, ndtr

from multiverse.arrays import FloatArray, IntArray, sum_by_label
from multiverse.diagnostics.rasch.estimation import CmlFit, compute_rank_tolerance
from multiverse.diagnostics.rasch.likelihood_ratios import ChiSquareTest, adjust_p_values
from multiverse.diagnostics.rasch.responses import ResponseMatrix
from multiverse.diagnostics.rasch.symmetric_functions import compute_conditional_moments


@dataclass(frozen=True)
class CountryMoments:
    """Category counts [country, step], with their `covariance[country, step, step]` given the totals.

    A step is the category `score[step]`, above 0, of `item[step]`.
    """

    item: IntArray
    score: IntArray
    observed: FloatArray
    expected: FloatArray
    covariance: FloatArray

    def aggregate_by_item(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return `observed`, `expected` and `covariance` of the item score sums, indexed by item."""
        scoring = (self.item[:, None] == np.arange(self.item.max() + 1)) * self.score[:, None].astype(float)
        return self.observed @ scoring, self.expected @ scoring, scoring.T @ self.covariance @ scoring


def compute_country_moments(fit: CmlFit) -> CountryMoments:
    """Compute the moments under `fit`, which must have no terms, and at least one score on each item."""
    responses, design, strata = fit.responses, fit.design, fit.responses.form_country_strata
    item, score = np.nonzero(design.step_mask)
    indices = design.offsets[item] + score
    forms, countries = np.divmod(strata.groups, len(responses.countries))
    expected, covariances = [], []
    for country in range(len(responses.countries)):
        mask = countries == country
        _, means, covariance = compute_conditional_moments(
            fit.coefficients,
            design.offsets,
            design.is_administered,
            forms[mask],
            strata.totals[mask],
            strata.counts[mask],
            True,
        )
        expected.append(means[indices])
        covariances.append(covariance[np.ix_(indices, indices)])
    observed = responses.counts[:, item, score]
    return CountryMoments(item, score, observed, np.array(expected), np.array(covariances))


def compute_country_residuals(fit: CmlFit) -> pd.DataFrame:
    """Compare each country's mean item scores with their expectations given its students' totals.

    The standard error accounts for the country's contribution to the estimates. A positive `z` means that the
    item is easier in that country.
    """
    responses, moments = fit.responses, compute_country_moments(fit)
    inverse_information = pinvh(fit.information, atol=compute_rank_tolerance(fit.information))
    explained = moments.covariance @ inverse_information @ moments.covariance
    observed, expected, covariance = replace(
        moments, covariance=moments.covariance - explained
    ).aggregate_by_item()
    student_counts, variances = responses.counts.sum(axis=2), np.diagonal(covariance, axis1=1, axis2=2)
    item, country = np.nonzero(student_counts.T)
    standard_errors = np.sqrt(np.where(variances > 1e-5, variances, np.nan))
    z_values = ((observed - expected) / standard_errors)[country, item]
    p_values = 2 * ndtr(-np.abs(z_values))
    return pd.DataFrame(
        {
            "item": np.array(responses.items)[item],
            "country": np.array(responses.countries)[country],
            "students": student_counts[country, item].astype(int),
            "observed": observed[country, item] / student_counts[country, item],
            "expected": expected[country, item] / student_counts[country, item],
            "z": z_values,
            "p": p_values,
            "q": adjust_p_values(p_values),
        }
    )


def run_dif_score_tests(fit: CmlFit) -> list[ChiSquareTest]:
    """Run Rao's score test of DIF for each item. It is asymptotically Kelderman's test, without a refit."""
    moments = compute_country_moments(fit)
    tolerance = compute_rank_tolerance(fit.information)
    inverse_information = pinvh(fit.information, atol=tolerance)
    tests = []
    for item in range(len(fit.responses.items)):
        steps = np.flatnonzero(moments.item == item)
        cross_block = moments.covariance[:, steps]
        dif_block = np.einsum("cd,cst->csdt", np.eye(len(cross_block)), cross_block[:, :, steps])
        cross_block = cross_block.reshape(-1, cross_block.shape[2])
        explained = cross_block @ inverse_information @ cross_block.T
        eigenvalues, eigenvectors = np.linalg.eigh(dif_block.reshape(len(cross_block), -1) - explained)
        residuals = (moments.observed - moments.expected)[:, steps].ravel() @ eigenvectors
        is_identified = eigenvalues > tolerance
        statistic = float(np.sum(residuals[is_identified] ** 2 / eigenvalues[is_identified]))
        tests.append(ChiSquareTest(statistic, int(is_identified.sum())))
    return tests


def run_contingency_test(responses: ResponseMatrix, item: int) -> dict[str, float]:
    """Sum Pearson's chi-square for item score by country over the strata of form and total.

    Most of these tables are too sparse for the chi-square distribution on `df`, so `p` comes from the scaled
    chi-square with the statistic's exact mean and variance given the margins of every table.
    """
    has_score, category_count = responses.scores[:, item] >= 0, responses.max_scores[item] + 1
    rows, strata = responses.form_country_strata, responses.form_strata
    keys = rows.student_strata[has_score] * category_count + responses.scores[has_score, item]
    frequencies = np.bincount(keys, minlength=len(rows.groups) * category_count).reshape(-1, category_count)
    row_strata = np.empty(len(rows.groups), int)
    row_strata[rows.student_strata] = strata.student_strata
    is_nonempty = frequencies.any(axis=1)
    counts = frequencies[is_nonempty].astype(float)
    row_tables = np.unique(row_strata[is_nonempty], return_inverse=True)[1]

    row_sums = counts.sum(axis=1)
    column_sums = np.stack([sum_by_label(row_tables, column) for column in counts.T], axis=1)
    student_counts = column_sums.sum(axis=1)
    inverse_column_sums = (column_sums > 0) / column_sums.clip(1)
    phi_squared = (
        sum_by_label(row_tables, np.sum(counts**2 * inverse_column_sums[row_tables], axis=1) / row_sums) - 1
    )
    row_counts, column_counts = np.bincount(row_tables), (column_sums > 0).sum(axis=1)
    is_testable = (row_counts > 1) & (column_counts > 1)
    statistic = float(np.sum((student_counts * phi_squared)[is_testable]))
    mean, variance = compute_pearson_moments(
        student_counts[is_testable],
        row_counts[is_testable],
        column_counts[is_testable],
        sum_by_label(row_tables, 1 / row_sums)[is_testable],
        inverse_column_sums.sum(axis=1)[is_testable],
    )
    p = chdtrc(2 * mean**2 / variance, 2 * mean * max(statistic, 0) / variance) if variance > 1e-9 else np.nan
    return {"statistic": statistic, "df": int(np.sum((row_counts - 1) * (column_counts - 1))), "p": float(p)}


def compute_pearson_moments(
    n: FloatArray,
    row_counts: IntArray,
    column_counts: IntArray,
    inverse_row_sums: FloatArray,
    inverse_column_sums: FloatArray,
) -> tuple[float, float]:
    """Return the mean and variance of a sum of Pearson statistics, under independence with fixed margins.

    All arguments are [table]. `n` is the sample size, and the last two are the sums of 1 / margin.
    """
    row_term, column_term = ((count - 1) * (n - count) / (n - 1) for count in (row_counts, column_counts))
    row_imbalance = (n * inverse_row_sums - row_counts**2) / (n - 2).clip(1)
    column_imbalance = (n * inverse_column_sums - column_counts**2) / (n - 2).clip(1)
    variances = 2 * n / (n - 3).clip(1) * (row_term - row_imbalance) * (column_term - column_imbalance)
    variances += n**2 / (n - 1) * row_imbalance * column_imbalance
    return float(np.sum((row_counts - 1) * (column_counts - 1) * n / (n - 1))), float(variances.sum())
