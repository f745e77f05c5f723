"""Detection of undeclared missing codes among the numbers of a background variable."""

from collections.abc import Sequence

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.data.study import Cycle
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_names

# Whole parts such as 97, 999 and 99995.
_LONG_CODES = [10**digit_count - offset for digit_count in range(2, 9) for offset in range(1, 6)]
_ALL_CODES = [7, 8, 9, *_LONG_CODES]
# The distance from the other values above which a long code is certain, in multiples of their range.
_MIN_CERTAIN_DISTANCE = 2
# The distance above which any code is suspected, in multiples of the other values' median spacing.
_MIN_SUSPECTED_DISTANCE = 1.5


def find_outlying_codes(values: FloatArray) -> FloatArray:
    """Return the distinct values such as 99 or -9997 that are far from all other `values`."""
    distinct_values = np.unique(values[~np.isnan(values)])
    is_candidate = np.isin(np.floor(np.abs(distinct_values)), _LONG_CODES)
    other_values = distinct_values[~is_candidate]
    if len(other_values) < 2:
        return distinct_values[:0]
    distances = np.maximum(distinct_values - other_values[-1], other_values[0] - distinct_values)
    return distinct_values[is_candidate & (distances > _MIN_CERTAIN_DISTANCE * np.ptp(other_values))]


def check_missing_codes(cycles: Sequence[Cycle], column: str) -> list[Notice]:
    """Raise `DataError` for outlying codes in the numeric `column`, and return notices of suspected ones."""
    problems, notices = [], []
    for cycle in cycles:
        values = cycle.get_numeric_variable(column)
        outlying_codes = find_outlying_codes(values)
        suspected_codes = _find_suspected_codes(values[~np.isin(values, outlying_codes)])
        codes = [f"{code:.10g}" for code in np.union1d(outlying_codes, suspected_codes)]
        finding = f"'{column}' holds {format_list(codes)} in the cycle '{cycle.name}'"
        remedy = f"`missing: {{{column}: [{', '.join(codes)}]}}` to `data`"
        if len(outlying_codes):
            problems.append(
                f"{finding}, far outside its other values, and a missing code would distort its slope or "
                f"quantile groups. Add {remedy}."
            )
        elif codes:
            notices.append(
                Notice(
                    f"{finding}, apart from its other values. If these are missing codes, add {remedy}.",
                    "warning",
                    "These codes count as numbers, which distorts slopes and quantile groups if they mean "
                    "no answer.",
                    groups=format_group_names(cycle.countries, cycle.name),
                )
            )
    if problems:
        raise DataError(*problems)
    return notices


def _find_suspected_codes(values: FloatArray) -> FloatArray:
    """Return the codes such as 9, 97 or -9 that a gap separates from either end of the other `values`."""
    distinct_values = np.unique(values[~np.isnan(values)])
    is_candidate = np.isin(np.abs(distinct_values), _ALL_CODES)
    other_values = distinct_values[~is_candidate]
    if len(other_values) < 2:
        return distinct_values[:0]
    min_gap = _MIN_SUSPECTED_DISTANCE * np.median(np.diff(other_values))
    suspected_codes = []
    for sign in (1, -1):
        signed_values = np.sort(sign * distinct_values)
        # The outermost other value, followed by the candidates beyond it.
        tail = signed_values[signed_values >= (sign * other_values).max()]
        is_separated = np.logical_or.accumulate(np.diff(tail) > min_gap) & (tail[1:] > 0)
        suspected_codes.append(sign * tail[1:][is_separated])
    return np.concatenate(suspected_codes)
