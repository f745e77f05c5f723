"""Write the tables `items`, `item_weights` and `populations` from one partition per calibration."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from multiverse.inference.layout import Layout
from multiverse.inference.universe_result import LOCAL_WEIGHT_ABILITIES, ItemReport, LinkExclusion
from multiverse.results.tables.io import write_batches

_GROUP_COLUMNS = ("calibration", "country", "cycle")
_LOCAL_WEIGHT_COLUMNS = tuple(
    f"weight_at_{ability}".replace("-", "minus_") for ability in LOCAL_WEIGHT_ABILITIES
)
_WEIGHT_COLUMNS = ("effective_weight", "typical_weight", "relative_weight", *_LOCAL_WEIGHT_COLUMNS)
_KEY_SEPARATOR = "\0"


class ItemWriter:
    """A writer that buffers partitions in `scratch_directory`, as a large study has millions of rows."""

    def __init__(self, scratch_directory: Path, layout: Layout) -> None:
        self._scratch_directory = scratch_directory
        self._countries, self._cycles = (
            pa.array(names, pa.string()) for names in zip(*layout.groups, strict=True)
        )
        self._partition_paths: dict[str, Path] = {}
        self._populations: dict[str, list[pa.Table]] = {}
        self._max_step_count = 1
        self._shape_names: set[str] = set()

    def add_report(self, report: ItemReport) -> None:
        group_columns = {
            "calibration": pa.repeat(report.calibration_id, len(report.group_indices)),
            "country": self._countries.take(report.group_indices),
            "cycle": self._cycles.take(report.group_indices),
        }
        partition = _build_table(group_columns | _build_item_columns(report) | _build_weight_columns(report))
        path = self._partition_paths.setdefault(
            report.calibration_id, self._scratch_directory / f"items{len(self._partition_paths)}.arrow"
        )
        with path.open("wb") as file, pa.ipc.new_file(file, partition.schema) as stream:
            stream.write_table(partition)
        first_row_indices = np.unique(report.group_indices, return_index=True)[1]
        self._populations[report.calibration_id] = [
            _build_table(group_columns | {"parameter": pa.repeat(name, len(values)), "value": values}).take(
                first_row_indices
            )
            for name, values in zip(report.population_names, report.populations.T, strict=True)
        ]
        self._max_step_count = max(self._max_step_count, report.step_difficulties.shape[1])
        self._shape_names.update(report.shape_names)

    def write_tables(self, directory: Path, link_exclusions: Iterable[LinkExclusion]) -> None:
        exclusion_keys = defaultdict(list)
        for entry in link_exclusions:
            exclusion_keys[entry.calibration].append(
                _KEY_SEPARATOR.join((entry.country, entry.cycle, entry.item))
            )
        step_columns = [f"step_{step}" for step in range(1, self._max_step_count + 1)]
        schema = _build_schema(
            string_columns=(*_GROUP_COLUMNS, "item", "status", "freed_in"),
            float_columns=(
                "slope",
                "difficulty",
                *step_columns,
                "guessing",
                *sorted(self._shape_names),
                "rmsd",
                "md",
            ),
            bool_columns=("freed", "dropped", "kept_out"),
        )
        item_partitions = (
            _append_kept_out_column(partition, exclusion_keys[calibration])
            for calibration, partition in self._iter_partitions()
        )
        write_batches(directory, "items", schema, item_partitions)
        schema = _build_schema((*_GROUP_COLUMNS, "item"), _WEIGHT_COLUMNS)
        write_batches(
            directory, "item_weights", schema, (partition for _, partition in self._iter_partitions())
        )
        populations = (
            partition for name in sorted(self._partition_paths) for partition in self._populations[name]
        )
        write_batches(
            directory, "populations", _build_schema((*_GROUP_COLUMNS, "parameter"), ("value",)), populations
        )

    def _iter_partitions(self) -> Iterator[tuple[str, pa.Table]]:
        for calibration, path in sorted(self._partition_paths.items()):
            yield calibration, pa.ipc.open_file(path.read_bytes()).read_all()


def _build_item_columns(report: ItemReport) -> dict[str, Any]:
    step_difficulties, status = report.step_difficulties.T, pa.array(report.status, pa.string())
    with np.errstate(invalid="ignore"):
        difficulty = np.nansum(step_difficulties, axis=0) / np.count_nonzero(
            ~np.isnan(step_difficulties), axis=0
        )
    return {
        "item": pa.array(report.item, pa.string()),
        "status": status,
        "freed_in": pa.array(report.freed_in) if report.freed_in else pa.repeat("", len(status)),
        "difficulty": difficulty,
        **{name: getattr(report, name) for name in ("slope", "guessing", "rmsd", "md")},
        **{f"step_{step}": values for step, values in enumerate(step_difficulties, 1)},
        **dict(zip(report.shape_names, report.shapes.T, strict=True)),
        **{name: pc.equal(status, name) for name in ("freed", "dropped")},
    }


def _build_weight_columns(report: ItemReport) -> dict[str, Any]:
    """Return the item weights; relative weight = typical weight / its non-NaN mean in the group."""
    effective, typical, *local = report.weights.T
    has_weight = ~np.isnan(typical)
    with np.errstate(invalid="ignore", divide="ignore"):
        group_means = np.bincount(report.group_indices, np.where(has_weight, typical, 0)) / np.bincount(
            report.group_indices, has_weight
        )
        return dict(
            zip(
                _WEIGHT_COLUMNS,
                (effective, typical, typical / group_means[report.group_indices], *local),
                strict=True,
            )
        )


def _append_kept_out_column(partition: pa.Table, exclusion_keys: list[str]) -> pa.Table:
    """Append `kept_out`. A key with an empty country (a link between cycles) matches every country."""
    is_excluded_in_country, is_excluded_between_cycles = (
        pc.is_in(
            pc.binary_join_element_wise(country, partition["cycle"], partition["item"], _KEY_SEPARATOR),
            pa.array(exclusion_keys, pa.string()),
        )
        for country in (partition["country"], "")
    )
    return partition.append_column("kept_out", pc.or_(is_excluded_in_country, is_excluded_between_cycles))


def _build_schema(
    string_columns: Iterable[str], float_columns: Iterable[str], bool_columns: Iterable[str] = ()
) -> pa.Schema:
    columns_by_type = {pa.string(): string_columns, pa.float64(): float_columns, pa.bool_(): bool_columns}
    return pa.schema([(name, data_type) for data_type, names in columns_by_type.items() for name in names])


def _build_table(columns: dict[str, Any]) -> pa.Table:
    """Build an Arrow table in which NaN is stored as null."""
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
