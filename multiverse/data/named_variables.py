"""The background variables that `data.background` or a preset names: their columns, and their values."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from multiverse.data.formats.source import Source
from multiverse.data.preparation.background import mask_declared_missing, read_background
from multiverse.data.preparation.conversion import (
    convert_to_text,
    convert_to_texts,
    factorize_column,
    normalize_code,
    normalize_name,
)
from multiverse.data.presets.background_variables import VariableColumn, find_preset_column
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.raw_cycle import RawCycle
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.spec.schema.background import BackgroundColumn
from multiverse.spec.schema.data import CycleSpec

_ALL_ROWS = ""


@dataclass(frozen=True)
class NamedVariable:
    """A variable's `columns` in one file: by cycle name in a table of several cycles, or else one."""

    name: str
    columns: Mapping[str, VariableColumn]


def list_declared_columns(spec: CycleSpec) -> list[str]:
    """Return the columns that `data.background` names, in any cycle."""
    return [
        column.column
        for definition in spec.background.values()
        for column in _index_by_cycle(definition).values()
    ]


def resolve_named_variables(
    source: Source,
    spec: CycleSpec,
    cycle_name: str | None,
    requested_names: Sequence[str],
    *,
    include_unrequested: bool,
) -> dict[str, NamedVariable]:
    """Return the named variables of `source` by normalized name; `cycle_name` is None in a table of cycles.

    A definition in `data.background` overrides a column of that name, which overrides the preset's.
    """
    requested_keys = set(map(normalize_name, requested_names))
    declared_keys = set(map(normalize_name, spec.background))
    variables = {}
    for name, candidates in PRESETS[spec.preset].background.items() if spec.preset else ():
        if name in declared_keys or not (include_unrequested or name in requested_keys):
            continue
        column = find_preset_column(candidates, source, infer_year(source, spec, cycle_name))
        same_name_column = source.find_column(name)
        if same_name_column and (column is None or column.column != same_name_column):
            column = VariableColumn(same_name_column)
        if column:
            variables[name] = NamedVariable(name, {_ALL_ROWS: column})
        elif name in requested_keys:
            raise DataError(
                f"The preset {spec.preset} reads '{name}' from one of "
                f"{format_list(candidate.column for candidate in candidates)}, and cannot identify it in "
                f"{source.name}. Add the student file to `join`, or name the column in `data.background`."
            )
    for name, definition in spec.background.items():
        if not (include_unrequested or normalize_name(name) in requested_keys):
            continue
        columns = {
            (cycle if cycle_name is None else _ALL_ROWS): _resolve_declared_column(source, name, column)
            for cycle, column in _index_by_cycle(definition).items()
            if cycle_name is None or cycle in (_ALL_ROWS, cycle_name)
        }
        if columns:
            variables[normalize_name(name)] = NamedVariable(name, columns)
        elif definition is not None and normalize_name(name) in requested_keys:
            raise DataError(_describe_uncovered_cycle(name, str(cycle_name), definition))
    return variables


def has_variable(source: Source, spec: CycleSpec, cycle_name: str | None, name: str) -> bool:
    """Return whether `source` has the named variable or the column `name`."""
    try:
        variables = resolve_named_variables(source, spec, cycle_name, [name], include_unrequested=False)
    except DataError:
        return False
    return bool(variables or source.match_columns([name]))


def check_declared_cycles(raw_cycles: Sequence[RawCycle], requested_names: Sequence[str]) -> list[str]:
    """Return the problems of definitions that name an unknown cycle, or omit one although requested."""
    cycle_names = [raw_cycle.name for raw_cycle in raw_cycles]
    requested_keys = set(map(normalize_name, requested_names))
    problems = []
    for raw_cycle in raw_cycles:
        for name, definition in raw_cycle.spec.background.items():
            if not isinstance(definition, Mapping):
                continue
            problems += [
                f"`background.{name}` names '{cycle}', which is no cycle. {suggest_name(cycle, cycle_names)}"
                for cycle in definition
                if cycle not in cycle_names
            ]
            if raw_cycle.name not in definition and normalize_name(name) in requested_keys:
                problems.append(_describe_uncovered_cycle(name, raw_cycle.name, definition))
    return list(dict.fromkeys(problems))


def read_named_variable(
    source: Source,
    chunk: pd.DataFrame,
    variable: NamedVariable | None,
    missing: Mapping[str, Sequence[str]],
    cycles: pd.Series | None,
) -> pd.Series:
    """Return the values of `variable` in `chunk`, whose rows belong to `cycles`; all missing for None."""
    values = pd.Series(np.full(len(chunk), np.nan))
    if variable is None:
        return values
    for cycle, definition in variable.columns.items():
        column = read_background(source, chunk, definition.column, missing).rename(variable.name)
        column = _recode_values(
            mask_declared_missing(column.to_frame(), variable.name, missing)[variable.name], definition
        )
        if cycle == _ALL_ROWS or cycles is None:
            return column
        values = column.where(np.asarray(convert_to_texts(cycles) == cycle), values)
    return values


def _recode_values(column: pd.Series, definition: VariableColumn) -> pd.Series:
    if definition.max_magnitude is not None:
        # A converted file may hold a missing code as its label.
        numbers = pd.to_numeric(column, errors="coerce")
        return numbers.where(numbers.abs() < definition.max_magnitude)
    if not definition.levels:
        return column
    value_indices, values = factorize_column(column)
    levels = [
        definition.levels.get(normalize_code(value))
        or (definition.parse_label(convert_to_text(value)) if definition.parse_label else None)
        for value in values
    ]
    return pd.Series(np.array([*levels, None], dtype=object)[value_indices], dtype=object)


def _index_by_cycle(
    definition: BackgroundColumn | Mapping[str, BackgroundColumn] | None,
) -> Mapping[str, BackgroundColumn]:
    return {_ALL_ROWS: definition} if isinstance(definition, BackgroundColumn) else definition or {}


def _resolve_declared_column(source: Source, name: str, declared: BackgroundColumn) -> VariableColumn:
    (column,) = source.require_columns([(declared.column, f"background.{name}")])
    levels = {normalize_code(value): level for value, level in (declared.levels or {}).items()}
    return VariableColumn(column, levels)


def _describe_uncovered_cycle(name: str, cycle_name: str, declared_cycles: Collection[str]) -> str:
    return (
        f"`background.{name}` has a column for {format_list(declared_cycles)}, but none for the cycle "
        f"'{cycle_name}'. `by`, `statistics` and the options in `choices` need it in every cycle."
    )


def infer_year(source: Source, spec: CycleSpec, cycle_name: str | None) -> str | None:
    """Return the year that the official file name, the cycle name or any other file name states."""
    years = re.findall(r"(?<!\d)20\d\d(?!\d)", f"{cycle_name} {source.name}")
    return PRESETS[spec.preset or ""].parse_cycle_year(source.name) or next(iter(years), None)
