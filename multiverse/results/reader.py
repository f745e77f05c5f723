"""Read the stored tables and arrays of a run lazily, verifying each file and migrating older formats."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, overload

import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.errors import ResultsError, suggest_name
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.weighted_tables import WEIGHTED_TABLES, WeightedTables
from multiverse.inference.ensemble.weights import (
    DeclaredWeights,
)
from multiverse.inference.layout import Layout, get_estimate_shape
from multiverse.inference.official.comparison import align_official_values
from multiverse.results.deviation_chunks import (
    ESTIMATES_FILE_NAME,
    get_chunk_name,
    get_deviation_shape,
    read_chunk,
    read_estimates,
)
from multiverse.results.diagnostics import Diagnostics, load_diagnostics
from multiverse.results.integrity import FileVerifier
from multiverse.results.manifest import (
    build_manifest_error,
    load_manifest,
    read_layout,
    read_manifest,
    read_untested_options,
)
from multiverse.results.migrations import Format1Reader, list_current_tables, list_migrated_tables
from multiverse.results.tables.io import guard_table_read, read_table
from multiverse.results.tables.official import is_on_official_scale
from multiverse.results.tables.selection import select_rows
from multiverse.results.tables.universes import parse_cell_table
from multiverse.spec.grid.universes import GridCells, GridOption, UntestedOption

CUSTOM_SCHEME = "custom"


def get_declared_weights(manifest: Mapping[str, Any], scheme: str) -> DeclaredWeights | None:
    """Return the declared option weights, by label, that `scheme` uses."""
    return None if scheme == "equal" else manifest[CUSTOM_SCHEME if scheme == CUSTOM_SCHEME else "declared"]


def _read_verified_chunk(directory: Path, verifier: FileVerifier, layout: Layout, index: int) -> FloatArray:
    verifier.verify_file(get_chunk_name(index))
    chunk = read_chunk(directory, index)
    if chunk.shape[1:] != get_deviation_shape(layout):
        raise build_manifest_error(directory, f"'layout' does not describe {get_chunk_name(index)}")
    return chunk


class _TableAttribute:
    """A descriptor that returns the table with the name of the attribute."""

    def __init__(self, docstring: str) -> None:
        self.__doc__ = docstring

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, results: None, owner: type) -> Self: ...
    @overload
    def __get__(self, results: ResultsReader, owner: type) -> pd.DataFrame: ...
    def __get__(self, results: ResultsReader | None, owner: type) -> Any:
        return self if results is None else results.table(self._name)


class ResultsReader:
    """Read-only access to the tables and arrays of a run.

    Each name in `tables` is a DataFrame attribute that is read on first access, except that `cells` is the
    grid; its table is ``table("cells")``.

    Parameters
    ----------
    folder : str or pathlib.Path
        The output directory of a run.
    keep_alive : object, optional
        An object to reference for the lifetime of these results and of reweighted copies, such as the
        ``TemporaryDirectory`` that owns `folder`.

    Attributes
    ----------
    folder : pathlib.Path
        The absolute path of the output directory.
    manifest : dict
        The content of ``manifest.json``: the spec, data fingerprints, versions, grid and array layout.

    Raises
    ------
    ResultsError
        If `folder` does not contain the results of a run in a supported format version.
    """

    universes = _TableAttribute("The options, status, weight and model fit of each universe.")
    estimates = _TableAttribute(
        "The estimate, errors and rank for each finished universe, group and statistic."
    )
    trends = _TableAttribute("The change for each finished universe, country, pair of cycles and statistic.")
    summary = _TableAttribute(
        "The weighted mean over universes, with its errors, for each group and statistic."
    )
    trend_summary = _TableAttribute(
        "The weighted mean change for each country, pair of cycles and statistic."
    )
    sensitivity = _TableAttribute(
        "Each choice's share of the variance, for each group or trend and statistic."
    )
    effects = _TableAttribute("The effect of changing one option of the reference cell, with its errors.")
    ranks = _TableAttribute("The weighted share of universes for each group, statistic and rank.")
    pairs = _TableAttribute("The difference for each cycle, ordered pair of countries and statistic.")
    claims = _TableAttribute("The verdict on each claim in the spec.")
    bundles = _TableAttribute("The universe and the options of each bundle that was run.")
    weights = _TableAttribute("The weight of each universe under each weighting scheme.")
    schemes = _TableAttribute("The effective number of universes and the largest weight of each scheme.")
    scheme_summary = _TableAttribute("The summary of each group or trend and statistic under each scheme.")
    items = _TableAttribute("The item parameters and item fit for each calibration, group and item.")
    item_weights = _TableAttribute("The weight of each item in the ability, by calibration and group.")
    populations = _TableAttribute("The additional latent distribution parameters by calibration and group.")
    kept_out = _TableAttribute("The items that were excluded from a link, with the reason.")
    calibrations = _TableAttribute("The calibration used by each finished universe, cycle and role.")
    notices = _TableAttribute("The notices of the run, with their severity and what each concerns.")

    def __init__(self, folder: str | Path, keep_alive: object = None) -> None:
        self.folder = Path(folder).resolve()
        self.keep_alive = keep_alive
        self.manifest = load_manifest(self.folder)
        self.verifier = FileVerifier(self.folder, self.manifest)
        if "holds" in self.manifest:
            raise ResultsError(f"{self.folder} holds diagnostics, not a run. Pass its parent directory.")
        self._table_cache: dict[str, pd.DataFrame] = {}
        self._reweighted_tables: WeightedTables | None = None
        self._migrated_names = list_migrated_tables(self.manifest)

    def __repr__(self) -> str:
        finished_count = int((self.universes["status"] == "ok").sum())
        description = (
            f"{finished_count:,} of {len(self.universes):,} universes finished, {self.weighting} weights"
        )
        return f"<Results '{self.title}': {description}>"

    def __getattr__(self, name: str) -> pd.DataFrame:
        """Return an optional table, such as `groups` or `linking_errors`."""
        if "manifest" in vars(self) and name in self.tables:
            return self.table(name)
        raise AttributeError(f"These results have no '{name}'.", name=name, obj=self)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.tables})

    @property
    def title(self) -> str:
        """The title of the spec, or else its name, or else the name of the output directory."""
        return self.manifest.get("title") or self.manifest.get("name") or self.folder.name

    @property
    def weighting(self) -> str:
        """The name of the weighting scheme that the summaries use."""
        return self.manifest["weighting"]

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of all stored tables."""
        return list_current_tables(self.manifest)

    @property
    def failed(self) -> pd.DataFrame:
        """The rows of `universes` whose ``status`` is ``"failed"``; ``message`` has the reason."""
        return self.universes[self.universes["status"] == "failed"]

    @property
    def degenerate(self) -> pd.DataFrame:
        """The rows of `universes` whose ``status`` is ``"degenerate"``; ``message`` has the reason.

        Their estimates are in `estimates` and `trends`, and in no summary.
        """
        return self.universes[self.universes["status"] == "degenerate"]

    @property
    def diagnostics(self) -> Diagnostics | None:
        """The diagnostics in the output directory, or None if there are none for the same data."""
        diagnostics = load_diagnostics(self.folder, self.keep_alive)
        return diagnostics if diagnostics and diagnostics.has_same_data(self.manifest) else None

    @cached_property
    def layout(self) -> Layout:
        """The order of the rows (groups, then trends), statistics and deviations in `ensemble`."""
        return read_layout(self.manifest)

    @cached_property
    def cells(self) -> GridCells:
        """The cells of the grid that were run. ``cells.universe_indices`` are rows of `universes`."""
        return parse_cell_table(self.table("cells"), self.universes["universe"], self.manifest)

    @property
    def levels(self) -> Mapping[str, tuple[GridOption, ...]]:
        """The options of each choice that the spec lists, by choice name."""
        return self.cells.grid_options

    @property
    def untested(self) -> tuple[UntestedOption, ...]:
        """The choices and options that had no effect on these data, each with the reason."""
        return read_untested_options(self.manifest)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The estimates as one array [universe, row, statistic], with chunked access to the deviations."""
        return Ensemble(
            layout=self.layout,
            cells=self.cells,
            untested=self.untested,
            universe_ids=tuple(self.universes["universe"]),
            reference_id=self.manifest["reference"],
            estimates=self._read_estimates(),
            is_degenerate=(self.universes["status"] == "degenerate").to_numpy(),
            chunk_size=self.manifest["chunk_size"],
            read_chunk=partial(_read_verified_chunk, self.folder, self.verifier, self.layout),
        )

    def table(self, name: str) -> pd.DataFrame:
        """Return a table by name.

        Parameters
        ----------
        name : str
            One of `tables`.

        Returns
        -------
        pandas.DataFrame
            A copy of the table: modifying it does not modify the results.

        Raises
        ------
        ResultsError
            If `name` is unknown, the file is damaged, or the results were replaced after loading.
        """
        if name not in self._table_cache:
            directory = self._get_table_directory(name)
            if self._reweighted_tables is not None and name in WEIGHTED_TABLES:
                table = getattr(self._reweighted_tables, name)
            elif name in self._migrated_names:
                reader = Format1Reader(directory, self.manifest, lambda: self._recomputed_tables)
                table = reader.read_migrated(name)
            else:
                table = read_table(directory, name)
            self._table_cache[name] = table
        return self._table_cache[name].copy(deep=False)

    def select(self, name: str, columns: Sequence[str] | None = None, /, **where: object) -> pd.DataFrame:
        """Return the matching rows of a table, without loading the other rows into memory.

        Parameters
        ----------
        name : str
            One of `tables`.
        columns : sequence of str, optional
            The columns to return. Default: all.
        **where
            A value or a list of values for each column to filter by. None matches missing values.

        Returns
        -------
        pandas.DataFrame
            The rows that match every filter.

        Raises
        ------
        ResultsError
            If the table or a column is unknown, or a value cannot be cast to the type of its column.

        Examples
        --------
        >>> results.select("estimates", country=["FIN", "CAN"], statistic="mean")  # doctest: +SKIP
        """
        if name in WEIGHTED_TABLES or name in self._migrated_names:
            return select_rows(self.table(name), columns, where)
        with guard_table_read(self._get_table_directory(name), name) as path:
            return select_rows(path, columns, where)

    @cached_property
    def _recomputed_tables(self) -> WeightedTables:
        """The summaries under the stored weights, from which a migration takes the columns it lacks."""
        return self._build_weighted_tables(self.weights, self.manifest)

    def _build_weighted_tables(self, weights: pd.DataFrame, manifest: Mapping[str, Any]) -> WeightedTables:
        scheme = manifest["weighting"]
        declared = get_declared_weights(manifest, scheme)
        official = align_official_values(
            self.layout, self.table("official") if is_on_official_scale(manifest) else None
        )
        return WeightedTables(
            self.ensemble,
            self.universes,
            weights,
            scheme,
            declared,
            manifest["claims"],
            manifest["seed"],
            official,
        )

    def _get_table_directory(self, table_name: str) -> Path:
        if table_name not in self.tables:
            raise ResultsError(
                f"These results have no table '{table_name}'. {suggest_name(table_name, self.tables)}"
            )
        directory = self._get_verified_directory()
        if f"{table_name}.parquet" in self.manifest["files"]:
            self.verifier.verify_file(f"{table_name}.parquet")
        return directory

    def _read_estimates(self) -> FloatArray:
        directory = self._get_verified_directory()
        self.verifier.verify_file(ESTIMATES_FILE_NAME)
        estimates = read_estimates(directory)
        if estimates.shape != (len(self.universes), *get_estimate_shape(self.layout)):
            raise build_manifest_error(directory, f"'layout' does not describe {ESTIMATES_FILE_NAME}")
        return estimates

    def _get_verified_directory(self) -> Path:
        """Return the directory, or raise if a later run replaced its files: tables are read lazily."""
        if read_manifest(self.folder)["digest"] != self.manifest["digest"]:
            raise ResultsError(
                f"The results in {self.folder} were replaced after they were opened. Load them again."
            )
        return self.folder
