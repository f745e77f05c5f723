"""The executor on a Dask client. Workers receive all inputs from the client, and open no file of the run."""

import asyncio
import concurrent.futures
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any, cast
from uuid import uuid4

import dask
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

from multiverse.engine.cache import get_source_version
from multiverse.engine.executors import serialization
from multiverse.engine.executors.base import Task
from multiverse.errors import ClusterError, format_list

RESUME_HINT = "Finished fits are cached, so the run resumes when it is started again."
RESPONSE_TIMEOUT_SECONDS = 60
FIRST_WARNING_DELAY_SECONDS = 3
_WARNING_INTERVAL_SECONDS = 600
_POLL_INTERVAL_SECONDS = 0.5
_MAX_RETRIES = 3
_RETRIES_EXHAUSTED_MESSAGE = (
    f"Several workers died on the same task; they may be short of memory or walltime. {RESUME_HINT}"
)
_CONNECTION_ERRORS = (OSError, concurrent.futures.CancelledError, ClosedClientError)

type _Download[T] = concurrent.futures.Future[T]
"""The transfer of a task's result to the client. It is asynchronous so that polling can continue."""

logger = logging.getLogger("multiverse")


@dataclass(frozen=True)
class WorkerSource:
    """The origin of a cluster's workers, and the policy for waiting while none is connected.

    Attributes
    ----------
    hint
        Advice appended to the warning and the error about missing workers.
    timeout
        Seconds without any worker after which the run fails.
    expected_worker_count
        The number of workers once all have started, or 0 if unknown.
    on_poll
        Called at each poll with the numbers of connected workers and of finished tasks. It may raise.
    """

    hint: str
    timeout: float
    expected_worker_count: int = 0
    on_poll: Callable[[int, int], None] = lambda *_: None


@dataclass(frozen=True)
class _Submission[Tag, T]:
    """A task with its caller's tag. `retry_count` counts the workers that died while assigned to it."""

    task: Task[T]
    tag: Tag
    retry_count: int = 0


@dataclass(frozen=True)
class _RunningTask[Tag, T]:
    submission: _Submission[Tag, T]
    worker_address: str | None
    future: Future


class DaskExecutor[Tag, T]:
    """An executor on a Dask client. `resources` holds what was started for it, and is closed with it.

    Shared values are submitted as task inputs instead of scattered, so that Dask can recompute them when a
    worker dies. Dask would then queue every task on the worker that holds them, so the executor assigns each
    task to a worker, and keeps it pending until one has a free slot. benchmarks/speed/dask_scheduling.py
    compares this with `scatter` and `as_completed`.
    """

    def __init__(
        self, client: Client, worker_source: WorkerSource, resources: ExitStack | None = None
    ) -> None:
        self._client = client
        self._worker_source = worker_source
        self._resources = resources or ExitStack()
        # Keyed by id(value). The entry references the value so that its id cannot be reused.
        self._shared_values: dict[int, tuple[object, Future]] = {}
        self._pending: deque[_Submission[Tag, T]] = deque()
        self._running: dict[_Download[T], _RunningTask[Tag, T]] = {}
        self._completed: SimpleQueue[_Download[T]] = SimpleQueue()
        self._task_counts: Counter[str | None] = Counter()
        self._thread_counts: dict[str, int] = {}
        self._finished_count = 0
        self._last_poll_time = -math.inf
        self._last_worker_time = time.monotonic()
        self._warning_delay = FIRST_WARNING_DELAY_SECONDS

    @property
    def capacity(self) -> int:
        """One task per thread plus one per worker, so that no worker idles while waiting for the client."""
        self._poll_cluster()
        slot_count = sum(self._thread_counts.values()) + len(self._thread_counts)
        return max(1, 2 * self._worker_source.expected_worker_count, slot_count)

    def submit(self, task: Task[T], tag: Tag) -> None:
        self._pending.append(_Submission(task, tag))
        self._dispatch_pending()

    def wait_for_result(self) -> tuple[Tag, T]:
        download = None
        while download not in self._running:
            self._dispatch_pending()
            with suppress(Empty):
                download = self._completed.get(timeout=_POLL_INTERVAL_SECONDS)
        submission = self._release_task(download)
        self._finished_count += 1
        with translate_cluster_errors():
            error = download.exception()
            if error and not isinstance(error, _CONNECTION_ERRORS):
                # A worker with another version that joined after the first check can raise anything.
                check_worker_versions(self._client)
            return submission.tag, download.result()

    def release_shared_value(self, shared_value: object) -> None:
        if id(shared_value) in self._shared_values:
            _, future = self._shared_values.pop(id(shared_value))
            future.release()

    def close(self) -> None:
        with self._resources:
            for download in list(self._running):
                self._release_task(download)
            for _, future in self._shared_values.values():
                future.release()

    def _release_task(self, download: _Download[T]) -> _Submission[Tag, T]:
        """Stop tracking a task. `release` cancels it without waiting for a scheduler that may be down."""
        running_task = self._running.pop(download)
        download.cancel()
        running_task.future.release()
        self._task_counts[running_task.worker_address] -= 1
        return running_task.submission

    def _requeue_orphaned_tasks(self) -> None:
        """Requeue tasks whose worker has disconnected. If it was the last, Dask never reschedules them."""
        for download, running_task in list(self._running.items()):
            address = running_task.worker_address
            if address and address not in self._thread_counts and not download.done():
                submission = self._release_task(download)
                if submission.retry_count == _MAX_RETRIES:
                    raise ClusterError(_RETRIES_EXHAUSTED_MESSAGE)
                self._pending.appendleft(replace(submission, retry_count=submission.retry_count + 1))

    def _poll_cluster(self) -> None:
        """Refresh the list of workers, at most once per interval. This also detects a dead scheduler."""
        if time.monotonic() < self._last_poll_time + _POLL_INTERVAL_SECONDS:
            return
        with translate_cluster_errors():
            if self._client.status != "running":
                raise ConnectionError
            self._thread_counts = self._client.nthreads(callback_timeout=RESPONSE_TIMEOUT_SECONDS)
        self._last_poll_time = now = time.monotonic()
        self._requeue_orphaned_tasks()
        source = self._worker_source
        source.on_poll(len(self._thread_counts), self._finished_count)
        if self._thread_counts:
            self._last_worker_time = now
            self._warning_delay = FIRST_WARNING_DELAY_SECONDS
        elif now > self._last_worker_time + source.timeout:
            raise ClusterError(
                f"No Dask worker connected within the timeout of {source.timeout:.10g} s. "
                f"{source.hint} {RESUME_HINT}"
            )
        elif now > self._last_worker_time + self._warning_delay:
            logger.warning("Waiting for workers. %s", source.hint)
            self._warning_delay += _WARNING_INTERVAL_SECONDS

    def _dispatch_pending(self) -> None:
        """Send each pending task to the least loaded worker, until no worker has a free slot."""
        self._poll_cluster()
        while self._pending:
            address = min(self._thread_counts, key=self._compute_load, default=None)
            # Without workers one task is still sent, since an adaptive cluster scales up only on demand.
            if self._task_counts[address] > self._thread_counts.get(address or "", 0):
                return
            with translate_cluster_errors():
                self._send_task(self._pending.popleft(), address)

    def _compute_load(self, worker_address: str) -> float:
        return self._task_counts[worker_address] / self._thread_counts[worker_address]

    def _send_task(self, submission: _Submission[Tag, T], worker_address: str | None) -> None:
        task = submission.task
        shared_futures = [self._upload_shared_value(value) for value in task.shared_values]
        arguments = get_source_version(), serialization.serialize_call(task), *shared_futures
        future = self._submit_call(task.function.__name__, worker_address, serialization.run_call, *arguments)
        event_loop = cast(Any, self._client.loop).asyncio_loop
        download = asyncio.run_coroutine_threadsafe(_fetch_result(future), event_loop)
        download.add_done_callback(self._completed.put)
        self._running[download] = _RunningTask(submission, worker_address, future)
        self._task_counts[worker_address] += 1

    def _upload_shared_value(self, value: object) -> Future:
        """Return the future of `value` on the cluster, uploading it on first use."""
        if id(value) not in self._shared_values:
            frames = serialization.serialize_value(value)
            future = self._submit_call("data", None, serialization.deserialize_value, *frames)
            self._shared_values[id(value)] = value, future
        return self._shared_values[id(value)][1]

    def _submit_call(
        self, key_prefix: str, worker_address: str | None, function: Callable[..., Any], *arguments: Any
    ) -> Future:
        """Submit `function(*arguments)`. Dask's work stealing estimates durations per `key_prefix`."""
        module_name, function_name = function.__module__, function.__name__

        # A closure is pickled by value: the scheduler needs no multiverse, and a worker that lacks it raises
        # an ordinary task error instead of crashing.
        def import_and_call(*arguments: Any) -> Any:
            return getattr(import_module(module_name), function_name)(*arguments)

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return self._client.submit(
                import_and_call,
                *arguments,
                key=f"{key_prefix}-{uuid4()}",
                workers=worker_address,
                allow_other_workers=bool(worker_address),
            )


async def _fetch_result(future: Future) -> Any:
    return await future


@contextmanager
def translate_cluster_errors() -> Iterator[None]:
    """Re-raise Dask's errors for killed workers and lost connections as `ClusterError`."""
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(_RETRIES_EXHAUSTED_MESSAGE) from error
    except _CONNECTION_ERRORS as error:
        raise ClusterError(f"The Dask cluster stopped responding. {RESUME_HINT}") from error


def check_worker_versions(client: Client) -> None:
    """Raise `ClusterError` if any connected worker lacks multiverse or has different source code."""

    def get_installed_version() -> str | None:
        try:
            from multiverse.engine.cache import get_source_version
        except ImportError:
            return None
        return get_source_version()

    with translate_cluster_errors():
        versions = client.sync(
            client.run, get_installed_version, on_error="ignore", callback_timeout=RESPONSE_TIMEOUT_SECONDS
        )
    mismatched_workers = [address for address, version in versions.items() if version != get_source_version()]
    if mismatched_workers:
        raise serialization.build_version_error(format_list(mismatched_workers))
