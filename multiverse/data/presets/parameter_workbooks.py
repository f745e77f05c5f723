"""The IEA's workbooks of item parameters, as columns of the item table.

The model is 1.7 a (theta - b + d_k) for step k, and c is the lower asymptote.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

lazy from python_calamine import CalamineError, CalamineWorkbook

from multiverse.data.preparation.item_table import WORKBOOK_COLUMN_PREFIX, ItemRow
from multiverse.data.presets.forms import FORM_SEPARATOR
from multiverse.data.presets.iea_items import parse_pirls_name, parse_timss_name
from multiverse.errors import DataError, format_list
from multiverse.files.inputs import record_input
from multiverse.notices import ITEMS_LEFT_OUT, Notice
from multiverse.spec.schema.data import ParameterWorkbook

_HEADER = re.compile(r"(slope|location|guessing|step ?\d)\b", re.IGNORECASE)

type ParametersByItem = Mapping[str, Mapping[str, float]]


def read_parameter_workbook(workbook: ParameterWorkbook, directory: Path) -> ParametersByItem:
    """Return `slope`, `location`, `guessing`, `step1` and so on, by item name in its mode."""
    path = directory / Path(workbook.file).expanduser()
    record_input(path)
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet_names = [workbook.sheet] if workbook.sheet else book.sheet_names
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in sheet_names
            ]
    except (CalamineError, OSError) as error:
        raise DataError(f"`item_parameters`: {path.name} cannot be read as a workbook ({error}).") from error
    parameters: dict[str, Mapping[str, float]] = {}
    for sheet in sheets:
        for item, values in _iter_item_parameters(sheet):
            if parameters.setdefault(item, values) != values:
                raise DataError(
                    f"{path.name} has two sets of parameters for {item}. Select one of "
                    f"{format_list(sheet_names)} with `item_parameters.sheet`."
                )
    if not parameters:
        raise DataError(
            f"`item_parameters`: {path.name} has no TIMSS or PIRLS item under the headers Slope and Location."
        )
    return parameters


def add_parameter_columns(
    rows: Sequence[ItemRow], parameters: ParametersByItem, mode_shift: float | None, notices: list[Notice]
) -> list[ItemRow]:
    """Return the `rows` that have `parameters`, extended by them.

    A digital item that is listed only in its paper form takes those, with `mode_shift` added to the location.
    """
    extended_rows: list[ItemRow] = []
    unlisted_items, unadjusted_items = [], []
    for row in rows:
        column = (row.get("column") or row["item"]).split(FORM_SEPARATOR)[0]
        values = parameters.get(_parse_item_name(column, link_modes=False))
        paper_values = parameters.get(_parse_item_name(column, link_modes=True))
        if values is None and paper_values is not None:
            unadjusted_items.append(row["item"])
            values = {**paper_values, "location": paper_values["location"] + (mode_shift or 0)}
        if values is None:
            unlisted_items.append(row["item"])
        else:
            extended_rows.append(
                {**row, **{WORKBOOK_COLUMN_PREFIX + name: repr(value) for name, value in values.items()}}
            )
    if unadjusted_items and mode_shift is None:
        raise DataError(
            f"`item_parameters` has only the paper form of {len(unadjusted_items)} digital item(s): "
            f"{format_list(unadjusted_items)}. Use the workbook of the digital items, or set "
            "`item_parameters.mode_shift` to the published mode effect on the location (0 for none)."
        )
    if not extended_rows:
        raise DataError(f"`item_parameters` lists none of the items: {format_list(unlisted_items)}.")
    if unlisted_items:
        text = f"Left out, because `item_parameters` does not list them: {format_list(unlisted_items)}."
        notices.append(Notice(text, "warning", ITEMS_LEFT_OUT, items=tuple(unlisted_items)))
    return extended_rows


def _iter_item_parameters(sheet: Sequence[Sequence[object]]) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield the item rows of `sheet`. Titles, section headings and standard errors are skipped."""
    column_indices: dict[str, int] = {}
    for cells in sheet:
        matches = {index: _HEADER.match(str(cell).strip()) for index, cell in enumerate(cells)}
        headers = {match[1].lower().replace(" ", ""): index for index, match in matches.items() if match}
        if {"slope", "location"} <= headers.keys():
            column_indices = headers
            continue
        values = {
            name: float(str(cells[index]))
            for name, index in column_indices.items()
            if isinstance(cells[index], int | float)
        }
        if {"slope", "location"} <= values.keys():
            names = [
                _parse_item_name(str(cell), link_modes=False) for cell in cells[: column_indices["slope"]]
            ]
            if any(names):
                yield next(filter(None, reversed(names))), values


def _parse_item_name(text: str, *, link_modes: bool) -> str:
    """Return the presets' name of the item `text`, or an empty string if it is not an item id."""
    column = text.strip().upper()
    name = parse_timss_name(column, link_modes) or parse_pirls_name(column, link_modes)
    return name.item if name else ""
