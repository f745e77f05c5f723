"""Store and load the tables of `diagnose`, in a subdirectory of the output directory.

They are replaced atomically, like the results of a run, and independently of those.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from multiverse.errors import ResultsError, suggest_name
from multiverse.files.atomic import translate_write_errors
from multiverse.results.integrity import FileVerifier, build_file_entries
from multiverse.results.manifest import (
    DIAGNOSTICS_CONTENT_TYPE,
    DIAGNOSTICS_DIRECTORY_NAME,
    FORMAT_NAME,
    FORMAT_VERSION,
    MANIFEST_FILE_NAME,
    build_manifest_error,
    has_diagnostics,
    has_manifest,
    list_table_names,
    load_manifest,
    read_manifest,
    require_parsable_manifest,
)
from multiverse.results.output_directory import (
    LOCK_FILE_NAME,
    open_staging_directory,
    publish_staged_files,
    require_no_input_replaced,
    validate_output_directory,
)
from multiverse.results.replacement import locate_file
from multiverse.results.tables.io import read_table, write_table


class Diagnostics:
    """The stored tables of the diagnostic analyses, as returned by `diagnose` and `Results.diagnostics`.

    Each name in `tables` is also a DataFrame attribute, such as ``diagnostics.rasch_tests``.

    Parameters
    ----------
    directory : str or pathlib.Path
        The ``diagnostics`` subdirectory of an output directory.
    keep_alive : object, optional
        An object to reference for the lifetime of this one, such as the ``TemporaryDirectory`` that
        contains `directory`.

    Attributes
    ----------
    manifest : dict
        The content of the diagnostics' ``manifest.json``.

    Raises
    ------
    ResultsError
        If `directory` has no valid manifest of a supported format version.
    """

    def __init__(self, directory: str | Path, keep_alive: object = None) -> None:
        self.directory = Path(directory).resolve()
        self.keep_alive = keep_alive
        self.manifest = load_manifest(self.directory)
        self.verifier = FileVerifier(self.directory, self.manifest)

    def __repr__(self) -> str:
        failure_suffix = f"; failed: {', '.join(self.failed)}" if self.failed else ""
        return f"<Diagnostics '{self.title}': {', '.join(self.tables) or 'no tables'}{failure_suffix}>"

    def __getattr__(self, name: str) -> pd.DataFrame:
        if "manifest" in vars(self) and name in self.tables:
            return self.table(name)
        raise AttributeError(f"These diagnostics have no '{name}'.", name=name, obj=self)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.tables})

    @property
    def title(self) -> str:
        """The title of the spec."""
        return self.manifest["title"]

    @property
    def analyses(self) -> Mapping[str, Mapping[str, Any]]:
        """The metadata of each analysis, by name.

        Each entry has the keys ``label``, ``settings``, ``tables``, ``notices``, ``seconds`` and ``failure``
        (the error message, or None).
        """
        return self.manifest["analyses"]

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of the stored tables."""
        return list_table_names(self.manifest)

    @property
    def failed(self) -> dict[str, str]:
        """The error message of each failed analysis, by name; empty if all finished."""
        return {name: entry["failure"] for name, entry in self.analyses.items() if entry["failure"]}

    def table(self, name: str) -> pd.DataFrame:
        """Read a table by name.

        Parameters
        ----------
        name : str
            One of `tables`.

        Returns
        -------
        pandas.DataFrame
            The table, read from its Parquet file.

        Raises
        ------
        ResultsError
            If `name` is unknown, the file is damaged, or the diagnostics were replaced after loading.
        """
        if name not in self.tables:
            raise ResultsError(f"These diagnostics have no table '{name}'. {suggest_name(name, self.tables)}")
        if read_manifest(self.directory)["digest"] != self.manifest["digest"]:
            raise ResultsError(
                f"The diagnostics in {self.directory} were replaced after they were opened. Load them again."
            )
        self.verifier.verify_file(f"{name}.parquet")
        return read_table(self.directory, name)

    def has_same_data(self, run_manifest: Mapping[str, Any]) -> bool:
        """Return whether `run_manifest` is of a run with the same students, weights and responses."""
        if "responses" not in run_manifest:
            raise build_manifest_error(self.directory.parent, "'responses' is missing")
        return run_manifest["responses"] == self.manifest["responses"]

    def copy_to_directory(self, directory: Path) -> None:
        """Copy these diagnostics into the output directory `directory`, replacing any existing ones."""
        self.verifier.verify_all_files()
        with (
            lock_for_diagnostics(directory),
            open_staging_directory(directory / DIAGNOSTICS_DIRECTORY_NAME) as staging_directory,
            translate_write_errors(directory),
        ):
            for name in self.manifest["files"]:
                shutil.copyfile(locate_file(self.directory, name), staging_directory / name)
            publish_staged_files(staging_directory, self.manifest)


def load_diagnostics(directory: Path, keep_alive: object = None) -> Diagnostics | None:
    """Load the diagnostics of an output directory, if any, without checking that they match its run."""
    diagnostics_directory = directory / DIAGNOSTICS_DIRECTORY_NAME
    if has_diagnostics(diagnostics_directory):
        return Diagnostics(diagnostics_directory, keep_alive)
    require_parsable_manifest(diagnostics_directory)
    if has_manifest(diagnostics_directory):
        read_manifest(diagnostics_directory)  # Raises unless it is the valid manifest of a run.
    elif (diagnostics_directory / LOCK_FILE_NAME).exists() and (
        diagnostics_directory / MANIFEST_FILE_NAME
    ).exists():
        raise build_manifest_error(diagnostics_directory, "'format' is missing or unknown")
    return None


@contextmanager
def lock_for_diagnostics(directory: Path) -> Iterator[None]:
    """Validate and lock an output directory for new diagnostics, before any analysis runs."""
    diagnostics_directory = directory / DIAGNOSTICS_DIRECTORY_NAME
    with open_staging_directory(directory):
        with translate_write_errors(directory):
            validate_output_directory(diagnostics_directory)
            require_no_input_replaced(diagnostics_directory)
        if has_manifest(diagnostics_directory) and not has_diagnostics(diagnostics_directory):
            raise ResultsError(
                f"{diagnostics_directory} contains the results of a run. Use another output directory."
            )
        yield


def write_diagnostics(
    directory: Path, tables: Mapping[str, pd.DataFrame], manifest: Mapping[str, Any]
) -> None:
    """Replace the diagnostics in `directory`, which must be locked with `lock_for_diagnostics`."""
    format_entries = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "holds": DIAGNOSTICS_CONTENT_TYPE,
    }
    with (
        open_staging_directory(directory / DIAGNOSTICS_DIRECTORY_NAME) as staging_directory,
        translate_write_errors(directory),
    ):
        for name, table in tables.items():
            write_table(staging_directory, name, table)
        publish_staged_files(
            staging_directory, {**format_entries, **manifest, **build_file_entries(staging_directory)}
        )
