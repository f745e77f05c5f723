"""The unit jackknife on an adaptive test, where a unit leaves the links but stays in the likelihood.

The unit gets parameter sets in each adaptive group, which the full sample's information does not cover, so
the fits are iterated by EM from the full solution.
"""

from dataclasses import replace

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.estimation.warm_start import WarmStartSolution
from multiverse.irt.model import Parameters, Problem
from multiverse.irt.unlinked_items import exclude_from_links, replace_linked_items, transfer_items
from multiverse.scaling.resamples import Resamples

_RELATIVE_TOLERANCE = 2e-3  # of EM's last step, relative to the distance from the starting values

type Solutions = list[WarmStartSolution] | None


def solve_with_unlinked_items(fits: tuple[Fit, ...], item_mask: BoolArray, *, refit: bool) -> Solutions:
    """Solve `fits` with `item_mask[item]` excluded from the links; return None if EM does not converge.

    The first fit estimates the linked items, and later ones hold them fixed. The solutions are on the set
    axes of `exclude_from_links`. With `refit`, EM continues to the tolerance of the full sample.
    """
    solutions: list[WarmStartSolution] = []
    is_unchanged = True
    for fit in fits:
        problem = exclude_from_links(fit.problem, item_mask)
        items = transfer_items(fit.problem, fit.parameters.items, problem)
        if solutions:
            items = replace_linked_items(problem.model, items, solutions[0].parameters.items)
        start = Parameters(items, fit.parameters.groups)
        is_unchanged = is_unchanged and _is_only_renumbered(fit.problem, problem)
        if is_unchanged:
            solutions.append(WarmStartSolution(start, fit.expectation.posterior_sums))
            continue
        relative_tolerance = 0 if refit else _RELATIVE_TOLERANCE
        unit_fit = fit_model(
            problem, start, fit.nodes, keep_nodes=True, relative_tolerance=relative_tolerance
        )
        if not unit_fit.has_converged:
            return None
        solutions.append(WarmStartSolution(unit_fit.parameters, unit_fit.expectation.posterior_sums))
    return solutions


def restore_set_axes(
    fits: tuple[Fit, ...], resamples: Resamples, item_units: tuple[str, ...], by_resample: list[Solutions]
) -> tuple[list[Solutions], dict[int, Parameters]]:
    """Return `by_resample` on the set axes of `fits`, and `ResampledFits.unlinked_parameters`."""
    if not fits[0].problem.model.adaptive_groups:
        return by_resample, {}
    restored, unlinked_parameters = list(by_resample), {}
    retained_masks = resamples.build_item_mask(item_units)
    for resample, solutions in enumerate(by_resample):
        if solutions and resamples.unit_indices[resample] >= 0:
            unlinked_parameters[resample] = solutions[-1].parameters
            restored[resample] = [
                _restore_set_axis(fit, solution, retained_masks[resample])
                for fit, solution in zip(fits, solutions, strict=True)
            ]
    return restored, unlinked_parameters


def _restore_set_axis(fit: Fit, solution: WarmStartSolution, retained_mask: BoolArray) -> WarmStartSolution:
    """Return `solution` on the set axis of `fit`. Sets that are not linked in it keep the values of `fit`."""
    model, items = fit.problem.model, fit.parameters.items.copy()
    retained_sets = np.flatnonzero(retained_mask[model.set_items[: model.linked_set_count]])
    items[retained_sets] = solution.parameters.items[: len(retained_sets)]
    return replace(solution, parameters=replace(solution.parameters, items=items))


def _is_only_renumbered(full_problem: Problem, unit_problem: Problem) -> bool:
    """Return whether both have the same maximum, as when each group already has separate parameters."""
    return (
        not full_problem.model.has_fixed_items
        and len(full_problem.model.set_items) == len(unit_problem.model.set_items)
        and np.array_equal(full_problem.is_administered, unit_problem.is_administered)
    )
