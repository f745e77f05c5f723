"""The table of the rater of each response, matched to a cycle's students and items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import convert_to_texts
from multiverse.data.study import Cycle, Items
from multiverse.diagnostics.raters.table_reading import normalize_case, read_columns
from multiverse.errors import DataError, SpecError, format_list, suggest_name

MAX_RATERS = 3_000


def read_coders(sources: Sequence[Source], items: Items, cycle: Cycle) -> pd.DataFrame:
    """Return the columns `student`, `item`, `rater` and `unknown_item`.

    `student` indexes the students of `cycle` and `item` indexes `items`, with -1 for no match.
    `unknown_item` is the name of an unmatched item, and is otherwise empty.
    """
    if cycle.students is None:
        raise SpecError("`coders` names students by their ids, so `data` needs `student`.")
    students = pd.MultiIndex.from_arrays(
        [np.array(cycle.countries)[cycle.country], _strip_leading_zeros(pd.Series(cycle.students))]
    )
    if not students.is_unique:
        raise DataError(
            "`coders` needs ids that are unique within a country. Add columns to `student` in `data`."
        )
    table = pd.concat([_read_source(source, cycle) for source in sources], ignore_index=True)
    for column, names in (("country", cycle.countries), ("item", items.names), ("rater", ())):
        table[column] = normalize_case(table[column], names)
    table["student"] = _strip_leading_zeros(table["student"])
    matched = pd.DataFrame(
        {
            "student": students.get_indexer(pd.MultiIndex.from_frame(table[["country", "student"]])),
            "item": pd.Index(items.names).get_indexer(table["item"]),
            "rater": table["rater"],
            "unknown_item": table["item"].mask(table["item"].isin(items.names), ""),
        }
    )
    problems = []
    unknown_items = table["item"][matched["item"] < 0].unique()
    if len(unknown_items) == table["item"].nunique():
        problems.append(
            f"No item of `coders`, such as '{unknown_items[0]}', is in the data. "
            f"{suggest_name(unknown_items[0], items.names)}"
        )
    if (matched["student"] < 0).all():
        coders_id, data_id = " ".join(table[["country", "student"]].iloc[0]), " ".join(students[0])
        problems.append(
            f"No student of `coders` is in the data. It has '{coders_id}', where the data have '{data_id}'."
        )
    duplicates = table[table.duplicated(["country", "student", "item"])]
    if len(duplicates):
        problems.append(
            f"`coders` repeats {len(duplicates):,} response(s), to "
            f"{format_list(duplicates['item'].unique())}. Keep the rater whose score is in the data."
        )
    rater_count = len(table[["country", "rater"]].drop_duplicates())
    if rater_count > MAX_RATERS:
        problems.append(f"`coders` has {rater_count:,} raters, and the limit is {MAX_RATERS:,}.")
    if problems:
        raise DataError(*problems)
    return matched


def _strip_leading_zeros(ids: pd.Series) -> pd.Series:
    """Normalize 007/012 to 7/12, as spreadsheets do."""
    return ids.astype("str").str.replace(r"(^|/)0+(\d)", r"\1\2", regex=True)


def _read_source(source: Source, cycle: Cycle) -> pd.DataFrame:
    names = ["student", "item", "rater"]
    if len(cycle.countries) > 1 or source.find_column("country"):
        names.append("country")
    columns = dict(zip(names, source.require_columns((name, "coders") for name in names), strict=True))
    table = read_columns(source, columns, convert_to_texts)
    has_missing = table.isna().any()
    if has_missing.any():
        raise DataError(
            f"{source.name} has missing values in {format_list(table.columns[has_missing])}. Fill them in."
        )
    return table if "country" in table else table.assign(country=cycle.countries[0])
