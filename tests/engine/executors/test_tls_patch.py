"""A broken TLS connection must not break the other connections of its process (CPython issue 148594)."""

import asyncio
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cloudpickle
import pytest
from distributed import Client, Security
from tornado.iostream import SSLIOStream, StreamClosedError

from multiverse.engine.executors.jobs import start_job_executor
from multiverse.engine.executors.local import start_local_executor
from multiverse.engine.executors.remote import create_client_executor
from multiverse.engine.executors.tls_patch import install_tls_patch
from multiverse.spec.schema.cluster import load_cluster_spec
from tests.engine.executors.processes import write_certificate


async def open_stream_pair(security):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client_socket = socket.create_connection(listener.getsockname())
        server_socket, _ = listener.accept()
    client_context = security.get_connection_args("client")["ssl_context"]
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    streams = (
        SSLIOStream(client_context.wrap_socket(client_socket, do_handshake_on_connect=False)),
        SSLIOStream(
            server_context.wrap_socket(server_socket, server_side=True, do_handshake_on_connect=False)
        ),
    )
    await asyncio.gather(*(stream.wait_for_handshake() for stream in streams))
    return streams


async def read_after_another_stream_fails():
    """Fail a write on one connection, then send b"ping" over another and return what arrives."""
    security = Security.temporary()
    sender, receiver = await open_stream_pair(security)
    lost_peer, failing_stream = await open_stream_pair(security)
    with closing(sender), closing(receiver), closing(failing_stream):
        # A zero linger time resets the connection on close, as the death of a worker does.
        linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
        lost_peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        lost_peer.close()
        while not failing_stream.closed():
            failing_stream.write(b"x").add_done_callback(asyncio.Future.exception)
        try:
            # Nothing has been sent yet, so this read would block, and OpenSSL consults its error queue.
            message = receiver.read_bytes(4)
            await sender.write(b"ping")
            return await message
        except StreamClosedError as error:
            return error.real_error


def run_probe():
    """Run the probe in a new thread, since Playwright's tests leave an event loop running in this one."""
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(asyncio.run, read_after_another_stream_fails()).result()


@pytest.fixture(autouse=True)
def unpatched_process(monkeypatch):
    """Remove the patch that earlier tests installed, and let other processes run this module's probe."""
    if "close_fd" in vars(SSLIOStream):
        monkeypatch.delattr(SSLIOStream, "close_fd")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_a_failed_write_leaves_other_streams_open():
    install_tls_patch()
    assert run_probe() == b"ping"


def test_the_runner_and_its_local_workers_are_patched():
    with closing(start_local_executor(1)) as executor:
        assert run_probe() == b"ping"
        assert list(executor._client.run(read_after_another_stream_fails).values()) == [b"ping"]


def test_the_nannies_and_workers_of_jobs_are_patched(install_queue):
    _, cluster = install_queue("slurm")
    with closing(start_job_executor(load_cluster_spec(cluster), None)) as executor:
        assert run_probe() == b"ping"
        client = executor._client
        client.wait_for_workers(1, timeout=120)
        for nanny in (False, True):
            assert list(client.run(read_after_another_stream_fails, nanny=nanny).values()) == [b"ping"]


def test_an_existing_tls_scheduler_is_patched(launcher, tmp_path):
    pem = write_certificate(tmp_path / "trusted.pem")
    (tmp_path / "multiverse.py").write_text("raise ModuleNotFoundError('multiverse')")
    tls_options = ["--protocol", "tls", "--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem]
    address = launcher.start_scheduler(*tls_options, PYTHONPATH=str(tmp_path)).address
    security = Security(tls_ca_file=pem, tls_client_cert=pem, require_encryption=True)
    with (
        Client(address, security=security, set_as_default=False) as client,
        closing(create_client_executor(client)),
    ):
        assert run_probe() == b"ping"
        assert client.run_on_scheduler(read_after_another_stream_fails) == b"ping"
