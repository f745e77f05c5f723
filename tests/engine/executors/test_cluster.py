"""Threads, local worker processes, and a client supplied by the caller."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security, connect
from distributed.comm.core import FatalCommClosedError

import multiverse
from multiverse import ClusterError
from multiverse.engine.executors.base import Task
from multiverse.engine.executors.local import start_local_executor
from multiverse.engine.executors.remote import create_client_executor
from tests.engine.executors.processes import list_listening_addresses
from tests.engine.run_comparison import SPEC, assert_results_equal

LOOPBACK_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_two_threads_match_a_serial_run(serial_results):
    assert_results_equal(multiverse.run(SPEC, workers=2, cache=False), serial_results)


def test_two_worker_processes_match_a_serial_run_and_listen_on_loopback_only(serial_results):
    addresses = set()

    def record_addresses(stage, done, total):
        if done == 1:
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            addresses.update(address.ip for address in list_listening_addresses(processes))

    assert_results_equal(
        multiverse.run(SPEC, workers=2, processes=True, cache=False, progress=record_addresses),
        serial_results,
    )
    assert addresses == {"127.0.0.1"}


def test_local_workers_reject_connections_without_the_run_certificate():
    with closing(start_local_executor(1)) as executor:
        address = executor._client.scheduler.address
        untrusted_arguments = Security.temporary().get_connection_args("client")
        for target, arguments in ((address, untrusted_arguments), (address.replace("tls", "tcp"), {})):
            with pytest.raises((OSError, FatalCommClosedError)):
                executor._client.sync(connect, target, timeout=1, callback_timeout=3, **arguments)
        connection = executor._client.sync(connect, address, timeout=10, **executor._client.connection_args)
        connection.abort()


def test_a_failure_is_reported_identically_with_and_without_dask(client):
    spec = {
        "data": {"simulate": {"countries": 2, "students": 200, "items_per_unit": 2}},
        "choices": {"item_set": ["all", {"where": {"unit": "U01"}}]},
    }
    expected = multiverse.run(spec, workers=1, cache=False)
    assert expected.universes["status"].tolist() == ["ok", "failed"]
    assert_results_equal(multiverse.run(spec, client, cache=False), expected)


def test_a_large_value_reaches_every_worker_intact_and_aligned(client):
    def inspect_value(value):
        return os.getpid(), value["weights"].flags.aligned, value["weights"].sum()

    value = {"codes": np.ones(100_001, np.int8), "weights": np.random.default_rng(1).random(100_000)}
    observations = set()
    with closing(create_client_executor(client)) as executor:
        while len({pid for pid, *_ in observations}) < 2:  # An idle worker may steal a task.
            for tag in range(2):
                executor.submit(Task(inspect_value, (), (value,)), tag)
            observations |= {executor.wait_for_result()[1] for _ in range(2)}
    assert [rest for _, *rest in observations] == [[True, value["weights"].sum()]] * 2


def test_results_are_unchanged_when_workers_are_killed(serial_results, client):
    def kill_workers(stage, done, total):
        if done == 1:
            for pid in client.run(os.getpid).values():
                os.kill(pid, signal.SIGKILL)

    assert_results_equal(multiverse.run(SPEC, client, cache=False, progress=kill_workers), serial_results)


def test_a_task_that_kills_every_worker_ends_the_run(client, monkeypatch):
    monkeypatch.setattr("multiverse.engine.executors.dask_executor._MAX_RETRIES", 0)
    client.wait_for_workers(2)
    with (
        closing(create_client_executor(client)) as executor,
        pytest.raises(ClusterError, match="short of memory"),
    ):
        executor.submit(Task(os._exit, (1,)), "tag")
        executor.wait_for_result()


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import multiverse\nprint(len(multiverse.run({SPEC!r}, smoke=True).failed), 'failed')\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert result.stdout == "0 failed\n"
