"""Executors on an existing Dask cluster, given by a client or by its scheduler's address."""

import asyncio
import logging
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import cloudpickle
from distributed import Client, Security, connect
from distributed.utils import silence_logging_cmgr

from multiverse.engine.executors import tls_patch
from multiverse.engine.executors.dask_executor import (
    RESPONSE_TIMEOUT_SECONDS,
    DaskExecutor,
    WorkerSource,
    check_worker_versions,
    logger,
    translate_cluster_errors,
)
from multiverse.errors import ClusterError

CONNECT_TIMEOUT_SECONDS = 15
WORKER_TIMEOUT_SECONDS = 300


def create_client_executor(client: Client) -> DaskExecutor:
    """Return an executor on the caller's `client`, with no worker timeout: its jobs may queue for hours."""
    tls_patch.install_tls_patch()
    _prepare_cluster(client)
    return DaskExecutor(client, WorkerSource("The client's cluster has none at present.", math.inf))


def connect_remote_executor(address: str) -> DaskExecutor:
    """Connect to the running scheduler at `address`, with the TLS settings of Dask's configuration."""
    security = _load_security(address)
    tls_patch.install_tls_patch()
    with ExitStack() as stack:
        # Dask logs tracebacks for a lost connection, which the executor reports as a ClusterError.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        try:
            with ThreadPoolExecutor(1) as thread:  # A notebook's main thread already runs an event loop.
                thread.submit(asyncio.run, _probe_scheduler(address, security)).result()
            client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, security=security, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise ClusterError(_format_connection_error(address, error)) from error
        stack.callback(_close_client, client)
        _prepare_cluster(client)
        hint = f"The scheduler has none: start some with `dask worker {address}`."
        return DaskExecutor(client, WorkerSource(hint, WORKER_TIMEOUT_SECONDS), stack.pop_all())


def _prepare_cluster(client: Client) -> None:
    """Check the workers' versions, and install the TLS patch on a scheduler that uses TLS."""
    check_worker_versions(client)
    if client.scheduler is None or not client.scheduler.address.startswith("tls://"):
        return
    cloudpickle.register_pickle_by_value(tls_patch)  # The scheduler need not have multiverse.
    try:
        with translate_cluster_errors():
            client.sync(
                client.run_on_scheduler,
                tls_patch.install_tls_patch,
                callback_timeout=RESPONSE_TIMEOUT_SECONDS,
            )
    except ValueError as error:  # The handler is listed in `distributed.scheduler.blocked-handlers`.
        logger.warning(
            "The scheduler rejected the workaround for CPython issue 148594, so losing a worker may end the "
            "run: %s",
            error,
        )


def _load_security(address: str) -> Security:
    setting_names = (
        "`ca-file`, `client.cert` and `client.key` under `distributed.comm.tls` in Dask's configuration"
    )
    try:
        security = Security()
        ssl_context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"The TLS certificates cannot be loaded: {error}. Check {setting_names}."
        ) from error
    if address.startswith("tls://") and ssl_context is None:
        raise ClusterError(f"The scheduler at {address} needs a TLS certificate. Set {setting_names}.")
    return security


async def _probe_scheduler(address: str, security: Security) -> None:
    """Complete Dask's handshake with a timeout. `Client` hangs on a port that accepts but never replies."""
    connecting = connect(address, CONNECT_TIMEOUT_SECONDS, **security.get_connection_args("client"))
    connection = await asyncio.wait_for(connecting, CONNECT_TIMEOUT_SECONDS)
    await connection.close()


def _format_connection_error(address: str, error: Exception) -> str:
    if address.startswith("tls://"):
        hint = "and that its certificate and yours are signed by the authority in `ca-file`"
    else:
        hint = "and write tls:// if it uses TLS"
    cause = f" ({error})" if str(error) else ""
    return f"No Dask scheduler responds at {address}{cause}. Check the address, {hint}."


def _close_client(client: Client) -> None:
    with suppress(OSError):  # Closing times out if the scheduler is unresponsive.
        client.close(timeout=CONNECT_TIMEOUT_SECONDS)
