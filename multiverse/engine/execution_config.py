"""The execution arguments of `run` and `diagnose`, and the executor that they select."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy from dask.system import CPU_COUNT

from multiverse.engine.executors.base import Executor, ThreadExecutor
from multiverse.errors import ClusterError
from multiverse.spec.schema.cluster import ClusterSpec, load_cluster_spec
lazy from multiverse.engine.executors import jobs, local, remote


@dataclass
class ExecutionConfig:
    """A Dask `client`, the `scheduler` at an address, the jobs of a `cluster`, or else this machine.

    Construction validates the arguments and the cluster file, so that errors surface before data are read.
    """

    client: Any
    scheduler: str | None
    cluster: str | Path | Mapping[str, Any] | None
    workers: int | None
    processes: bool
    _cluster_spec: ClusterSpec | None = field(init=False)

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ClusterError(
                f"`workers` must be at least 1, not {self.workers}. Omit it for one worker per core."
            )
        exclusive_names = ["client", "scheduler", "cluster"]
        if self.client is None:
            exclusive_names.append("workers")
        passed_names = [f"`{name}`" for name in exclusive_names if getattr(self, name) is not None]
        if len(passed_names) > 1:
            raise ClusterError(f"{' and '.join(passed_names)} are mutually exclusive; pass only one.")
        self._cluster_spec = None if self.cluster is None else load_cluster_spec(self.cluster)

    def start_executor[Tag, T](self, task_count: int | None = None) -> Executor[Tag, T]:
        """Start or connect to the executor, starting at most `task_count` workers if that is known."""
        if self.client is not None:
            return remote.create_client_executor(self.client)
        if self.scheduler is not None:
            return remote.connect_remote_executor(self.scheduler)
        if self._cluster_spec is not None:
            return jobs.start_job_executor(self._cluster_spec, task_count)
        worker_count = self.workers or CPU_COUNT
        worker_count = min(worker_count, task_count or worker_count)
        if self.processes:
            return local.start_local_executor(worker_count)
        return ThreadExecutor(worker_count)
