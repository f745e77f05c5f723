"""Weighted quantile groups of a numeric background variable, within each country and cycle."""

from dataclasses import replace

import numpy as np
import xxhash

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.study import Background, Study
from multiverse.data.survey.missing_codes import check_missing_codes
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_name

# The relative deviation of a group's weight from its nominal share above which there is a notice.
_MAX_SHARE_DEVIATION = 0.25


def add_quantile_groups(study: Study, column: str, group_count: int) -> tuple[Study, str]:
    """Return `study` with a variable whose levels Q1, Q2, ... are the groups of `column`, and its name."""
    name = f"quantiles of {column}"
    levels = tuple(f"Q{number}" for number in range(1, group_count + 1))
    cycles, incomplete_groups, unequal_groups = [], [], []
    for cycle in study.cycles:
        source = cycle.background[column]
        if source.numbers is None:
            raise DataError(
                f"`by.quantiles` needs numbers, but '{column}' holds {format_list(source.levels)}. Remove "
                "`quantiles`, or declare the values that mean unknown in `data.missing`."
            )
        codes = np.full(len(cycle.weights), -1, dtype=np.int32)
        for country_index, country in enumerate(cycle.countries):
            students = np.flatnonzero((cycle.country == country_index) & ~np.isnan(source.numbers))
            if len(students) < group_count:
                continue  # These students stay unassigned, so that the country's subgroups are suppressed.
            codes[students] = assign_quantile_groups(
                source.numbers[students], cycle.weights[students], group_count
            )
            totals = np.bincount(codes[students], cycle.weights[students], group_count)
            if not totals.all():
                incomplete_groups.append(format_group_name(country, cycle.name))
            elif np.abs(totals / totals.mean() - 1).max() > _MAX_SHARE_DEVIATION:
                unequal_groups.append(format_group_name(country, cycle.name))
        fingerprint = xxhash.xxh3_128_hexdigest(repr((cycle.fingerprint, name, group_count)).encode())
        background = {**cycle.background, name: Background(levels, codes, None)}
        cycles.append(replace(cycle, background=background, fingerprint=fingerprint))
    notices = check_missing_codes(study.cycles, column)
    if incomplete_groups:
        raise DataError(
            f"`by`: '{column}' has too few distinct values for {group_count} quantile groups in "
            f"{format_list(incomplete_groups)}. Lower `quantiles`, use `levels` instead, or leave those "
            "countries out with `data.without`."
        )
    notice = Notice(
        f"The weight of a quantile group of '{column}' is over {_MAX_SHARE_DEVIATION:.0%} off its equal "
        f"share in {format_list(unequal_groups)}, since students with equal values stay together.",
        "warning",
        "These countries' subgroups and gaps are not fully comparable with the others.",
        groups=tuple(unequal_groups),
    )
    notices += [notice] if unequal_groups else []
    return replace(study, cycles=tuple(cycles), notices=(*study.notices, *notices)), name


def assign_quantile_groups(values: FloatArray, weights: FloatArray, group_count: int) -> IntArray:
    """Return each value's group from 0: floor(`group_count` * its weighted mid-rank in (0, 1)).

    Equal values share a group, so the result does not depend on the order of the rows.
    """
    value_indices = np.unique(values, return_inverse=True)[1]
    value_weights = np.bincount(value_indices, weights)
    mid_ranks = (value_weights.cumsum() - value_weights / 2) / weights.sum()
    # Rounding keeps a mid-rank on a boundary in one group, whatever the order of summation.
    groups = np.floor(np.round(group_count * mid_ranks, 9)).astype(np.int32)
    return np.minimum(groups, group_count - 1)[value_indices]
