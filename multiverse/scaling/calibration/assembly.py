"""Build a `Calibration` from the results of fitting, resampling and conditioning."""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.estimation.em import Fit
from multiverse.irt.model import (
    Parameters,
    Problem,
    drop_nuisance_parameters,
    get_nuisance_parameters,
    standardize_scales,
)
from multiverse.scaling.calibration.degeneracy import describe_degeneracy
from multiverse.scaling.calibration.design_effects import compute_kish_design_effect
from multiverse.scaling.calibration.fitting import FullSampleFit
from multiverse.scaling.calibration.notices import build_fit_notices
from multiverse.scaling.calibration.result import Calibration, FitStatistics, GroupPosteriors, ItemParameters
from multiverse.scaling.calibration.spec import CalibrationSpec
from multiverse.scaling.conditioning.population_model import ConditioningModel
from multiverse.scaling.resamples import ResampledFits


@dataclass(frozen=True)
class ConditionedPosteriors:
    """The summed posteriors `sums[resample, group, level, node]` under a population `model`.

    The levels are the `subgroups`, and then the students without one. `is_valid` is [resample].
    """

    model: ConditioningModel
    subgroups: tuple[str, ...]
    sums: FloatArray
    is_valid: BoolArray


def build_calibration(
    spec: CalibrationSpec,
    full_fit: FullSampleFit,
    resampled: ResampledFits,
    conditioned: ConditionedPosteriors | None,
    held_out: FloatArray,
    replicate_trace: float | None,
) -> Calibration:
    """Standardize the scales and collect the results. `conditioned` takes precedence over the last fit."""
    sample, dif_result = full_fit.sample, full_fit.dif_result
    item_fit, last_fit = _drop_unlinked_sets(dif_result.fits[-1]), full_fit.fits[-1]
    parameters = resampled.solutions[len(dif_result.fits) - 1].parameters
    parameters = replace(parameters, items=parameters.items[:, : len(item_fit.parameters.items)])
    standardized, shift, sd_factor = standardize_scales(item_fit.problem.model, parameters)
    item_parameters = _build_item_parameters(full_fit, item_fit, standardized)

    notices = dif_result.notices + build_fit_notices(
        sample, spec, item_parameters.is_complete, item_fit, last_fit
    )
    return Calibration(
        groups=tuple((country, cycle.name) for cycle in sample.sources for country in cycle.countries),
        items=spec.items,
        resamples=resampled.resamples,
        item_parameters=item_parameters,
        posteriors=_build_posteriors(full_fit, resampled, conditioned, standardized, shift, sd_factor),
        fit_statistics=_build_fit_statistics(spec, full_fit, conditioned, held_out, replicate_trace),
        last_fit=(
            last_fit.problem.model.parameter_sets,
            last_fit.parameters.items,
            last_fit.parameters.groups,
        ),
        notices=notices + (conditioned.model.notices if conditioned else ()),
        degeneracy=describe_degeneracy(full_fit),
    )


def _drop_unlinked_sets(fit: Fit) -> Fit:
    """Return the part of `fit` whose item parameters are reported. Its likelihood is not that of `fit`."""
    model = fit.problem.model
    if not model.unlinked_set_count:
        return fit
    return replace(
        fit,
        problem=fit.problem.replace_model(
            replace(model, parameter_sets=model.linked_sets, unlinked_set_count=0)
        ),
        parameters=replace(fit.parameters, items=fit.parameters.items[: model.linked_set_count]),
    )


def _build_item_parameters(
    full_fit: FullSampleFit, item_fit: Fit, standardized: Parameters
) -> ItemParameters:
    dif_result, first_problem = full_fit.dif_result, full_fit.fits[0].problem
    problem, model = item_fit.problem, item_fit.problem.model
    item_count = len(full_fit.sample.selected_item_indices)
    is_freed = np.zeros_like(problem.is_administered) if dif_result.is_freed is None else dif_result.is_freed
    return ItemParameters(
        values=drop_nuisance_parameters(model, standardized.items),
        scales=model.scales,
        set_indices=np.where(problem.is_administered, model.parameter_sets, -1)[:, :item_count],
        is_freed=is_freed[:, :item_count],
        is_complete=first_problem.has_all_scores[: model.linked_set_count]
        | first_problem.model.has_fixed_items,
        extra_parameters=tuple(get_nuisance_parameters(model, item_fit.parameters.items).items()),
    )


def _build_posteriors(
    full_fit: FullSampleFit,
    resampled: ResampledFits,
    conditioned: ConditionedPosteriors | None,
    standardized: Parameters,
    shift: FloatArray,
    sd_factor: FloatArray,
) -> GroupPosteriors:
    """Collect the posteriors, with ability = (node - `shift`) / `sd_factor` [resample, scale]."""
    model, last_fit = full_fit.dif_result.fits[-1].problem.model, full_fit.fits[-1]
    is_valid = conditioned.is_valid if conditioned else resampled.is_valid
    return GroupPosteriors(
        nodes=last_fit.nodes,
        sums=conditioned.sums.sum(axis=2) if conditioned else resampled.solutions[-1].posterior_sums,
        node_shift=np.where(is_valid[:, None], -shift / sd_factor, np.nan)[:, model.scales],
        node_scale=1 / sd_factor[:, model.scales],
        subgroups=conditioned.subgroups if conditioned else (),
        subgroup_sums=conditioned.sums[:, :, :-1] if conditioned else np.empty(0),
        prior_means=standardized.groups[..., 0],
        prior_sds=np.exp(standardized.groups[..., 1]),
        extra_parameters=tuple(
            model.population.describe_parameters(last_fit.parameters.groups, last_fit.nodes).items()
        ),
    )


def _count_unlinked_parameters(problem: Problem) -> int:
    """Return the number of estimable parameters in unlinked sets, without those tied to other sets."""
    linked_set_count = problem.model.linked_set_count
    tied_count = np.count_nonzero(problem.tied_sets[0] >= linked_set_count)
    return int(problem.is_estimable[linked_set_count:].sum() - tied_count)


def _build_fit_statistics(
    spec: CalibrationSpec,
    full_fit: FullSampleFit,
    conditioned: ConditionedPosteriors | None,
    held_out: FloatArray,
    replicate_trace: float | None,
) -> FitStatistics:
    last_fit, problem = full_fit.fits[-1], full_fit.fits[-1].problem
    first_problem = full_fit.fits[0].problem
    # The unlinked sets are counted in the last fit, which alone has those of every group.
    item_parameter_count = _count_unlinked_parameters(problem) + spec.dif.estimates_items * (
        first_problem.free_parameter_count - _count_unlinked_parameters(first_problem)
    )
    parameter_count = int(full_fit.dif_result.fits[-1].parameters.groups.size + item_parameter_count)
    design_effect = compute_kish_design_effect(last_fit, full_fit.sample.reweighting)
    if conditioned and conditioned.model.has_likelihood:
        parameter_count += conditioned.model.added_parameter_count
        if replicate_trace is not None:
            replicate_trace += design_effect * conditioned.model.added_parameter_count
        log_likelihoods = conditioned.model.log_likelihoods
    else:
        log_likelihoods = problem.patterns.sum_by_group(
            problem.weights * last_fit.expectation.log_likelihoods
        )
    rmsd, md = full_fit.dif_result.item_fit[..., : len(spec.items)]
    return FitStatistics(
        rmsd=rmsd,
        md=md,
        log_likelihoods=log_likelihoods,
        weight_sums=problem.patterns.sum_by_group(problem.weights),
        response_counts=(problem.code_totals.sum(axis=2) * problem.is_administered).sum(axis=1),
        parameter_count=parameter_count,
        kish_trace=design_effect * parameter_count,
        replicate_trace=replicate_trace,
        iteration_count=sum(fit.iteration_count for fit in full_fit.fits),
        held_out=held_out,
    )
