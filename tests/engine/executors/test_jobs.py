"""Batch jobs, submitted through mock queue commands. The scheduler listens on loopback only."""

import json
import os
import re
import signal
import ssl
import stat
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import psutil
import pytest
from ruamel.yaml import YAML

import multiverse
from multiverse import ClusterError, SpecError
from multiverse.engine.executors import jobs, remote
from multiverse.spec.schema.cluster import load_cluster_spec
from tests.engine.executors.mock_queue import CLUSTER
from tests.engine.executors.processes import (
    configure_client_tls,
    list_listening_addresses,
    list_session_processes,
    list_worker_processes,
    wait_until,
    write_certificate,
)
from tests.engine.run_comparison import SPEC, assert_results_equal, get_fitted_count


def list_key_files():
    return list(Path().rglob("*.pem"))


def test_the_cli_waits_for_queued_slurm_jobs(serial_results, install_queue, launcher):
    unsafe_name = "my jobs; touch x $(touch y) 'z"
    queue, cluster = install_queue(
        "slurm", jobs=2, queue="short", account="a1", folder=unsafe_name, directives="--qos=low"
    )
    Path("cluster.yaml").write_text(json.dumps(cluster | {"setup": ["echo prepared"]}))
    queue.hold_file.touch()
    runner = launcher.start_run("--cluster", "cluster.yaml")
    runner.wait_for_output("Waiting for workers. The jobs may still be in the queue")
    queue.hold_file.unlink()
    runner.assert_exits(0)
    assert_results_equal(multiverse.load("out"), serial_results)
    queue.assert_all_jobs_cancelled()
    for line in ("-p short", "-A a1", "--cpus-per-task=1", "--mem=2G", "-t 01:30:00", "--qos=low"):
        assert f"#SBATCH {line}\n" in queue.scripts[0]
    assert any(log.read_text().startswith("prepared") for log in Path(unsafe_name).glob("*/job-?.log"))
    assert not [*list_key_files(), *Path().rglob("x"), *Path().rglob("y")]

    assert_results_equal(multiverse.run(SPEC, cluster="cluster.yaml"), serial_results)
    assert len(queue.session_ids) == 2, "a cached run submitted jobs"


def test_pbs_jobs_are_secured_and_configured_like_local_workers(serial_results, install_queue):
    queue, cluster = install_queue("pbs", cores=2, memory="4GiB", account="a1")
    initial_ports = set(list_listening_addresses([psutil.Process()]))

    def check_workers(stage, completed_count, total_count):
        if completed_count != 1:
            return
        (key_path,) = list_key_files()
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key_path, key_path.parent)] == [0o600, 0o700]
        (session_id,) = queue.session_ids.values()
        wait_until(
            lambda: (
                [len(list_listening_addresses([worker])) for worker in list_worker_processes(session_id)]
                == [2, 2]
            )
        )
        assert {
            worker.environ()["MALLOC_TRIM_THRESHOLD_"] for worker in list_worker_processes(session_id)
        } == {str(2**28)}
        ports = (
            set(list_listening_addresses([psutil.Process(), *list_session_processes(session_id)]))
            - initial_ports
        )
        assert {port.ip for port in ports} == {"127.0.0.1"}
        http_ports = [port for port in ports if is_http_port(port)]
        assert len(http_ports) == 3  # The scheduler and two workers; the other ports use TLS.
        assert all(
            ssl.get_server_certificate(port) in key_path.read_text() for port in ports.difference(http_ports)
        )

    assert_results_equal(multiverse.run(SPEC, cluster=cluster, progress=check_workers), serial_results)
    queue.assert_all_jobs_cancelled()
    assert "#PBS -A a1\n#PBS -l select=1:ncpus=2:mem=4096MB\n#PBS -l walltime=01:30:00\n" in queue.scripts[0]
    assert "--nthreads 1 --memory-limit 2.00GiB --nworkers 2" in queue.scripts[0]


def is_http_port(port):
    """Return whether `port` responds to HTTP, and fail if it serves a page."""
    try:
        build_opener(ProxyHandler({})).open(f"http://{port.ip}:{port.port}/health", timeout=30)
    except HTTPError as error:
        assert error.code == 404
        return True
    except OSError:
        return False
    pytest.fail("a page is served")


def test_a_client_without_the_run_certificate_is_rejected(install_queue, monkeypatch, tmp_path):
    queue, cluster = install_queue("slurm")
    queue.hold_file.touch()
    monkeypatch.setattr(remote, "CONNECT_TIMEOUT_SECONDS", 1)
    executor = jobs.start_job_executor(load_cluster_spec(cluster), None)
    try:
        address = re.search(r"tls://127\.0\.0\.1:\d+", queue.scripts[0])[0]
        with (
            configure_client_tls(str(list_key_files()[0]), write_certificate(tmp_path / "untrusted.crt")),
            pytest.raises(ClusterError, match="No Dask"),
        ):
            multiverse.run(SPEC, scheduler=address)
    finally:
        executor.close()


def test_a_rejected_replacement_leaves_the_other_jobs_running(serial_results, install_queue, monkeypatch):
    queue, cluster = install_queue("slurm", jobs=2, walltime="00:00:01")
    queue.job_limit_file.write_text("2")
    monkeypatch.setattr(jobs, "WALLTIME_GRACE_SECONDS", 600)
    poll_jobs = jobs._JobManager.poll_jobs
    warnings = []
    monkeypatch.setattr(jobs.logger, "warning", lambda message, *values: warnings.append(message % values))

    def end_first_job(self, worker_count, finished_count):
        if not self._ended_jobs:
            job = self._active_jobs[0]
            if job.start_time is not None and finished_count > job.finished_count_at_start:
                job.start_time -= 1
                job.exit_marker_path.touch()
        poll_jobs(self, worker_count, finished_count)

    monkeypatch.setattr(jobs._JobManager, "poll_jobs", end_first_job)
    monkeypatch.setattr("multiverse.engine.executors.dask_executor._POLL_INTERVAL_SECONDS", 0.01)
    assert_results_equal(multiverse.run(SPEC, cluster=cluster), serial_results)
    assert any("continues without it" in line and "job violates policy" in line for line in warnings)
    queue.assert_all_jobs_cancelled()


def test_an_sge_job_that_reaches_its_walltime_is_replaced(serial_results, install_queue, monkeypatch):
    """SGE sends SIGKILL at the walltime, so only the elapsed time shows that the job has ended."""
    queue, cluster = install_queue("sge", walltime="00:00:01", account="a1")
    monkeypatch.setattr(jobs, "WALLTIME_GRACE_SECONDS", 600)

    def exceed_walltime(stage, completed_count, total_count):
        if completed_count == 1:
            queue.kill_job(*queue.session_ids)
            monkeypatch.setattr(jobs, "WALLTIME_GRACE_SECONDS", 0)
            monkeypatch.setattr(jobs.logger, "warning", restore_grace_period)

    def restore_grace_period(message, *_):
        if "is replaced by" in message:
            monkeypatch.setattr(jobs, "WALLTIME_GRACE_SECONDS", 600)

    results = multiverse.run(SPEC, cluster=cluster, progress=exceed_walltime)
    assert_results_equal(results, serial_results)
    assert (len(queue.session_ids), get_fitted_count(results)) == (2, get_fitted_count(serial_results))
    queue.assert_all_jobs_cancelled()
    assert {"#$ -P a1", "#$ -l h_rt=00:00:01", "#$ -S /bin/bash"} <= set(queue.scripts[0].splitlines())


def test_lsf_runs_diagnostics_on_no_more_jobs_than_analyses(install_queue):
    queue, cluster = install_queue("lsf", jobs=3)
    spec = {
        "data": {"simulate": {"countries": 2, "cycles": 2, "students": 200}},
        "diagnostics": ["invariance"],
    }
    actual = multiverse.diagnose(spec, cluster=cluster)
    expected = multiverse.diagnose(spec, cache=False)
    assert actual.tables and not actual.failed
    for name in expected.tables:
        pd.testing.assert_frame_equal(actual.table(name), expected.table(name))
    (script,) = queue.scripts
    assert "#BSUB -W 1:30\n" in script
    queue.assert_all_jobs_cancelled()


@pytest.mark.parametrize(("signum", "expected_status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_terminated_runner_cancels_its_jobs(install_queue, launcher, signum, expected_status):
    queue, cluster = install_queue("slurm", jobs=2)
    Path("cluster.yaml").write_text(json.dumps(cluster))
    queue.hold_file.touch()
    runner = launcher.start_run("--cluster", "cluster.yaml")
    runner.wait_until(lambda: queue.session_ids)
    os.killpg(runner.pid, signum)
    runner.assert_exits(expected_status)
    queue.assert_all_jobs_cancelled()
    assert not list_key_files()


@pytest.mark.parametrize(
    ("settings", "job_limit", "message"),
    [
        (
            {"python": "/no such/python"},
            9,
            r"(?s)Every job has ended.*logs are in .*/no such/python: No such",
        ),
        (
            {"wait": "00:00:01"},
            9,
            r"No Dask worker connected within the timeout of 1 s.*`wait`.*logs are in .*multiverse-jobs",
        ),
        ({"wait": "00:00:01"}, 1, r"sbatch rejected the job .*job-2\.sh:\njob violates policy"),
        ({"interface": "lo9"}, 9, "no network interface 'lo9'. Did you mean"),
        ({"folder": "queue/limit"}, 9, "Cannot write the job scripts"),
    ],
)
def test_jobs_that_start_no_worker_end_the_run(install_queue, settings, job_limit, message):
    queue, cluster = install_queue("slurm", jobs=2, **settings)
    queue.job_limit_file.write_text(str(job_limit))
    if "wait" in settings:
        queue.hold_file.touch()
    with pytest.raises(ClusterError, match=message):
        multiverse.run(SPEC, cluster=cluster)
    queue.assert_all_jobs_cancelled()
    assert not list_key_files()


def test_missing_commands_and_packages_are_named(install_queue, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ClusterError, match="no sbatch and no scancel"):
        multiverse.run(SPEC, cluster=CLUSTER | {"system": "slurm"})
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(ClusterError, match=r"pip install \"\.\[cluster\]\""):
        multiverse.run(SPEC, cluster=CLUSTER | {"system": "slurm"})


def test_cluster_files_in_the_manual_are_valid():
    page = (Path(__file__).parents[3] / "docs/how-to/clusters.md").read_text("utf-8")
    blocks = re.findall(r"(?s)```yaml\n(system:.*?)```", page)
    assert [load_cluster_spec(YAML(typ="safe").load(block)).system for block in blocks] == ["slurm", "sge"]


def test_every_error_in_a_cluster_file_is_reported_before_the_data_are_read(tmp_path):
    lines = ["system: slrum", "core: 4", "memory: 16", "walltime: 30", 'queue: "a\\nrm b"', "directives: qos"]
    (tmp_path / "cluster.yaml").write_text("\n".join(lines))
    with pytest.raises(SpecError) as raised:
        multiverse.run("absent.yaml", cluster=tmp_path / "cluster.yaml")
    expected = [
        "cores: this key is required",
        "line 1: system: unknown value 'slrum'. Did you mean 'slurm'?",
        "line 2: core: unknown key 'core'. Did you mean 'cores'?",
        "line 3: memory: expected an amount with its unit",
        "line 4: walltime: expected hours, minutes and seconds",
        "line 5: queue: expected a name",
        "line 6: directives: expected an option",
    ]
    for problem, part in zip(raised.value.problems, expected, strict=True):
        assert part in problem
    with pytest.raises(SpecError, match="cluster: directives: expected one line"):
        load_cluster_spec(CLUSTER | {"system": "pbs", "directives": ["-V\nrm b"]})
    with pytest.raises(ClusterError, match="`cluster` and `workers` are mutually exclusive"):
        multiverse.run(SPEC, cluster=CLUSTER, workers=2)
