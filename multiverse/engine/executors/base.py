"""The executor interface that the task scheduler uses, and its implementation on threads."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Protocol

_POLL_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class Task[T]:
    """The call `function(*arguments, *shared_values)`, which returns a `T`.

    `shared_values` are large inputs of many tasks. Executors identify them by `id` and transfer each once.
    """

    function: Callable[..., T]
    arguments: tuple[object, ...]
    shared_values: tuple[object, ...] = ()


class Executor[Tag, T](Protocol):
    """An executor of tasks that return a `T`. Results arrive with their `Tag`, in order of completion."""

    @property
    def capacity(self) -> int:
        """The number of unfinished tasks that the caller should keep submitted."""

    def submit(self, task: Task[T], tag: Tag) -> None:
        """Schedule `task` without waiting for it. `tag` is returned with its result."""

    def wait_for_result(self) -> tuple[Tag, T]:
        """Block until a task finishes, and return (tag, result) or raise the task's exception."""

    def release_shared_value(self, shared_value: object) -> None:
        """Release the workers' copies of `shared_value`, which no further task needs."""

    def close(self) -> None:
        """Cancel pending tasks, and stop everything that the executor started."""


class ThreadExecutor[Tag, T]:
    """An executor on threads of this process, which run in parallel because the kernels release the GIL.

    It needs no `__main__` guard and works in a notebook.
    """

    def __init__(self, worker_count: int) -> None:
        self.capacity = worker_count
        self._threads = ThreadPoolExecutor(worker_count, "multiverse")
        self._completed: SimpleQueue[tuple[Tag, Future[T]]] = SimpleQueue()

    def submit(self, task: Task[T], tag: Tag) -> None:
        future = self._threads.submit(task.function, *task.arguments, *task.shared_values)
        future.add_done_callback(lambda completed: self._completed.put((tag, completed)))

    def wait_for_result(self) -> tuple[Tag, T]:
        while True:
            # On Windows, Ctrl-C does not interrupt a wait without a timeout.
            try:
                tag, future = self._completed.get(timeout=_POLL_INTERVAL_SECONDS)
            except Empty:
                continue
            return tag, future.result()

    def release_shared_value(self, shared_value: object) -> None:
        """Do nothing, since threads hold no copies."""

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
