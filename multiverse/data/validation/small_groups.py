"""Exclusion of the groups that have too few students to estimate a mean and an SD."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from math import ceil

import numpy as np

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_names
from multiverse.spec.requests import EstimationRequest
from multiverse.spec.schema.data import MIN_GROUP_SIZE

# The default limit is at most this share of the largest group, so a study of small groups keeps them.
_MAX_LIMIT_SHARE = 1 / 3


def find_small_groups(
    raw_cycles: Sequence[RawCycle],
    min_group_size: int | None,
    request: EstimationRequest,
    reports_groups: bool,
) -> tuple[list[BoolArray], list[Notice]]:
    """Return for each cycle the mask [student] of the groups to leave out, and the notices.

    Every group has equal weight in the reporting scale and, by default, in the calibration, so one whose
    estimates are degenerate would move all others. A group is left out if fewer than `min_group_size` of its
    students have a response. If that is None, the limit is a third of the study's largest group, but at
    most `MIN_GROUP_SIZE` and at least `request.min_reported_size`. Unless `reports_groups`, that minimum is
    waived if no group reaches it, so that single students can be scored.

    Raises `DataError` if that would remove a whole cycle, or one of the first cycle's `scale.countries`.
    """
    sizes_by_cycle = [_count_respondents(raw_cycle) for raw_cycle in raw_cycles]
    largest_size = max((size for sizes in sizes_by_cycle for size in sizes.values()), default=0)
    estimable_size = min(MIN_GROUP_SIZE, ceil(largest_size * _MAX_LIMIT_SHARE))
    is_minimum_waived = not reports_groups and largest_size < request.min_reported_size
    limit = min_group_size or max(estimable_size, 1 if is_minimum_waived else request.min_reported_size)
    retained_countries = {name for sizes in sizes_by_cycle for name, size in sizes.items() if size >= limit}

    student_masks, notices = [], []
    for raw_cycle, sizes in zip(raw_cycles, sizes_by_cycle, strict=True):
        excluded_sizes = {name: size for name, size in sizes.items() if size < limit}
        retained_sizes = {name: size for name, size in sizes.items() if limit <= size < MIN_GROUP_SIZE}
        student_masks.append(
            raw_cycle.country.isin(list(excluded_sizes))
            if excluded_sizes
            else np.zeros(len(raw_cycle.country), bool)
        )
        if excluded_sizes:
            required_countries = request.scale.countries if raw_cycle is raw_cycles[0] else ()
            _require_exclusion_allowed(raw_cycle, sizes, excluded_sizes, required_countries, limit)
            notices.append(_build_exclusion_notice(raw_cycle, excluded_sizes, retained_countries, limit))
        if retained_sizes:
            notices.append(
                Notice(
                    f"Fewer than {MIN_GROUP_SIZE} students{raw_cycle.location} are in "
                    f"{_format_sizes(retained_sizes)}, which is too few for a reliable mean and SD.",
                    "serious",
                    "Their results are unreliable, and can distort the scale and the results of "
                    "other groups.",
                    groups=format_group_names(retained_sizes, raw_cycle.name),
                )
            )
    return student_masks, notices


def find_respondents(responses: IntArray) -> BoolArray:
    """Return the mask of the students who were administered any item of `responses[item, student]`.

    The official sample has no items, and all its students count.
    """
    if not len(responses):
        return np.ones(responses.shape[1], dtype=bool)
    return (responses.max(axis=0) > NOT_ADMINISTERED) | (responses.min(axis=0) < NOT_ADMINISTERED)


def _count_respondents(raw_cycle: RawCycle) -> dict[str, int]:
    """Return the number of students with a response, by country. Countries with none are rejected later."""
    has_response, codes = find_respondents(raw_cycle.responses), raw_cycle.country.codes
    counts = np.bincount(codes[has_response & (codes >= 0)], minlength=len(raw_cycle.country.categories))
    return {
        name: count
        for name, count in zip(raw_cycle.country.categories, counts.tolist(), strict=True)
        if count
    }


def _require_exclusion_allowed(
    raw_cycle: RawCycle,
    sizes: Mapping[str, int],
    excluded_sizes: Mapping[str, int],
    required_countries: Collection[str],
    limit: int,
) -> None:
    if len(excluded_sizes) == len(sizes):
        raise DataError(
            f"Every country{raw_cycle.location} has fewer than {limit} students: {_format_sizes(sizes)}. "
            "Correct the cycle if it is mistyped, leave it out, or lower `data.min_group_size`."
        )
    required_sizes = {name: size for name, size in excluded_sizes.items() if name in required_countries}
    if required_sizes:
        raise DataError(
            f"`scale.countries` names {_format_sizes(required_sizes)}, with fewer than {limit} "
            f"students{raw_cycle.location}. Name other countries, or lower `data.min_group_size`."
        )


def _build_exclusion_notice(
    raw_cycle: RawCycle, excluded_sizes: Mapping[str, int], retained_countries: Collection[str], limit: int
) -> Notice:
    suggestions = [
        f"'{name}' for '{match}'"
        for name in excluded_sizes
        if name not in retained_countries
        for match in get_close_matches(name, sorted(retained_countries), n=1)
    ]
    question = f" Is a country mistyped: {format_list(suggestions)}?" if suggestions else ""
    return Notice(
        f"Left out{raw_cycle.location}, because fewer than {limit} students are too few to estimate a group: "
        f"{_format_sizes(excluded_sizes)}.{question} The limit is `data.min_group_size`.",
        "warning",
        "These groups have no results, and their students affect no other result.",
        groups=format_group_names(excluded_sizes, raw_cycle.name),
    )


def _format_sizes(sizes: Mapping[str, int]) -> str:
    return format_list(f"{name} ({size})" for name, size in sizes.items())
