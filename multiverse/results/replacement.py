"""Replace the files of a results directory as one transaction, with a rollback journal.

1. The new files and their manifest are staged, and the journal is written.
2. Each old file is renamed into a backup directory beside it. A file that is open on Windows fails here.
3. The new files are moved in. The directory thus never shows files of two runs side by side.
4. The staged manifest replaces the old one. This single rename is the commit.

Until the commit, the old manifest stays where it is and `locate_file` finds its files, so the earlier results
load even after a kill. The next writer rolls the transaction back.
"""

import errno
import json
import shutil
from collections.abc import Collection
from pathlib import Path

from multiverse.errors import ResultsError
from multiverse.files.atomic import copy_file, copy_permissions, open_atomic, sync_directory, sync_file
from multiverse.results.manifest import DEVIATIONS_DIRECTORY_NAME, MANAGED_FILE_PATTERN, MANIFEST_FILE_NAME

STAGING_DIRECTORY_NAME = ".multiverse-staging"
BACKUP_DIRECTORY_NAME = ".multiverse-previous"
_JOURNAL_FILE_NAME = ".journal"


def replace_files(directory: Path, old_names: Collection[str], new_names: Collection[str]) -> None:
    """Replace the files `old_names` by the staged `new_names`, and commit. On an error, call `roll_back`."""
    staging_directory = directory / STAGING_DIRECTORY_NAME
    existing_names = sorted(name for name in old_names if (directory / name).is_file())
    for name in (*new_names, MANIFEST_FILE_NAME):
        sync_file(staging_directory / name)
        if (directory / name).is_file():
            copy_permissions((directory / name).stat(), staging_directory / name)
    journal = {"old": existing_names, "added": sorted(set(new_names).difference(existing_names))}
    with open_atomic(staging_directory / _JOURNAL_FILE_NAME) as file:
        file.write(json.dumps(journal).encode())

    for name in existing_names:
        backup_path = _get_backup_path(directory, name)
        backup_path.parent.mkdir(exist_ok=True)
        (directory / name).replace(backup_path)
    for name in sorted(new_names):
        (directory / name).parent.mkdir(exist_ok=True)
        _move_file(staging_directory / name, directory / name)
    for parent in {(directory / name).parent for name in new_names}:
        sync_directory(parent)
    (staging_directory / MANIFEST_FILE_NAME).replace(directory / MANIFEST_FILE_NAME)
    sync_directory(directory)


def has_pending_replacement(directory: Path) -> bool:
    """Return whether a replacement has begun, and is neither committed nor rolled back."""
    staging_directory = directory / STAGING_DIRECTORY_NAME
    return all(_is_present(staging_directory / name) for name in (_JOURNAL_FILE_NAME, MANIFEST_FILE_NAME))


def locate_file(directory: Path, name: str) -> Path:
    """Return the path of the file `name` that belongs to the manifest in `directory`."""
    backup_path = _get_backup_path(directory, name)
    return backup_path if backup_path.exists() and has_pending_replacement(directory) else directory / name


def roll_back(directory: Path) -> None:
    """Undo a pending replacement, if there is one. Idempotent, so it may itself be interrupted."""
    if not has_pending_replacement(directory):
        return
    journal_path = directory / STAGING_DIRECTORY_NAME / _JOURNAL_FILE_NAME
    old_names, added_names = _read_journal(journal_path)
    moved_names = [name for name in old_names if _is_present(_get_backup_path(directory, name))]
    for name in (*added_names, *moved_names):
        if (directory / name).is_file():
            (directory / name).unlink()
    for name in moved_names:
        _get_backup_path(directory, name).replace(directory / name)
    deviations_directory = directory / DEVIATIONS_DIRECTORY_NAME
    is_first_run = not (directory / MANIFEST_FILE_NAME).exists()
    if is_first_run and deviations_directory.is_dir() and not any(deviations_directory.iterdir()):
        deviations_directory.rmdir()
    journal_path.unlink()


def remove_temporary_directories(directory: Path) -> None:
    """Delete the backup and staging directories. No replacement may be pending."""
    for path in (
        directory / BACKUP_DIRECTORY_NAME,
        directory / DEVIATIONS_DIRECTORY_NAME / BACKUP_DIRECTORY_NAME,
        directory / STAGING_DIRECTORY_NAME,
    ):
        if path.exists():
            shutil.rmtree(path)


def _is_present(path: Path) -> bool:
    """Return whether `path` exists. Unlike `Path.exists`, raise if that is unknown: backups depend on it."""
    try:
        path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def _get_backup_path(directory: Path, name: str) -> Path:
    """Return a path on the file's own file system, even if its parent directory is a link to another."""
    path = directory / name
    return path.parent / BACKUP_DIRECTORY_NAME / path.name


def _move_file(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy_file(source, target)


def _read_journal(path: Path) -> tuple[list[str], list[str]]:
    try:
        journal = json.loads(path.read_bytes())
        is_valid = all(map(MANAGED_FILE_PATTERN.fullmatch, journal["old"] + journal["added"]))
    except ValueError, LookupError, TypeError:
        is_valid = False
    if not is_valid:
        raise ResultsError(f"{path} is damaged. Use another output directory.")
    return journal["old"], journal["added"]
