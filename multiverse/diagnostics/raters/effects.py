"""Rater effects, by regressing students' WLEs from the rated items on who rated them.

With standardized WLEs, and N_r the number of a student's responses that rater r of a country coded,

    M1: WLE(rated) = b WLE(other) + sum_r b_r N_r        M2: WLE(rated) = sum_r b_r N_r.

Both are unweighted and have no intercept, so that raters compare across countries.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.diagnostics.analysis import Findings
from multiverse.errors import ScalingError, format_list
from multiverse.irt.estimation.em import Fit
from multiverse.scaling.conditioning.likelihoods import LikelihoodEvaluator
from multiverse.scaling.conditioning.student_scores import compute_wle_by_group
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.sample import Sample


def estimate_rater_effects(
    sample: Sample, unidimensional_fit: Fit, is_rated: BoolArray, coders: pd.DataFrame
) -> Findings:
    """Fit M1 and M2. `coders` comes from `read_coders`, and `unidimensional_fit` has fixed items."""
    cycle = sample.sources[0]
    wles = np.stack(
        [_compute_subscale_wles(sample, unidimensional_fit, mask) for mask in (is_rated, ~is_rated)]
    )
    students, items = coders["student"].to_numpy(), pd.Index(sample.item_indices).get_indexer(coders["item"])
    is_matched = (students >= 0) & (items >= 0) & is_rated[items] & (sample.scored.codes[items, students] > 0)
    has_rating = np.bincount(students[is_matched], minlength=wles.shape[1]) > 0
    student_mask = np.isfinite(wles).all(axis=0) & has_rating
    student_count = student_mask.sum()
    rating_mask = is_matched & student_mask[students]
    ratings = pd.DataFrame({"country": cycle.country[students], "rater": coders["rater"]})[rating_mask]
    by_rater = ratings.groupby(["country", "rater"])
    table = by_rater.size().reset_index(name="ratings")
    if student_count <= len(table) + 1:
        raise ScalingError(
            f"`coders` has {student_count:,} students with responses to both item classes, which is too few "
            f"for {len(table):,} raters."
        )
    rows = (student_mask.cumsum() - 1)[students[rating_mask]]
    rating_counts = sparse.csr_array((np.ones(rating_mask.sum()), (rows, by_rater.ngroup())))
    outcome, covariate = ((values - values.mean()) / values.std() for values in wles[:, student_mask])
    clusters = np.arange(student_count) if cycle.school is None else cycle.school[student_mask]

    contrasts = _build_contrasts(table)
    designs = {"m1": sparse.hstack([rating_counts, covariate[:, None]], "csr"), "m2": rating_counts}
    model_rows = []
    for name, design in designs.items():
        estimates, standard_errors, r_squared = _fit_regression(
            design, outcome, clusters, contrasts[:, : design.shape[1]]
        )
        table[name], table[f"{name}_relative"] = estimates[:-1].reshape(2, -1)
        table[f"{name}_se"], table[f"{name}_relative_se"] = standard_errors[:-1].reshape(2, -1)
        slope = {"slope": estimates[-1], "slope_se": standard_errors[-1]} if name == "m1" else {}
        summary = {"model": name.upper(), "students": student_count, "raters": len(table)}
        model_rows.append(summary | {"r_squared": r_squared} | slope)
    table["country"] = np.array(cycle.countries)[table["country"]]

    notices = _list_match_notices(coders, is_matched)
    unrated_count = np.count_nonzero(sample.scored.codes[is_rated][:, student_mask]) - rating_mask.sum()
    if unrated_count:
        notices.append(f"`coders` names no rater for {unrated_count:,} scored responses of its students.")
    if not student_mask.all():
        notices.append(
            f"The regressions use {student_count:,} of {len(student_mask):,} students: those in `coders` who "
            "have a WLE for both classes."
        )
    if table["m1"].isna().any():
        notices.append(
            "Raters who always share their students cannot be told apart, and their effects are empty."
        )
    return Findings({"raters_effects": table, "raters_regressions": pd.DataFrame(model_rows)}, tuple(notices))


def _list_match_notices(coders: pd.DataFrame, is_matched: BoolArray) -> list[str]:
    notices = []
    unknown_items = format_list(name for name in coders["unknown_item"].unique() if name)
    if unknown_items:
        notices.append(f"`coders` names items that are not in the data: {unknown_items}.")
    unknown_student_count = (coders["student"] < 0).sum()
    if unknown_student_count:
        notices.append(f"{unknown_student_count:,} rows of `coders` name a student who is not in the data.")
    if not is_matched.all():
        notices.append(f"{(~is_matched).sum():,} rows of `coders` name no scored response to a rated item.")
    return notices


def _build_contrasts(raters: pd.DataFrame) -> FloatArray:
    """Return the rows: each rater, each rater minus the country's mean over ratings, and M1's slope."""
    countries, rating_counts = raters[["country", "ratings"]].to_numpy().T
    weights, identity = (countries[:, None] == countries) * rating_counts, np.eye(len(raters))
    return linalg.block_diag(np.r_[identity, identity - weights / weights.sum(axis=1, keepdims=True)], 1)


def _compute_subscale_wles(sample: Sample, unidimensional_fit: Fit, item_mask: BoolArray) -> FloatArray:
    """Return each student's WLE from the items in `item_mask` only."""
    subscale_fit = replace(unidimensional_fit, problem=unidimensional_fit.problem.exclude_items(~item_mask))
    evaluator = LikelihoodEvaluator(ConditioningSpec(), sample, subscale_fit, np.empty(0))
    wles = np.empty(len(sample.reweighting.groups))
    for members, (estimates, _) in zip(evaluator.members, compute_wle_by_group(evaluator), strict=True):
        wles[members.students] = estimates[members.rows]
    return wles


def _fit_regression(
    design: sparse.csr_array, outcome: FloatArray, clusters: IntArray, contrasts: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """Fit by OLS. Return the contrasts (NaN if not estimable), their sandwich errors, and uncentered R^2."""
    gram = (design.T @ design).toarray()
    inverse_gram = linalg.pinvh(gram, rtol=1e-11)
    coefficients = inverse_gram @ (design.T @ outcome)
    residuals = outcome - design @ coefficients
    cluster_gradients = sparse.csr_array((residuals, (clusters, np.arange(len(outcome))))) @ design
    projection = contrasts @ inverse_gram
    variances = (projection @ (cluster_gradients.T @ cluster_gradients).toarray() * projection).sum(axis=1)
    is_estimable = np.abs(projection @ gram - contrasts).max(axis=1) < 1e-6
    estimates = np.where(is_estimable, contrasts @ coefficients, np.nan)
    standard_errors = np.where(is_estimable, np.sqrt(np.maximum(variances, 0)), np.nan)
    return estimates, standard_errors, 1 - residuals @ residuals / (outcome @ outcome)
