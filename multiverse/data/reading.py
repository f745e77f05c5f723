"""Chunked reading of the required columns of one cycle's files into a `RawCycle`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.formats import open_sources
from multiverse.data.formats.source import Source
from multiverse.data.named_variables import read_named_variable
from multiverse.data.preparation.background import read_background
from multiverse.data.preparation.booklets import mark_not_reached, read_booklet_order
from multiverse.data.preparation.cluster_positions import compute_cluster_positions
from multiverse.data.preparation.conversion import convert_to_texts, normalize_name
from multiverse.data.preparation.deletions import get_deleted_countries
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.preparation.joining import TableJoin
from multiverse.data.preparation.numeric_columns import read_id_column, read_numeric_column
from multiverse.data.preparation.reshaping import (
    ROW_INDEX_COLUMN,
    RowFilter,
    add_row_indices,
    filter_rows,
)
from multiverse.data.preparation.response_times import read_times
from multiverse.data.preparation.scoring import has_logical_scores, score_column
from multiverse.data.presets.iea_items import find_content_indicators
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.read_plan import (
    ColumnRequest,
    FilePlan,
    add_max_score,
    check_matching_columns,
    get_default_student_columns,
    get_item_column,
    plan_file,
    read_texts_with_commas,
    select_present_items,
)
from multiverse.data.reading_notices import build_reading_notices
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.data.survey.plausible_values import resolve_plausible_value_pattern
from multiverse.data.validation.problems import map_collecting_errors
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice
from multiverse.spec.schema.data import CycleSpec, FileFormatSpec


def read_raw_cycle(
    name: str,
    spec: CycleSpec,
    files: Sequence[Source],
    rows: Sequence[ItemRow],
    directory: Path,
    request: ColumnRequest,
) -> tuple[RawCycle, list[Notice]]:
    """Read the students of `files` and score the items of `rows` that occur there; also return notices."""
    row_filters = [RowFilter(column, values, is_inclusion=True) for column, values in spec.where.items()]
    row_filters += [RowFilter(column, values, is_inclusion=False) for column, values in spec.without.items()]
    join = None
    if spec.join:
        keys = spec.join.keys
        join = TableJoin(open_sources(spec.join.file, directory, spec.join, keys[0]), keys, files)
    sources = _join_and_filter(add_row_indices(files), join, row_filters)
    items = select_present_items(rows, sources)
    if rows and not items:
        raise DataError(
            f"{sources[0].name} has none of the items ({format_list(map(get_item_column, rows), 4)}). Its "
            f"columns are {format_list(sources[0].columns, 12)}."
        )
    order, unscaled_items = None, list[ItemRow]()
    if spec.booklets and spec.booklets.order is not None:
        (table, *_) = open_sources([spec.booklets.order], directory, FileFormatSpec(), "item")
        order = read_booklet_order(table, has_booklets=spec.booklets.column is not None)
        # Also read items of other domains: a response to one shows that its position was reached.
        ordered_items = dict.fromkeys(item for booklet in order.values() for part in booklet for item in part)
        scaled_names = {normalize_name(row["item"]) for row in items}
        unscaled_items = select_present_items(
            [{"item": item} for item in ordered_items if normalize_name(item) not in scaled_names], sources
        )

    indicator_columns = find_content_indicators(
        (column for source in sources for column in source.columns if spec.preset == "timss"),
        map(get_item_column, [*items, *unscaled_items]),
    )
    indicator_start = len(items) + len(unscaled_items)
    unscaled_items += [{"item": column, "scores": "0=0; 1=1"} for column in indicator_columns]

    pattern = resolve_plausible_value_pattern(request.scale, spec, sources) if request.scale else None
    observed_texts = read_texts_with_commas(files, items)
    plan_spec = spec
    if request.details and not spec.student:
        plan_spec = spec.model_copy(update={"student": get_default_student_columns(spec, sources)})
    plans = map_collecting_errors(
        lambda source: plan_file(
            source, name, plan_spec, request, pattern, items, unscaled_items, observed_texts
        ),
        sources,
    )
    check_matching_columns(plans)
    chunks_by_key, unmapped_values, logical_items = _read_chunks(plans, spec, [*items, *unscaled_items])
    problems = [problem for row_filter in row_filters for problem in row_filter.list_problems()]
    if problems:
        raise DataError(*problems)
    if not chunks_by_key:
        filter_clause = " that pass `where` and `without`" if row_filters else ""
        raise DataError(
            f"There are no students{filter_clause} in {format_list(source.name for source in sources)}."
        )

    arrays = {key: _concatenate_chunks(key, chunks_by_key.pop(key)) for key in list(chunks_by_key)}
    responses, booklet, positions = arrays.pop("responses"), arrays.pop("booklets.column", None), None
    if spec.booklets and order:
        names = [row["item"] for row in (*items, *unscaled_items)]
        mark_not_reached(
            responses[:indicator_start], names[:indicator_start], booklet, order, spec.booklets.first_omitted
        )
    if spec.booklets and spec.booklets.clusters is not None:
        positions = compute_cluster_positions(
            spec.booklets, directory, items, responses[: len(items)], booklet
        )
    variables = {name: arrays.pop(f"variable.{key}") for key, name in _list_variable_names(plans).items()}
    requested_keys = set(map(normalize_name, request.background))
    background = {name: arrays.pop(f"background.{key}") for key, name in plans[0].background.items()}
    background |= {
        name: values for name, values in variables.items() if normalize_name(name) in requested_keys
    }
    raw_cycle = RawCycle(
        name=name,
        # Drop the reference, so that a temporary input DataFrame can be garbage-collected.
        spec=spec.model_copy(update={"responses": None}),
        items=[add_max_score(row, index, plans) for index, row in enumerate(items)],
        responses=responses[: len(items)],
        country=arrays.pop("country"),
        weights=arrays.pop("weight") if spec.weight else np.ones(responses.shape[1]),
        replicate_factors=arrays.pop("replicates.columns", None),
        plausible_values=arrays.pop("scale.plausible_values", None),
        background=background,
        named_variables=variables,
        times=arrays.pop("times")[: len(items)] if spec.times else None,
        positions=positions,
        ids=arrays,
        unmapped_values=unmapped_values,
        plausible_value_pattern=pattern,
        response_indicators=dict(zip(indicator_columns, responses[indicator_start:], strict=True)),
        replicate_columns=plans[0].column_sets.get("replicates.columns", ()),
    )
    join_notices = join.list_notices(raw_cycle.location) if join else []
    return raw_cycle, build_reading_notices(raw_cycle, plans, row_filters, logical_items) + join_notices


def _list_variable_names(plans: Sequence[FilePlan]) -> dict[str, str]:
    """Return the named variables that any file has, by normalized name."""
    return {key: variable.name for plan in plans for key, variable in plan.variables.items()}


def _join_and_filter(
    files: Sequence[Source], join: TableJoin | None, row_filters: Sequence[RowFilter]
) -> list[Source]:
    """Apply `join` and the row filters.

    Filters on a response file's columns run before the join, so the joined file need not cover excluded rows.
    """
    if join is None:
        return [filter_rows(file, row_filters) for file in files]
    sources = []
    for file in files:
        before_join = [row_filter for row_filter in row_filters if file.find_column(row_filter.column)]
        after_join = [row_filter for row_filter in row_filters if not file.find_column(row_filter.column)]
        sources.append(filter_rows(join.apply_to(filter_rows(file, before_join)), after_join))
    return sources


def _read_chunks(
    plans: Sequence[FilePlan], spec: CycleSpec, items: Sequence[ItemRow]
) -> tuple[dict[str, list[Any]], dict[str, Counter[str]], set[int]]:
    """Return the array chunks by spec key, each item's counts of unmapped values, and the logical items."""
    logical_items: set[int] = set()
    chunks_by_key: dict[str, list[Any]] = defaultdict(list)
    unmapped_values: dict[str, Counter[str]] = defaultdict(Counter)
    files_by_group: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    variable_keys = list(_list_variable_names(plans))
    for file_index, plan in enumerate(plans):
        numeric_columns = [
            plan.single_columns[key]
            for key in ("weight", "replicates.indicator")
            if key in plan.single_columns
        ]
        numeric_columns += [name for names in plan.column_sets.values() for name in names]
        columns = [
            *plan.single_columns.values(),
            *numeric_columns,
            *(column for column, _ in plan.rules.values()),
        ]
        columns += [*plan.background.values(), *plan.times.values(), ROW_INDEX_COLUMN]
        columns += [
            entry.column for variable in plan.variables.values() for entry in variable.columns.values()
        ]
        for chunk in plan.source.iter_chunks(list(dict.fromkeys(columns)), set(numeric_columns)):
            if len(chunk):
                arrays = _parse_design_columns(plan, chunk)
                arrays["responses"] = _score_responses(plan, chunk, items, arrays["country"], unmapped_values)
                logical_items.update(
                    index
                    for index, (name, rule) in plan.rules.items()
                    if has_logical_scores(chunk[name], rule)
                )
                for key, name in plan.background.items():
                    arrays[f"background.{key}"] = read_background(plan.source, chunk, name, spec.missing)
                for key in variable_keys:
                    arrays[f"variable.{key}"] = read_named_variable(
                        plan.source, chunk, plan.variables.get(key), spec.missing, arrays.get("cycle")
                    )
                if spec.times:
                    arrays["times"] = read_times(plan.source, chunk, plan.times, len(items), spec)
                for key, values in arrays.items():
                    chunks_by_key[key].append(values)
                for group in _find_groups(arrays) if len(plans) > 1 else ():
                    files_by_group[group][file_index] = plan.source.name
            # Release the chunk before the next one is read.
            del chunk
    problems = [
        f"{' in cycle '.join(group)} is in {len(files)} files: {format_list(files.values())}. Its students "
        "would be pooled or counted twice (a main and a bridge sample?). Narrow `responses` to one file "
        "for each country."
        for group, files in files_by_group.items()
        if len(files) > 1
    ]
    if problems:
        raise DataError(*problems)
    return dict(chunks_by_key), dict(unmapped_values), logical_items


def _parse_design_columns(plan: FilePlan, chunk: pd.DataFrame) -> dict[str, Any]:
    """Return the chunk's ids, weights, replicate factors and plausible values, by spec key."""
    source = plan.source
    arrays: dict[str, Any] = {"row": chunk[ROW_INDEX_COLUMN].to_numpy(dtype=np.int32)}
    for key, name in plan.single_columns.items():
        if key == "country":
            arrays[key] = convert_to_texts(chunk[name])
        elif key in ("weight", "replicates.indicator"):
            arrays[key] = np.array(read_numeric_column(source, chunk, name))
        else:
            arrays[key] = read_id_column(source, chunk, name).copy()
    for key, names in plan.column_sets.items():
        is_replicate_set = key == "replicates.columns"
        block = np.empty((len(names), len(chunk)), dtype=np.float32 if is_replicate_set else np.float64)
        # Zero and out-of-range weights are handled later, when all students are validated.
        with np.errstate(all="ignore"):
            for row, name in zip(block, names, strict=True):
                row[:] = read_numeric_column(source, chunk, name)
                if is_replicate_set:
                    row /= arrays.get("weight", 1)
        arrays[key] = np.ascontiguousarray(block.T)
    return arrays


def _score_responses(
    plan: FilePlan,
    chunk: pd.DataFrame,
    items: Sequence[ItemRow],
    country: pd.Categorical,
    unmapped_values: dict[str, Counter[str]],
) -> IntArray:
    """Return int8 responses [item, student], and add values without a rule to `unmapped_values`."""
    responses = np.full((len(items), len(chunk)), NOT_ADMINISTERED, dtype=np.int8)
    for item_index, (name, rule) in plan.rules.items():
        column = chunk[name]
        selection: slice | BoolArray = slice(None)
        deleted_countries = set(map(normalize_name, get_deleted_countries(items[item_index])))
        if deleted_countries:
            selection = ~country.isin(
                [category for category in country.categories if normalize_name(category) in deleted_countries]
            )
            column = column[selection]
        responses[item_index, selection], unmapped_counts = score_column(column, rule)
        if unmapped_counts:
            unmapped_values[items[item_index]["item"]].update(unmapped_counts)
    return responses


def _find_groups(arrays: Mapping[str, Any]) -> set[tuple[str, ...]]:
    """Return the distinct (country,) or (country, cycle) keys of a chunk."""
    keys = {"country": arrays["country"]}
    if "cycle" in arrays:
        keys["cycle"] = convert_to_texts(arrays["cycle"])
    groups = pd.DataFrame(keys).dropna().drop_duplicates()
    return {(country.upper(), *cycle) for country, *cycle in groups.itertuples(index=False)}


def _concatenate_chunks(key: str, chunks: list[Any]) -> Any:
    if len(chunks) == 1:
        return chunks[0]
    if isinstance(chunks[0], pd.Categorical):
        return union_categoricals(chunks)
    if isinstance(chunks[0], pd.Series):
        return pd.concat(chunks, ignore_index=True)
    return np.concatenate(chunks, axis=1 if key in ("responses", "times") else 0)
