"""A real `dask scheduler` and real `dask worker` processes, on loopback."""

import json
import shutil
import signal
import socket
from pathlib import Path

import pytest
from distributed import Client

import multiverse
from multiverse import ClusterError
from multiverse.engine.executors import dask_executor, remote
from tests.engine.executors.processes import configure_client_tls, write_certificate
from tests.engine.run_comparison import SPEC, assert_results_equal, assert_run_resumes

_DENY_ACCESS_SCRIPT = """
import os, sys

def deny_access(event, arguments):
    for argument in arguments if event == "open" or event.startswith(("os.", "shutil.")) else ():
        if isinstance(argument, str | os.PathLike) and os.path.abspath(argument).startswith({denied_paths!r}):
            print("Denied:", argument, flush=True)
            raise PermissionError(argument)

sys.addaudithook(deny_access)
"""


def test_two_workers_without_file_access_match_a_local_run(launcher, tmp_path, cache_directory):
    """The data are deleted before the workers start, and the workers are denied access to the run's paths."""
    simulation = multiverse.simulate(**SPEC["data"]["simulate"])
    data_directory = tmp_path / "data"
    output_directory = tmp_path / "out"
    data_directory.mkdir()
    simulation.responses.to_parquet(data_directory / "responses.parquet")
    simulation.items.to_csv(data_directory / "items.csv", index=False)
    files = {
        "responses": str(data_directory / "responses.parquet"),
        "items": str(data_directory / "items.csv"),
    }
    spec = SPEC | {"data": simulation.data() | files}
    expected = multiverse.run(spec, workers=1, cache=False)

    address = launcher.start_scheduler().address
    runner = launcher.start_run("--scheduler", address, spec=spec)
    runner.wait_for_output(
        f"Waiting for workers. The scheduler has none: start some with `dask worker {address}`"
    )
    shutil.rmtree(data_directory)
    runner.send_signal(signal.SIGSTOP)  # Otherwise the first worker might finish before the second connects.
    preload_script = _DENY_ACCESS_SCRIPT.format(
        denied_paths=(str(data_directory), str(output_directory), str(cache_directory))
    )
    (tmp_path / "deny_access.py").write_text(preload_script)
    workers = [launcher.start_worker(address, "--preload", tmp_path / "deny_access.py") for _ in range(2)]
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=50)
        runner.send_signal(signal.SIGCONT)
        runner.assert_exits(0)
        assert_results_equal(multiverse.load(output_directory), expected)

        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        assert not any("Denied" in worker.output for worker in workers)
        attempts = client.run((output_directory / "manifest.json").read_text, on_error="return")
    assert [type(attempt) for attempt in attempts.values()] == [PermissionError] * 2
    assert all("Denied" in worker.output for worker in workers)


def test_tls_uses_the_dask_configuration(serial_results, launcher, tmp_path, monkeypatch):
    trusted = write_certificate(tmp_path / "trusted.pem")
    untrusted = write_certificate(tmp_path / "untrusted.pem")
    roles = {role: {"cert": trusted, "key": trusted} for role in ("scheduler", "worker", "client")}
    comm = {"require-encryption": True, "tls": {"ca-file": trusted, **roles}}
    (tmp_path / "dask.yaml").write_text(json.dumps({"distributed": {"comm": comm}}))
    environment = {"DASK_CONFIG": str(tmp_path / "dask.yaml")}
    address = launcher.start_scheduler("--protocol", "tls", **environment).address
    assert address.startswith("tls://127.0.0.1:")
    launcher.start_worker(address, **environment)

    variables = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": trusted for name in ("CA_FILE", "CLIENT__CERT")}
    launcher.start_run("--scheduler", address, "--no-cache", **variables).assert_exits(0)
    assert_results_equal(multiverse.load(tmp_path / "out"), serial_results)

    monkeypatch.setattr(remote, "CONNECT_TIMEOUT_SECONDS", 1)
    for target, settings, message in [
        (address, (None, None), "needs a TLS certificate. Set `ca-file`"),
        (address, (trusted, untrusted), "signed by the authority"),
        (address, (untrusted, trusted), "signed by the authority"),
        (address, (trusted, "absent.pem"), "cannot be loaded"),
        (address.replace("tls", "tcp"), (None, None), "write tls://"),
    ]:
        with configure_client_tls(*settings), pytest.raises(ClusterError, match=message):
            multiverse.run(SPEC, scheduler=target)


def test_workers_without_this_version_are_rejected_whenever_they_connect(launcher, tmp_path, monkeypatch):
    other_package = tmp_path / "other" / "multiverse"
    shutil.copytree(
        Path(multiverse.__file__).parent, other_package, ignore=shutil.ignore_patterns("examples")
    )
    with (other_package / "errors.py").open("a") as file:
        file.write("# another version\n")
    broken_directory = tmp_path / "broken"
    broken_directory.mkdir()
    (broken_directory / "multiverse.py").write_text("raise ModuleNotFoundError('multiverse')")
    address = launcher.start_scheduler(PYTHONPATH=str(broken_directory)).address

    monkeypatch.setattr(dask_executor, "FIRST_WARNING_DELAY_SECONDS", 0)
    with (
        monkeypatch.context() as patch,
        pytest.raises(ClusterError, match=r"No Dask worker connected.*dask worker"),
    ):
        patch.setattr(remote, "WORKER_TIMEOUT_SECONDS", 0.1)
        multiverse.run(SPEC, scheduler=address)

    for directory in (other_package.parent, broken_directory):
        # The worker starts only when the run warns that none is connected.
        with monkeypatch.context() as patch, pytest.raises(ClusterError, match="another version, on tcp://"):
            patch.setattr(
                dask_executor.logger,
                "warning",
                lambda *_, path=directory: launcher.start_worker(address, PYTHONPATH=path),
            )
            multiverse.run(SPEC, scheduler=address)
        with pytest.raises(ClusterError, match="another version, on tcp://"):
            multiverse.run(SPEC, scheduler=address)
        launcher.processes[-1].terminate()
        launcher.processes[-1].wait()
    assert not (tmp_path / "cache").exists()


def test_a_suspended_or_killed_scheduler_raises_and_the_run_resumes(
    serial_results, launcher, cache_directory, monkeypatch
):
    scheduler = launcher.start_scheduler()
    worker = launcher.start_worker(scheduler.address)

    def suspend_scheduler(stage, done, total):
        if done == 1:
            scheduler.send_signal(signal.SIGSTOP)
            monkeypatch.setattr(dask_executor, "RESPONSE_TIMEOUT_SECONDS", 1)
            monkeypatch.setattr(remote, "CONNECT_TIMEOUT_SECONDS", 1)

    with pytest.raises(ClusterError, match="stopped responding"):
        multiverse.run(SPEC, scheduler=scheduler.address, progress=suspend_scheduler)
    scheduler.send_signal(signal.SIGCONT)

    entry_count = len(list(cache_directory.glob("*.stage")))
    runner = launcher.start_run("--scheduler", scheduler.address)
    runner.wait_until(lambda: len(list(cache_directory.glob("*.stage"))) > entry_count)
    worker.send_signal(signal.SIGSTOP)
    scheduler.kill()
    runner.assert_exits(2)
    assert "stopped responding" in runner.output
    assert_run_resumes(serial_results, launcher.directory / "out")


def test_an_unresponsive_port_times_out(monkeypatch, tmp_path):
    monkeypatch.setattr(remote, "CONNECT_TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(ClusterError, match="No Dask scheduler"):
            multiverse.run(SPEC, scheduler=address, cache=False, out=tmp_path / "out")
    assert not (tmp_path / "out" / "manifest.json").exists()
