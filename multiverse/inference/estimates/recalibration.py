"""PISA's linking error since 2015, from rescoring a cycle with a later cycle's item parameters."""

from dataclasses import replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.data.study import Cycle
from multiverse.irt.estimation.em import fit_model
from multiverse.irt.irf.response_functions import rescale_items
from multiverse.irt.latent.normal import compute_moments
from multiverse.irt.model import Problem, compute_starting_values
from multiverse.irt.unlinked_items import exclude_from_links
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.scale_linker import LinkedCycle, ScaleLinker


def compute_recalibration_error(
    linker: ScaleLinker,
    cycle: Cycle,
    earlier: LinkedCycle,
    later: LinkedCycle,
    link_mask: BoolArray,
    linking: LinkingOption,
) -> float:
    """Return the SD over countries of the change in their means under rescoring, on the scale of `earlier`.

    The students of `cycle` are scored twice with fixed international item parameters: those of `earlier`,
    and then with those in `link_mask` replaced by the parameters of `later`. Both scorings omit any second
    latent variable, whose item parameters are not linked. The result is NaN with one country, or if a fit
    does not converge.
    """
    if len(cycle.countries) < 2:
        return float("nan")
    design = linker.design
    earlier_link_mask = link_mask[design.get_item_indices(earlier.planned.spec.items)]
    later_link_mask = link_mask[design.get_item_indices(later.planned.spec.items)]
    shift, scale = (values[0, 1] for values in linker.link_cycles([earlier, later], linking)[:2])
    rescaled = rescale_items(later.parameters[0], linker.build_irfs(later.planned), -shift / scale, 1 / scale)
    original = earlier.parameters[0]
    substituted = original.copy()
    column_count = min(original.shape[-1], rescaled.shape[-1])
    substituted[earlier_link_mask, :column_count] = rescaled[later_link_mask, :column_count]

    sample = prepare_sample(earlier.planned.spec.drop_second_dimension(), design.items, [cycle])
    problem = sample.build_problem(sample.shared_scales)
    fixed_model = replace(problem.model, has_fixed_items=True)
    is_usable = np.pad(earlier.is_administered, (0, sample.unlinked_item_count))
    fixed_problem = exclude_from_links(problem.replace_model(fixed_model), ~is_usable)
    mean_changes = _fit_group_means(fixed_problem, substituted) - _fit_group_means(fixed_problem, original)
    return float(np.std(mean_changes, ddof=1))


def _fit_group_means(problem: Problem, item_parameters: FloatArray) -> FloatArray:
    model, start = problem.model, compute_starting_values(problem)
    linked_items = item_parameters[model.set_items[: model.linked_set_count]]
    start.items[: len(linked_items), : linked_items.shape[1]] = linked_items
    fit = fit_model(problem, start)
    means = compute_moments(fit.expectation.posterior_sums, fit.nodes)[0]
    return np.where(fit.has_converged, means, np.nan)
