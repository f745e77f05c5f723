"""Warm-started fits of a perturbed problem: without a unit, or under other weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.estimation.anderson import solve_fixed_point
from multiverse.irt.estimation.e_step import compute_gradient, run_e_step
from multiverse.irt.estimation.em import Fit, ScaleLayout, fit_model
from multiverse.irt.estimation.information import Linearization
from multiverse.irt.irf.response_functions import mask_slopes_and_intercepts
from multiverse.irt.model import Parameters, Problem

_RELATIVE_TOLERANCE = 0.03  # size of the last step, which is still applied, relative to the total deviation
_MAX_NEWTON_STEPS = 20
_MAX_ITEM_CHANGE = 0.5  # in a slope or an intercept, for slopes up to `_STEEP_SLOPE`
_STEEP_SLOPE = 4.0
_MAX_ASYMPTOTE_CHANGE = 0.3  # in its logit, in which the likelihood is far from quadratic
_MAX_GROUP_CHANGE = 0.25  # in a mean, relative to the SD, or in a log SD
_REFIT_TOLERANCE = 1e-4


@dataclass(frozen=True)
class WarmStartSolution:
    """Parameters, and `posterior_sums[..., group, node]`."""

    parameters: Parameters
    posterior_sums: FloatArray


def solve_by_newton(
    problem: Problem, start: Parameters, linearization: Linearization, nodes: FloatArray
) -> WarmStartSolution | None:
    """Iterate Newton steps with the unperturbed problem's information. Return None if they do not
    converge.
    """
    layout = ScaleLayout(problem.model, start)
    metric = start.unpack_vector(linearization.metric)
    estimable_mask = Parameters(problem.is_estimable.astype(float), np.ones_like(start.groups)).to_vector()
    posterior_sums = np.zeros((len(start.groups), len(nodes)))

    def update_parameters(
        parameters: Parameters, is_active: BoolArray
    ) -> tuple[FloatArray, Parameters, Parameters]:
        expectation = run_e_step(problem, parameters, nodes, is_active)
        is_evaluated = is_active[problem.model.scales]
        posterior_sums[is_evaluated] = expectation.posterior_sums[is_evaluated]
        step = linearization.solve_newton_step(
            compute_gradient(parameters, nodes, expectation).to_vector() * estimable_mask
        )
        return (
            expectation.objective,
            parameters.unpack_vector(parameters.to_vector() + step * estimable_mask),
            metric,
        )

    state = solve_fixed_point(
        layout.build_stepper(update_parameters),
        layout.pack_parameters(start),
        1e-5,
        _RELATIVE_TOLERANCE,
        _MAX_NEWTON_STEPS,
    )
    if not state.is_converged.all():
        return None
    solved = layout.unpack_parameters(state.proposal)
    last_step = solved.to_vector() - layout.unpack_parameters(state.point).to_vector()
    return WarmStartSolution(solved, posterior_sums + linearization.predict_posterior_changes(last_step))


def build_nonlinearity_check(solved: Fit) -> Callable[[Parameters], BoolArray]:
    """Return a predicate [scale]: whether a parameter is too far from `solved` for its linearization.

    That happens when a country's few top scores are reweighted, when one unit dominates its scale, or when
    the information is nearly singular. Country-specific items in a joint fit, and unlinked ones, are too many
    and too imprecise to refit for, so they are checked only through the mean and SD of their groups.
    """
    model, items, groups = solved.problem.model, solved.parameters.items, solved.parameters.groups
    group_counts = np.bincount(model.parameter_sets[solved.problem.is_administered], minlength=len(items))
    country_counts = np.bincount(np.unique([model.scales, model.countries], axis=1)[0])
    is_shared = ((group_counts > 1) | (country_counts == 1)[model.set_scales]) & (not model.has_fixed_items)
    is_shared[model.linked_set_count :] = False
    is_checked = (is_shared & solved.problem.has_all_scores)[:, None]
    has_asymptotes = np.array([irf.has_slope_prior for irf in model.irfs])[model.set_items, None]
    max_item_changes = np.where(
        mask_slopes_and_intercepts(model.set_max_scores, model.max_parameter_count),
        # An intercept is proportional to the slope, at a given difficulty.
        _MAX_ITEM_CHANGE * np.maximum(np.abs(items[:, :1]) / _STEEP_SLOPE, 1),
        np.where(has_asymptotes, _MAX_ASYMPTOTE_CHANGE, np.inf),
    )
    max_group_changes = _MAX_GROUP_CHANGE * np.c_[np.exp(groups[:, 1]), np.ones(len(groups))]

    def has_large_change(parameters: Parameters) -> BoolArray:
        changed_sets = np.nonzero(is_checked & (np.abs(parameters.items - items) > max_item_changes))[0]
        changed_groups = np.nonzero(np.abs(parameters.groups - groups)[:, :2] > max_group_changes)[0]
        changed_scales = np.r_[model.set_scales[changed_sets], model.scales[changed_groups]]
        return np.bincount(changed_scales, minlength=len(country_counts)) > 0

    return has_large_change


def refit_scales(
    problem: Problem, solution: WarmStartSolution, scale_mask: BoolArray, start: Parameters, nodes: FloatArray
) -> WarmStartSolution | None:
    """Return `solution` with the masked scales fitted by EM from `start`, or None if not converged."""
    model = problem.model
    is_refitted_set, is_refitted_group = scale_mask[model.set_scales, None], scale_mask[model.scales, None]
    combined_start = Parameters(
        np.where(is_refitted_set, start.items, solution.parameters.items),
        np.where(is_refitted_group, start.groups, solution.parameters.groups),
    )
    refitted = fit_model(
        problem, combined_start, nodes, _REFIT_TOLERANCE, keep_nodes=True, scale_mask=scale_mask
    )
    if not refitted.has_converged:
        return None
    posterior_sums = run_e_step(problem, refitted.parameters, nodes, scale_mask).posterior_sums
    return WarmStartSolution(
        refitted.parameters, np.where(is_refitted_group, posterior_sums, solution.posterior_sums)
    )
