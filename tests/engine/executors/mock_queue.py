"""Mock submit and cancel commands of four batch systems, which run job scripts on this machine."""

import os
import signal
from contextlib import suppress
from shlex import quote

import psutil

from tests.engine.executors.processes import assert_sessions_exit

LOOPBACK_INTERFACE = next(name for name in ("lo", "lo0") if name in psutil.net_if_addrs())
CLUSTER = {"cores": 1, "memory": "2GB", "walltime": "01:30:00", "interface": LOOPBACK_INTERFACE}

# System: (submit command, its script argument, its output, cancel command).
_COMMANDS = {
    "slurm": ("sbatch", '"$1"', "Submitted batch job $id", "scancel"),
    "pbs": ("qsub", '"$1"', "$id.head1", "qdel"),
    "sge": ("qsub", '"$1"', "Your job $id (multiverse) has been submitted", "qdel"),
    "lsf": ("bsub", "-", "Job <$id> is submitted to queue <normal>.", "bkill"),
}
_SUBMIT_TEMPLATE = """#!/usr/bin/env bash
cd {directory}
if [ "$(wc -l <submitted)" -ge "$(cat limit)" ]; then echo "job violates policy" >&2; exit 1; fi
cat {script} >script.$$
set -m
bash -c 'while [ -e hold ]; do sleep 0.05; done; exec bash "$0"' script.$$ </dev/null >/dev/null 2>&1 &
id=$!
echo $id $$ >>submitted
echo "{output}"
"""
_CANCEL_TEMPLATE = """#!/usr/bin/env bash
cd {directory}
for id; do
  echo $id >>cancelled
  if grep -q "^$id " submitted; then kill -TERM -- -$id; fi
done
"""


class MockQueue:
    """A batch system whose job ids are process group ids. Jobs stay queued while `hold_file` exists."""

    def __init__(self, directory, system):
        self.directory = directory
        self.hold_file = directory / "hold"
        self.job_limit_file = directory / "limit"
        submit_command, script, output, cancel_command = _COMMANDS[system]
        directory.mkdir()
        templates = {
            submit_command: _SUBMIT_TEMPLATE,
            cancel_command: _CANCEL_TEMPLATE,
            "submitted": "",
            "cancelled": "",
        }
        for name, template in templates.items():
            (directory / name).write_text(
                template.format(directory=quote(str(directory)), script=script, output=output)
            )
            (directory / name).chmod(0o700)
        self.job_limit_file.write_text("9")

    @property
    def session_ids(self):
        """Session id by job id. The runner submits each job in a new session, which the job inherits."""
        return dict(
            map(int, line.split()) for line in (self.directory / "submitted").read_text().splitlines()
        )

    @property
    def scripts(self):
        return [(self.directory / f"script.{session}").read_text() for session in self.session_ids.values()]

    def assert_all_jobs_cancelled(self):
        assert set(map(int, (self.directory / "cancelled").read_text().split())) == set(self.session_ids)
        assert_sessions_exit(*self.session_ids.values())

    def kill_job(self, job_id):
        with suppress(ProcessLookupError):
            os.killpg(job_id, signal.SIGKILL)
