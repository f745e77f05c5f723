"""The script of one batch job, which dask-jobqueue renders in the syntax of the batch system."""

import math
from importlib import import_module
from pathlib import Path
from shlex import quote
from typing import Any

from multiverse.engine.executors.settings import (
    LOOPBACK_HTTP_ADDRESS,
    MALLOC_ENVIRONMENT,
    WORKER_SETTINGS,
    extend_preloads,
)
from multiverse.spec.schema.cluster import ClusterSpec


def build_job(
    cluster: ClusterSpec,
    scheduler_address: str,
    *,
    key_path: Path,
    preload_path: Path,
    log_path: Path,
    exit_marker_path: Path,
) -> Any:
    """Return a dask-jobqueue job that creates `log_path` when it starts and `exit_marker_path` when it exits.

    Its nannies and workers authenticate with `key_path` and load the script `preload_path`.

    dask-jobqueue does not escape values, so everything that the shell reads is quoted here. Quoting in
    directives varies by batch system, so they contain no path: jobs are submitted from their directory.
    """
    module = import_module(f"dask_jobqueue.{cluster.system}")
    account_keyword = "account" if cluster.system in ("slurm", "pbs") else "project"
    # SGE ignores the shebang line.
    directives = [*(["-S /bin/bash"] if cluster.system == "sge" else []), *cluster.directives]
    prologue = [
        f"exec >>{quote(str(log_path))} 2>&1",
        f"exit_marker={quote(str(exit_marker_path))}",
        "trap 'touch \"$exit_marker\"' EXIT",
        f"cd {quote(str(cluster.base_directory))}",
        *cluster.setup,
        *(f"export {name}={quote(str(value))}" for name, value in _build_environment().items()),
    ]
    worker_arguments = ["--no-dashboard", "--dashboard-address", LOOPBACK_HTTP_ADDRESS]
    for option in ("--tls-ca-file", "--tls-cert", "--tls-key"):
        worker_arguments += [option, quote(str(key_path))]
    for role, option in (("worker", "--preload"), ("nanny", "--preload-nanny")):
        for preload in extend_preloads(role, str(preload_path)):
            worker_arguments += [option, quote(preload)]
    return getattr(module, f"{cluster.system.upper()}Job")(
        scheduler=scheduler_address,
        name=log_path.stem,
        job_name="multiverse",
        cores=cluster.cores,
        processes=cluster.cores,  # Much of a fit holds the GIL.
        memory=int(cluster.memory),
        walltime=_format_walltime(cluster),
        queue=cluster.queue,
        job_extra_directives=directives or None,
        log_directory=".",
        job_script_prologue=prologue,
        python=f"{quote(cluster.python)} -P",  # A directory named multiverse must not shadow the package.
        interface=cluster.interface,
        protocol="tls",
        worker_extra_args=worker_arguments,
        **{account_keyword: cluster.account},
    )


def _build_environment() -> dict[str, object]:
    """Return the workers' environment variables: Dask's settings and malloc's thresholds."""
    settings = WORKER_SETTINGS | {"distributed.comm.require-encryption": True}
    names = {key: key.upper().replace(".", "__").replace("-", "_") for key in settings}
    return {f"DASK_{names[key]}": value for key, value in settings.items()} | MALLOC_ENVIRONMENT


def _format_walltime(cluster: ClusterSpec) -> str:
    """Format the walltime as H:MM for LSF, rounded up, and as HH:MM:SS for the other systems."""
    if cluster.system == "lsf":
        hours, minutes = divmod(math.ceil(cluster.walltime / 60), 60)
        return f"{hours}:{minutes:02}"
    minutes, seconds = divmod(cluster.walltime, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
