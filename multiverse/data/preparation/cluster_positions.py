"""The position of each item's cluster in each student's booklet."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from multiverse.arrays import IntArray
from multiverse.data.formats import open_sources
from multiverse.data.preparation.booklets import get_student_booklets, read_positions
from multiverse.data.preparation.conversion import normalize_code, normalize_name, normalize_value
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.spec.schema.data import BookletSpec, FileFormatSpec

MAX_CLUSTER_POSITION = 127


def compute_cluster_positions(
    spec: BookletSpec,
    directory: Path,
    items: Sequence[ItemRow],
    responses: IntArray,
    booklet: pd.Series | None,
) -> IntArray:
    """Return int8 cluster positions [item, student], from 1; 0 if the item was not administered."""
    column, table = _read_cluster_design(spec, directory)
    clusters = _get_item_clusters(items, column)
    design = {
        name: dict(zip(rows["cluster"], rows["position"], strict=True))
        for name, rows in table.groupby("booklet")
    }
    student_booklets = get_student_booklets(booklet, responses.shape[1], design, "booklets.clusters")
    booklet_positions = [
        [design.get(name, {}).get(cluster, 0) for name in student_booklets.categories] for cluster in clusters
    ]
    positions = np.array(booklet_positions, dtype=np.int8).take(student_booklets.codes, axis=1)
    is_outside_booklet = (positions == 0) & (responses >= 0)
    if is_outside_booklet.any():
        problems = []
        for name in student_booklets.categories:
            is_answered = is_outside_booklet[:, student_booklets == name].any(axis=1)
            if is_answered.any():
                item_names = [row["item"] for row in compress(items, is_answered)]
                location = f"booklet {name}" if name else "the test"
                problems.append(
                    f"Students answered {format_list(item_names)}, which `booklets.clusters` does not put "
                    f"in {location}."
                )
        raise DataError(*problems)
    positions[responses == NOT_ADMINISTERED] = 0
    return positions


def _read_cluster_design(spec: BookletSpec, directory: Path) -> tuple[str, pd.DataFrame]:
    """Return the item table column that the design refers to, and a table of booklet, cluster, position."""
    column = spec.cluster
    if isinstance(spec.clusters, Mapping):
        if spec.column is None and len(spec.clusters) > 1:
            raise DataError(
                "`booklets.clusters` has several booklets. Name their column in `booklets.column`."
            )
        rows = [
            (normalize_code(booklet), cluster, position)
            for booklet, clusters in spec.clusters.items()
            for position, cluster in enumerate(clusters, start=1)
        ]
        table = pd.DataFrame(rows, columns=["booklet", "cluster", "position"])
    else:
        (source, *_) = open_sources([spec.clusters], directory, FileFormatSpec(), "position")
        name = "item" if source.find_column("item") and not source.find_column("cluster") else "cluster"
        table = read_positions(source, name, spec.column is not None, "booklets.clusters")
        table, column = table.rename(columns={name: "cluster"}), "item" if name == "item" else column
    table["cluster"] = table["cluster"].map(normalize_value)
    invalid_positions = table["position"][~table["position"].isin(range(1, MAX_CLUSTER_POSITION + 1))]
    if table.empty or len(invalid_positions):
        raise DataError(
            f"`booklets.clusters` needs positions, as whole numbers from 1 to {MAX_CLUSTER_POSITION}, but "
            f"has {format_list(f'{position:g}' for position in invalid_positions.unique()) or 'none'}."
        )
    duplicates = table[table.duplicated(["booklet", "cluster"])]
    if len(duplicates):
        raise DataError(f"`booklets.clusters` repeats {format_list(duplicates['cluster'])} within a booklet.")
    return column, table


def _get_item_clusters(items: Sequence[ItemRow], column: str) -> list[str]:
    names = {normalize_name(name): name for row in items for name in row}
    if normalize_name(column) not in names:
        raise DataError(
            f"The item table has no column '{column}', which `booklets.clusters` needs. Add it, or name "
            f"another in `booklets.cluster`. {suggest_name(column, names.values())}"
        )
    return [normalize_value(row.get(names[normalize_name(column)], "")) for row in items]
