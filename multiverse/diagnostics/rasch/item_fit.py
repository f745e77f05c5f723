"""Conditional item fit statistics and item curves, which compare item scores with P(x | total score).

Conditioning on the total needs no ability estimate, so these statistics are free of the bias of the usual
infit and outfit (Kreiner 2011, section 5).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from multiverse.arrays import FloatArray, IntArray, sum_by_label
from multiverse.diagnostics.rasch.estimation import CmlFit, compute_item_locations
from multiverse.diagnostics.rasch.likelihood_ratios import adjust_p_values
from multiverse.diagnostics.rasch.symmetric_functions import compute_score_probabilities

FIT_STATISTICS = ("infit", "outfit", "gamma")
_BAND_COUNT = 10
_ABILITY_GRID = np.linspace(-12, 12, 481)


@dataclass(frozen=True)
class ItemCrosstab:
    """One item's `observed[stratum, score]` frequencies and model `probabilities[stratum, score]`.

    `strata` indexes the strata of form and total that contain the item. `forms` renumbers their forms from 0.
    """

    strata: IntArray
    forms: IntArray
    totals: IntArray
    observed: FloatArray
    probabilities: FloatArray

    @property
    def expected(self) -> FloatArray:
        return self.observed.sum(axis=1, keepdims=True) * self.probabilities

    @property
    def scores(self) -> IntArray:
        return np.arange(self.observed.shape[1])

    def center_values(self, values: FloatArray | IntArray) -> FloatArray:
        """Subtract from `values[stratum, score]` their expectation in the stratum."""
        return values - (values * self.probabilities).sum(axis=1, keepdims=True)

    def standardize_residual(self, residual: float, values: FloatArray) -> float:
        """Divide `residual` by the standard error of the sum of `values[stratum, score]` over students.

        CML reproduces the item's category counts exactly, so the variance that they explain is projected out.
        Otherwise the test would be very conservative for easy and hard items.
        """
        root_weights = np.sqrt(self.expected)
        outcome = (root_weights * self.center_values(values)).ravel()
        regressors = np.stack(
            [(root_weights * self.center_values(self.scores == score)).ravel() for score in self.scores[1:]],
            1,
        )
        variance = np.sum((outcome - regressors @ np.linalg.lstsq(regressors, outcome)[0]) ** 2)
        return residual / np.sqrt(variance) if variance > 1e-8 * (outcome @ outcome) + 1e-20 else np.nan


def build_item_crosstab(fit: CmlFit, item: int) -> ItemCrosstab:
    """Tabulate `item` by stratum. `fit` must have no terms, and at least one score on each item."""
    responses, design, strata = fit.responses, fit.design, fit.responses.form_strata
    item_strata = np.flatnonzero(responses.forms[strata.groups, item])
    category_count = responses.max_scores[item] + 1
    has_score = responses.scores[:, item] >= 0
    keys = strata.student_strata[has_score] * category_count + responses.scores[has_score, item]
    counts = np.bincount(keys, minlength=len(strata.groups) * category_count).reshape(-1, category_count)
    groups, totals = design.groups[item_strata], strata.totals[item_strata]
    probabilities = compute_score_probabilities(
        fit.coefficients, design.offsets, design.is_administered, groups, totals, item
    )
    forms = np.unique(groups, return_inverse=True)[1]
    return ItemCrosstab(item_strata, forms, totals, counts[item_strata].astype(float), probabilities)


def compute_conditional_item_fit(fit: CmlFit) -> pd.DataFrame:
    """Return one row per item: `FIT_STATISTICS`, each with `_z`, two-sided `_p`, and `_q` over all tests."""
    crosstabs = (build_item_crosstab(fit, item) for item in range(len(fit.responses.items)))
    table = pd.DataFrame(
        [_compute_mean_squares(crosstab) | _compute_restscore_gamma(crosstab) for crosstab in crosstabs]
    )
    p_values = 2 * ndtr(-table[[f"{name}_z" for name in FIT_STATISTICS]].abs().to_numpy())
    q_values = adjust_p_values(p_values.ravel()).reshape(p_values.shape)
    for index, name in enumerate(FIT_STATISTICS):
        z_column = table.columns.get_loc(f"{name}_z")
        table.insert(z_column + 1, f"{name}_p", p_values[:, index])
        table.insert(z_column + 2, f"{name}_q", q_values[:, index])
    return table


def _compute_mean_squares(crosstab: ItemCrosstab) -> dict[str, float]:
    """Compute infit = sum (x - E)^2 / sum V and outfit = mean (x - E)^2 / V, over students with V > 0."""
    squared_residuals = crosstab.center_values(crosstab.scores) ** 2
    variances = (squared_residuals * crosstab.probabilities).sum(axis=1, keepdims=True)
    infit_terms = squared_residuals * (variances > 1e-7)
    statistics = {}
    for name, values in (("infit", infit_terms), ("outfit", infit_terms / variances.clip(1e-7))):
        observed, expected = np.sum(crosstab.observed * values), np.sum(crosstab.expected * values)
        statistics[name] = observed / expected if expected else np.nan
        statistics[f"{name}_z"] = crosstab.standardize_residual(observed - expected, values)
    return statistics


def _compute_restscore_gamma(crosstab: ItemCrosstab) -> dict[str, float]:
    """Compute the Goodman-Kruskal gamma of item and restscore, with pairs of students taken within forms."""
    observed = _compute_gamma(crosstab.observed, *_count_pairs(crosstab, crosstab.observed))
    concordant, discordant = _count_pairs(crosstab, crosstab.expected)
    # Expected frequencies would pair each student with their own other possible scores.
    discordant -= 1 - crosstab.probabilities
    expected = _compute_gamma(crosstab.expected, concordant, discordant)
    untied = concordant + discordant
    pair_count = max(np.sum(crosstab.expected * untied), 1e-6)
    influence = 2 * (concordant - discordant - np.nan_to_num(expected) * untied) / pair_count
    z = crosstab.standardize_residual(observed - expected, influence)
    return {"gamma": observed, "expected_gamma": expected, "gamma_z": z}


def _count_pairs(crosstab: ItemCrosstab, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Count the students concordant and discordant with one student in each [stratum, score]."""
    scores = crosstab.scores
    indices = crosstab.forms[:, None], crosstab.totals[:, None] - scores + scores[-1], scores
    by_restscore = np.zeros((crosstab.forms.max() + 1, crosstab.totals.max() + len(scores), len(scores)))
    by_restscore[indices] = counts
    lower = by_restscore.cumsum(axis=1) - by_restscore
    higher = by_restscore.sum(axis=1, keepdims=True) - lower - by_restscore
    concordant = _sum_lower_scores(lower) + _sum_lower_scores(higher[..., ::-1])[..., ::-1]
    discordant = _sum_lower_scores(higher) + _sum_lower_scores(lower[..., ::-1])[..., ::-1]
    return concordant[indices], discordant[indices]


def _compute_gamma(counts: FloatArray, concordant: FloatArray, discordant: FloatArray) -> float:
    """Return (C - D) / (C + D)."""
    pair_count = np.sum(counts * (concordant + discordant))
    return np.sum(counts * (concordant - discordant)) / pair_count if pair_count > 1e-6 else np.nan


def _sum_lower_scores(counts: FloatArray) -> FloatArray:
    return counts.cumsum(axis=-1) - counts


def compute_item_curves(fit: CmlFit) -> pd.DataFrame:
    """Return mean `observed` and `expected` item scores by country and by decile of the pooled abilities.

    `ability` is the maximum likelihood estimate on the scale where the thresholds average 0. Students with
    extreme totals have no estimate, and are excluded.
    """
    responses, strata = fit.responses, fit.responses.form_strata
    is_informative = responses.informative_student_mask
    student_strata = strata.student_strata[is_informative]
    abilities = _estimate_abilities(fit)[student_strata]
    band_edges = np.quantile(abilities, np.arange(1, _BAND_COUNT) / _BAND_COUNT)
    groups = responses.country[is_informative] * _BAND_COUNT + np.searchsorted(band_edges, abilities)
    curves = []
    for item, name in enumerate(responses.items):
        crosstab, scores = build_item_crosstab(fit, item), responses.scores[is_informative, item]
        expected_scores = np.zeros(len(strata.groups))
        expected_scores[crosstab.strata] = crosstab.probabilities @ crosstab.scores
        has_score = scores >= 0
        counts = np.bincount(groups[has_score])
        nonempty = np.flatnonzero(counts)
        curve = {
            "item": name,
            "country": np.array(responses.countries)[nonempty // _BAND_COUNT],
            "band": nonempty % _BAND_COUNT + 1,
            "students": counts[nonempty],
        }
        variables = {"ability": abilities, "observed": scores, "expected": expected_scores[student_strata]}
        for column, values in variables.items():
            curve[column] = (
                sum_by_label(groups[has_score], values[has_score].astype(float))[nonempty] / counts[nonempty]
            )
        curves.append(pd.DataFrame(curve))
    return pd.concat(curves, ignore_index=True)


def _estimate_abilities(fit: CmlFit) -> FloatArray:
    """Return the ML ability of each stratum, by inverting the test characteristic curve of its form."""
    responses, strata = fit.responses, fit.responses.form_strata
    scores, max_scores = np.arange(fit.easiness.shape[1]), responses.max_scores
    locations = compute_item_locations(fit)
    origin = np.nansum(locations * max_scores) / max(max_scores[np.isfinite(locations)].sum(), 1)
    easiness = np.where(scores <= max_scores[:, None], fit.easiness, -np.inf)
    expected_scores = softmax(easiness + (_ABILITY_GRID + origin)[:, None, None] * scores, axis=2) @ scores
    totals_by_form = np.split(strata.totals, np.flatnonzero(np.diff(strata.groups)) + 1)
    return np.concatenate(
        [
            np.interp(totals, expected_scores @ form, _ABILITY_GRID)
            for totals, form in zip(totals_by_form, responses.forms, strict=True)
        ]
    )
