"""Workaround for CPython issue 148594, where one broken TLS connection breaks the others in its thread.

When a write to a disconnected peer fails, `ssl` raises `OSError` but leaves the entry in OpenSSL's per-thread
error queue. The next read that would block, on any connection, then fails with that stale error. Dask serves
all connections of a process from one thread, so losing one worker would disconnect the client too.

This file is also a Dask preload script. It must not import multiverse, which a scheduler need not have.
"""

import ssl

from tornado.iostream import IOStream, SSLIOStream


def install_tls_patch() -> None:
    """Clear OpenSSL's error queue whenever a Tornado TLS stream closes in this process. Idempotent.

    Tornado closes a stream as soon as its handshake, read or write fails, before it serves another stream.
    """
    SSLIOStream.close_fd = _close_and_clear_errors  # type: ignore[method-assign]


def dask_setup(server: object) -> None:
    """Install the patch in a scheduler, nanny or worker. Dask calls this hook of a preload script."""
    install_tls_patch()


def _close_and_clear_errors(self: IOStream) -> None:
    try:
        IOStream.close_fd(self)
    finally:
        # `ssl` does not expose ERR_clear_error(), but calls it whenever it creates a connection object.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)
