"""Loading of the `data:` section of a spec into a validated `Study`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash

from multiverse.data.adaptivity import check_adaptive_cycles, find_adaptive_reason
from multiverse.data.examples import build_example_spec
from multiverse.data.formats import open_sources
from multiverse.data.formats.source import Source
from multiverse.data.named_variables import check_declared_cycles
from multiverse.data.preparation.background import (
    build_student_details,
    build_student_ids,
    encode_background,
    list_excluded_students,
)
from multiverse.data.preparation.conversion import normalize_name, rank_ids
from multiverse.data.preparation.deletions import get_deleted_countries, read_country_names, resolve_deletions
from multiverse.data.preparation.item_selection import select_items
from multiverse.data.preparation.item_table import ItemRow, build_items, merge_item_rows
from multiverse.data.preparation.label_pooling import pool_labels
from multiverse.data.preparation.reshaping import pivot_to_wide
from multiverse.data.preparation.response_times import check_times
from multiverse.data.presets.application import (
    apply_preset,
    check_preset,
    merge_item_forms,
    recode_omitted_tasks,
)
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.presets.modes import detect_modes
from multiverse.data.presets.parameter_workbooks import add_parameter_columns, read_parameter_workbook
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.read_plan import ColumnRequest
from multiverse.data.reading import read_raw_cycle
from multiverse.data.simulation.simulator import simulate_data_spec
from multiverse.data.study import Background, Cycle, Items, Study
from multiverse.data.survey.plausible_values import build_scale_notices, check_scale, require_level_year
from multiverse.data.survey.replicates import build_replicates
from multiverse.data.survey.single_country import add_country_column, resolve_country_column
from multiverse.data.validation.connectivity import check_cycle_connectivity, check_cycle_links
from multiverse.data.validation.cycle_changes import check_missing_code_changes, check_mode_changes
from multiverse.data.validation.item_variation import (
    check_constant_items,
    select_administered_items,
    select_varying_items,
)
from multiverse.data.validation.problems import map_collecting_errors
from multiverse.data.validation.redundancy import exclude_redundant_items
from multiverse.data.validation.reversed_items import check_item_directions
from multiverse.data.validation.scores import count_scores, resolve_max_scores
from multiverse.data.validation.small_groups import find_small_groups
from multiverse.data.validation.students import check_students, normalize_countries, split_cycles
from multiverse.data.validation.weights import check_weight_variation
from multiverse.errors import DataError, format_list
from multiverse.notices import ITEMS_LEFT_OUT, NO_EFFECT, Notice
from multiverse.spec.requests import EstimationRequest
from multiverse.spec.schema.data import CycleSpec, DataSpec


def load_study(
    data: DataSpec,
    directory: Path,
    request: EstimationRequest,
    *,
    exclude_redundant: bool = False,
    estimates_items: bool = True,
    fixes_items: bool = False,
    reports_groups: bool = True,
    exports_replicates: bool = False,
) -> Study:
    """Read and validate `data`, resolving paths against `directory`. A `DataError` lists all problems.

    With `exclude_redundant`, listed items that duplicate others are not rejected, but excluded and reported
    in `Study.redundant_items`, as those of a preset are. `estimates_items` and `fixes_items` say whether any
    universe estimates, or fixes, the item parameters. If none estimates them, items need not vary and
    booklets need not overlap. `reports_groups` is false if only student scores are computed; each
    cycle then has `details`, which with `exports_replicates` hold replicates even without sampling errors.
    """
    notices: list[Notice] = []
    needs_replicates = request.errors.sampling or exports_replicates
    read_request = replace(request, errors=replace(request.errors, sampling=needs_replicates))
    raw_cycles, rows = _read_cycles(
        resolve_builtin_data(data, read_request), Path(directory), read_request, notices, not reports_groups
    )
    raw_cycles, excluded_students = exclude_students(
        raw_cycles, data.min_group_size, request, notices, reports_groups
    )
    score_counts = [count_scores(raw_cycle.responses) for raw_cycle in raw_cycles]
    problems = [problem for raw_cycle in raw_cycles for problem in check_students(raw_cycle)]
    problems += check_scale(request, raw_cycles[0]) + check_adaptive_cycles(raw_cycles)
    problems += check_declared_cycles(raw_cycles, request.background_columns)
    if estimates_items and fixes_items:
        for raw_cycle, cycle_counts in zip(raw_cycles, score_counts, strict=True):
            problems += check_constant_items(raw_cycle, cycle_counts)
    try:
        max_score_by_item = resolve_max_scores(rows, raw_cycles, score_counts)
    except DataError as error:
        problems += error.problems
    if problems:
        raise DataError(*problems)

    retained_items = map_collecting_errors(
        lambda pair: (
            select_varying_items(pair[0], pair[1], max_score_by_item, notices)
            if estimates_items
            else select_administered_items(pair[0], notices)
        ),
        zip(raw_cycles, score_counts, strict=True),
    )
    redundant_items = exclude_redundant_items(raw_cycles, retained_items, notices, exclude_redundant)
    keys = [key for key in rows if any(key in raw_indices for raw_indices in retained_items)]
    items = build_items([rows[key] for key in keys], [max_score_by_item[key] for key in keys])

    notices += [*build_scale_notices(request.scale, raw_cycles[0]), *check_times(raw_cycles)]

    def build_cycle(inputs: tuple[RawCycle, Mapping[str, int], Mapping[str, Background]]) -> Cycle:
        raw_cycle, raw_indices, background = inputs
        item_index_map = {index: raw_indices[key] for index, key in enumerate(keys) if key in raw_indices}
        cycle = convert_to_cycle(raw_cycle, item_index_map)
        cycle = replace(cycle, background=background, students=build_student_ids(raw_cycle, notices))
        notices.extend(check_cycle_connectivity(cycle, items, raw_cycle.location, estimates_items))
        notices.extend(check_item_directions(cycle, items, raw_cycle.location))
        notices.extend(check_weight_variation(cycle, raw_cycle.location))
        replicates = None
        if needs_replicates:
            names = [items.names[item] for item in cycle.items]
            replicates, replicate_notices = build_replicates(raw_cycle, cycle, names, request.seed)
            cycle = replace(cycle, replicates=replicates if request.errors.sampling else None)
            notices.extend(replicate_notices)
        if not reports_groups:
            details = build_student_details(raw_cycle, replicates if exports_replicates else None)
            cycle = replace(cycle, details=details)
        cycle = replace(cycle, adaptive_reason=find_adaptive_reason(raw_cycle.spec, cycle, items))
        return replace(cycle, fingerprint=_compute_fingerprint(cycle, items))

    cycles = map_collecting_errors(
        build_cycle,
        zip(
            raw_cycles, retained_items, encode_background(raw_cycles, request.background_columns), strict=True
        ),
    )
    if len(cycles) > 1:
        notices += check_cycle_links(cycles, items)
        notices += check_mode_changes(cycles, [detect_modes(raw_cycle) for raw_cycle in raw_cycles])
        notices += check_missing_code_changes(cycles, items)
    return Study(
        items,
        tuple(cycles),
        tuple(dict.fromkeys(notices)),
        tuple(excluded_students),
        raw_cycles[0].plausible_value_pattern,
        redundant_items=redundant_items,
    )


def resolve_builtin_data(data: DataSpec, request: EstimationRequest) -> DataSpec:
    """Replace `example` or `simulate` by a spec that holds the corresponding tables."""
    if data.example:
        return build_example_spec(replicates=request.errors.sampling)
    return simulate_data_spec(data.simulate) if data.simulate else data


def open_cycle_files(
    data: DataSpec, directory: Path
) -> tuple[dict[str, CycleSpec], dict[str, Path], dict[str, list[Source]]]:
    """Return each cycle's spec, base directory and open response files, by cycle name."""
    specs = {name: resolve_country_column(spec) for name, spec in data.resolve_cycles().items()}
    directories = {name: directory / Path(spec.folder).expanduser() for name, spec in specs.items()}
    opened = map_collecting_errors(
        lambda name: _open_response_files(specs[name], directories[name], data.cycle), specs
    )
    files = {
        name: pool_labels(
            sources, [source for others in opened if others is not sources for source in others]
        )
        for name, sources in zip(specs, opened, strict=True)
    }
    return specs, directories, files


def _read_cycles(
    data: DataSpec, directory: Path, request: EstimationRequest, notices: list[Notice], reads_details: bool
) -> tuple[list[RawCycle], dict[str, ItemRow]]:
    """Return the raw cycles, and the merged item table rows by normalized item name."""
    specs, directories, files = open_cycle_files(data, directory)
    all_files = [source for sources in files.values() for source in sources]
    item_rows: list[ItemRow] = []
    workbook = data.item_parameters
    parameters = (
        read_parameter_workbook(workbook, directory / Path(data.folder).expanduser()) if workbook else {}
    )

    @cache
    def get_countries() -> set[str]:
        countries: set[str] = set()
        for name, sources in files.items():
            spec = apply_preset(specs[name], sources, all_files)
            if spec.join and not sources[0].find_column(spec.country or ""):
                sources = open_sources(spec.join.file, directories[name], spec.join, spec.join.keys[0])
            countries |= read_country_names(sources, spec.country or "")
        return countries

    def read_cycle(name: str) -> RawCycle:
        is_first = name == next(iter(specs))
        column_request = ColumnRequest(
            data.cycle,
            request.errors.sampling,
            request.scale if is_first else None,
            request.background_columns,
            reads_details,
        )
        require_level_year(request, specs[name], name, files[name][0])
        spec = apply_preset(specs[name], files[name], all_files)
        rows, item_notices = select_items(name, spec, files[name], directories[name], column_request)
        rows = resolve_deletions(rows, get_countries)
        if workbook:
            rows = add_parameter_columns(rows, parameters, workbook.mode_shift, notices)
        raw_cycle, file_notices = read_raw_cycle(
            name,
            spec,
            merge_item_forms(spec, files[name], rows, notices),
            rows,
            directories[name],
            column_request,
        )
        notices.extend(recode_omitted_tasks(raw_cycle))
        item_rows.extend([*rows, *raw_cycle.items])
        notices.extend([*item_notices, *check_preset(raw_cycle, files[name]), *file_notices])
        return raw_cycle

    raw_cycles = map_collecting_errors(read_cycle, specs)
    rows = merge_item_rows(item_rows)
    notices += _report_unused_entries(rows, raw_cycles)
    if data.cycle:
        raw_cycles = split_cycles(raw_cycles[0], data.cycle, data.cycle_order)
    return normalize_countries(raw_cycles, notices), rows


def _open_response_files(spec: CycleSpec, directory: Path, cycle_column: str | None) -> list[Source]:
    sources = open_sources(spec.responses or (), directory, spec, spec.country)
    if spec.country_name is not None:
        sources = [add_country_column(source, spec.country_name) for source in sources]
    if spec.long is None:
        return sources
    country_columns = [spec.country] if spec.country else PRESETS[spec.preset or ""].country
    return [
        pivot_to_wide(source, spec.long, [*country_columns, *filter(None, [cycle_column])])
        for source in sources
    ]


def _report_unused_entries(rows: Mapping[str, ItemRow], raw_cycles: Sequence[RawCycle]) -> list[Notice]:
    """Return notices of item table entries that no cycle has: either a partial study or a typo."""
    notices = []
    present_items = {normalize_name(row["item"]) for raw_cycle in raw_cycles for row in raw_cycle.items}
    absent_items = [row["item"] for key, row in rows.items() if key not in present_items]
    if absent_items:
        notices.append(
            Notice(
                f"{len(absent_items)} item(s) of `items` have no column in the data: "
                f"{format_list(absent_items)}.",
                "info",
                ITEMS_LEFT_OUT,
                items=tuple(absent_items),
            )
        )
    deleted_countries = {name for row in rows.values() for name in get_deleted_countries(row)}
    if deleted_countries:
        countries = {
            normalize_name(name) for raw_cycle in raw_cycles for name in raw_cycle.country.categories
        }
        unknown_countries = sorted(
            name for name in deleted_countries if normalize_name(name) not in countries
        )
        if unknown_countries:
            notices.append(
                Notice(
                    f"`deleted_in` names countries that the data lack: {format_list(unknown_countries)}.",
                    "warning",
                    "If a name is misspelled, its items stay in where they should be deleted.",
                )
            )
    return notices


def exclude_students(
    raw_cycles: Sequence[RawCycle],
    min_group_size: int | None,
    request: EstimationRequest,
    notices: list[Notice],
    reports_groups: bool,
) -> tuple[list[RawCycle], list[tuple[str, str, int, str | None]]]:
    """Return the cycles without zero weights and too small groups, and the students who are excluded."""
    excluded_students = [
        student
        for raw_cycle in raw_cycles
        for student in list_excluded_students(raw_cycle, raw_cycle.weights == 0)
    ]
    raw_cycles = map_collecting_errors(lambda raw_cycle: _drop_zero_weights(raw_cycle, notices), raw_cycles)
    student_masks, size_notices = find_small_groups(raw_cycles, min_group_size, request, reports_groups)
    notices += size_notices
    retained_cycles = []
    for raw_cycle, is_excluded in zip(raw_cycles, student_masks, strict=True):
        excluded_students += list_excluded_students(raw_cycle, is_excluded)
        retained_cycles.append(raw_cycle.select_students(~is_excluded))
    return retained_cycles, excluded_students


def _drop_zero_weights(raw_cycle: RawCycle, notices: list[Notice]) -> RawCycle:
    is_zero = raw_cycle.weights == 0
    if not is_zero.any():
        return raw_cycle
    retained = raw_cycle.select_students(~is_zero)
    emptied_countries = sorted(set(raw_cycle.country.categories) - set(retained.country.categories))
    if emptied_countries:
        raise DataError(
            f"All weights of {format_list(emptied_countries)} are zero{raw_cycle.location}. Check the column "
            f"'{raw_cycle.spec.weight}', or leave the country out with `where`."
        )
    notices.append(
        Notice(
            f"{is_zero.sum():,} student(s){raw_cycle.location} have weight zero and are left out: "
            f"{format_list(raw_cycle.format_country_counts(is_zero))}.",
            "info",
            NO_EFFECT,
            groups=raw_cycle.list_groups(is_zero),
        )
    )
    return retained


def convert_to_cycle(raw_cycle: RawCycle, item_index_map: Mapping[int, int]) -> Cycle:
    """Build a `Cycle`; `item_index_map` maps an index in `Items` to the index in `raw_cycle`."""
    order = list(item_index_map.values())
    is_identity = order == list(range(len(raw_cycle.items)))

    def reorder_items(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array if is_identity else array[order])

    country = raw_cycle.country.codes.astype(np.int32)
    school = None
    if "school" in raw_cycle.ids:
        school_ranks = rank_ids(raw_cycle.ids["school"])
        is_missing = school_ranks < 0
        if is_missing.any():
            raise DataError(
                f"The school '{raw_cycle.spec.school}' is empty for {is_missing.sum():,} "
                f"student(s){raw_cycle.location}: "
                f"{format_list(raw_cycle.format_country_counts(is_missing))}. Fill it in, or remove "
                "`school`."
            )
        school = pd.factorize(country * (school_ranks.max() + 1) + school_ranks, sort=True)[0].astype(
            np.int32
        )
    plausible_values = raw_cycle.plausible_values
    if plausible_values is not None:
        plausible_values = np.nan_to_num(np.ascontiguousarray(plausible_values))
    return Cycle(
        name=raw_cycle.name,
        countries=tuple(raw_cycle.country.categories),
        country=country,
        items=np.array(list(item_index_map), dtype=int),
        responses=reorder_items(raw_cycle.responses),
        weights=raw_cycle.weights,
        school=school,
        replicates=None,
        plausible_values=plausible_values,
        fingerprint="",
        times=None if raw_cycle.times is None else reorder_items(raw_cycle.times),
        positions=None if raw_cycle.positions is None else reorder_items(raw_cycle.positions),
        rows=raw_cycle.ids["row"],
        response_indicators=raw_cycle.response_indicators,
    )


def _compute_fingerprint(cycle: Cycle, items: Items) -> str:
    design = cycle.replicates
    digest = xxhash.xxh3_128()
    metadata = (
        cycle.name,
        cycle.countries,
        sorted((name, [values[item] for item in cycle.items]) for name, values in items.columns.items()),
        items.multiple_choice is None,
        design and (design.method, design.multiplier, design.degrees_of_freedom),
        [(name, column.levels) for name, column in cycle.background.items()],
        cycle.students,
    )
    digest.update(repr(metadata).encode())
    arrays = [
        cycle.country,
        cycle.items,
        cycle.responses,
        cycle.weights,
        cycle.school,
        cycle.plausible_values,
        cycle.times,
        cycle.positions,
        *cycle.response_indicators.values(),
        *(column.codes for column in cycle.background.values()),
    ]
    for array in [*arrays, design.factors if design else None]:
        digest.update(repr(None if array is None else array.shape).encode())
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
