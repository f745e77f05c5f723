"""Loading of the students who have official plausible values. No item is read.

This is a pass of its own over the files, because the official sample can exceed the scaled one: it includes
students without a row in the response files, and it has replicates even if no sampling error is requested.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from multiverse.data.formats import open_sources
from multiverse.data.formats.source import Source
from multiverse.data.loading import convert_to_cycle, exclude_students, open_cycle_files, resolve_builtin_data
from multiverse.data.named_variables import has_variable
from multiverse.data.preparation.background import encode_background
from multiverse.data.preparation.conversion import normalize_name
from multiverse.data.preparation.deletions import read_country_names
from multiverse.data.presets.application import apply_preset, require_single_cycle
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.read_plan import ColumnRequest, get_design_columns
from multiverse.data.reading import read_raw_cycle
from multiverse.data.study import Cycle, Items, Study
from multiverse.data.survey.associations import check_associations
from multiverse.data.survey.plausible_values import (
    drop_missing_plausible_values,
    get_preset_pattern,
    require_domain_columns,
    require_level_year,
)
from multiverse.data.survey.replicates import build_replicates
from multiverse.data.survey.subgroups import add_subgroups
from multiverse.data.validation.problems import map_collecting_errors
from multiverse.data.validation.students import check_students, normalize_countries, split_cycles
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.notices import Notice
from multiverse.spec.loading import Spec
from multiverse.spec.requests import ScaleRequest, StatisticRequest
from multiverse.spec.schema.data import CycleSpec
from multiverse.spec.schema.official import OfficialSpec

_NO_ITEMS = Items((), (), np.zeros(0, int), None, np.zeros(0, int), {})

# Limits between a published metric and its plausible values, both in units of the metric's slope.
_MAX_SD_RATIO = 3
_MAX_MEDIAN_OFFSET = 3


@dataclass(frozen=True)
class OfficialSample:
    """The `cycles` that have plausible values, each with replicates and without items.

    Attributes
    ----------
    statistics : the statistics of all students, and of the subgroups and gaps.
    suppressed_subgroups : the (country, cycle, subgroup) that get no results.
    undefined_statistics : the (country, cycle, subgroup, statistic name) that lack the statistic's variable.
    subgroup_column : the background variable whose levels are the subgroups.
    patterns : the pattern of the plausible-value columns, by cycle.
    first_value_cycles : the cycles whose sampling variance comes from the first plausible value alone.
    defines_scale : whether these plausible values also define the reporting scale of the universes, or that
        scale is their published metric.
    """

    cycles: tuple[Cycle, ...]
    statistics: tuple[StatisticRequest, ...]
    suppressed_subgroups: tuple[tuple[str, str, str], ...]
    undefined_statistics: tuple[tuple[str, str, str, str], ...]
    subgroup_column: str | None
    patterns: Mapping[str, str]
    first_value_cycles: frozenset[str]
    defines_scale: bool
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class _CycleFiles:
    """The response files of one entry of `data.cycles`, and its spec before and after the preset."""

    name: str
    stated_spec: CycleSpec
    spec: CycleSpec
    directory: Path
    responses: Sequence[Source]


def load_official_sample(
    spec: Spec, groups: Collection[tuple[str, str]] | None = None
) -> OfficialSample | None:
    """Read the official sample of `spec`, or return None if no student has plausible values.

    `groups` limits it to these (country, cycle) pairs, in their spelling. Raises `DataError` for invalid
    data, and for an unknown cycle in `spec.official`.
    """
    official = spec.official
    stated_specs = spec.data.resolve_cycles().values()
    if official is None or not any(_get_pattern(spec, None, stated) for stated in stated_specs):
        return None
    notices: list[Notice] = []
    cycle_files = _open_files(spec)
    read_cycles = map_collecting_errors(lambda files: _read_students(spec, files, notices), cycle_files)
    files_by_cycle = {files.name: files for files in cycle_files}
    raw_cycles = [raw_cycle for raw_cycle, _ in filter(None, read_cycles)]
    if spec.data.cycle and raw_cycles:
        raw_cycles = split_cycles(raw_cycles[0], spec.data.cycle, spec.data.cycle_order, keep_all_values=True)
        files_by_cycle = {raw_cycle.name: cycle_files[0] for raw_cycle in raw_cycles}
    cycle_names = list(files_by_cycle)
    raw_cycles = _select_students(raw_cycles, spec, groups, notices)
    if not raw_cycles:
        return None
    _require_known_cycles(official, cycle_names, has_cycle_column=bool(spec.data.cycle))
    patterns = {raw_cycle.name: str(raw_cycle.plausible_value_pattern) for raw_cycle in raw_cycles}
    absent_cycles = [name for name in cycle_names if name not in patterns]
    if absent_cycles:
        text = f"There are no official plausible values in cycle {format_list(absent_cycles)}."
        notices.append(Notice(text, "info", "These cycles and their trends have no official results."))

    early_cycles = [name for name in patterns if _has_half_jackknife(files_by_cycle[name], name)]
    study = Study(_NO_ITEMS, _build_cycles(raw_cycles, spec, early_cycles, notices))
    request = replace(spec.request, statistics=spec.request.whole_group_statistics)
    if spec.by:
        study, request = add_subgroups(study, request, spec.by)
    study, request = check_associations(study, request)
    first_value_cycles = {"first": list(patterns), "all": [], None: early_cycles}[official.sampling_variance]
    return OfficialSample(
        cycles=study.cycles,
        statistics=request.statistics,
        suppressed_subgroups=request.suppressed_subgroups,
        undefined_statistics=request.undefined_statistics,
        subgroup_column=request.subgroup_column,
        patterns=patterns,
        first_value_cycles=frozenset(first_value_cycles),
        defines_scale=read_cycles[0] is not None and read_cycles[0][1],
        notices=(*notices, *study.notices),
    )


def _get_pattern(spec: Spec, cycle_name: str | None, cycle_spec: CycleSpec) -> str | None:
    """Return the pattern of `official`, or else of `scale`, or else of the preset. None is any cycle."""
    stated = spec.official.plausible_values if spec.official else None
    if isinstance(stated, Mapping):
        stated = next(iter(stated.values()), None) if cycle_name is None else stated.get(cycle_name)
    return stated or spec.request.scale.plausible_values or get_preset_pattern(cycle_spec)


def _list_background_columns(spec: Spec) -> tuple[str, ...]:
    subgroup_columns = [spec.by.column] if spec.by else []
    return tuple(dict.fromkeys([*subgroup_columns, *spec.request.associations.regressors]))


def _open_files(spec: Spec) -> list[_CycleFiles]:
    request = replace(spec.request, errors=replace(spec.request.errors, sampling=True))
    stated_specs, directories, files = open_cycle_files(
        resolve_builtin_data(spec.data, request), spec.directory
    )
    all_files = [source for sources in files.values() for source in sources]
    cycle_files = []
    for name, stated_spec in stated_specs.items():
        require_level_year(request, stated_spec, name, files[name][0])
        cycle_spec = apply_preset(stated_spec, files[name], all_files, is_official_sample=True)
        unused_keys = {"booklets": None, "times": None, "student": ()}
        if cycle_spec.replicates and not request.associations.needs_schools:
            unused_keys["school"] = None
        cycle_spec = cycle_spec.model_copy(update=unused_keys)
        cycle_files.append(_CycleFiles(name, stated_spec, cycle_spec, directories[name], files[name]))
    return cycle_files


def _read_students(spec: Spec, files: _CycleFiles, notices: list[Notice]) -> tuple[RawCycle, bool] | None:
    """Return the students of `files`, and whether their plausible values are those of the reporting scale."""
    cycle_spec, pattern = files.spec, _get_pattern(spec, files.name, files.spec)
    if pattern is None:
        return None
    sources = [source for source in files.responses if source.match_columns([pattern])]
    joined_tables = []
    if cycle_spec.join:
        join = cycle_spec.join
        tables = open_sources(join.file, files.directory, join, join.keys[0])
        joined_tables = [table for table in tables if table.match_columns([pattern])]
    if not sources and not joined_tables:
        return None
    value_source = (sources or joined_tables)[0]
    require_domain_columns(pattern, "official.plausible_values", cycle_spec, value_source)
    background = _list_background_columns(spec)
    request = ColumnRequest(spec.data.cycle, True, ScaleRequest(plausible_values=pattern), background)

    countries = None if sources else _find_shared_countries(files, joined_tables, request)
    if countries:
        sources, cycle_spec = joined_tables, cycle_spec.model_copy(update={"join": None})
    elif joined_tables:
        sources = list(files.responses)
    raw_cycle, file_notices = read_raw_cycle(files.name, cycle_spec, sources, (), files.directory, request)
    notices += file_notices
    require_single_cycle(raw_cycle, files.responses)
    if countries:
        names = [name for name in raw_cycle.country.categories if normalize_name(name) in countries]
        raw_cycle = raw_cycle.select_students(raw_cycle.country.isin(names))
    scale_columns = value_source.match_columns(filter(None, [spec.request.scale.plausible_values]))
    is_scale_source = not set(scale_columns).isdisjoint(value_source.match_columns([pattern]))
    return raw_cycle, is_scale_source or _is_published_metric(spec.request.scale, raw_cycle)


def _is_published_metric(scale: ScaleRequest, raw_cycle: RawCycle) -> bool:
    """Return whether the intercept and slope of `scale` suit the plausible values, as logits do not."""
    if scale.linear_map is None or raw_cycle.plausible_values is None:
        return False
    intercept, slope = scale.linear_map
    abilities = (raw_cycle.plausible_values[np.isfinite(raw_cycle.plausible_values)] - intercept) / slope
    if not abilities.size:
        return False
    # Missing codes are still among the values, and would distort moments. The quantiles span 2 normal SDs.
    lower, median, upper = np.quantile(abilities, [0.16, 0.5, 0.84])
    return bool(abs(median) < _MAX_MEDIAN_OFFSET and 1 / _MAX_SD_RATIO < (upper - lower) / 2 < _MAX_SD_RATIO)


def _find_shared_countries(files: _CycleFiles, tables: Sequence[Source], request: ColumnRequest) -> set[str]:
    """Return the response files' countries if the student `tables` can replace these files, or else none.

    They can if they have every required column, and spell the countries alike.
    """
    spec = files.spec
    patterns = [*get_design_columns(spec, request).values(), *spec.where, *spec.without]
    patterns += spec.replicates.columns if spec.replicates else ()
    if not all(table.match_columns([pattern]) for table in tables for pattern in patterns):
        return set()
    cycle_name = None if request.cycle else files.name
    if not all(
        has_variable(table, spec, cycle_name, name) for table in tables for name in request.background
    ):
        return set()
    countries = read_country_names(files.responses, spec.country or "")
    return countries if countries <= read_country_names(tables, spec.country or "") else set()


def _select_students(
    raw_cycles: Sequence[RawCycle],
    spec: Spec,
    groups: Collection[tuple[str, str]] | None,
    notices: list[Notice],
) -> list[RawCycle]:
    """Return the non-empty cycles of the students in `groups` who have a weight and plausible values."""
    raw_cycles = normalize_countries(raw_cycles, notices)
    if groups is not None:
        raw_cycles = [_select_groups(raw_cycle, groups) for raw_cycle in raw_cycles]
    raw_cycles = [drop_missing_plausible_values(raw_cycle, notices) for raw_cycle in raw_cycles]
    raw_cycles = [raw_cycle for raw_cycle in raw_cycles if len(raw_cycle.weights)]
    if not raw_cycles:
        return []
    request = replace(spec.request, scale=ScaleRequest())
    raw_cycles, _ = exclude_students(
        raw_cycles, spec.data.min_group_size, request, notices, reports_groups=True
    )
    problems = [problem for raw_cycle in raw_cycles for problem in check_students(raw_cycle)]
    if problems:
        raise DataError(*problems)
    return raw_cycles


def _select_groups(raw_cycle: RawCycle, groups: Collection[tuple[str, str]]) -> RawCycle:
    spellings = {normalize_name(country): country for country, cycle in groups if cycle == raw_cycle.name}
    country = raw_cycle.country.rename_categories(lambda name: spellings.get(normalize_name(name), name))
    return replace(raw_cycle, country=country).select_students(country.isin(list(spellings.values())))


def _require_known_cycles(official: OfficialSpec, cycle_names: Sequence[str], has_cycle_column: bool) -> None:
    names_by_key = {
        "link_errors": [name for entry in official.link_errors for name in (entry.from_cycle, entry.to_cycle)]
    }
    if isinstance(official.plausible_values, Mapping):
        if has_cycle_column:
            raise DataError("`official.plausible_values` must be one pattern, since `data.cycle` is set.")
        names_by_key["plausible_values"] = list(official.plausible_values)
    problems = [
        f"`official.{key}` names the cycle '{name}', which the data lack. {suggest_name(name, cycle_names)}"
        for key, names in names_by_key.items()
        for name in dict.fromkeys(names)
        if name not in cycle_names
    ]
    if problems:
        raise DataError(*problems)


def _has_half_jackknife(files: _CycleFiles, cycle_name: str) -> bool:
    """Return whether the preset supplies the replicates, and the cycle is one of `half_jackknife_years`."""
    if files.spec.preset is None or "replicates" in files.stated_spec.model_fields_set:
        return False
    preset = PRESETS[files.spec.preset]
    file_year = preset.parse_cycle_year(files.responses[0].name) if cycle_name == files.name else None
    return (file_year or cycle_name) in preset.half_jackknife_years


def _build_cycles(
    raw_cycles: Sequence[RawCycle], spec: Spec, half_jackknife_cycles: Collection[str], notices: list[Notice]
) -> tuple[Cycle, ...]:
    backgrounds = encode_background(raw_cycles, _list_background_columns(spec))
    cycles = []
    for raw_cycle, background in zip(raw_cycles, backgrounds, strict=True):
        design, cycle = raw_cycle.spec.replicates, convert_to_cycle(raw_cycle, {})
        if design and raw_cycle.name in half_jackknife_cycles:
            design = design.model_copy(update={"full": False})
        design_cycle = replace(raw_cycle, spec=raw_cycle.spec.model_copy(update={"replicates": design}))
        replicates, replicate_notices = build_replicates(design_cycle, cycle, (), spec.request.seed)
        notices += replicate_notices
        cycles.append(replace(cycle, replicates=replicates, background=background))
    return tuple(cycles)
