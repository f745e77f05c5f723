"""Records of a universe's calibrations: likelihoods, convergence, and item parameters."""

from collections import defaultdict

import numpy as np

from multiverse.inference.estimates.item_details import collect_item_shapes, compute_item_weights
from multiverse.inference.universe_result import (
    CalibrationUse,
    HeldOutLikelihoods,
    ItemReport,
    UniverseLikelihood,
)
from multiverse.irt.irf.response_functions import compute_step_difficulties, group_by_irf
from multiverse.scaling.calibration.spec import PlannedCalibration, compute_short_hash
from multiverse.scaling.scale_linker import ScaleLinker
from multiverse.scaling.universe import RequiredCalibrations


def compute_model_id(required: RequiredCalibrations) -> str:
    return compute_short_hash([planned.id for planned in required.estimates.values()])


def compute_universe_likelihood(
    linker: ScaleLinker, required: RequiredCalibrations, student_count: int
) -> UniverseLikelihood:
    """Sum the fit statistics of the calibrations, with weights rescaled to sum to `student_count`."""
    distinct_calibrations = dict.fromkeys(required.estimates.values())
    fits = [linker.calibrations[planned].fit_statistics for planned in distinct_calibrations]
    weight_factor = student_count / sum(fit.weight_sums.sum() for fit in fits)
    observation_keys = [
        _build_observation_key(linker, cycle_index, planned)
        for cycle_index, planned in required.estimates.items()
    ]
    replicate_traces = [fit.replicate_trace for fit in fits if fit.replicate_trace is not None]
    return UniverseLikelihood(
        observations_hash=compute_short_hash(observation_keys),
        model_id=compute_model_id(required),
        log_likelihood=float(weight_factor * sum(fit.log_likelihoods.sum() for fit in fits)),
        parameter_count=sum(fit.parameter_count for fit in fits),
        student_count=student_count,
        response_count=float(weight_factor * sum(fit.response_counts.sum() for fit in fits)),
        kish_trace=float(weight_factor * sum(fit.kish_trace for fit in fits)),
        replicate_trace=float(weight_factor * sum(replicate_traces))
        if len(replicate_traces) == len(fits)
        else None,
    )


def _build_observation_key(
    linker: ScaleLinker, cycle_index: int, planned: PlannedCalibration
) -> tuple[object, ...]:
    """Return the settings that determine a cycle's scored responses and their weights.

    Universes that link different items are not compared, also where unlinked items stay in the likelihood:
    the selection of items defines the construct, and is not a hypothesis that model fit could reject.
    """
    design, calibration, spec = linker.design, linker.calibrations[planned], planned.spec
    groups = calibration.get_cycle_groups(design.cycles[cycle_index])
    is_retained = (calibration.item_parameters.set_indices[groups] >= 0).any(axis=0)
    item_mask = np.zeros_like(design.is_administered)
    item_mask[cycle_index, design.get_item_indices(spec.items)[is_retained]] = True
    linked_items = np.flatnonzero(item_mask).tolist()
    if design.is_adaptive[cycle_index]:
        item_mask[cycle_index, design.get_item_indices(spec.items + spec.unlinked_items)] = True
        item_mask &= design.is_administered
    is_not_reached_wrong = spec.not_reached.wrong_for_groups and bool(
        (design.has_not_reached & item_mask).any()
    )
    return (
        linked_items,
        np.flatnonzero(item_mask).tolist(),
        spec.omitted.canonicalize_for_items(design, item_mask),
        is_not_reached_wrong,
        *(option for option in spec.model_options if option.changes_observations),
        spec.student_weights,
    )


def list_calibration_uses(
    linker: ScaleLinker, role: str, planned_by_cycle: dict[int, PlannedCalibration]
) -> list[CalibrationUse]:
    """Record the calibration that serves each cycle in `role`, with that cycle's log-likelihood."""
    uses = []
    for cycle_index, planned in planned_by_cycle.items():
        calibration, cycle = linker.calibrations[planned], linker.design.cycles[cycle_index]
        fit = calibration.fit_statistics
        log_likelihood = float(fit.log_likelihoods[calibration.get_cycle_groups(cycle)].sum())
        uses.append(
            CalibrationUse(planned.id, cycle, role, log_likelihood, fit.iteration_count, converged=True)
        )
    return uses


def collect_held_out_likelihoods(
    linker: ScaleLinker, required: RequiredCalibrations
) -> HeldOutLikelihoods | None:
    """Collect the held-out log-likelihoods; return None if a cross-validation fit did not converge."""
    distinct_calibrations = dict.fromkeys(required.estimates.values())
    log_likelihoods, weights = np.concatenate(
        [linker.calibrations[planned].fit_statistics.held_out for planned in distinct_calibrations], axis=1
    )
    if not np.isfinite(log_likelihoods).all():
        return None
    return HeldOutLikelihoods(compute_model_id(required), log_likelihoods, weights)


def build_item_report(linker: ScaleLinker, planned: PlannedCalibration) -> ItemReport:
    """Build the full-sample item parameters, fit statistics and weights of one calibration."""
    calibration, irfs = linker.calibrations[planned], linker.build_irfs(planned)
    item_parameters, fit = calibration.item_parameters, calibration.fit_statistics
    groups, items = np.nonzero((item_parameters.set_indices >= 0) | ~np.isnan(fit.rmsd))
    set_indices = item_parameters.set_indices[groups, items]
    is_dropped = set_indices < 0
    parameters = np.where(is_dropped[:, None], np.nan, item_parameters.values[0, set_indices])
    max_scores = np.array([irf.max_score for irf in irfs])[items]

    guessing = np.full(len(set_indices), np.nan)
    for irf, irf_items in group_by_irf(irfs).items():
        entry_mask = np.isin(items, irf_items)
        guessing[entry_mask] = irf.compute_lower_asymptote(parameters[entry_mask])

    default_status = "own" if planned.spec.dif.links_countries else "shared"
    is_freed = item_parameters.is_freed[groups, items]
    statuses = np.select([is_dropped, is_freed], ["dropped", "freed"], default_status)
    freed_parts = defaultdict(list)
    for group, item, part in item_parameters.freed_parts:
        freed_parts[group, item].append(part)
    entries = zip(groups.tolist(), items.tolist(), strict=True)
    freed_in = tuple(", ".join(freed_parts[entry]) for entry in entries) if freed_parts else ()

    shape_names, shapes = collect_item_shapes(irfs, items, parameters)
    extra_parameters = dict(item_parameters.extra_parameters)
    extra_columns = [
        np.where(is_dropped, np.nan, values[set_indices]) for values in extra_parameters.values()
    ]
    population_parameters = dict(calibration.posteriors.extra_parameters)
    population_columns = [values[groups] for values in population_parameters.values()]
    layout_rows = np.array([linker.design.groups.index(group) for group in calibration.groups])
    return ItemReport(
        calibration_id=planned.id,
        group_indices=layout_rows[groups],
        item=tuple(planned.spec.items[item] for item in items),
        status=tuple(statuses.tolist()),
        slope=parameters[:, 0],
        step_difficulties=compute_step_difficulties(parameters, max_scores),
        guessing=guessing,
        rmsd=fit.rmsd[groups, items],
        md=fit.md[groups, items],
        freed_in=freed_in,
        shape_names=(*shape_names, *extra_parameters),
        shapes=np.column_stack([shapes, *extra_columns]),
        population_names=tuple(population_parameters),
        populations=np.reshape(population_columns, (-1, len(groups))).T,
        weights=compute_item_weights(calibration, irfs, groups, items),
    )
