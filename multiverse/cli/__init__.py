"""The entry point of the `multiverse` command. It imports almost nothing before it handles Ctrl-C."""

import atexit
import gc
import io
import os
import signal
import sys

lazy from multiverse.cli.application import app
lazy from multiverse.engine.executors.signals import exit_on_termination

__all__ = ["app", "main"]

EXIT_INTERRUPTED = 130


def main() -> None:
    is_interrupted = False

    def raise_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, raise_interrupt)
    try:
        _run_application()
    except KeyboardInterrupt, Exception:
        # An extension module that is interrupted while it loads raises ImportError instead.
        if not is_interrupted:
            raise
        sys.stderr.write("Interrupted.\n")
        sys.exit(EXIT_INTERRUPTED)


def _run_application() -> None:
    # By default Arrow's allocator reserves 1 GiB of address space at once, which counts against `ulimit -v`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "128MiB")
    # Imports allocate many objects but no garbage; scanning them takes a tenth of a cached run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A country name outside the terminal's encoding must not raise after the run has finished.
        sys.stdout.reconfigure(errors="replace")
    # SystemExit unwinds the stack, which deletes temporary files and rolls back a partial replacement.
    with exit_on_termination():
        app(prog_name="multiverse")
