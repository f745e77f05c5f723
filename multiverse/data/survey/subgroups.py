"""Subgroups defined by the levels of a background variable, and the statistics that they add."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xxhash

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.preparation.conversion import make_natural_sort_key, normalize_code
from multiverse.data.study import Background, Cycle, Study
from multiverse.data.survey.quantile_groups import add_quantile_groups
from multiverse.data.validation.small_groups import find_respondents
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.notices import Notice, format_group_name
from multiverse.spec.requests import WHOLE_GROUP, EstimationRequest
from multiverse.spec.schema.root import MAX_SUBGROUPS, BySpec

MIN_SUBGROUP_SIZE = 2
SMALL_SUBGROUP_SIZE = 30


def add_subgroups(study: Study, request: EstimationRequest, by: BySpec) -> tuple[Study, EstimationRequest]:
    """Extend `request` with each statistic for every subgroup, and then for every gap to the base subgroup.

    The returned request's `by` names a background variable of the returned study whose levels are exactly the
    subgroup names. Its `suppressed_subgroups` stay in that variable and in the population model.
    """
    if by.quantiles:
        study, quantile_column = add_quantile_groups(study, by.column, by.quantiles)
        by = by.model_copy(update={"column": quantile_column})
    values = study.cycles[0].background[by.column].levels
    names_by_value = _map_values_to_names(values, by)
    names = list(dict.fromkeys(names_by_value.values()))
    base = _resolve_base_subgroup(names, names_by_value, by)
    subgroups = [(name, None) for name in names] + [(name, base) for name in names if name != base]
    labels = {
        replace(request.statistics[0], subgroup=name, base_subgroup=other).subgroup_label
        for name, other in subgroups
    }
    if len({WHOLE_GROUP, *labels}) <= len(subgroups):
        raise DataError(
            f"`by`: a subgroup cannot be called '{WHOLE_GROUP}', or like a gap. Name them in `by.levels`."
        )

    # If values are merged or excluded, recode into a new column: the original may also be a covariate.
    column = by.column if len(names) == len(values) else f"subgroups of {by.column}"
    cycles = tuple(_recode_background(cycle, by.column, names_by_value, column) for cycle in study.cycles)
    _require_variation_within_groups(cycles, column, by)
    min_size = max(request.min_reported_size, MIN_SUBGROUP_SIZE)
    suppressed, notices = _find_suppressed_subgroups(cycles, column, min_size)
    notices += _list_size_notices(cycles, column, by, set(suppressed))
    subgroup_statistics = [
        replace(statistic, subgroup=name, base_subgroup=subtracted_subgroup)
        for name, subtracted_subgroup in subgroups
        for statistic in request.statistics
    ]
    return (
        replace(study, cycles=cycles, notices=(*study.notices, *notices)),
        replace(
            request,
            statistics=(*request.statistics, *subgroup_statistics),
            subgroup_column=column,
            suppressed_subgroups=suppressed,
        ),
    )


def _map_values_to_names(values: Sequence[str], by: BySpec) -> dict[str, str]:
    """Return the subgroup name of each reported value, in the order of the results."""
    if by.levels is None:
        return {value: value for value in values}
    values_by_code = {normalize_code(value): value for value in values}
    problems = [
        f"`by.levels` names '{value}', which '{by.column}' never holds. {suggest_name(value, values)}"
        for value in by.levels
        if normalize_code(value) not in values_by_code
    ]
    if problems:
        raise DataError(*problems)
    names_by_value = {values_by_code[normalize_code(value)]: name for value, name in by.levels.items()}
    if len(names_by_value) < len(by.levels):
        raise DataError(f"`by.levels` lists a value twice: {format_list(by.levels)}. Keep one spelling.")
    return names_by_value


def _resolve_base_subgroup(names: Sequence[str], names_by_value: Mapping[str, str], by: BySpec) -> str:
    if not 2 <= len(names) <= MAX_SUBGROUPS:
        raise DataError(
            f"`by` needs from 2 to {MAX_SUBGROUPS} subgroups, and '{by.column}' gives {len(names):,} "
            f"({format_list(names)}). Name another column, set `by.quantiles`, or pick and merge values in "
            "`by.levels`."
        )
    if by.base is None:
        return names[0] if by.levels is None else names[-1]
    names_by_code = {normalize_code(value): name for value, name in names_by_value.items()}
    base = by.base if by.base in names else names_by_code.get(normalize_code(by.base))
    if base is None:
        raise DataError(f"`by.base` is '{by.base}', which is no subgroup. {suggest_name(by.base, names)}")
    return base


def _recode_background(
    cycle: Cycle, source_column: str, names_by_value: Mapping[str, str], target_column: str
) -> Cycle:
    original = cycle.background[source_column]
    if all(names_by_value.get(value) == value for value in original.levels):
        return cycle
    levels = tuple(sorted(set(names_by_value.values()), key=make_natural_sort_key))
    codes = [
        levels.index(names_by_value[value]) if value in names_by_value else -1 for value in original.levels
    ]
    recoded = Background(levels, np.array([*codes, -1], dtype=np.int32)[original.codes], None)
    fingerprint = xxhash.xxh3_128_hexdigest(repr((cycle.fingerprint, target_column, levels, codes)).encode())
    return replace(cycle, background={**cycle.background, target_column: recoded}, fingerprint=fingerprint)


def _count_students(cycle: Cycle, column: str, student_mask: BoolArray | slice = slice(None)) -> IntArray:
    """Return the counts [country, subgroup], with those of the unassigned students in a last column."""
    subgroups = cycle.background[column]
    counts = np.zeros((len(cycle.countries), len(subgroups.levels) + 1), dtype=int)
    np.add.at(counts, (cycle.country[student_mask], subgroups.codes[student_mask]), 1)
    return counts


def _require_variation_within_groups(cycles: Sequence[Cycle], column: str, by: BySpec) -> None:
    """Raise `DataError` if no group has students in two subgroups."""
    if not any(
        (np.count_nonzero(_count_students(cycle, column)[:, :-1], axis=1) > 1).any() for cycle in cycles
    ):
        raise DataError(
            f"`by`: '{by.column}' has only one subgroup within each country and cycle, so there is no gap "
            "to estimate. Name a column that varies within countries."
        )


def _find_suppressed_subgroups(
    cycles: Sequence[Cycle], column: str, min_size: int
) -> tuple[tuple[tuple[str, str, str], ...], list[Notice]]:
    """Return each (country, cycle, subgroup) of under `min_size` respondents or its complement, and a notice.

    The notice gives no counts, since they would help to recover the suppressed values.
    """
    names = cycles[0].background[column].levels
    small: list[tuple[str, str, str]] = []
    complements: list[tuple[str, str, str]] = []
    for cycle in cycles:
        counts = _count_students(cycle, column, find_respondents(cycle.responses))
        for country, group_counts in zip(cycle.countries, counts, strict=True):
            small += [
                (country, cycle.name, names[index]) for index in np.flatnonzero(group_counts[:-1] < min_size)
            ]
            complement_index = _select_complement(group_counts, min_size)
            if complement_index is not None:
                complements.append((country, cycle.name, names[complement_index]))
    if not small:
        return (), []
    text = f"Results are suppressed for subgroups of under {min_size} students: {_format_subgroups(small)}."
    if complements:
        text += f" So are those that would disclose them by subtraction: {_format_subgroups(complements)}."
    notice = Notice(
        f"{text} Merge subgroups in `by.levels`, or lower `data.min_group_size`.",
        "warning",
        "These subgroups, their gaps and their trends are empty in these countries. The other countries are "
        "ranked among themselves.",
        groups=tuple(dict.fromkeys(format_group_name(country, cycle) for country, cycle, _ in small)),
    )
    return (*small, *complements), [notice]


def _select_complement(counts: IntArray, min_size: int) -> int | None:
    """Return the index of a further subgroup to suppress, from one group's row of `_count_students`.

    The whole group minus its reported subgroups gives the remaining students. If those include a small
    subgroup and are fewer than `min_size` in all, the smallest reportable subgroup joins them.
    """
    sizes, unassigned_count = counts[:-1], counts[-1]
    is_small = sizes < min_size
    suppressed_count = sizes[is_small].sum()
    if is_small.all() or suppressed_count == 0 or suppressed_count + unassigned_count >= min_size:
        return None
    return int(np.where(is_small, np.inf, sizes).argmin())


def _format_subgroups(subgroups: Sequence[tuple[str, str, str]]) -> str:
    groups_by_name: dict[str, list[str]] = {}
    for country, cycle, name in subgroups:
        groups_by_name.setdefault(name, []).append(format_group_name(country, cycle))
    return "; ".join(f"'{name}' in {format_list(groups)}" for name, groups in groups_by_name.items())


def _list_size_notices(
    cycles: Sequence[Cycle], column: str, by: BySpec, suppressed: Collection[tuple[str, str, str]]
) -> list[Notice]:
    """Return notices of small subgroups that are not `suppressed`, and of unassigned students."""
    small_subgroups, unassigned, affected_groups = [], [], []
    for cycle in cycles:
        subgroups = cycle.background[column]
        counts = _count_students(cycle, column)
        for country, (*sizes, unassigned_count) in zip(cycle.countries, counts.tolist(), strict=True):
            group = format_group_name(country, cycle.name)
            if unassigned_count:
                unassigned.append(
                    (unassigned_count / (unassigned_count + sum(sizes)), unassigned_count, group)
                )
            for name, size in zip(subgroups.levels, sizes, strict=True):
                if size < SMALL_SUBGROUP_SIZE and (country, cycle.name, name) not in suppressed:
                    small_subgroups.append(f"'{name}' in {group} ({size})")
                    affected_groups.append(group)
    notices = []
    if small_subgroups:
        notices.append(
            Notice(
                f"Subgroups of under {SMALL_SUBGROUP_SIZE} students have unreliable errors: "
                f"{format_list(small_subgroups)}.",
                "warning",
                "The results and gaps of these subgroups are imprecise.",
                groups=tuple(dict.fromkeys(affected_groups)),
            )
        )
    if unassigned:
        share, _, group = max(unassigned)
        notices.append(
            Notice(
                f"{sum(count for _, count, _ in unassigned):,} student(s) are in no subgroup of "
                f"'{by.column}', and count only among all students. Their share is highest in {group}, at "
                f"{share:.1%}.",
                "info",
                "The subgroups' results describe the students who have a value.",
                groups=tuple(name for _, _, name in unassigned),
            )
        )
    return notices
