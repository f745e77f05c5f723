"""Validate and lock an output directory, and stage and publish its results."""

import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from multiverse.errors import ResultsError, format_list
from multiverse.files.atomic import PRIVATE_DIRECTORY_MODE, translate_write_errors
from multiverse.files.inputs import require_not_input
from multiverse.results.manifest import (
    DIAGNOSTICS_DIRECTORY_NAME,
    MANIFEST_FILE_NAME,
    has_diagnostics,
    has_manifest,
    read_manifest,
    require_parsable_manifest,
    write_manifest,
)
from multiverse.results.replacement import (
    BACKUP_DIRECTORY_NAME,
    STAGING_DIRECTORY_NAME,
    has_pending_replacement,
    remove_temporary_directories,
    replace_files,
    roll_back,
)

REPORT_FILE_NAME = "report.html"
LOCK_FILE_NAME = ".multiverse.lock"
_INTERNAL_NAMES = (LOCK_FILE_NAME, STAGING_DIRECTORY_NAME, BACKUP_DIRECTORY_NAME)


@contextmanager
def open_staging_directory(directory: Path) -> Iterator[Path]:
    """Lock `directory` and yield an empty staging directory, which is discarded unless it is published."""
    with translate_write_errors(directory):
        validate_output_directory(directory)
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / LOCK_FILE_NAME, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise ResultsError(
                f"Another run is writing to {directory}. Wait for it, or use another output directory."
            ) from None
    try:
        with translate_write_errors(directory):
            roll_back(directory)
            remove_temporary_directories(directory)
            validate_output_directory(directory)
            (directory / STAGING_DIRECTORY_NAME).mkdir(_select_staging_mode(directory))
        yield directory / STAGING_DIRECTORY_NAME
    finally:
        try:
            # After a failure here the results still load, and the next writer repeats both steps.
            with suppress(OSError):
                roll_back(directory)
                remove_temporary_directories(directory)
        finally:
            lock.release()


def restore_interrupted_results(directory: Path) -> None:
    """Move back the files that a killed run had moved aside, in `directory` and its diagnostics."""
    for results_directory in (directory, directory / DIAGNOSTICS_DIRECTORY_NAME):
        if (results_directory / BACKUP_DIRECTORY_NAME).exists():
            with open_staging_directory(results_directory):
                pass


def require_no_input_replaced(directory: Path) -> None:
    """Raise `ResultsError` if new results in `directory` would replace an input of the command."""
    for name in _list_managed_files(directory):
        require_not_input(directory / name)


def publish_staged_files(staging_directory: Path, manifest: Mapping[str, Any] | None = None) -> None:
    """Replace the results in the parent of `staging_directory` with the staged files and any staged report.

    `manifest` lists the files. It is None if it has been written to `staging_directory` already.
    """
    if manifest is not None:
        write_manifest(staging_directory, manifest)
    directory = staging_directory.parent
    old_names = _list_managed_files(directory)
    new_names = _list_managed_files(staging_directory)
    if not (staging_directory / REPORT_FILE_NAME).exists():
        new_names.remove(REPORT_FILE_NAME)
    conflicts = sorted(
        name
        for name in new_names
        if (directory / name).exists() and not (name in old_names and (directory / name).is_file())
    )
    if conflicts:
        raise ResultsError(
            f"{directory} contains files that are not part of its results, and that the new results "
            f"would overwrite: {format_list(conflicts)}. Move them, or use another output directory."
        )
    replace_files(directory, old_names, new_names)


def validate_output_directory(directory: Path) -> None:
    """Raise `ResultsError` unless `directory` is absent, empty, or has results or diagnostics."""
    if not directory.exists():
        return
    if not directory.is_dir():
        raise ResultsError(f"{directory} is a file. The output path must be a directory.")
    entry_names = sorted(path.name for path in directory.iterdir() if path.name not in _INTERNAL_NAMES)
    if has_manifest(directory):
        # Raises for a newer format, whose files cannot be distinguished from the user's.
        read_manifest(directory)
    elif MANIFEST_FILE_NAME in entry_names or (
        entry_names
        and not has_pending_replacement(directory)
        and not _has_stored_or_staged_diagnostics(directory)
    ):
        require_parsable_manifest(directory)
        raise ResultsError(
            f"{directory} is not empty and contains no multiverse results "
            f"({format_list(entry_names, max_count=3)}), so nothing was written. "
            "Use a new or empty directory."
        )


def _select_staging_mode(directory: Path) -> int:
    """Return a private mode if a file to be replaced is private, so that its successor is never exposed."""
    paths = (directory / name for name in (*_list_managed_files(directory), MANIFEST_FILE_NAME))
    has_private_file = any(
        path.is_file() and not path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) for path in paths
    )
    return PRIVATE_DIRECTORY_MODE if has_private_file else 0o777


def _has_stored_or_staged_diagnostics(directory: Path) -> bool:
    """Return whether `diagnose` has written to `directory`, or was interrupted while writing."""
    return has_diagnostics(directory / DIAGNOSTICS_DIRECTORY_NAME) or (
        (directory / DIAGNOSTICS_DIRECTORY_NAME / STAGING_DIRECTORY_NAME).exists()
        and not has_manifest(directory / DIAGNOSTICS_DIRECTORY_NAME)
    )


def _list_managed_files(directory: Path) -> set[str]:
    """Return the files that a run may replace. The report always counts: `diagnose` alone writes one."""
    listed_names = read_manifest(directory)["files"] if has_manifest(directory) else ()
    return {*listed_names, REPORT_FILE_NAME} - {MANIFEST_FILE_NAME}
