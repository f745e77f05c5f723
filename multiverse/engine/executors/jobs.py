"""Workers as SLURM, PBS, SGE or LSF jobs, connected to a scheduler in this process.

This uses dask-jobqueue's job classes but not its cluster classes. Those submit in the background, where a
rejection is only logged; they do not detect that a job has ended; and they leave the workers' private key in
the working directory until they are garbage-collected.
"""

import logging
import math
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile, mkdtemp

import dask
import psutil
from distributed import Client, Scheduler, Security, SpecCluster

from multiverse.engine.executors import tls_patch
from multiverse.engine.executors.dask_executor import RESUME_HINT, DaskExecutor, WorkerSource, logger
from multiverse.engine.executors.job_script import build_job
from multiverse.engine.executors.settings import LOOPBACK_HTTP_ADDRESS, SCHEDULER_SETTINGS
from multiverse.engine.executors.signals import defer_signals, exit_on_termination
from multiverse.errors import ClusterError, format_list, suggest_name
from multiverse.spec.schema.cluster import ClusterSpec

COMMAND_TIMEOUT_SECONDS = 120
WALLTIME_GRACE_SECONDS = 60
_LOG_TAIL_LINE_COUNT = 5


def start_job_executor(cluster: ClusterSpec, task_count: int | None) -> DaskExecutor:
    """Start a scheduler, submit the jobs (no more than `task_count` needs), and return their executor.

    The scheduler listens on the network and executes any code that it receives, so it requires a per-run TLS
    certificate.
    """
    _check_submit_host(cluster)
    tls_patch.install_tls_patch()
    job_count = min(cluster.jobs, math.ceil(task_count / cluster.cores)) if task_count else cluster.jobs
    security = Security.temporary()
    options = {"protocol": "tls", "interface": cluster.interface, "port": 0, "security": security}
    options |= {"dashboard": False, "dashboard_address": LOOPBACK_HTTP_ADDRESS}
    with ExitStack() as stack:
        stack.enter_context(exit_on_termination())
        stack.enter_context(dask.config.set(SCHEDULER_SETTINGS))
        directory = _create_private_directory(cluster.base_directory / cluster.folder)
        key_file = stack.enter_context(NamedTemporaryFile("w", dir=directory, prefix="key-", suffix=".pem"))
        print(security.tls_worker_cert, security.tls_worker_key, file=key_file, sep="", flush=True)
        dask_cluster = stack.enter_context(
            SpecCluster(
                scheduler={"cls": Scheduler, "options": options},
                security=security,
                silence_logs=logging.CRITICAL,
            )
        )
        client = stack.enter_context(Client(dask_cluster, set_as_default=False))
        manager = _JobManager(cluster, dask_cluster.scheduler_address, Path(key_file.name), directory)
        stack.callback(manager.cancel_jobs)
        job_ids = [manager.submit_job() for _ in range(job_count)]
        logger.warning(
            "Submitted to %s: %s. The logs are in %s", cluster.system.upper(), format_list(job_ids), directory
        )
        hint = (
            "The jobs may still be in the queue; `wait` in the cluster file sets the timeout. "
            f"Their logs are in {directory}, which the nodes must be able to write to."
        )
        worker_source = WorkerSource(hint, cluster.wait, job_count * cluster.cores, manager.poll_jobs)
        return DaskExecutor(client, worker_source, stack.pop_all())


def _check_submit_host(cluster: ClusterSpec) -> None:
    """Check that this machine has dask-jobqueue and the network interface that `cluster` names."""
    try:
        # Importing dask-jobqueue sets a SIGINT handler that exits with status 0. The context restores ours.
        with defer_signals():
            import dask_jobqueue  # noqa: F401
    except ImportError as error:
        raise ClusterError(
            f'Cluster jobs need the package {error.name}. In your clone, run: pip install ".[cluster]"'
        ) from error
    except ValueError as error:
        raise ClusterError(
            "Import dask_jobqueue in the main thread first: it installs a signal handler."
        ) from error
    if cluster.interface is None:
        return
    interfaces = psutil.net_if_addrs()
    if cluster.interface not in interfaces:
        hint = suggest_name(cluster.interface, interfaces)
        raise ClusterError(f"This machine has no network interface '{cluster.interface}'. {hint}")


def _create_private_directory(parent: Path) -> Path:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=parent))
    except OSError as error:
        raise ClusterError(
            f"Cannot write the job scripts to {parent}: {error.strerror}. Set `folder` in the cluster file."
        ) from error


@dataclass
class _Job:
    """A submitted job.

    `start_time` is when its log was first seen, and `finished_count_at_start` is the number of tasks that the
    run had finished by then.
    """

    id: str
    log_path: Path
    exit_marker_path: Path
    cancel_command: str
    start_time: float | None = None
    finished_count_at_start: int = 0


class _JobManager:
    """The jobs of one run. Their state is read from their files, which works with every batch system."""

    def __init__(self, cluster: ClusterSpec, scheduler_address: str, key_path: Path, directory: Path) -> None:
        self._cluster = cluster
        self._scheduler_address = scheduler_address
        self._key_path = key_path
        self._directory = directory
        # A copy, so that a worker without this version of multiverse still starts and can report that.
        self._preload_path = Path(tls_patch.__file__).copy(directory / "multiverse_tls_patch.py")
        self._active_jobs: list[_Job] = []
        self._ended_jobs: list[_Job] = []

    def submit_job(self) -> str:
        """Write and submit a job script, and return the job id."""
        script_path = self._directory / f"job-{len(self._active_jobs) + len(self._ended_jobs) + 1}.sh"
        log_path, exit_marker_path = script_path.with_suffix(".log"), script_path.with_suffix(".ended")
        job = build_job(
            self._cluster,
            self._scheduler_address,
            key_path=self._key_path,
            preload_path=self._preload_path,
            log_path=log_path,
            exit_marker_path=exit_marker_path,
        )
        missing_commands = [
            name for name in (job.submit_command, job.cancel_command) if not shutil.which(name)
        ]
        if missing_commands:
            raise ClusterError(
                f"This machine has no {' and no '.join(missing_commands)}. Run on a node from which jobs are "
                "submitted, and check `system` in the cluster file."
            )
        script = job.job_script()
        script_path.write_text(script, encoding="utf-8")
        # An interruption before the job id is recorded would leave a job that cannot be cancelled.
        with defer_signals():
            # LSF reads directives only from a script on standard input.
            if getattr(job, "use_stdin", False):
                result = self._run_command(job.submit_command, stdin=script)
            else:
                result = self._run_command(job.submit_command, str(script_path))
            id_match = re.search(job.job_id_regexp, result.stdout)
            if result.returncode or not id_match:
                output = f"{result.stderr}{result.stdout}".strip()
                raise ClusterError(f"{job.submit_command} rejected the job {script_path}:\n{output}")
            self._active_jobs.append(_Job(id_match["job_id"], log_path, exit_marker_path, job.cancel_command))
        return id_match["job_id"]

    def poll_jobs(self, worker_count: int, finished_count: int) -> None:
        """Replace jobs that reached their walltime while tasks were finishing; raise if no job is left."""
        walltime, now = self._cluster.walltime, time.monotonic()
        for job in list(self._active_jobs):
            if job.start_time is None:
                if not job.log_path.exists():
                    continue
                job.start_time, job.finished_count_at_start = now, finished_count
            # A job ended by SIGKILL writes no exit marker, but cannot outlast its walltime.
            deadline = job.start_time + walltime + WALLTIME_GRACE_SECONDS
            if not job.exit_marker_path.exists() and now < deadline:
                continue
            self._active_jobs.remove(job)
            self._ended_jobs.append(job)
            has_progressed = finished_count > job.finished_count_at_start
            if now > job.start_time + walltime / 2 and has_progressed:
                self._replace_job(job)
            elif self._active_jobs:
                logger.warning("Job %s has ended; the run continues without it. See %s", job.id, job.log_path)
        if not self._active_jobs and not worker_count:
            log_path = self._ended_jobs[-1].log_path
            log_lines = log_path.read_text(encoding="utf-8", errors="replace").splitlines()
            log_tail = "\n".join(log_lines[-_LOG_TAIL_LINE_COUNT:])
            raise ClusterError(
                f"Every job has ended, because of an error or because a fit exceeds the walltime. "
                f"{RESUME_HINT} The logs are in {self._directory}, and {log_path.name} ends:\n{log_tail}"
            )

    def cancel_jobs(self) -> None:
        """Cancel all jobs, including ended ones, which the batch system may have requeued."""
        jobs = [*self._active_jobs, *self._ended_jobs]
        if not jobs:
            return
        with defer_signals():
            try:
                result = self._run_command(jobs[0].cancel_command, *(job.id for job in jobs))
                error_message = result.stderr.strip() if result.returncode else None
            except ClusterError as error:
                error_message = str(error)
        remaining_ids = [job.id for job in self._active_jobs if not job.exit_marker_path.exists()]
        if error_message is not None and remaining_ids:
            logger.warning(
                "Check that the jobs %s have left the queue: %s", format_list(remaining_ids), error_message
            )

    def _replace_job(self, job: _Job) -> None:
        """Submit a replacement for `job`. A rejection is fatal only if no other job is active."""
        try:
            logger.warning("Job %s has ended, and is replaced by job %s.", job.id, self.submit_job())
        except ClusterError as error:
            if not self._active_jobs:
                raise
            logger.warning("Job %s has ended; the run continues without it. %s", job.id, error)

    def _run_command(self, *command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run `command` in a new session, so that Ctrl-C does not interrupt it."""
        try:
            return subprocess.run(
                command,
                input=stdin,
                cwd=self._directory,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=COMMAND_TIMEOUT_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise ClusterError(f"{command[0]} timed out after {COMMAND_TIMEOUT_SECONDS} s.") from None
