"""Anderson acceleration of many independent fixed-point iterations at once."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray

_HISTORY_LENGTH = 12
_MAX_EXTRAPOLATION = 2.0
# The relative decrease of the objective that is attributed to rounding and quadrature.
_INITIAL_DECREASE_TOLERANCE = 1e-9
_MAX_DECREASE_TOLERANCE = 1e-5  # its limit, where unaccelerated steps keep decreasing the objective
_MAX_HALVINGS = 8


@dataclass(frozen=True)
class FixedPointStep:
    """One unaccelerated step of each problem: the `objective` (maximized) at the point, and its `image`.

    `metric[problem, coordinate]` weights the coordinates in the extrapolation and in the convergence test.
    `slack[problem]` is a relative decrease of the objective that the step itself may cause.
    """

    objective: FloatArray
    image: FloatArray
    metric: FloatArray | float = 1.0
    slack: FloatArray | float = 0.0


@dataclass(frozen=True)
class IterationState:
    """The `point` at which each problem was last evaluated, and the `proposal` for the next."""

    iterations: int
    point: FloatArray
    proposal: FloatArray
    is_converged: BoolArray


type Stepper = Callable[[FloatArray, BoolArray], FixedPointStep]


def iterate_fixed_point(
    step: Stepper,
    start: FloatArray,
    tolerance: float,
    relative_tolerance: float = 0.0,
    problem_mask: BoolArray | None = None,
) -> Iterator[IterationState]:
    """Iterate `step(points[problem, coordinate], is_active[problem])`, yielding each state, to convergence.

    A problem has converged when no coordinate would change by more than `tolerance` plus `relative_tolerance`
    times the distance from `start`. If an extrapolation decreases the objective, the unaccelerated step is
    taken instead; if that does too, it is halved. Problems outside `problem_mask` stay at their start.
    """
    problem_count = len(start)
    point, accepted_point, accepted_image, proposal = (start.copy() for _ in range(4))
    best_objective = np.full(problem_count, -np.inf)
    is_active = np.ones(problem_count, bool) if problem_mask is None else problem_mask.copy()
    was_extrapolated, has_history = np.zeros((2, problem_count), bool)
    halving_counts, decrease_tolerance = (
        np.zeros(problem_count, int),
        np.full(problem_count, _INITIAL_DECREASE_TOLERANCE),
    )
    image_changes, residual_changes = np.zeros((2, problem_count, _HISTORY_LENGTH, start.shape[1]))
    iteration = 0
    while is_active.any():
        evaluation = step(point, is_active)
        is_finite = np.isfinite(evaluation.objective) & np.isfinite(evaluation.image).all(axis=1)
        has_improved = evaluation.objective >= best_objective - (
            decrease_tolerance + evaluation.slack
        ) * np.abs(best_objective)
        is_accepted = is_active & is_finite & (has_improved | (halving_counts >= _MAX_HALVINGS))
        is_rejected = is_active & ~is_accepted

        accepted = np.flatnonzero(is_accepted)
        metric = np.broadcast_to(evaluation.metric, start.shape)[accepted]
        image, residual = evaluation.image[accepted], evaluation.image[accepted] - point[accepted]
        history_mask = has_history[accepted, None]
        slot = iteration % _HISTORY_LENGTH
        image_changes[accepted, slot] = (image - accepted_image[accepted]) * history_mask
        residual_changes[accepted, slot] = (
            residual - accepted_image[accepted] + accepted_point[accepted]
        ) * history_mask
        history_length = min(iteration + 1, _HISTORY_LENGTH)
        extrapolation = _compute_extrapolation(
            image_changes[accepted, :history_length],
            residual_changes[accepted, :history_length],
            residual,
            metric,
        )
        accepted_point[accepted], accepted_image[accepted], best_objective[accepted] = (
            point[accepted],
            image,
            evaluation.objective[accepted],
        )
        proposal[accepted] = image + extrapolation

        step_size = np.maximum(
            _compute_max_norm(residual * metric), _compute_max_norm((residual + extrapolation) * metric)
        )
        is_active[accepted] = step_size > tolerance + relative_tolerance * _compute_max_norm(
            (image - start[accepted]) * metric
        )

        needs_restart, needs_halving = is_rejected & was_extrapolated, is_rejected & ~was_extrapolated
        proposal[needs_restart] = accepted_image[needs_restart]
        proposal[needs_halving] = (point[needs_halving] + accepted_point[needs_halving]) / 2
        image_changes[needs_restart] = residual_changes[needs_restart] = 0
        halving_counts = np.where(needs_halving, halving_counts + 1, 0)
        # With a slope at its bound, or too steep for the nodes, the fixed point lies just off the maximum.
        decrease_tolerance[needs_halving] = np.minimum(
            2 * decrease_tolerance[needs_halving], _MAX_DECREASE_TOLERANCE
        )
        was_extrapolated[:] = False
        was_extrapolated[accepted] = extrapolation.any(axis=1)
        has_history |= is_accepted
        iteration += 1
        yield IterationState(iteration, point.copy(), proposal.copy(), ~is_active)
        point[is_active] = proposal[is_active]


def solve_fixed_point(
    step: Stepper,
    start: FloatArray,
    tolerance: float,
    relative_tolerance: float = 0.0,
    max_iterations: int = 500,
) -> IterationState:
    """Return the state of `iterate_fixed_point` at convergence, or after `max_iterations`."""
    states = zip(
        range(max_iterations), iterate_fixed_point(step, start, tolerance, relative_tolerance), strict=False
    )
    return deque(states, maxlen=1)[0][1]


def _compute_extrapolation(
    image_changes: FloatArray, residual_changes: FloatArray, residual: FloatArray, metric: FloatArray
) -> FloatArray:
    """Return the correction to the image: the combination of past changes that minimizes the residual."""
    changes = residual_changes * metric[:, None]
    gram = changes @ changes.swapaxes(1, 2)
    diagonal = np.einsum("pmm->pm", gram)
    diagonal += 1e-9 * diagonal + (diagonal == 0)
    coefficients = np.linalg.solve(gram, changes @ (residual * metric)[..., None])
    extrapolation = -(coefficients.swapaxes(1, 2) @ image_changes)[:, 0]
    # A fixed point that the plain step leads away from is a saddle or a minimum.
    extrapolation[((extrapolation + residual) * residual * metric**2).sum(axis=1) < 0] *= -1
    return extrapolation / np.maximum(_compute_max_norm(extrapolation) / _MAX_EXTRAPOLATION, 1)[:, None]


def _compute_max_norm(values: FloatArray) -> FloatArray:
    return np.abs(values).max(axis=1)
