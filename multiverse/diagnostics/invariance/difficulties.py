"""Partial credit thresholds and their sampling errors, from a separate calibration of each cycle."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.estimation.information import Linearization
from multiverse.irt.model import Problem
from multiverse.scaling.sample import Sample, require_identified


@dataclass(frozen=True)
class CycleThresholds:
    """Cumulative thresholds `thresholds[resample, cycle, item, score]` for each score above 0.

    Resample 0 is the estimate. The others are deviations whose sum of squares is the sampling variance of any
    linear function: those of the replicates or, if there are none, a root of the inverse information.
    `srs_deviations` is always the latter (simple random sampling), without the estimate.
    `is_complete[cycle, item]` means that every category of the item is observed.
    """

    fit: Fit
    thresholds: FloatArray
    srs_deviations: FloatArray
    is_complete: BoolArray
    max_scores: IntArray

    @property
    def locations(self) -> FloatArray:
        """The mean threshold [resample, cycle, item]."""
        return self.thresholds[..., np.arange(len(self.max_scores)), self.max_scores - 1] / self.max_scores


def build_separate_problem(sample: Sample) -> Problem:
    """Build the problem in which each cycle has a separate scale and separate item parameters."""
    return require_identified(sample, sample.build_problem(sample.cycles))


def find_complete_items(sample: Sample, problem: Problem) -> BoolArray:
    """Return whether every category is observed, as [cycle, selected item], for a separate calibration."""
    parameter_sets = _get_parameter_sets(sample, problem)
    return (parameter_sets >= 0) & problem.has_all_scores[parameter_sets]


def count_respondents(sample: Sample) -> tuple[int, float]:
    """Return the number of students with a response in the likelihood, and its ratio to their weight."""
    codes, selected_count = sample.scored.codes, len(sample.selected_item_indices)
    is_adaptive = sample.is_adaptive[sample.reweighting.groups]
    has_score = codes[:selected_count].any(axis=0) | (is_adaptive & codes[selected_count:].any(axis=0))
    return int(has_score.sum()), float(has_score.sum() / sample.reweighting.weights[has_score].sum())


def estimate_cycle_thresholds(sample: Sample, problem: Problem) -> CycleThresholds:
    """Fit `problem`, from `build_separate_problem(sample)`, and linearize its sampling errors."""
    model_fit = fit_model(problem).require_convergence("each cycle's own difficulties")
    designs = [cycle.replicates for cycle in sample.sources if cycle.replicates]
    linearization = Linearization(model_fit, sample.reweighting if designs else None)
    linked_sets = slice(problem.model.linked_set_count)
    estimates, weight_factor = model_fit.parameters.items[linked_sets], count_respondents(sample)[1]
    srs_deviations = _compute_covariance_root(model_fit, linearization) / np.sqrt(weight_factor)
    deviations = srs_deviations
    if designs:
        root_multipliers = np.concatenate(
            [np.full(design.factors.shape[1], design.multiplier**0.5) for design in designs]
        )
        replicate_estimates = linearization.solve_replicates()[0].items[:, linked_sets]
        deviations = (replicate_estimates - estimates) * root_multipliers[:, None, None]
    parameter_sets = _get_parameter_sets(sample, problem)
    return CycleThresholds(
        fit=model_fit,
        thresholds=-np.r_[estimates[None], deviations][:, parameter_sets, 1:],
        srs_deviations=-srs_deviations[:, parameter_sets, 1:],
        is_complete=find_complete_items(sample, problem),
        max_scores=sample.scored.max_scores[: len(sample.selected_item_indices)],
    )


def center_changes(changes: FloatArray, score_points: FloatArray | IntArray) -> FloatArray:
    """Subtract from `changes[..., item]` their mean, weighted by `score_points`."""
    return changes - (changes @ (score_points / score_points.sum()))[..., None]


def compute_standard_errors(values: FloatArray) -> FloatArray:
    """Return the standard errors of `values[resample, ...]`, whose rows after the first are deviations."""
    return np.sqrt((values[1:] ** 2).sum(axis=0))


def _get_parameter_sets(sample: Sample, problem: Problem) -> IntArray:
    """Return the index of the parameter set of each [cycle, selected item]."""
    first_groups = np.unique(problem.model.scales, return_index=True)[1]
    return problem.model.linked_sets[first_groups, : len(sample.selected_item_indices)]


def _compute_covariance_root(model_fit: Fit, linearization: Linearization) -> FloatArray:
    """Return R[column, linked set, parameter], with R'R those sets' block of the inverse information."""
    linked_sets = slice(model_fit.problem.model.linked_set_count)
    items = model_fit.parameters.items[linked_sets]
    free_indices = np.flatnonzero(model_fit.problem.is_estimable[linked_sets])
    unit_vectors = np.zeros((len(free_indices), len(model_fit.parameters.to_vector())))
    unit_vectors[np.arange(len(free_indices)), free_indices] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(linearization.solve_newton_step(unit_vectors)[:, free_indices])
    root = np.zeros((len(free_indices), items.size))
    root[:, free_indices] = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
    return root.reshape(-1, *items.shape)
