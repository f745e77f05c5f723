"""Derivation of not-reached responses from the item order, for files that do not code them."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from multiverse.arrays import IntArray
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import (
    convert_to_codes,
    convert_to_texts,
    normalize_code,
    normalize_name,
)
from multiverse.data.preparation.numeric_columns import read_numeric_column
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from multiverse.errors import DataError, format_list

# For each booklet, its separately timed parts, each a list of items in administration order.
type BookletOrder = Mapping[str, Sequence[Sequence[str]]]


def read_positions(source: Source, element_column: str, has_booklets: bool, spec_key: str) -> pd.DataFrame:
    """Read a table of `element_column`, `position`, `booklet` (optional if single) and optional `part`."""
    names = [
        element_column,
        "position",
        *(["booklet"] if has_booklets or source.find_column("booklet") else []),
    ]
    names += ["part"] if source.find_column("part") else []
    columns = dict(zip(names, source.require_columns((name, spec_key) for name in names), strict=True))
    frame = pd.concat(
        [*source.iter_chunks(list(columns.values()), ()), pd.DataFrame(columns=list(columns.values()))]
    )
    table = pd.DataFrame(
        {"booklet": "", "part": ""}
        | {name: list(convert_to_texts(frame[column])) for name, column in columns.items()}
        | {"position": read_numeric_column(source, frame, columns["position"])}
    )
    if table.empty or table.isna().any(axis=None):
        raise DataError(f"{source.name} needs a value for {format_list(names)} in every row.")
    table["booklet"] = table["booklet"].map(normalize_code)
    if not has_booklets and table["booklet"].nunique() > 1:
        raise DataError(
            f"{source.name} has several booklets. Name the students' booklet in `booklets.column`."
        )
    return table


def get_student_booklets(
    column: pd.Series | None, student_count: int, known_booklets: Collection[str], spec_key: str
) -> pd.Categorical:
    """Return each student's booklet, which must be in `known_booklets`; the only one if `column` is None."""
    booklets = (
        pd.Categorical([next(iter(known_booklets))]).repeat(student_count)
        if column is None
        else convert_to_codes(column)
    )
    unknown_booklets = [name for name in booklets.unique() if name not in known_booklets]
    if unknown_booklets:
        raise DataError(
            f"`{spec_key}` lacks the booklet(s) {format_list(unknown_booklets)}, which students have. "
            "Add them."
        )
    return booklets


def read_booklet_order(source: Source, has_booklets: bool) -> BookletOrder:
    table = read_positions(source, "item", has_booklets, "booklets.order")
    for key in (["booklet", "item"], ["booklet", "part", "position"]):
        duplicates = table[table.duplicated(key)]
        if len(duplicates):
            raise DataError(
                f"{source.name} repeats an {key[-1]} within a booklet, at {format_list(duplicates['item'])}."
            )
    return {
        booklet: [part["item"].tolist() for _, part in rows.groupby("part")]
        for booklet, rows in table.sort_values("position").groupby("booklet")
    }


def mark_not_reached(
    responses: IntArray,
    items: Sequence[str],
    booklet: pd.Series | None,
    order: BookletOrder,
    first_omitted: bool,
) -> None:
    """Recode the trailing omissions of each booklet part as not reached, in `responses[item, student]`.

    With `first_omitted`, the first trailing omission stays omitted, as in PISA up to 2012 and in TIMSS: the
    student presumably saw that item. Omissions outside a student's booklet become not administered.
    """
    index_by_item = {normalize_name(item): index for index, item in enumerate(items)}
    student_booklets = get_student_booklets(booklet, responses.shape[1], order, "booklets.order")
    problems = []
    for name in student_booklets.unique():
        student_indices = np.flatnonzero(student_booklets == name)
        block = responses[:, student_indices]
        is_outside_booklet = np.ones(len(items), dtype=bool)
        for part in order[name]:
            rows = [
                index_by_item[normalize_name(item)] for item in part if normalize_name(item) in index_by_item
            ]
            is_outside_booklet[rows] = False
            ordered = block[rows]
            has_no_later_score = ~np.logical_or.accumulate(ordered[::-1] >= 0)[::-1]
            is_trailing = has_no_later_score & (ordered != NOT_ADMINISTERED)
            ordered[(ordered == OMITTED) & is_trailing & (is_trailing.cumsum(axis=0) > first_omitted)] = (
                NOT_REACHED
            )
            block[rows] = ordered
        unexpected_items = [
            items[row] for row in np.flatnonzero(is_outside_booklet & (block >= 0).any(axis=1)).tolist()
        ]
        if unexpected_items:
            location = f"booklet {name}" if name else "the test"
            problems.append(
                f"Students answered {format_list(unexpected_items)}, which `booklets.order` does not put in "
                f"{location}."
            )
        block[is_outside_booklet] = NOT_ADMINISTERED
        responses[:, student_indices] = block
    if problems:
        raise DataError(*problems)
