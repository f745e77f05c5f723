"""Signal handling that lets a run stop its workers and jobs however it is terminated."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any
lazy import ctypes

# Windows has no SIGHUP.
_TERMINATION_SIGNALS = [signum for signum in signal.Signals if signum.name in ("SIGTERM", "SIGHUP")]


def exit_on_termination() -> AbstractContextManager[None]:
    """Raise `SystemExit` on SIGTERM and SIGHUP, unless the program or `nohup` has set their handlers."""
    unhandled = [signum for signum in _TERMINATION_SIGNALS if signal.getsignal(signum) is signal.SIG_DFL]
    return _override_handlers(unhandled, lambda signum, _: sys.exit(128 + signum))


@contextmanager
def block_sigint_in_children() -> Iterator[None]:
    """Block SIGINT in threads and processes started in the context. The runner gets it, and stops them."""
    with defer_signals(), ExitStack() as stack:
        if sys.platform == "win32":
            # A child inherits this console attribute, but not SIG_IGN, which is state of the C runtime.
            set_console_handler = ctypes.windll.kernel32.SetConsoleCtrlHandler
            set_console_handler(None, True)
            stack.callback(set_console_handler, None, False)
        else:
            resource_tracker.ensure_running()  # Starting it later would unblock SIGINT.
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        yield


def dask_setup(worker: object) -> None:
    """Ignore SIGINT in a local worker, including one that replaces a dead worker. Dask calls this hook."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def defer_signals() -> Iterator[None]:
    """Delay SIGINT, SIGTERM and SIGHUP until the context exits."""
    received: list[int] = []
    # Child processes inherit SIG_IGN from `nohup` only as long as no handler replaces it.
    not_ignored = [
        signum for signum in _TERMINATION_SIGNALS if signal.getsignal(signum) is not signal.SIG_IGN
    ]
    try:
        with _override_handlers([signal.SIGINT, *not_ignored], lambda signum, _: received.append(signum)):
            yield
    finally:
        for signum in received:
            signal.raise_signal(signum)


@contextmanager
def _override_handlers(signums: list[signal.Signals], handler: Any) -> Iterator[None]:
    """Set `handler` for `signums` in the context. Outside the main thread, Python does not allow it."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signum in signums:
                previous_handler = signal.signal(signum, handler)
                stack.callback(signal.signal, signum, previous_handler)
        yield
