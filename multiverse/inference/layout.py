"""The order of a universe's estimates and deviations, and the key columns that label them in tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from multiverse.arrays import BoolArray, FloatArray
from multiverse.spec.requests import ErrorRequest, StatisticRequest

PERIOD_COLUMNS = ("cycle", "from_cycle", "to_cycle")


@dataclass(frozen=True)
class Layout:
    """The axes of `estimates[row, statistic]` and `deviations[row, statistic, deviation]` in a run.

    Attributes
    ----------
    groups : tuple of (country, cycle)
        The first rows, ordered by cycle and then by country.
    trends : tuple of (country, from cycle, to cycle)
        The remaining rows, ordered by pair of cycles and then by country.
    statistics : tuple of StatisticRequest
        The statistic axis.
    errors : ErrorRequest
        The requested errors. An error that is not requested has no deviations.
    replicate_cycles : tuple of str
        For each replicate, the cycle whose weights it perturbs.
    units : tuple of str
        The units that the linking jackknife leaves out in turn.
    sampling_df, linking_df : ndarray of shape (rows,)
        The degrees of freedom of the sampling error and of the linking error.
    contrast_df : ndarray of shape (rows,)
        Replaces `linking_df` for a difference of two countries within a cycle, in which the link between
        cycles cancels.
    fixed : tuple of (row, statistic name)
        The estimates that the reporting scale fixes by definition.
    suppressed_subgroups : tuple of (country, cycle, subgroup)
        The subgroups that are too small to report, or would disclose one that is.
    undefined_statistics : tuple of (country, cycle, subgroup, statistic name)
        The statistics whose variable too few of these students have. They are suppressed too.
    link_units : tuple of (from cycle, to cycle, units)
        The units of each link on the path between two cycles. A cycle's groups are linked from the first.

    Notes
    -----
    The deviation axis has one entry per replicate, then one per unit, and then, if
    `errors.corrected_linking`, one per unit and replicate, ordered by unit. Each is stored times the square
    root of its variance multiplier, so se and le are the root sums of squares of the first two parts. The sum
    of squares of the third part is the sampling variance contained in le^2.
    """

    groups: tuple[tuple[str, str], ...]
    trends: tuple[tuple[str, str, str], ...]
    statistics: tuple[StatisticRequest, ...]
    errors: ErrorRequest
    replicate_cycles: tuple[str, ...]
    units: tuple[str, ...]
    sampling_df: FloatArray
    linking_df: FloatArray
    contrast_df: FloatArray
    fixed: tuple[tuple[int, str], ...] = ()
    suppressed_subgroups: tuple[tuple[str, str, str], ...] = ()
    undefined_statistics: tuple[tuple[str, str, str, str], ...] = ()
    link_units: tuple[tuple[str, str, tuple[str, ...]], ...] = ()

    @cached_property
    def is_suppressed(self) -> BoolArray:
        """The mask [row, statistic] of the levels, gaps and trends that are suppressed or undefined."""
        mask, suppressed = (
            np.zeros(get_estimate_shape(self), dtype=bool),
            {*self.suppressed_subgroups, *self.undefined_statistics},
        )
        for row, (country, *cycles) in enumerate((*self.groups, *self.trends) if suppressed else ()):
            mask[row] = [
                any(
                    (country, cycle, name) in suppressed or (country, cycle, name, entry.name) in suppressed
                    for cycle in cycles
                    for name in (entry.subgroup, entry.base_subgroup)
                )
                for entry in self.statistics
            ]
        return mask


@dataclass(frozen=True)
class LayoutPanel:
    """The rows within which countries are compared. `period` is (cycle,) or (from cycle, to cycle)."""

    period: tuple[str, ...]
    rows: slice
    countries: tuple[str, ...]

    @property
    def is_trend(self) -> bool:
        return len(self.period) == 2

    def get_row_index(self, country: str) -> int:
        return self.rows.start + self.countries.index(country)


def list_panels(layout: Layout) -> tuple[LayoutPanel, ...]:
    """Return one panel per cycle, earliest first, and then one per pair of cycles."""
    layout_panels, start = [], 0
    for period, row_keys in groupby((*layout.groups, *layout.trends), key=lambda row_key: row_key[1:]):
        countries = tuple(row_key[0] for row_key in row_keys)
        layout_panels.append(LayoutPanel(period, slice(start, start + len(countries)), countries))
        start += len(countries)
    return tuple(layout_panels)


def get_estimate_shape(layout: Layout) -> tuple[int, int]:
    """Return the shape of a universe's estimates: (row count, statistic count)."""
    return len(layout.groups) + len(layout.trends), len(layout.statistics)


def list_subgroups(layout: Layout) -> list[str]:
    """Return the subgroup labels: `all`, and then any subgroups and gaps."""
    return list(dict.fromkeys(statistic.subgroup_label for statistic in layout.statistics))


def get_statistic_index(layout: Layout, name: str, subgroup: str) -> int:
    return [(entry.name, entry.subgroup_label) for entry in layout.statistics].index((name, subgroup))


def build_row_table(
    layout: Layout, columns: Mapping[str, ArrayLike], inner_keys: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Build a long table with one record per layout row and statistic, from `columns` [row, statistic].

    `inner_keys` holds arrays of a common length k that label a third axis: `columns` are then
    [row, statistic, k]. `from_cycle` and `to_cycle` are missing for a group, and `cycle` for a trend.
    """
    inner_keys = inner_keys or {}
    column_shape: tuple[int, ...] = get_estimate_shape(layout)
    if inner_keys:
        column_shape += (len(next(iter(inner_keys.values()))),)
    indices = np.indices(column_shape).reshape(len(column_shape), int(np.prod(column_shape)))
    row_indices, statistic_indices = indices[:2]

    row_keys: list[tuple[str | None, ...]] = [(*group, None, None) for group in layout.groups]
    row_keys += [(country, None, earlier, later) for country, earlier, later in layout.trends]
    table = pd.DataFrame(row_keys, columns=["country", *PERIOD_COLUMNS], dtype="str").take(row_indices)
    return table.reset_index(drop=True).assign(
        statistic=build_string_array(entry.name for entry in layout.statistics).take(statistic_indices),
        subgroup=build_string_array(entry.subgroup_label for entry in layout.statistics).take(
            statistic_indices
        ),
        **{name: values.take(indices[2]) for name, values in inner_keys.items()},
        **{name: np.broadcast_to(values, column_shape).ravel() for name, values in columns.items()},
    )


def select_group_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Select the group records of a `build_row_table`, and drop `from_cycle` and `to_cycle`."""
    return table[table["cycle"].notna()].drop(columns=["from_cycle", "to_cycle"]).reset_index(drop=True)


def select_trend_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Select the trend records of a `build_row_table`, and drop `cycle`."""
    return table[table["cycle"].isna()].drop(columns="cycle").reset_index(drop=True)


def build_string_array(values: Any) -> Any:
    """Build a pandas array that has the string dtype even if `values` is empty."""
    return pd.array(list(values), dtype="str")
