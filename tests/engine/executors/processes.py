"""Subprocesses for cluster and fault tests. Each starts a session, which identifies its descendants."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import dask
import psutil
from distributed import Security

from tests.engine.run_comparison import SPEC

_LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)


def list_session_processes(session_id):
    processes = []
    for process in psutil.process_iter():
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getsid(process.pid) == session_id and process.status() != psutil.STATUS_ZOMBIE:
                processes.append(process)
    return processes


def list_worker_processes(session_id):
    """Return the session's processes that a Dask nanny has spawned."""
    workers = []
    for process in list_session_processes(session_id):
        with suppress(psutil.NoSuchProcess):
            if "--multiprocessing-fork" in process.cmdline():
                workers.append(process)
    return workers


def assert_sessions_exit(*session_ids):
    wait_until(lambda: not any(map(list_session_processes, session_ids)), timeout=60)


def list_listening_addresses(processes):
    connections = [connection for process in processes for connection in process.net_connections()]
    return [connection.laddr for connection in connections if connection.status == "LISTEN"]


def configure_client_tls(ca_file, client_certificate):
    """Return a context in which this process's Dask clients use these TLS files."""
    return dask.config.set(
        {"distributed.comm.tls.ca-file": ca_file, "distributed.comm.tls.client.cert": client_certificate}
    )


def write_certificate(path):
    """Write a new self-signed certificate and its key to `path`, and return the path as a string."""
    security = Security.temporary()
    path.write_text(security.tls_worker_cert + security.tls_worker_key)
    return str(path)


class LoggedProcess(subprocess.Popen):
    """`python -m ARGUMENTS`, with stdout and stderr redirected to `log_path`."""

    def __init__(self, log_path, arguments, environment):
        self.log_path = log_path
        with log_path.open("w") as log_file:
            super().__init__(
                [sys.executable, "-m", *map(str, arguments)],
                cwd=log_path.parent,
                env=os.environ | environment,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
                # pytest ignores SIGINT when run in the background, and children would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        return self.log_path.read_text()

    def wait_until(self, condition):
        """Wait for `condition`, and fail if the process exits first."""
        wait_until(lambda: self.poll() is not None or condition())
        assert condition(), self.output

    def wait_for_output(self, text):
        self.wait_until(lambda: text in self.output)

    def assert_exits(self, expected_status):
        """Assert that the process exits with `expected_status`, no traceback and no surviving descendant."""
        assert self.wait(120) == expected_status, (self.returncode, self.output)
        assert_sessions_exit(self.pid)
        assert "Traceback" not in self.output


class Launcher:
    """A context that starts processes in `directory`, and kills their sessions on exit."""

    def __init__(self, directory):
        self.directory = directory
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            for member in list_session_processes(process.pid):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()

    def start_module(self, *arguments, **environment):
        process = LoggedProcess(self.directory / f"{len(self.processes)}.log", arguments, environment)
        self.processes.append(process)
        return process

    def start_run(self, *options, spec=SPEC, **environment):
        """Start `multiverse run` with the output directory `out`."""
        (self.directory / "spec.yaml").write_text(json.dumps(spec))
        command = ["multiverse", "run", "spec.yaml", "--out", "out", "--no-report"]
        return self.start_module(*command, *options, **environment)

    def start_scheduler(self, *options, **environment):
        """Start `dask scheduler` on a free port, and return the process with an `address` attribute."""
        info_path = self.directory / f"scheduler{len(self.processes)}.json"
        command = ["dask", "scheduler", "--port", 0, "--scheduler-file", info_path, *_LOOPBACK_OPTIONS]
        process = self.start_module(*command, *options, **environment)
        process.wait_until(lambda: info_path.exists() and info_path.read_text().endswith("}"))
        process.address = json.loads(info_path.read_text())["address"]
        return process

    def start_worker(self, address, *options, **environment):
        command = [
            "dask",
            "worker",
            address,
            "--nthreads",
            1,
            "--no-nanny",
            "--local-directory",
            self.directory,
        ]
        return self.start_module(*command, *_LOOPBACK_OPTIONS, *options, **environment)
