"""The result tasks of a plan, in batches that share their calibrations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from multiverse.engine.influence_task import InfluenceTask
from multiverse.engine.plan import Plan
from multiverse.engine.tasks import (
    Batch,
    ClosedFormTask,
    HeldOutTask,
    ItemReportTask,
    ResultTask,
    RunContext,
    UniverseTask,
)
from multiverse.inference.estimates.closed_form_analysis import build_closed_form_config
from multiverse.scaling.calibration.spec import PlannedCalibration
from multiverse.scaling.reporting_scale import compute_reporting_moments
from multiverse.scaling.universe import plan_required_calibrations

_VARYING_CHOICES = ("dif", "linking", "trend")
_MAX_DIF_OPTIONS_PER_GROUP = 4  # a group's calibrations are all in memory at once
_TARGET_UNIVERSES_PER_BATCH = 32
_MAX_ENTRIES_PER_BATCH = 1e6  # universes x groups x items x resamples: links of about a second


def build_run_context(plan: Plan) -> RunContext:
    """Collect the inputs that all result tasks of `plan` share."""
    cycles, request = plan.study.cycles, plan.spec.request
    multipliers = {cycle.name: cycle.replicates.multiplier for cycle in cycles if cycle.replicates}
    return RunContext(
        study_design=plan.study_design,
        resamples=plan.resamples,
        request=request,
        replicate_multipliers=np.array([multipliers[name] for name in plan.resamples.replicate_cycles]),
        target_moments=compute_reporting_moments(request.scale, cycles[0], plan.resamples),
        student_count=sum(len(cycle.weights) for cycle in cycles),
        is_suppressed=plan.layout.is_suppressed,
    )


def build_batches(plan: Plan) -> Iterator[Batch]:
    """Yield batches of universes with the same scoring and model, which may share fits and links."""
    closed_form_task = _build_closed_form_task(plan)
    if closed_form_task:
        yield (closed_form_task,)

    entry_count = len(plan.study_design.groups) * len(plan.study_design.items.names) * len(plan.resamples)
    target_size = min(_MAX_ENTRIES_PER_BATCH / entry_count, _TARGET_UNIVERSES_PER_BATCH)
    reported: set[PlannedCalibration] = set()
    cross_validated: set[tuple[PlannedCalibration, ...]] = set()
    for group in _group_universe_tasks(plan):
        for universe_tasks in _split_group(group, target_size):
            batch: list[ResultTask[Any]] = []
            for task in universe_tasks:
                batch.append(task)
                if task.universe_id == plan.grid.reference_id and plan.spec.request.errors.linking:
                    batch.append(InfluenceTask(task.calibrations, task.config, task.required_calibrations))
                unreported = [planned for planned in task.calibrations if planned not in reported]
                batch += [ItemReportTask((planned,)) for planned in unreported]
                reported.update(task.calibrations)
                estimates = tuple(dict.fromkeys(task.required_calibrations.estimates.values()))
                if plan.spec.request.needs_held_out and estimates not in cross_validated:
                    batch.append(HeldOutTask(estimates, task.required_calibrations))
                    cross_validated.add(estimates)
            yield tuple(batch)


def _build_closed_form_task(plan: Plan) -> ClosedFormTask | None:
    """Return None if no linking error is requested, nothing is linked, or the reference has no formulas."""
    reference_config = plan.configs.get(plan.grid.reference_id)
    if reference_config is None or not plan.spec.request.errors.linking or len(plan.study_design.groups) < 2:
        return None
    config = build_closed_form_config(reference_config)
    if config is None:
        return None
    required_calibrations = plan_required_calibrations(plan.study_design, config)
    # The formulas leave no unit out, so skip the jackknife unless a universe needs the same fit.
    estimates = dict(required_calibrations.estimates)
    for cycle, planned in required_calibrations.estimates.items():
        if planned.id not in plan.calibrations:
            estimates[cycle] = replace(planned, resampling=replace(planned.resampling, jackknife=False))
    required_calibrations = replace(required_calibrations, estimates=estimates)
    rescored_cycles = tuple(replace(cycle, replicates=None) for cycle in plan.study.cycles[:-1])
    return ClosedFormTask(required_calibrations.calibrations, config, required_calibrations, rescored_cycles)


def _group_universe_tasks(plan: Plan) -> list[list[UniverseTask]]:
    """Group the universes that differ only in `dif`, `linking` and `trend`.

    More parameters per item make slower fits, which go first so that no worker ends the run alone.
    """
    groups: dict[tuple[object, ...], list[UniverseTask]] = {}
    dif_indices: dict[object, int] = {}
    for universe_id, config in plan.configs.items():
        shared_options = (option for choice, option in vars(config).items() if choice not in _VARYING_CHOICES)
        dif_index = dif_indices.setdefault(config.dif, len(dif_indices))
        required_calibrations = plan.required_calibrations[universe_id]
        task = UniverseTask(required_calibrations.calibrations, universe_id, config, required_calibrations)
        groups.setdefault((dif_index // _MAX_DIF_OPTIONS_PER_GROUP, *shared_options), []).append(task)
    return sorted(groups.values(), key=lambda group: -_count_shape_parameters(plan, group[0]))


def _count_shape_parameters(plan: Plan, task: UniverseTask) -> int:
    """Return the largest number of shape parameters of any item in the first calibration of `task`."""
    irfs = task.calibrations[0].spec.build_irfs(plan.study_design.items)
    return max((irf.parameter_count - irf.max_score - irf.has_fixed_slope for irf in irfs), default=0)


def _split_group(group: list[UniverseTask], target_size: float) -> Iterator[list[UniverseTask]]:
    """Split `group` between linking functions where possible, since equal ones share their links."""
    tasks_by_linking: dict[object, list[UniverseTask]] = {}
    for task in group:
        tasks_by_linking.setdefault(task.config.linking, []).append(task)
    batch: list[UniverseTask] = []
    for tasks in tasks_by_linking.values():
        for task in tasks:
            batch.append(task)
            max_size = target_size if task is tasks[-1] else 2 * _TARGET_UNIVERSES_PER_BATCH
            if len(batch) >= max_size:
                yield batch
                batch = []
    if batch:
        yield batch
