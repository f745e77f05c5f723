"""The item table's column `deleted_in`: lists of countries, whose names may themselves contain commas."""

from collections.abc import Callable, Collection, Iterable, Sequence

from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import convert_to_texts, normalize_name
from multiverse.data.preparation.item_table import ItemRow, split_entries


def read_country_names(sources: Iterable[Source], column_name: str) -> set[str]:
    """Return the normalized values of the column `column_name` in those of `sources` that have it."""
    names: set[str] = set()
    for source in sources:
        column = source.find_column(column_name)
        for chunk in source.iter_chunks([column], ()) if column else ():
            names.update(map(normalize_name, convert_to_texts(chunk[column]).categories))
    return names


def resolve_deletions(rows: Sequence[ItemRow], get_countries: Callable[[], Collection[str]]) -> list[ItemRow]:
    """Return `rows` with semicolons between the countries, keeping names like `Korea, Republic of` whole.

    `get_countries` returns the normalized names in all cycles. It is called only if a list has a comma.
    """
    return [
        {**row, "deleted_in": "; ".join(split_entries(row["deleted_in"], get_countries()))}
        if "," in row.get("deleted_in", "")
        else row
        for row in rows
    ]


def get_deleted_countries(row: ItemRow) -> list[str]:
    """Return the countries of a row that `resolve_deletions` has returned."""
    return [name.strip() for name in row.get("deleted_in", "").split(";") if name.strip()]
