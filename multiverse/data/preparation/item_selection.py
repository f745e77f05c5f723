"""Selection of a cycle's item columns, from an item table, glob patterns or a preset."""

from collections.abc import Sequence
from pathlib import Path

from multiverse.data.formats import open_sources
from multiverse.data.formats.source import Source
from multiverse.data.named_variables import list_declared_columns
from multiverse.data.preparation.conversion import normalize_name
from multiverse.data.preparation.item_table import MAX_ITEMS, ItemRow, read_item_table
from multiverse.data.presets.application import detect_preset_items
from multiverse.data.read_plan import ColumnRequest, get_design_columns
from multiverse.errors import DataError, format_list
from multiverse.notices import ITEMS_LEFT_OUT, Notice
from multiverse.spec.schema.data import CycleSpec, FileFormatSpec, ItemColumns, ItemFile


def select_items(
    cycle: str, spec: CycleSpec, sources: Sequence[Source], directory: Path, request: ColumnRequest
) -> tuple[list[ItemRow], list[Notice]]:
    """Return the rows of the cycle's item table, and notices of excluded columns."""
    if spec.items is None:
        return _select_by_preset(spec, sources)
    if isinstance(spec.items, ItemColumns):
        return _select_by_pattern(spec, spec.items.columns, sources, request), []
    keys = spec.items if isinstance(spec.items, ItemFile) else FileFormatSpec(encoding=spec.encoding)
    tables = open_sources([keys.file if isinstance(keys, ItemFile) else spec.items], directory, keys, "item")
    if len(tables) > 1:
        raise DataError(
            f"`items` must be one table, but matches {format_list(table.name for table in tables)}."
        )
    rows = read_item_table(tables[0])
    cycle_columns = [name for name in rows[0] if name.startswith("column_")]
    if request.cycle and cycle_columns:
        raise DataError(
            f"{tables[0].name}: `{cycle_columns[0]}` needs a file for each cycle, under `cycles`. In "
            "one table of all cycles, a link item has one column."
        )
    unscaled_items = [row["item"] for row in rows if row.get("scaled") == "no"]
    if len(unscaled_items) == len(rows):
        raise DataError(f"{tables[0].name}: no item is `scaled`.")
    cycle_column = f"column_{normalize_name(cycle)}"
    rows = [
        {**row, "column": row[cycle_column]} if row.get(cycle_column) else row
        for row in rows
        if row.get("scaled") != "no"
    ]
    notice = Notice(
        f"Left out, because the item table says not scaled: {format_list(unscaled_items)}.",
        "info",
        ITEMS_LEFT_OUT,
        items=tuple(unscaled_items),
    )
    return rows, [notice] if unscaled_items else []


def _select_by_preset(spec: CycleSpec, sources: Sequence[Source]) -> tuple[list[ItemRow], list[Notice]]:
    rows, excluded = detect_preset_items(spec, sources)
    notices = [
        Notice(
            f"The preset {spec.preset} leaves out {len(names)} column(s), {reason}: "
            f"{format_list(names, len(names))}.",
            "info",
            ITEMS_LEFT_OUT,
            items=tuple(names),
        )
        for reason, names in excluded.items()
    ]
    if not rows:
        raise DataError(
            f"The preset {spec.preset} finds no item that it can score in {sources[0].name}. Name the file "
            "of cognitive responses, with its value labels, or give an item table with `key` and `scores` "
            "in `items`.",
            *(
                f"{len(names)} column(s) are {reason}: {format_list(names, 4)}."
                for reason, names in excluded.items()
            ),
        )
    return rows, notices


def _select_by_pattern(
    spec: CycleSpec, patterns: Sequence[str], sources: Sequence[Source], request: ColumnRequest
) -> list[ItemRow]:
    """Return item rows for the columns that match `patterns` and have no other role in the spec."""
    reserved_columns = [
        *get_design_columns(spec, ColumnRequest(request.cycle, replicates=True)).values(),
        *spec.where,
        *spec.without,
    ]
    reserved_columns += [*(spec.join.keys if spec.join else ()), *(spec.long.student if spec.long else ())]
    reserved_columns += [*request.background, *list_declared_columns(spec)]
    reserved_patterns = [*(spec.replicates.columns if spec.replicates else ())]
    reserved_patterns += filter(None, [request.scale.plausible_values if request.scale else None])
    reserved_names = set(
        map(
            normalize_name,
            [
                *reserved_columns,
                *(name for source in sources for name in source.match_columns(reserved_patterns)),
            ],
        )
    )
    matches: dict[str, str] = {}
    for source in sources:
        for name in source.match_columns(patterns):
            if normalize_name(name) and normalize_name(name) not in reserved_names:
                matches.setdefault(normalize_name(name), name.strip())
    if spec.times:
        time_names = {normalize_name(spec.times.replace("{item}", name)) for name in matches.values()}
        matches = {key: name for key, name in matches.items() if key not in time_names}
    if len(matches) > MAX_ITEMS:
        raise DataError(
            f"`items.columns` ({format_list(patterns)}) matches {len(matches):,} columns, and the limit is "
            f"{MAX_ITEMS:,} items. Narrow the pattern."
        )
    if not matches:
        raise DataError(
            f"`items.columns` ({format_list(patterns)}) matches no column of {sources[0].name}. Its "
            f"columns are {format_list(sources[0].columns, 12)}."
        )
    # Keep unmatched names: they may belong to another cycle, and are reported if no cycle has them.
    unmatched = [name for name in patterns if not any(source.match_columns([name]) for source in sources)]
    return [{"item": name} for name in (*matches.values(), *unmatched)]
