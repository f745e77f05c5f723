"""The IEA's item information workbooks: each item's format, domains and scaling status."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

lazy from python_calamine import CalamineError, CalamineWorkbook

from multiverse.data.formats.opening import open_sources
from multiverse.data.preparation.item_table import ItemRow, read_item_table
from multiverse.data.presets.forms import FORM_SEPARATOR
from multiverse.data.presets.iea_items import parse_pirls_name, parse_timss_name
from multiverse.errors import DataError
from multiverse.spec.schema.data import FileFormatSpec

# PIRLS's reading purposes and comprehension processes correspond to TIMSS's domains.
_DOMAIN_COLUMNS = frozendict(
    {
        "Content Domain": "content_domain",
        "Purposes for Reading": "content_domain",
        "Reading Purpose": "content_domain",
        "Cognitive Domain": "cognitive_domain",
        "Processes of Comprehension": "cognitive_domain",
        "Comprehension Process": "cognitive_domain",
    }
)


@dataclass(frozen=True)
class ItemWorkbook:
    """The item rows of all sheets, by upper-case item id. `cycle` is None if nothing tells it."""

    path: Path
    cycle: str | None
    rows: Mapping[str, ItemRow]


def read_item_workbook(path: Path, cycle: str | None) -> ItemWorkbook:
    """Read the sheets that have the columns Item ID and Scaling Status; any other workbook has no rows."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheet_names = workbook.sheet_names
    except (CalamineError, OSError) as error:
        raise DataError(f"{path.name} cannot be read ({error}). Replace it, or leave it out.") from error
    rows: dict[str, ItemRow] = {}
    for sheet_name in sheet_names:
        try:
            (sheet,) = open_sources([str(path)], Path(), FileFormatSpec(table=sheet_name), "item id")
        except DataError:
            # An empty sheet, or a chart.
            continue
        if sheet.find_column("item id") and sheet.find_column("scaling status"):
            rows = {row["item"].upper(): row for row in read_item_table(sheet)} | rows
    # The official names start with the study and year: T19, eT19, P21, T2023.
    year_match = re.match(r"e?[TP](?:20)?(\d\d)(?!\d)", path.name, re.IGNORECASE)
    return ItemWorkbook(path, cycle or (f"20{year_match[1]}" if year_match else None), rows)


def get_scaling_status(workbooks: Sequence[ItemWorkbook]) -> dict[str, bool]:
    """Return whether each item id is scaled.

    A workbook that lists no derived item as scaled gives them no status. That of TIMSS 2019 lists them all
    as unscaled, with their parts, although the IEA publishes their item parameters.
    """
    status: dict[str, bool] = {}
    for workbook in workbooks:
        is_scaled = {name: row["scaled"] == "yes" for name, row in workbook.rows.items() if row["scaled"]}
        derived_items = {
            name for name in is_scaled if workbook.rows[name].get("Label", "").endswith("(DERIVED)")
        }
        if not any(is_scaled[name] for name in derived_items):
            is_scaled = {name: value for name, value in is_scaled.items() if name not in derived_items}
        status |= is_scaled
    return status


def _get_mode_free_name(column: str) -> str:
    name = parse_timss_name(column, link_modes=True) or parse_pirls_name(column, link_modes=True)
    return name.item if name else column


def add_workbook_columns(rows: Sequence[ItemRow], workbooks: Sequence[ItemWorkbook]) -> list[ItemRow]:
    """Return `rows` with the format and the domains from the first of `workbooks` that lists each item.

    An item's domains are those of any of its forms; its format is taken only from the same form.
    """
    entries = {name: row for workbook in reversed(workbooks) for name, row in workbook.rows.items()}
    entries_by_item = {_get_mode_free_name(name): row for name, row in entries.items()}
    extended_rows: list[ItemRow] = []
    for row in rows:
        column = row["column"].split(FORM_SEPARATOR)[0]
        entry = entries.get(column) or entries_by_item.get(_get_mode_free_name(column), {})
        additions = {key: entry[header] for header, key in _DOMAIN_COLUMNS.items() if entry.get(header)}
        if column in entries:
            additions |= {key: entry[key] for key in ("format", "options") if entry.get(key)}
        extended_rows.append({**row, **additions})
    return extended_rows
