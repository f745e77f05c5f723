"""A Dask cluster of worker processes on this machine."""

import logging
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import dask
from distributed import Client, LocalCluster

from multiverse.engine.executors import signals, tls_patch
from multiverse.engine.executors.dask_executor import DaskExecutor, WorkerSource
from multiverse.engine.executors.settings import (
    LOOPBACK_HTTP_ADDRESS,
    MALLOC_ENVIRONMENT,
    SCHEDULER_SETTINGS,
    WORKER_SETTINGS,
    extend_preloads,
)
from multiverse.engine.executors.signals import block_sigint_in_children, exit_on_termination

_RESTART_TIMEOUT_SECONDS = 300


def start_local_executor(worker_count: int) -> DaskExecutor:
    """Start `worker_count` single-threaded worker processes, and return an executor that owns them."""
    with ExitStack() as stack:
        client = start_local_cluster(worker_count, stack)
        hint = "The worker processes have stopped, and may be short of memory."
        return DaskExecutor(client, WorkerSource(hint, _RESTART_TIMEOUT_SECONDS), stack.pop_all())


def start_local_cluster(worker_count: int, stack: ExitStack) -> Client:
    """Start a cluster on free loopback ports, register its shutdown on `stack`, and return its client.

    Dask executes any code that it receives, so a per-run TLS certificate excludes the machine's other users.
    """
    tls_patch.install_tls_patch()  # The scheduler and the nannies run in this process.
    malloc_settings = {
        f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in MALLOC_ENVIRONMENT.items()
    }
    settings = SCHEDULER_SETTINGS | WORKER_SETTINGS | malloc_settings
    stack.enter_context(exit_on_termination())
    temporary_directory = stack.enter_context(TemporaryDirectory(prefix="multiverse-"))
    stack.enter_context(dask.config.set(settings, temporary_directory=temporary_directory))
    with block_sigint_in_children():
        cluster = LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=None,
            host="127.0.0.1",
            protocol="tls",
            security=True,
            preload=extend_preloads("worker", tls_patch.__name__, signals.__name__),
            dashboard_address=LOOPBACK_HTTP_ADDRESS,
            worker_dashboard_address=LOOPBACK_HTTP_ADDRESS,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
    return stack.enter_context(Client(cluster, set_as_default=False))
