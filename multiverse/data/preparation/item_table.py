"""Reading and validation of item tables, and their merging across cycles."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import (
    NULL_STRINGS,
    convert_to_text,
    normalize_code,
    normalize_name,
)
from multiverse.data.study import Items
from multiverse.errors import DataError, format_list

# An item's entries as text, by column. Recognized columns have lower-case names, and may be absent.
type ItemRow = Mapping[str, str]

MAX_ITEM_SCORE = 30
MAX_ITEMS = 5000

MODEL_COLUMNS = ("unit", "max_score", "format", "options")
WORKBOOK_COLUMN_PREFIX = "iea_"  # of the columns that `data.item_parameters` adds
_RULE_COLUMNS = (
    "column",
    "key",
    "scores",
    "omitted",
    "not_reached",
    "not_administered",
    "invalid",
    "deleted_in",
    "scaled",
)
_RANGES = {"max_score": (1, MAX_ITEM_SCORE), "options": (2, 100)}
_IEA_HEADERS = {
    "item id": "item",
    "maximum points": "max_score",
    "item type": "format",
    "scaling status": "scaled",
}
_DASHES = {"-", "\N{EN DASH}", "\N{EM DASH}"}
_YES_NO = {"true": "yes", "1": "yes", "false": "no", "0": "no"}


def split_entries(text: str, known_names: Collection[str] = ()) -> list[str]:
    """Split a comma- or semicolon-separated list, but not at a comma within one of `known_names`.

    `known_names` are normalized. The longest known name that starts at an entry takes precedence.
    """
    max_part_count = 1 + max((name.count(",") for name in known_names), default=0)
    entries = []
    for segment in text.split(";"):
        parts, start = segment.split(","), 0
        while start < len(parts):
            candidate_ends = range(min(len(parts), start + max_part_count), start + 1, -1)
            end = next(
                (end for end in candidate_ends if normalize_name(",".join(parts[start:end])) in known_names),
                start + 1,
            )
            entries.append(",".join(parts[start:end]).strip())
            start = end
    return list(filter(None, entries))


def read_item_table(source: Source) -> list[ItemRow]:
    """Return the validated rows of an item table."""
    aliases = _IEA_HEADERS if source.find_column("item id") and not source.find_column("item") else {}
    if not aliases:
        source.require_columns([("item", "items")])
    names = {
        column: _normalize_column_name(column, aliases)
        for column in source.columns
        if column.strip() and source.find_column(column)
    }
    duplicates = [name for name, count in Counter(names.values()).items() if count > 1]
    if duplicates:
        raise DataError(f"{source.name} has the column `{duplicates[0]}` twice. Remove one.")
    rows: list[ItemRow] = []
    for chunk in source.iter_chunks(list(names), ()):
        if len(rows) + len(chunk) > MAX_ITEMS:
            raise DataError(f"{source.name} has more than {MAX_ITEMS:,} items, which is the limit.")
        column_values = [
            [_normalize_entry(name, value) for value in chunk[column].tolist()]
            for column, name in names.items()
        ]
        rows += [
            dict(zip(names.values(), row, strict=True))
            for row in zip(*column_values, strict=True)
            if any(row)
        ]
    problems = _validate_rows(rows)
    if problems:
        raise DataError(*(f"{source.name}: {problem}" for problem in problems))
    return rows


def _normalize_column_name(column: str, aliases: Mapping[str, str]) -> str:
    name = aliases.get(normalize_name(column), re.sub("[ -]", "_", normalize_name(column)))
    is_known = name in ("item", *MODEL_COLUMNS, *_RULE_COLUMNS) or name.startswith("column_")
    return name if is_known else " ".join(column.split())


def _normalize_entry(column: str, value: object) -> str:
    text = "" if value is None or value is pd.NA or value != value else convert_to_text(value)
    if column not in ("item", "deleted_in") and (text.casefold() in NULL_STRINGS or text in _DASHES):
        return (
            "" if column in MODEL_COLUMNS or column in _RULE_COLUMNS or column.startswith("column_") else text
        )
    if column == "scaled":
        return _YES_NO.get(text.casefold(), text.casefold())
    if column in _RANGES:
        return normalize_code(text)
    return text.casefold() if column == "format" else text


def _validate_rows(rows: Sequence[ItemRow]) -> list[str]:
    problems = []
    if not rows:
        problems.append("the item table has no rows.")
    unnamed_count = sum(not row["item"] for row in rows)
    if unnamed_count:
        problems.append(f"`item` is empty in {unnamed_count} row(s). Name the item, or remove the row.")
    counts = Counter(normalize_name(row["item"]) for row in rows)
    duplicates = dict.fromkeys(
        row["item"] for row in rows if row["item"] and counts[normalize_name(row["item"])] > 1
    )
    if duplicates:
        problems.append(f"listed more than once: {format_list(duplicates)}. Keep one row for each item.")
    for column, allowed_values in {"format": ("mc", "cr"), "scaled": ("yes", "no")}.items():
        invalid_rows = [row for row in rows if row.get(column, "") not in ("", *allowed_values)]
        if invalid_rows:
            problems.append(
                f"`{column}` must be {' or '.join(allowed_values)}, but is "
                f"{_format_entries(invalid_rows, column)}."
            )
    for column, (low, high) in _RANGES.items():
        # A constructed-response item has no options, which may be written as 0.
        valid_values = {"", *map(str, range(low, high + 1)), *(["0"] if column == "options" else [])}
        invalid_rows = [row for row in rows if row.get(column, "") not in valid_values]
        if invalid_rows:
            problems.append(
                f"`{column}` must be a whole number from {low} to {high}, but is "
                f"{_format_entries(invalid_rows, column)}."
            )
    return problems


def _format_entries(rows: Iterable[ItemRow], column: str) -> str:
    return format_list(f"'{row[column]}' for {row['item']}" for row in rows)


def merge_item_rows(rows: Iterable[ItemRow]) -> dict[str, ItemRow]:
    """Merge the rows of all cycles by normalized item name. Cycles must agree on `MODEL_COLUMNS`."""
    merged_rows: dict[str, dict[str, str]] = {}
    problems = []
    for row in rows:
        merged_row = merged_rows.setdefault(normalize_name(row["item"]), {})
        for column, value in row.items():
            if not merged_row.get(column):
                merged_row[column] = value
            elif (
                value
                and (column in MODEL_COLUMNS or column.startswith(WORKBOOK_COLUMN_PREFIX))
                and normalize_name(merged_row[column]) != normalize_name(value)
            ):
                problems.append(
                    f"The item tables disagree on `{column}` of {row['item']}: '{merged_row[column]}' and "
                    f"'{value}'. Make them agree, or give the item another name in one cycle."
                )
    if problems:
        raise DataError(*problems)
    return dict(merged_rows)


def build_items(rows: Sequence[ItemRow], max_scores: Sequence[int]) -> Items:
    columns = {
        column: tuple(row.get(column, "") for row in rows)
        for column in dict.fromkeys(column for row in rows for column in row)
    }
    canonical_units: dict[str, str] = {}
    units = [row.get("unit") or row["item"] for row in rows]
    for unit in sorted(units):
        canonical_units.setdefault(normalize_name(unit), unit)
    columns["unit"] = tuple(canonical_units[normalize_name(unit)] for unit in units)
    columns["max_score"] = tuple(map(str, max_scores))
    formats = columns.get("format", ())
    return Items(
        names=columns["item"],
        units=columns["unit"],
        max_scores=np.array(max_scores),
        multiple_choice=np.array(formats) == "mc" if any(formats) else None,
        options=np.array([int(row.get("options") or 0) for row in rows]),
        columns=columns,
    )
