"""Checksums that tie the tables and arrays of a results directory to its manifest."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import xxhash

from multiverse.errors import ResultsError
from multiverse.files.inputs import record_input
from multiverse.results.manifest import MANAGED_FILE_PATTERN, MANIFEST_FILE_NAME
from multiverse.results.replacement import locate_file

# CSV files and the report are exports, which are never read back.
_DATA_SUFFIXES = (".parquet", ".npy")


def build_file_entries(directory: Path) -> dict[str, Any]:
    """Return the manifest entries "files" (all that a later run may delete), "digest" and "checksums"."""
    relative_paths = (
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
    )
    file_names = sorted(filter(MANAGED_FILE_PATTERN.fullmatch, relative_paths))
    return {
        "files": file_names,
        "digest": _compute_digest(directory / name for name in file_names if name.endswith(".parquet")),
        "checksums": {
            name: _compute_checksum(directory / name) for name in file_names if name.endswith(_DATA_SUFFIXES)
        },
    }


class FileVerifier:
    """A check, once per file, that the files in `directory` are those that `manifest` describes.

    The files are recorded as inputs, so that no export replaces one.
    Format 1 has no `checksums`, but only the `digest` of all tables together.
    """

    def __init__(self, directory: Path, manifest: Mapping[str, Any]) -> None:
        self._directory, self._manifest = directory, manifest
        self._verified_names: set[str] = set()
        for name in (MANIFEST_FILE_NAME, *manifest["files"]):
            if name.endswith((".json", *_DATA_SUFFIXES)):
                record_input(directory / name)

    def verify_all_files(self) -> None:
        for name in self._manifest["files"]:
            if name.endswith(_DATA_SUFFIXES):
                self.verify_file(name)

    def verify_file(self, name: str) -> None:
        """Raise `ResultsError` if the file `name` is missing, damaged or from another run."""
        if name in self._verified_names:
            return
        try:
            path = locate_file(self._directory, name)
            path.stat()
            if "checksums" not in self._manifest:
                self._verify_digest()
            elif _compute_checksum(path) != self._manifest["checksums"].get(name):
                raise ResultsError(
                    f"{path} is missing or damaged, or comes from another run: its checksum is not that in "
                    "the manifest. Restore it from a copy, or run the spec again."
                )
        except OSError as error:
            raise ResultsError(
                f"{self._directory / name} is missing or damaged ({error}). Run the spec again."
            ) from error
        self._verified_names.add(name)

    def _verify_digest(self) -> None:
        """Compare the digest, unless a table was deleted: the others then still open, unverified."""
        table_names = sorted(name for name in self._manifest["files"] if name.endswith(".parquet"))
        paths = [locate_file(self._directory, name) for name in table_names]
        if self._verified_names.issuperset(table_names) or not all(path.exists() for path in paths):
            return
        if _compute_digest(paths) != self._manifest["digest"]:
            raise ResultsError(
                f"A Parquet table in {self._directory} is damaged, or comes from another run: their digest "
                "is not that in the manifest. Restore the directory from a copy, or run the spec again."
            )
        self._verified_names.update(table_names)


def _compute_checksum(path: Path) -> str:
    checksum = xxhash.xxh3_64()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(2**20), b""):
            checksum.update(block)
    return checksum.hexdigest()


def _compute_digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
