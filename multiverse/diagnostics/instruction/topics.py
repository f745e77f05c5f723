"""The table that assigns a grouping of the students to each item, and the named anchors."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import normalize_name
from multiverse.data.preparation.item_table import read_item_table
from multiverse.errors import DataError, format_list, suggest_name


def read_topics(source: Source, items: Sequence[str], groupings: Collection[str]) -> pd.DataFrame:
    """Read the columns `item` and `grouping`, spelled as in the data. Drop items without a grouping."""
    source.require_columns([("item", "topics"), ("grouping", "topics")])
    rows = [
        {normalize_name(column): value for column, value in row.items()} for row in read_item_table(source)
    ]
    table = pd.DataFrame([row for row in rows if row["grouping"]], columns=["item", "grouping"])
    if table.empty:
        raise DataError(f"{source.name} gives no item a `grouping`. Name a column of the students for some.")
    problems = []
    for column, valid_names in (("item", items), ("grouping", groupings)):
        canonical_names = (
            table[column].map(normalize_name).map({normalize_name(name): name for name in valid_names})
        )
        unknown = table[column][canonical_names.isna()].unique().tolist()
        if unknown:
            problems.append(
                f"{source.name} names {format_list(unknown)}, which the {column}s do not include. "
                f"{suggest_name(unknown[0], valid_names)}"
            )
        table[column] = canonical_names
    if problems:
        raise DataError(*problems)
    return table


def build_anchor_mask(anchors: Collection[str], items: Sequence[str]) -> BoolArray:
    """Return the mask of the `items` that `anchors` names, ignoring case."""
    item_keys = [normalize_name(item) for item in items]
    unknown = [name for name in anchors if normalize_name(name) not in item_keys]
    if unknown:
        raise DataError(
            f"The anchors {format_list(unknown)} are not items. {suggest_name(unknown[0], items)}"
        )
    return np.isin(item_keys, [normalize_name(name) for name in anchors])
