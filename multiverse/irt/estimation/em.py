"""Weighted multi-group marginal maximum likelihood, by parameter-expanded EM with Anderson acceleration.

Each M-step estimates every group's mean and SD, and then rescales to the identification constraint. With a
fixed reference group instead, EM would converge slowly along the direction that shifts all items and groups.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, sum_by_label
from multiverse.errors import ScalingError, format_list
from multiverse.irt.estimation.anderson import FixedPointStep, Stepper, iterate_fixed_point
from multiverse.irt.estimation.e_step import (
    EStepResult,
    build_likelihood_table,
    run_e_step,
    run_e_step_on_table,
)
from multiverse.irt.estimation.m_step import (
    PopulationUpdater,
    pin_lowest_intercepts,
    update_items,
    update_normal_groups,
)
from multiverse.irt.model import (
    Model,
    Parameters,
    Problem,
    clip_to_bounds,
    complete_parameters,
    compute_starting_values,
    index_parameters_by_scale,
    is_slope_at_bound,
    standardize_scales,
)
from multiverse.irt.quadrature import INITIAL_NODES, refine_nodes

TOLERANCE = 1e-6  # on a parameter's change times the square root of its information per response
MAX_ITERATIONS = 1000
_NODE_CHECK_ITERATIONS = frozenset({4, 16, 64, 256})
# Rescaling moves a slope past its bound, and clipping it again lowers the likelihood slightly.
_SLACK_AT_BOUND = 1e-5


@dataclass(frozen=True)
class Fit:
    """The solution of a problem, with `is_converged[scale]`.

    `solution_posterior_sums[group, node]`, which only `move_to_solution` sets, replace those of the E-step.
    """

    problem: Problem
    parameters: Parameters
    nodes: FloatArray
    iteration_count: int
    is_converged: BoolArray
    solution_posterior_sums: FloatArray | None = None

    @cached_property
    def expectation(self) -> EStepResult:
        """The E-step at the solution."""
        expectation = run_e_step(self.problem, self.parameters, self.nodes)
        posterior_sums = self.solution_posterior_sums
        if posterior_sums is None:
            return expectation
        # Without a second latent variable, the joint and the marginal sums are the same quantity.
        is_unidimensional = expectation.joint_posterior_sums.shape == posterior_sums.shape
        joint_sums = posterior_sums if is_unidimensional else expectation.joint_posterior_sums
        return replace(expectation, posterior_sums=posterior_sums, joint_posterior_sums=joint_sums)

    @property
    def log_likelihood(self) -> float:
        return float(self.problem.weights @ self.expectation.log_likelihoods)

    @property
    def has_converged(self) -> bool:
        """Whether every scale has converged."""
        return bool(self.is_converged.all())

    def require_convergence(self, subject: str | Sequence[str]) -> Self:
        """Return this fit, or raise `ScalingError` if any scale has not converged.

        `subject` describes the fit, or lists the group names, of which the error reports the unconverged.
        """
        if self.has_converged:
            return self
        if not isinstance(subject, str):
            is_unconverged = np.broadcast_to(~self.is_converged[self.problem.model.scales], len(subject))
            subject = format_list(subject[group] for group in np.flatnonzero(is_unconverged).tolist())
        raise ScalingError(f"The fit of {subject} did not converge in {MAX_ITERATIONS:,} iterations.")

    def move_to_solution(self, problem: Problem, parameters: Parameters, posterior_sums: FloatArray) -> Fit:
        """Return the fit of a perturbed `problem` at a known solution, on the same nodes.

        The new fit reports exactly these `posterior_sums[group, node]`, which may be linearized, so that
        deviations computed from it are relative to that solution.
        """
        return replace(self, problem=problem, parameters=parameters, solution_posterior_sums=posterior_sums)


def fit_model(
    problem: Problem,
    start: Parameters | None = None,
    nodes: FloatArray = INITIAL_NODES,
    tolerance: float = TOLERANCE,
    *,
    keep_nodes: bool = False,
    relative_tolerance: float = 0.0,
    scale_mask: BoolArray | None = None,
) -> Fit:
    """Maximize the marginal likelihood, refining inadequate `nodes` unless `keep_nodes` is set.

    The tolerance grows by `relative_tolerance` times the distance from `start`. `scale_mask` selects the
    scales to fit.
    """
    parameters = complete_parameters(problem, compute_starting_values(problem) if start is None else start)
    layout = ScaleLayout(problem.model, parameters)
    iteration_count = 0
    while True:
        refined_nodes = None
        for state in iterate_fixed_point(
            layout.build_stepper(_build_em_update(problem, nodes)),
            layout.pack_parameters(parameters),
            tolerance,
            relative_tolerance,
            scale_mask,
        ):
            iteration_count += 1
            if not keep_nodes and (state.is_converged.all() or state.iterations in _NODE_CHECK_ITERATIONS):
                refined_nodes = refine_nodes(problem, layout.unpack_parameters(state.proposal), nodes)
            if refined_nodes is not None or iteration_count >= MAX_ITERATIONS:
                break
        parameters = layout.unpack_parameters(state.proposal)
        if refined_nodes is None or iteration_count >= MAX_ITERATIONS:
            is_converged = state.is_converged & (refined_nodes is None)
            return Fit(problem, parameters, nodes, iteration_count, is_converged)
        nodes = refined_nodes


type ParameterUpdate = Callable[[Parameters, BoolArray], tuple[FloatArray, Parameters, Parameters]]


class ScaleLayout:
    """The arrangement of parameters in rows [scale, slot], which `anderson` iterates independently."""

    def __init__(self, model: Model, template: Parameters) -> None:
        self._model, self._slots, self._template = model, index_parameters_by_scale(model), template
        self._is_filled = self._slots >= 0

    def pack_parameters(self, parameters: Parameters) -> FloatArray:
        return parameters.to_vector()[self._slots] * self._is_filled

    def unpack_parameters(self, rows: FloatArray) -> Parameters:
        vector = np.empty(self._is_filled.sum())
        vector[self._slots[self._is_filled]] = rows[self._is_filled]
        return clip_to_bounds(self._model, self._template.unpack_vector(vector))

    def build_stepper(self, update: ParameterUpdate) -> Stepper:
        """Wrap `update`, which returns the objective by scale, the next parameters and their metric
        weights.
        """

        def take_step(rows: FloatArray, is_active: BoolArray) -> FixedPointStep:
            parameters = self.unpack_parameters(rows)
            objective, image, metric = update(parameters, is_active)
            has_slope_at_bound = (
                sum_by_label(self._model.set_scales, 1.0 * is_slope_at_bound(parameters.items), len(rows)) > 0
            )
            image = clip_to_bounds(self._model, image)
            return FixedPointStep(
                objective,
                self.pack_parameters(image),
                self.pack_parameters(metric),
                _SLACK_AT_BOUND * has_slope_at_bound,
            )

        return take_step


def _build_em_update(problem: Problem, nodes: FloatArray) -> ParameterUpdate:
    model, group_stepper = problem.model, PopulationUpdater(problem.model)

    def run_em_cycle(
        parameters: Parameters, is_active: BoolArray
    ) -> tuple[FloatArray, Parameters, Parameters]:
        table = build_likelihood_table(problem, parameters, nodes, is_active)
        expectation = run_e_step_on_table(table, is_active)
        if model.population.is_normal:
            groups = update_normal_groups(parameters.groups, expectation, nodes)
            group_metric = np.ones_like(groups)
        else:
            groups, group_metric = group_stepper.update_groups(table, expectation, is_active)
        if not model.has_estimated_items:
            image, metric = Parameters(parameters.items, groups), np.zeros_like(parameters.items)
        else:
            items, metric = update_items(problem, parameters.items, expectation)
            image = Parameters(items, groups)
            if not model.has_fixed_items:
                image = standardize_scales(model, image)[0]
                pin_lowest_intercepts(problem, image.items, parameters.items)
        return expectation.objective, image, Parameters(metric, group_metric)

    return run_em_cycle
