"""Background variables and student ids."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
import pyarrow as pa

from multiverse.arrays import BoolArray
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import (
    convert_to_text,
    convert_to_texts,
    factorize_column,
    make_natural_sort_key,
    normalize_code,
    normalize_name,
)
from multiverse.data.preparation.numeric_columns import mask_codes, read_id_column, read_numeric_column
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import Background, Replicates, StudentDetails
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.notices import Notice


def find_background_columns(
    source: Source, patterns: Sequence[str], item_columns: Collection[str]
) -> dict[str, str]:
    """Return the matching columns of `source` by normalized name. Globs never match `item_columns`."""
    columns: dict[str, str] = {}
    problems = []
    for pattern in patterns:
        exact_match = source.find_column(pattern)
        matches = (
            [exact_match]
            if exact_match
            else [
                column
                for column in source.columns
                if _matches_pattern(column, pattern) and column not in item_columns
            ]
        )
        if not matches:
            problems.append(
                f"{source.name} has no column '{pattern}', which `by`, `statistics` or an option in "
                f"`choices` needs in every cycle. {suggest_name(pattern, source.columns)}"
            )
        columns |= {normalize_name(name): name for name in matches}
    if problems:
        raise DataError(*problems)
    return columns


def _matches_pattern(column: str, pattern: str) -> bool:
    return normalize_name(column) == normalize_name(pattern) or fnmatchcase(
        normalize_name(column), normalize_name(pattern)
    )


def mask_declared_missing(
    chunk: pd.DataFrame, name: str, missing: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """Return the single column `name`, with the codes that `missing` declares for it masked."""
    column = chunk[name]
    codes = [
        normalize_code(code)
        for pattern, codes in missing.items()
        if _matches_pattern(name, pattern)
        for code in codes
    ]
    if codes and pd.api.types.is_numeric_dtype(column):
        numbers = np.array(pd.to_numeric(codes, errors="coerce"), dtype=float)
        # The code 99.97 has a different value in float32.
        column = column.mask(
            column.isin(numbers.astype(np.float32) if column.dtype == "float32" else numbers)
        )
    elif codes:
        column = mask_codes(column, codes)
    return column.to_frame()


def read_background(
    source: Source, chunk: pd.DataFrame, name: str, missing: Mapping[str, Sequence[str]]
) -> pd.Series:
    """Return a column as numbers if all its values are numeric, and otherwise as text."""
    masked = mask_declared_missing(chunk, name, missing)
    try:
        numbers = np.array(read_numeric_column(source, masked, name))
    except DataError:
        return pd.Series(convert_to_texts(read_id_column(source, masked, name))).astype(object)
    if np.isinf(numbers).any():
        raise DataError(
            f"{source.name}: '{name}' holds infinite values ({numbers[np.isinf(numbers)][0]}). Correct them, "
            "or leave them empty."
        )
    return pd.Series(numbers)


def encode_background(
    raw_cycles: Sequence[RawCycle], requested_names: Sequence[str]
) -> list[dict[str, Background]]:
    """Encode each cycle's columns with the levels of all cycles, preferring `requested_names` as names."""
    display_names = {
        normalize_name(name): name for raw_cycle in raw_cycles[::-1] for name in raw_cycle.background
    }
    display_names |= {
        normalize_name(name): name for name in requested_names[::-1] if normalize_name(name) in display_names
    }
    columns = [
        {normalize_name(name): column for name, column in raw_cycle.background.items()}
        for raw_cycle in raw_cycles
    ]
    problems = []
    for raw_cycle, cycle_columns in zip(raw_cycles, columns, strict=True):
        absent_columns = [name for key, name in display_names.items() if key not in cycle_columns]
        if absent_columns:
            problems.append(
                f"There is no column {format_list(absent_columns)}{raw_cycle.location}, which a pattern "
                "matches in another cycle. Name only columns that every cycle has."
            )
    if problems:
        raise DataError(*problems)
    backgrounds: list[dict[str, Background]] = [{} for _ in raw_cycles]
    ends = np.cumsum([len(raw_cycle.weights) for raw_cycle in raw_cycles]).tolist()
    for key in sorted(display_names, key=make_natural_sort_key):
        pooled = _encode_column(
            pd.concat([cycle_columns[key] for cycle_columns in columns], ignore_index=True)
        )
        for background, cycle_slice in zip(
            backgrounds, map(slice, [0, *ends], ends, strict=False), strict=True
        ):
            numbers = None if pooled.numbers is None else pooled.numbers[cycle_slice]
            background[display_names[key]] = Background(pooled.levels, pooled.codes[cycle_slice], numbers)
    return backgrounds


def _encode_column(column: pd.Series) -> Background:
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(dtype=float) + 0.0  # Convert -0.0 to 0.0, so that they are one level.
        codes, values = pd.factorize(numbers, sort=True)
        levels = pa.array(values).cast(pa.string()).to_pylist()
        return Background(tuple(levels), codes.astype(np.int32), numbers)
    value_indices, values = factorize_column(column)
    levels_by_code = {
        normalize_code(text): text for text in sorted(map(convert_to_text, values), reverse=True)
    }
    index_by_code = {
        code: index
        for index, code in enumerate(sorted(filter(None, levels_by_code), key=make_natural_sort_key))
    }
    level_indices = np.array(
        [*(index_by_code.get(normalize_code(value), -1) for value in values), -1], dtype=np.int32
    )
    return Background(
        tuple(levels_by_code[code] for code in index_by_code), level_indices[value_indices], None
    )


def list_excluded_students(
    raw_cycle: RawCycle, student_mask: BoolArray
) -> list[tuple[str, str, int, str | None]]:
    """Return the entries of `Study.excluded_students`, whose ids are not validated and may be None."""
    if not student_mask.any():
        return []
    excluded = raw_cycle.select_students(student_mask)
    student_ids = _join_student_ids(excluded)
    if student_ids is None:
        student_ids = np.full(len(excluded.weights), None)
    return [
        (raw_cycle.name, country, int(row), student_id)
        for country, row, student_id in zip(excluded.country, excluded.ids["row"], student_ids, strict=True)
    ]


def build_student_details(raw_cycle: RawCycle, replicates: Replicates | None) -> StudentDetails:
    """Return the ids, and the named variables of which `raw_cycle` has at least one value."""
    schools = raw_cycle.ids.get("school")
    return StudentDetails(
        _join_student_ids(raw_cycle),
        None if schools is None else np.asarray(convert_to_texts(schools), dtype=object),
        {
            name: _encode_column(column.infer_objects())
            for name, column in raw_cycle.named_variables.items()
            if column.notna().any()
        },
        replicates,
    )


def _join_student_ids(raw_cycle: RawCycle) -> np.ndarray | None:
    """Return each student's id columns joined by `/`, or None where one is empty; None without id columns."""
    id_columns = [
        np.asarray(convert_to_texts(column), dtype=object)
        for key, column in raw_cycle.ids.items()
        if key.startswith("student[")
    ]
    if not id_columns:
        return None
    is_complete = ~pd.isna(np.array(id_columns)).any(axis=0)
    student_ids = np.full(len(is_complete), None)
    student_ids[is_complete] = list(
        map("/".join, zip(*(ids[is_complete] for ids in id_columns), strict=True))
    )
    return student_ids


def build_student_ids(raw_cycle: RawCycle, notices: list[Notice]) -> tuple[str, ...] | None:
    """Return the student ids as text. They need to be unique only within a country."""
    student_ids = _join_student_ids(raw_cycle) if raw_cycle.spec.student else None
    if student_ids is None:
        return None
    key_description = f"`student` ({format_list(raw_cycle.spec.student)})"
    is_missing = pd.isna(student_ids)
    if is_missing.any():
        raise DataError(
            f"{key_description} is empty for {is_missing.sum():,} student(s){raw_cycle.location}: "
            f"{format_list(raw_cycle.format_country_counts(is_missing))}. Fill it in, or remove `student`."
        )
    is_duplicate = pd.DataFrame({"country": raw_cycle.country, "id": student_ids}).duplicated().to_numpy()
    if is_duplicate.any():
        notices.append(
            Notice(
                f"{key_description} repeats within a country{raw_cycle.location}: "
                f"{format_list(raw_cycle.format_country_counts(is_duplicate))}. Add the columns "
                "that tell these "
                "students apart, such as the school.",
                "warning",
                "A student whose row is duplicated counts twice.",
                groups=raw_cycle.list_groups(is_duplicate),
            )
        )
    return tuple(student_ids)
