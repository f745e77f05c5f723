"""Each student's scores under a calibration, in the units of its nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
lazy from scipy.interpolate import CubicSpline
lazy from scipy.special import ndtr, ndtri

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.estimation.e_step import build_likelihood_table, compute_ability_likelihoods
from multiverse.irt.fit_statistics.person_statistics import collect_item_curves, compute_wle
from multiverse.irt.irf.nuisance_models import NuisanceModel
from multiverse.irt.latent.normal import compute_moments
from multiverse.irt.latent.regression import RegressionState
from multiverse.irt.latent.school_effects import compute_school_correlations
from multiverse.scaling.conditioning.full_model import FullConditioning
from multiverse.scaling.conditioning.likelihoods import LikelihoodEvaluator
from multiverse.scaling.conditioning.population_model import ConditioningModel

_REFINEMENT = 8  # intervals between adjacent nodes; a draw is uniform within an interval
_MIN_LOG_DENSITY = -40.0
_WLE_NODE_COUNT, _WLE_MARGIN = 361, 3.0
_CHUNK_SIZE = 4096


@dataclass(frozen=True)
class GroupScores:
    """The scores of one group's `students`. `eap` and `wle` are [estimate or error, student].

    `plausible_values` are [value, student]. A posterior's weight is the student weight times `fit_weights`.
    """

    students: IntArray
    eap: FloatArray
    wle: FloatArray
    plausible_values: FloatArray
    fit_weights: FloatArray


@dataclass(frozen=True)
class UniformDraws:
    """Uniform random numbers [value, student]. Those of `schools` are equal within a school."""

    students: FloatArray
    schools: FloatArray


def score_students(
    model: ConditioningModel, draws: UniformDraws, full_conditioning: Sequence[FullConditioning] | None
) -> Iterator[GroupScores]:
    """Yield each group's scores, under `model` or its extension by each cycle's `full_conditioning`."""
    sample = model.evaluator.sample
    part_scores = list(_score_calibration_groups(model, draws, full_conditioning))
    for country in np.unique(sample.parent_country_indices):
        country_parts = [
            astuple(part_scores[part]) for part in np.flatnonzero(sample.parent_country_indices == country)
        ]
        yield GroupScores(*(np.concatenate(values, axis=-1) for values in zip(*country_parts, strict=True)))


def _score_calibration_groups(
    model: ConditioningModel, draws: UniformDraws, full_conditioning: Sequence[FullConditioning] | None
) -> Iterator[GroupScores]:
    sample, nodes = model.evaluator.sample, model.evaluator.fit.nodes
    cycle_starts = np.cumsum([0, *(len(cycle.weights) for cycle in sample.sources)])
    for members, (universe_state, _), wle, cycle_index, name in zip(
        model.evaluator.members,
        model.fit_regressions(),
        compute_wle_by_group(model.evaluator),
        sample.cycles,
        sample.group_names,
        strict=True,
    ):
        state, students = universe_state, members.students
        if full_conditioning:
            state = full_conditioning[cycle_index].extend_regression(
                state, students - cycle_starts[cycle_index], name
            )
        posteriors, likelihoods = state.compute_posteriors(), state.students
        means = posteriors @ nodes
        quantiles = compute_posterior_quantiles(posteriors, nodes, _correlate_draws(state, draws, students))
        shifts, scales = _match_moments(state, universe_state)
        yield GroupScores(
            students=students,
            eap=np.stack([shifts + scales * means, scales * np.sqrt(posteriors @ nodes**2 - means**2)]),
            wle=wle[:, members.rows],
            plausible_values=shifts + scales * quantiles,
            fit_weights=likelihoods.summing_weights / likelihoods.weights,
        )


def _correlate_draws(state: RegressionState, draws: UniformDraws, students: IntArray) -> FloatArray:
    """Return uniform numbers [value, student] that share the uncertainty of each school's effect.

    This Gaussian copula is exact for normal posteriors. Independent draws would shrink the differences
    between schools.
    """
    if not np.any(state.students.school_variances):
        return draws.students[:, students]
    correlations = compute_school_correlations(state)
    return ndtr(
        correlations * ndtri(draws.schools[:, students])
        + np.sqrt(1 - correlations**2) * ndtri(draws.students[:, students])
    )


def _match_moments(state: RegressionState, target: RegressionState) -> tuple[FloatArray, FloatArray]:
    """Return the shifts and scales [student] that give each subgroup its mean and SD under `target`."""
    used_levels, level_indices = np.unique(state.design.levels, return_inverse=True)
    (means, variances), (target_means, target_variances) = (
        compute_moments(regression.posterior_sums[used_levels], state.students.nodes)
        for regression in (state, target)
    )
    scales = np.sqrt(target_variances / variances)
    return (target_means - scales * means)[level_indices], scales[level_indices]


def compute_posterior_quantiles(
    posteriors: FloatArray, nodes: FloatArray, probabilities: FloatArray
) -> FloatArray:
    """Return the quantiles [value, student] of `posteriors[student, node]` at `probabilities`.

    The log density is interpolated by a cubic spline, which is exact for a normal posterior.
    """
    edges = np.linspace(nodes[0], nodes[-1], _REFINEMENT * (len(nodes) - 1) + 1)
    spline = CubicSpline(nodes, np.eye(len(nodes)))((edges[1:] + edges[:-1]) / 2).T
    quantiles = np.empty_like(probabilities)
    for start in range(0, len(posteriors), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        densities = np.exp(np.log(np.maximum(posteriors[chunk], np.exp(_MIN_LOG_DENSITY))) @ spline)
        cumulative = np.pad(densities.cumsum(axis=1), ((0, 0), (1, 0)))
        # Student n's distribution function is offset by 2 n, so that one np.interp call inverts them all.
        offsets = 2.0 * np.arange(len(cumulative))
        offset_cdfs = cumulative / cumulative[:, -1:] + offsets[:, None]
        quantiles[:, chunk] = np.interp(
            probabilities[:, chunk] + offsets, offset_cdfs.ravel(), np.tile(edges, len(cumulative))
        )
    return quantiles


def compute_wle_by_group(evaluator: LikelihoodEvaluator) -> Iterator[FloatArray]:
    """Yield each group's Warm (1989) weighted likelihood estimates [estimate or error, row].

    They are NaN if the items have a second latent variable.
    """
    fit, problem = evaluator.fit, evaluator.fit.problem
    if isinstance(problem.model.irfs[0], NuisanceModel):
        yield from (
            np.full((2, members.end_row - members.start_row), np.nan) for members in evaluator.members
        )
        return
    nodes = np.linspace(fit.nodes[0] - _WLE_MARGIN, fit.nodes[-1] + _WLE_MARGIN, _WLE_NODE_COUNT)
    table = build_likelihood_table(problem, fit.parameters, nodes)
    curves = collect_item_curves(problem, table)
    for group, members in enumerate(evaluator.members):
        item_mask, chunks = problem.is_administered[group], []
        for start in range(members.start_row, members.end_row, _CHUNK_SIZE):
            end = min(start + _CHUNK_SIZE, members.end_row)
            has_response = (
                evaluator.codes[group][start - members.start_row : end - members.start_row, item_mask] > 0
            )
            likelihoods = compute_ability_likelihoods(problem, table, group, start, end)[0]
            chunks.append(
                compute_wle(
                    likelihoods, has_response, curves[problem.model.parameter_sets[group, item_mask]], nodes
                )
            )
        yield np.concatenate(chunks, axis=1)
