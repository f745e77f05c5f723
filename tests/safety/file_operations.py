"""Interception of every operation that changes a file, through the interpreter's audit events."""

import functools
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest

_CHANGING_EVENTS = {f"os.{name}" for name in ("rename", "remove", "mkdir", "rmdir", "chmod", "chown", "link")}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
_listeners = []


def _notify_listeners(event, arguments):
    is_changing = event in _CHANGING_EVENTS or (event == "open" and arguments[2] & _WRITE_FLAGS)
    if _listeners and is_changing:
        _call_listener(event, arguments[0])


def _call_listener(event, path):
    listener = _listeners.pop()  # The listener's own operations are not intercepted.
    try:
        listener(event, path)
    finally:
        _listeners.append(listener)


@functools.cache
def _install_audit_hook():
    sys.addaudithook(_notify_listeners)


@contextmanager
def intercept_file_operations(directory, callback):
    """Call `callback(description)` before each operation in `directory`. If it raises, that fails."""

    def filter_operation(event, path):
        if isinstance(path, int) or Path(os.fsdecode(path)).absolute().is_relative_to(directory):
            callback(f"{event} {path}")

    initialize_writer = pq.ParquetWriter.__init__

    def open_parquet_file(self, where, *arguments, **options):
        if isinstance(where, str | Path):
            _call_listener("open", where)
        initialize_writer(self, where, *arguments, **options)

    _install_audit_hook()
    with pytest.MonkeyPatch.context() as patch:
        # These two raise no audit event. The flush itself is skipped, since it only costs time here.
        patch.setattr(os, "fsync", lambda descriptor: _call_listener("os.fsync", descriptor))
        patch.setattr(pq.ParquetWriter, "__init__", open_parquet_file)
        _listeners.append(filter_operation)
        try:
            yield
        finally:
            _listeners.clear()
