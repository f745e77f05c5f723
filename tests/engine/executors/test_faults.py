"""Faults during a run: no finished fit is repeated, the results are unchanged, and no process survives."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import multiverse
from multiverse.results.replacement import STAGING_DIRECTORY_NAME
from tests.engine.executors.processes import list_worker_processes
from tests.engine.run_comparison import SPEC, assert_results_equal, assert_run_resumes, get_fitted_count


@contextmanager
def suspend_after_first_fit(runner, cache_directory):
    """Suspend the runner after its first fit, so that it cannot finish while the test finds its workers."""
    runner.wait_until(lambda: any(cache_directory.glob("*.stage")))
    runner.send_signal(signal.SIGSTOP)
    yield
    runner.send_signal(signal.SIGCONT)


def test_a_run_survives_a_killed_worker(serial_results, launcher, cache_directory):
    runner = launcher.start_run("--workers", 1)
    with suspend_after_first_fit(runner, cache_directory):
        (worker,) = list_worker_processes(runner.pid)
        worker.kill()
        assert not (launcher.directory / "out" / "manifest.json").exists()
    runner.assert_exits(0)
    results = multiverse.load(launcher.directory / "out")
    assert_results_equal(results, serial_results)
    assert get_fitted_count(results) == get_fitted_count(serial_results)


@pytest.mark.parametrize(
    ("signum", "expected_status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)],
)
def test_a_terminated_run_exits_cleanly_and_resumes(
    serial_results, launcher, cache_directory, signum, expected_status
):
    temporary_directory = launcher.directory / "scratch"
    temporary_directory.mkdir()
    runner = launcher.start_run("--workers", 1, TMPDIR=str(temporary_directory))
    runner.wait_until(lambda: any(cache_directory.glob("*.stage")))
    # Ctrl-C reaches the whole process group; a kill reaches only the runner.
    (os.killpg if signum == signal.SIGINT else os.kill)(runner.pid, signum)
    runner.assert_exits(expected_status)
    assert signum == signal.SIGKILL or not any(temporary_directory.glob("multiverse-*"))
    assert_run_resumes(serial_results, launcher.directory / "out")


def test_ctrl_c_while_the_workers_start_is_not_lost(launcher):
    runner = launcher.start_run("--workers", 1)
    runner.wait_until(lambda: list_worker_processes(runner.pid))
    os.killpg(runner.pid, signal.SIGINT)
    runner.assert_exits(130)


def test_sighup_under_nohup_stops_no_worker(launcher, cache_directory):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        runner = launcher.start_run("--workers", 1)
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    with suspend_after_first_fit(runner, cache_directory):
        (worker,) = list_worker_processes(runner.pid)
        os.killpg(runner.pid, signal.SIGHUP)
        with pytest.raises(psutil.TimeoutExpired):
            worker.wait(1)
        assert worker.status() != psutil.STATUS_ZOMBIE
    runner.assert_exits(0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="/dev/full is needed to simulate a full disk")
def test_a_full_disk_keeps_the_previous_results_and_the_cache(serial_results, cache_directory, tmp_path):
    def list_child_workers():
        return set(list_worker_processes(os.getsid(0))).intersection(psutil.Process().children())

    def simulate_full_disk(stage, done, total):
        if done == 1:
            assert list_child_workers() - initial_workers
        if done == total:
            (output_directory / STAGING_DIRECTORY_NAME / "summary.csv").symlink_to("/dev/full")

    output_directory = tmp_path / "out"
    initial_workers = list_child_workers()
    previous_estimates = multiverse.run(
        SPEC, out=output_directory, smoke=True, report=False, cache=False
    ).estimates
    with pytest.raises(multiverse.ResultsError, match="No space left"):
        multiverse.run(SPEC, out=output_directory, workers=1, processes=True, progress=simulate_full_disk)
    assert not list_child_workers() - initial_workers
    assert multiverse.load(output_directory).estimates.equals(previous_estimates)
    rerun = multiverse.run(SPEC, out=output_directory, report=False)
    assert get_fitted_count(rerun) == 0
    assert_results_equal(rerun, serial_results)


def test_a_second_run_into_the_same_directory_is_rejected(serial_results, launcher):
    def start_second_run(stage, done, total):
        if done == 1:
            launcher.start_run(spec=SPEC | {"statistics": ["sd"]}).assert_exits(2)

    assert_results_equal(
        multiverse.run(SPEC, out=launcher.directory / "out", report=False, progress=start_second_run),
        serial_results,
    )
    assert "Another run is writing" in launcher.processes[0].output
