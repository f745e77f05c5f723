"""Schedule the task graph: calibrations, and the batches of result tasks that depend on them.

Only cache misses are submitted, a bounded number at a time. Batches go first, so a calibration stays in
memory only until the last batch that needs it is done.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from typing import Any

from multiverse.data.study import Study
from multiverse.engine.cache import Cache, compute_cache_key
from multiverse.engine.executors.base import Executor, Task
from multiverse.engine.tasks import (
    Batch,
    CompletedTask,
    ResultTask,
    RunContext,
    TaskFailure,
    list_calibrations,
    run_batch,
    run_calibration_task,
)
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.calibration.spec import CalibrationSpec, PlannedCalibration
from multiverse.scaling.registry import is_cacheable
from multiverse.spec.requests import AssociationRequest, ErrorRequest, EstimationRequest

_MAX_BLOCKED_BATCHES_PER_TASK = 8  # limits how far the scheduler looks ahead in the queue

# The tag of a submitted task: the callback that stores its results, and returns the completed tasks.
type _ResultHandler = Callable[..., Iterable[CompletedTask[Any]]]
type _ResultExecutor = Executor[_ResultHandler, Sequence[object]]


@dataclass
class TaskScheduler:
    """The scheduler of one run. `fitted_count` counts the calibrations that were not in the cache.

    `start_executor` is called when the first task is submitted, so a fully cached run starts no cluster.
    """

    study: Study
    context: RunContext
    cache: Cache
    start_executor: Callable[[], _ResultExecutor]
    fitted_count: int = 0
    _executor: _ResultExecutor | None = None
    _running_count: int = 0
    _calibration_keys: dict[PlannedCalibration, str | None] = field(default_factory=dict)
    _ready_calibrations: dict[PlannedCalibration, Calibration | TaskFailure] = field(default_factory=dict)
    _reference_counts: Counter[PlannedCalibration] = field(default_factory=Counter)
    _unstarted_calibrations: defaultdict[CalibrationSpec, list[PlannedCalibration]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def run_batches(self, batches: Iterable[Batch]) -> Generator[CompletedTask[Any]]:
        """Yield each task with its result or failure, in order of completion."""
        waiting_batches: deque[Batch] = deque()
        for batch in batches:
            hits, misses = self.cache.partition_requests(batch, self._get_task_key, object)
            yield from starmap(CompletedTask, hits)
            if misses:
                waiting_batches.append(tuple(misses))
                self._reference_counts.update(list_calibrations(waiting_batches[-1]))
        for planned in self._reference_counts:
            self._unstarted_calibrations[planned.spec].append(planned)
        try:
            while waiting_batches or self._running_count:
                yield from self._submit_waiting_batches(waiting_batches)
                if self._executor and self._running_count:
                    handle_results, results = self._executor.wait_for_result()
                    self._running_count -= 1
                    yield from handle_results(results)
        finally:
            if self._executor:
                self._executor.close()

    @property
    def _has_capacity(self) -> bool:
        return self._executor is None or self._running_count < self._executor.capacity

    def _submit_waiting_batches(self, waiting_batches: deque[Batch]) -> Iterator[CompletedTask[Any]]:
        """Start the fits and batches that can start, in queue order, until the executor is full."""
        blocked_batches: list[Batch] = []
        while waiting_batches and self._has_capacity:
            if len(blocked_batches) > _MAX_BLOCKED_BATCHES_PER_TASK * self._running_count:
                break
            batch = waiting_batches.popleft()
            required = list_calibrations(batch)
            for planned in required:
                if planned.spec in self._unstarted_calibrations and self._has_capacity:
                    self._start_fit(planned.spec)
            if all(planned in self._ready_calibrations for planned in required):
                yield from self._start_batch(batch)
            else:
                blocked_batches.append(batch)
        waiting_batches.extendleft(reversed(blocked_batches))

    def _start_fit(self, spec: CalibrationSpec) -> None:
        """Load the cached calibrations of `spec`, and submit one task that fits all the others."""
        hits, misses = self.cache.partition_requests(
            self._unstarted_calibrations.pop(spec), self._get_calibration_key, Calibration
        )
        self._ready_calibrations.update(hits)
        if misses:
            resampling_plans = tuple(planned.resampling for planned in misses)
            arguments = (
                resampling_plans,
                spec,
                self.study.items,
                *get_calibration_settings(self.context.request),
            )
            cycles = tuple(cycle for cycle in self.study.cycles if cycle.name in spec.cycles)
            self._submit_task(
                Task(run_calibration_task, arguments, cycles), partial(self._receive_calibrations, misses)
            )

    def _receive_calibrations(
        self, submitted: list[PlannedCalibration], results: list[Calibration | TaskFailure]
    ) -> tuple[()]:
        for planned, result in zip(submitted, results, strict=True):
            self.cache.put(self._get_calibration_key(planned), result)
            self._ready_calibrations[planned] = result
        self.fitted_count += len(submitted)
        return ()

    def _start_batch(self, batch: Batch) -> Iterator[CompletedTask[Any]]:
        """Submit the runnable tasks of `batch`, and yield a failure for those whose calibration failed."""
        runnable: Batch = ()
        for task in batch:
            inputs = (self._ready_calibrations[planned] for planned in task.calibrations)
            failure = next((result for result in inputs if isinstance(result, TaskFailure)), None)
            if failure:
                yield CompletedTask(task, failure)
            else:
                runnable += (task,)
        required = list_calibrations(runnable)
        self._release_calibrations(set(list_calibrations(batch)) - set(required))
        if runnable:
            calibrations = tuple(self._ready_calibrations[planned] for planned in required)
            handle_results = partial(self._receive_batch, runnable)
            self._submit_task(Task(run_batch, (self.context, runnable), calibrations), handle_results)

    def _receive_batch(self, batch: Batch, results: list[object]) -> list[CompletedTask[Any]]:
        self._release_calibrations(list_calibrations(batch))
        completed = []
        for task, result in zip(batch, results, strict=True):
            self.cache.put(self._get_task_key(task), result)
            completed.append(CompletedTask(task, result))
        return completed

    def _submit_task[T: Sequence[object]](
        self, task: Task[T], handle_results: Callable[[T], Iterable[CompletedTask[Any]]]
    ) -> None:
        self._executor = self._executor or self.start_executor()
        self._executor.submit(task, handle_results)
        self._running_count += 1

    def _release_calibrations(self, calibrations: Iterable[PlannedCalibration]) -> None:
        """Decrement the reference counts of `calibrations`, and free those that no batch needs."""
        for planned in calibrations:
            self._reference_counts[planned] -= 1
            if not self._reference_counts[planned]:
                unused = self._ready_calibrations.pop(planned)
                if self._executor:
                    self._executor.release_shared_value(unused)

    def _get_calibration_key(self, planned: PlannedCalibration) -> str | None:
        if planned not in self._calibration_keys:
            self._calibration_keys[planned] = compute_calibration_key(
                planned, self.study, self.context.request
            )
        return self._calibration_keys[planned]

    def _get_task_key(self, task: ResultTask[Any]) -> str | None:
        data_fingerprints = [(cycle.name, cycle.fingerprint) for cycle in self.study.cycles]
        calibration_keys = [self._get_calibration_key(planned) for planned in task.calibrations]
        statistics = [entry.definition for entry in self.context.request.whole_group_statistics]
        is_versioned = all(map(is_cacheable, task.options)) and all(map(is_cacheable, statistics))
        if None in calibration_keys or not is_versioned:
            return None
        return compute_cache_key(
            type(task).__name__, task.inputs, calibration_keys, data_fingerprints, self.context.request
        )


def get_calibration_settings(
    request: EstimationRequest,
) -> tuple[ErrorRequest, int | None, str | None, AssociationRequest]:
    """Return a calibration's inputs in `request`: (errors, fold seed, subgroup column, associations)."""
    return (
        request.errors,
        request.seed if request.needs_held_out else None,
        request.subgroup_column,
        request.associations,
    )


def compute_calibration_key(
    planned: PlannedCalibration, study: Study, request: EstimationRequest
) -> str | None:
    """Return the cache key of `planned`, or None if its item response function is uncacheable."""
    if not is_cacheable(planned.spec.irf):
        return None
    data_fingerprints = [cycle.fingerprint for cycle in study.cycles if cycle.name in planned.spec.cycles]
    return compute_cache_key(planned, data_fingerprints, *get_calibration_settings(request))
