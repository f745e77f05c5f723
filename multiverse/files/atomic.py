"""Atomic file output. Every command writes through `open_output`, and the caches through `open_atomic`."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from multiverse.errors import ResultsError
from multiverse.files.inputs import require_not_input

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700
_DEFAULT_FILE_MODE = 0o666
_MAX_TEMPORARY_PREFIX_LENGTH = 48
# Network and FAT file systems reject `chmod`, `chown` or `fsync` with these.
_UNSUPPORTED_ERRNOS = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)


@contextmanager
def open_output(path: Path, *, private: bool = False, follow_symlinks: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` on success; see `open_atomic`. Parents are created.

    Pass `follow_symlinks=False` for a name that the user did not choose: a link is then itself replaced.
    Raises `ResultsError` with advice if `path` is an input of the command, or cannot be written.
    """
    require_not_input(path)
    with translate_write_errors(path):
        target_path = path.resolve() if follow_symlinks else path
        if target_path.exists() and not target_path.is_file():
            raise ResultsError(f"{path} exists and is not a regular file. Choose another output path.")
        target_path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic(target_path, private=private) as file:
            yield file


@contextmanager
def open_atomic(path: Path, *, private: bool = False, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `path`, which replaces it on success and is deleted otherwise.

    A replaced file keeps its mode and group. A `private` file gets mode 600 if it is new, or if the one it
    replaces was accessible to all users. `durable=False` skips `fsync`, for content that has a checksum and
    can be recomputed.
    """
    previous_status = _stat_if_exists(path)
    if private and previous_status and previous_status.st_mode & stat.S_IRWXO:
        previous_status = None
    creation_mode = PRIVATE_FILE_MODE if private or previous_status else _DEFAULT_FILE_MODE
    temporary_path = _build_temporary_path(path)
    try:
        with open(
            temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, creation_mode)
        ) as file:
            yield file
        if durable:
            sync_file(temporary_path)
        if previous_status:
            copy_permissions(previous_status, temporary_path)
        temporary_path.replace(path)
    except BaseException:
        delete_file(temporary_path)
        raise
    if durable:
        sync_directory(path.parent)


@contextmanager
def restore_on_error(path: Path) -> Iterator[None]:
    """Undo any replacement or creation of `path` if the context raises. Undoing needs no disk space."""
    backup_path, had_file = _build_temporary_path(path.with_name(f".{path.name}")), path.is_file()
    with ExitStack() as cleanup:
        cleanup.callback(delete_file, backup_path)
        if had_file:
            copy_file(path, backup_path)
        try:
            yield
        except BaseException:
            with suppress(OSError):
                if had_file:
                    backup_path.replace(path)
                else:
                    path.unlink()
            raise


def copy_file(source: Path, target: Path) -> None:
    """Copy the content, mode and group of `source` atomically. Until then, `target` is private."""
    with source.open("rb") as source_file, open_atomic(target, private=True) as target_file:
        shutil.copyfileobj(source_file, target_file)
    copy_permissions(source.stat(), target)


def delete_file(path: Path) -> None:
    """Delete `path` if possible. For cleanup, where an error would hide the original one."""
    with suppress(OSError):
        path.unlink()


def sync_file(path: Path) -> None:
    """Flush the content of the closed file `path` to disk."""
    # Windows flushes only through a handle with write access.
    with path.open("r+b") as file, _ignore_unsupported():
        os.fsync(file.fileno())


def sync_directory(directory: Path) -> None:
    """Flush the renames in `directory` to disk, where the platform can. They are done, so nothing raises."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def copy_permissions(source_status: os.stat_result, path: Path) -> None:
    """Give `path` the mode and group of `source_status`, or no group access if that group cannot be set."""
    if sys.platform == "win32":
        return  # Its mode is only a read-only flag; access comes from the directory's ACL.
    mode = stat.S_IMODE(source_status.st_mode) & 0o777
    if path.stat().st_gid != source_status.st_gid:
        try:
            os.chown(path, -1, source_status.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    with _ignore_unsupported():
        path.chmod(mode)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` as a `ResultsError` that names the output `path`, the cause and the fix."""
    try:
        yield
    except OSError as error:
        raise ResultsError(
            f"Cannot write {path}: {error}. Earlier output is kept. {_suggest_fix(error)}"
        ) from error


def _suggest_fix(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Free some disk space or write to another disk; then retry."
    if isinstance(error, PermissionError) or error.errno == errno.EBUSY:
        return "Close the file if it is open in Excel or elsewhere, or check its permissions; then retry."
    return "Check the disk or choose another output path; then retry."


def _build_temporary_path(path: Path) -> Path:
    return path.with_name(f"{path.name[:_MAX_TEMPORARY_PREFIX_LENGTH]}.{token_hex(6)}.partial")


def _stat_if_exists(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


@contextmanager
def _ignore_unsupported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
