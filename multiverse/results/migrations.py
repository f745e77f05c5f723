"""Convert the tables of format 1 to the current format, in memory. No file is modified.

To add a column or a table to the format, register a function in `_TABLE_MIGRATIONS`. It computes the new
values from what format 1 stored, or leaves them empty.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from multiverse.files.paths import redact_paths
from multiverse.inference.ensemble.weighted_tables import WeightedTables
from multiverse.inference.uncertainty import get_deviation_slices
from multiverse.inference.universe_result import UnitInfluence
from multiverse.results.manifest import FORMAT_VERSION, list_table_names, read_layout
from multiverse.results.tables.influence import build_influence_table
from multiverse.results.tables.io import read_table
from multiverse.results.tables.notices import NOTICE_DTYPES
from multiverse.results.tables.official import OFFICIAL_TABLES, build_empty_official_tables

_MESSAGE_COLUMNS = ["message", "notice"]
# Format 1 stored no severity. These phrases identify those of its notices that are serious.
_SERIOUS_FORMAT_1_PHRASES = (
    "its results are arbitrary",
    "stopped at its bound",
    "can dominate a link on difficulties",
    "more ability can score less",
    "leaves unexplained is near its lower bound",
)


class Format1Reader:
    """A reader that returns the tables of a format 1 directory with the current format's columns.

    `get_weighted_tables` returns the summaries, recomputed from the stored deviations and weights.
    """

    def __init__(
        self, directory: Path, manifest: Mapping[str, Any], get_weighted_tables: Callable[[], WeightedTables]
    ) -> None:
        self.directory, self.manifest, self.get_weighted_tables = directory, manifest, get_weighted_tables

    def read_stored(self, name: str) -> pd.DataFrame:
        """Return the stored table `name`, without the paths that its messages may hold."""
        table = read_table(self.directory, name)
        for column in table.columns.intersection(_MESSAGE_COLUMNS):
            table[column] = table[column].map(redact_paths, na_action="ignore").astype(table[column].dtype)
        return table

    def read_migrated(self, name: str) -> pd.DataFrame:
        """Return the table `name`, which must be one of `list_migrated_tables`."""
        return _TABLE_MIGRATIONS[name](self, name)


def list_migrated_tables(manifest: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the tables that the format of `manifest` lacks, or stores with other columns."""
    return () if manifest["format_version"] == FORMAT_VERSION else tuple(_TABLE_MIGRATIONS)


def list_current_tables(manifest: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the names of the stored tables, and of those that the migration adds."""
    return tuple(sorted({*list_table_names(manifest), *list_migrated_tables(manifest)}))


def _add_total_error(reader: Format1Reader, name: str) -> pd.DataFrame:
    """Add te = sqrt(se^2 + le^2), over the errors that the run requested."""
    table, errors = reader.read_stored(name), read_layout(reader.manifest).errors
    columns = ["se"] * errors.sampling + ["le"] * errors.linking
    variance = (table[columns] ** 2).sum(axis="columns", skipna=False, min_count=1).astype(float)
    table.insert(list(table.columns).index("rank"), "te", np.sqrt(variance))
    return table


def _add_corrected_errors(reader: Format1Reader, name: str) -> pd.DataFrame:
    """Add the columns of the corrected model error, and replace `te`, which included the uncorrected one."""
    recomputed = getattr(reader.get_weighted_tables(), name)
    return recomputed.assign(**reader.read_stored(name).drop(columns="te"))


def _add_notice_details(reader: Format1Reader, name: str) -> pd.DataFrame:
    """Add `severity`, inferred from the text. The other new columns were not stored, and are empty."""
    table = reader.read_stored(name)
    is_serious = table["notice"].str.contains("|".join(_SERIOUS_FORMAT_1_PHRASES))
    table = table.assign(severity=np.where(is_serious, "serious", "warning"))
    table = table.reindex(columns=list(NOTICE_DTYPES), fill_value="").astype(NOTICE_DTYPES)
    return pd.concat([table[is_serious], table[~is_serious]], ignore_index=True)


def _add_universe_columns(reader: Format1Reader, name: str) -> pd.DataFrame:
    """Add empty `official_distance` and `effective_parameters`: the stored criteria ignore the design."""
    table = reader.read_stored(name)
    table.insert(list(table.columns).index("aic"), "effective_parameters", np.nan)
    return table.assign(official_distance=np.nan)


def _add_suppressed_column(reader: Format1Reader, name: str) -> pd.DataFrame:
    return reader.read_stored(name).assign(suppressed=False)


def _build_empty_official_table(reader: Format1Reader, name: str) -> pd.DataFrame:
    return build_empty_official_tables(read_layout(reader.manifest))[name]


def _build_influence(reader: Format1Reader, _: str) -> pd.DataFrame:
    """Build `influence` from the reference's unit deviations. Items are unknown.

    With K units in the layout, format 1 stored each effect times sqrt((K - 1) / K).
    """
    ensemble = reader.get_weighted_tables().ensemble
    layout = ensemble.layout
    if ensemble.reference_index is None or len(layout.units) < 2:
        return build_influence_table(layout, None)
    deviations = ensemble.read_deviations(ensemble.reference_index)[..., get_deviation_slices(layout)[1]]
    effects = np.moveaxis(deviations, -1, 0) / np.sqrt(1 - 1 / len(layout.units))
    return build_influence_table(layout, UnitInfluence(effects, (), np.full(effects.shape, -1)))


def _recompute_table(reader: Format1Reader, name: str) -> pd.DataFrame:
    """Recompute a weighted table whose definition has changed."""
    return getattr(reader.get_weighted_tables(), name)


_TABLE_MIGRATIONS: dict[str, Callable[[Format1Reader, str], pd.DataFrame]] = {
    "notices": _add_notice_details,
    "universes": _add_universe_columns,
    "influence": _build_influence,
    "claims": _add_suppressed_column,
    "sensitivity": _recompute_table,
    "estimates": _add_total_error,
    "trends": _add_total_error,
    "summary": _add_corrected_errors,
    "trend_summary": _add_corrected_errors,
    "scheme_summary": _add_corrected_errors,
    **dict.fromkeys(OFFICIAL_TABLES, _build_empty_official_table),
}
