"""The pure functions that workers run: the calibrations of one fit, or a batch of result tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.study import Cycle, Items
from multiverse.errors import OUT_OF_MEMORY_MESSAGE, ClusterError, ScalingError
from multiverse.files.paths import redact_paths
from multiverse.inference.estimates.calibration_records import (
    build_item_report,
    collect_held_out_likelihoods,
    compute_universe_likelihood,
    list_calibration_uses,
)
from multiverse.inference.estimates.closed_form_analysis import compute_closed_forms
from multiverse.inference.estimates.deviations import (
    compute_deviations,
    compute_resampled_estimates,
    count_jackknife_units,
    iter_unknown_error_notices,
)
from multiverse.inference.estimates.statistics import StatisticCalculator
from multiverse.inference.universe_result import (
    ClosedFormResult,
    HeldOutLikelihoods,
    ItemReport,
    LinkExclusion,
    UnitInfluence,
    UniverseResult,
)
from multiverse.scaling.calibration.notices import is_relevant_to_link
from multiverse.scaling.calibration.pipeline import calibrate_for_plans
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.calibration.spec import CalibrationSpec, PlannedCalibration, ResamplingPlan
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.scale_linker import ScaleLinker
from multiverse.scaling.study_design import StudyDesign
from multiverse.scaling.universe import RequiredCalibrations, scale_universe
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.options import Option
from multiverse.spec.requests import AssociationRequest, ErrorRequest, EstimationRequest


@dataclass(frozen=True)
class TaskFailure:
    """The result of a task that raised. Failures are not cached, since their cause may be transient."""

    message: str

    def __post_init__(self) -> None:
        # The message of an arbitrary exception ends up in the tables and the report.
        object.__setattr__(self, "message", redact_paths(self.message))


@dataclass(frozen=True)
class SerializedFindings:
    """A diagnostic's result: each table by name as Parquet bytes, its notices, and its run time."""

    parquet_tables: tuple[tuple[str, IntArray], ...]
    notices: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class RunContext:
    """The inputs that all result tasks of a run share.

    `target_moments` is the reporting scale's (mean, SD), each with one entry per resample.
    `is_suppressed` is `Layout.is_suppressed`.
    """

    study_design: StudyDesign
    resamples: Resamples
    request: EstimationRequest
    replicate_multipliers: FloatArray
    target_moments: tuple[FloatArray, FloatArray]
    student_count: int
    is_suppressed: BoolArray


class ResultReceiver(Protocol):
    """The consumer of a run's results, with one method for each type of task."""

    def receive_universe(self, universe_id: str, result: UniverseResult | TaskFailure) -> None: ...

    def receive_item_report(self, calibration_id: str, result: ItemReport | TaskFailure) -> None: ...

    def receive_held_out(self, result: HeldOutLikelihoods | TaskFailure) -> None: ...

    def receive_closed_forms(self, result: ClosedFormResult | TaskFailure) -> None: ...

    def receive_influence(self, result: UnitInfluence | TaskFailure) -> None: ...


@dataclass(frozen=True)
class ResultTask[T](ABC):
    """A task that computes a `T` from `calibrations`, cached under their keys and its `inputs`."""

    calibrations: tuple[PlannedCalibration, ...]

    @property
    def inputs(self) -> object:
        """The values besides the calibrations and the request that the cache key must include."""
        return ()

    @property
    def options(self) -> tuple[Option, ...]:
        """The options whose code the task runs, besides those of its calibrations."""
        return ()

    @abstractmethod
    def compute_result(
        self, context: RunContext, linker: ScaleLinker, calculator: StatisticCalculator
    ) -> T: ...

    @abstractmethod
    def deliver_result(self, result: T | TaskFailure, receiver: ResultReceiver) -> None:
        """Pass `result` to the method of `receiver` that takes this type of result."""


@dataclass(frozen=True)
class CompletedTask[T]:
    """A task paired with its result or failure."""

    task: ResultTask[T]
    result: T | TaskFailure

    def deliver_result(self, receiver: ResultReceiver) -> None:
        self.task.deliver_result(self.result, receiver)


# Tasks with different result types. Each result stays paired with its task, in a `CompletedTask`.
type Batch = tuple[ResultTask[Any], ...]


@dataclass(frozen=True)
class UniverseTask(ResultTask[UniverseResult]):
    """The task that links and scales one universe, and computes its estimates and deviations."""

    universe_id: str
    config: UniverseConfig
    required_calibrations: RequiredCalibrations

    @property
    def inputs(self) -> object:
        return self.universe_id, self.config

    @property
    def options(self) -> tuple[Option, ...]:
        return self.config.options

    def compute_result(
        self, context: RunContext, linker: ScaleLinker, calculator: StatisticCalculator
    ) -> UniverseResult:
        study_design, required_calibrations = context.study_design, self.required_calibrations
        scaled = scale_universe(
            linker,
            self.config,
            required_calibrations,
            context.request.scale,
            context.target_moments,
        )
        values, notices = compute_resampled_estimates(
            study_design, required_calibrations, scaled, calculator, context.is_suppressed
        )
        reported_values = values[:, ~context.is_suppressed]
        if not np.isfinite(reported_values[0]).all():
            raise ScalingError("Some estimates are not finite.")
        notices += iter_unknown_error_notices(reported_values, context.resamples)
        notices += [
            notice
            for planned in self.calibrations
            for notice in linker.calibrations[planned].notices
            if is_relevant_to_link(notice, self.config.linking)
        ]
        uses = list_calibration_uses(linker, "estimates", required_calibrations.estimates)
        for (earlier, later), calibrations_by_cycle in required_calibrations.direct_trends.items():
            role = self.config.trend.format_role(study_design.cycles[earlier], study_design.cycles[later])
            uses += list_calibration_uses(linker, role, calibrations_by_cycle)
        unit_counts = count_jackknife_units(study_design, required_calibrations, scaled)
        degeneracies = dict.fromkeys(linker.calibrations[planned].degeneracy for planned in self.calibrations)
        return UniverseResult(
            universe_id=self.universe_id,
            estimates=values[0].copy(),
            deviations=compute_deviations(
                values, context.resamples, context.replicate_multipliers, unit_counts
            ),
            likelihood=compute_universe_likelihood(linker, required_calibrations, context.student_count),
            calibration_uses=tuple(dict.fromkeys(uses)),
            link_exclusions=tuple(
                LinkExclusion(entry.planned.id, entry.country, entry.cycle, entry.item, entry.reason)
                for entry in scaled.unusable_items
            ),
            notices=tuple(dict.fromkeys(notices)),
            degeneracy=" ".join(filter(None, degeneracies)) or None,
        )

    def deliver_result(self, result: UniverseResult | TaskFailure, receiver: ResultReceiver) -> None:
        receiver.receive_universe(self.universe_id, result)


@dataclass(frozen=True)
class ItemReportTask(ResultTask[ItemReport]):
    """The task that reports the item parameters and item fit of one calibration."""

    def compute_result(
        self, context: RunContext, linker: ScaleLinker, calculator: StatisticCalculator
    ) -> ItemReport:
        return build_item_report(linker, self.calibrations[0])

    def deliver_result(self, result: ItemReport | TaskFailure, receiver: ResultReceiver) -> None:
        receiver.receive_item_report(self.calibrations[0].id, result)


@dataclass(frozen=True)
class HeldOutTask(ResultTask[HeldOutLikelihoods]):
    """The task that computes the cross-validated likelihoods on which stacking weights are based."""

    required_calibrations: RequiredCalibrations

    def compute_result(
        self, context: RunContext, linker: ScaleLinker, calculator: StatisticCalculator
    ) -> HeldOutLikelihoods:
        held_out = collect_held_out_likelihoods(linker, self.required_calibrations)
        if held_out is None:
            raise ScalingError("A cross-validation fit, with one fold of schools held out, did not converge.")
        return held_out

    def deliver_result(self, result: HeldOutLikelihoods | TaskFailure, receiver: ResultReceiver) -> None:
        receiver.receive_held_out(result)


@dataclass(frozen=True)
class ClosedFormTask(ResultTask[ClosedFormResult]):
    """The task that computes item effects and closed-form linking errors."""

    config: UniverseConfig
    required_calibrations: RequiredCalibrations = field(compare=False)
    rescored_cycles: tuple[Cycle, ...] = field(compare=False, repr=False)

    @property
    def inputs(self) -> object:
        return self.config

    def compute_result(
        self, context: RunContext, linker: ScaleLinker, calculator: StatisticCalculator
    ) -> ClosedFormResult:
        config, required_calibrations = self.config, self.required_calibrations
        scaled = scale_universe(
            linker, config, required_calibrations, context.request.scale, context.target_moments
        )
        return compute_closed_forms(
            linker,
            config.linking,
            required_calibrations,
            scaled,
            context.replicate_multipliers,
            self.rescored_cycles,
        )

    def deliver_result(self, result: ClosedFormResult | TaskFailure, receiver: ResultReceiver) -> None:
        receiver.receive_closed_forms(result)


def run_calibration_task(
    resampling_plans: tuple[ResamplingPlan, ...],
    spec: CalibrationSpec,
    items: Items,
    errors: ErrorRequest,
    fold_seed: int | None,
    subgroup_column: str | None,
    associations: AssociationRequest,
    *cycles: Cycle,
) -> list[Calibration | TaskFailure]:
    """Return the calibration of `spec`, or its failure, under each of `plans`."""
    result = call_capturing_errors(
        calibrate_for_plans,
        spec,
        resampling_plans,
        items,
        list(cycles),
        errors,
        fold_seed,
        subgroup_column,
        associations,
    )
    if not isinstance(result, TaskFailure):
        return list(result)
    if len(resampling_plans) == 1:
        return [result]
    # The failure may be confined to one resampling plan.
    return [
        run_calibration_task((plan,), spec, items, errors, fold_seed, subgroup_column, associations, *cycles)[
            0
        ]
        for plan in resampling_plans
    ]


def run_batch(context: RunContext, batch: Batch, *calibrations: Calibration) -> list[object]:
    """Return each task's result or failure. `calibrations` follow `list_calibrations(batch)`."""
    calibrations_by_plan = dict(zip(list_calibrations(batch), calibrations, strict=True))
    linker = ScaleLinker(context.study_design, context.resamples, calibrations_by_plan)
    calculator = StatisticCalculator(context.request.statistics)
    return [call_capturing_errors(task.compute_result, context, linker, calculator) for task in batch]


def list_calibrations(batch: Batch) -> list[PlannedCalibration]:
    """Return the distinct calibrations that `batch` needs, in order of first use."""
    return list(dict.fromkeys(planned for task in batch for planned in task.calibrations))


def call_capturing_errors[T](function: Callable[..., T], *arguments: object) -> T | TaskFailure:
    """Call `function(*arguments)`, and return an exception as a `TaskFailure`.

    The message is then the same with and without Dask, and the remaining tasks continue. A `MemoryError`
    says nothing about the task's model, so it stops the run as a `ClusterError`.
    """
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except ScalingError as error:
        return TaskFailure(str(error))
    except MemoryError as error:
        raise ClusterError(OUT_OF_MEMORY_MESSAGE) from error
    except np.linalg.LinAlgError:
        return TaskFailure(
            "The parameters are not identified by the data: a system of equations was singular."
        )
    except Exception as error:
        return TaskFailure(f"Unexpected {type(error).__name__}: {error}")
