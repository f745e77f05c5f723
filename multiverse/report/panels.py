"""Results partitioned into panels: one statistic for all countries, in one cycle or pair of cycles."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.errors import ResultsError
from multiverse.inference import layout as result_layout
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.claims import get_default_statistic
from multiverse.inference.ensemble.ranks import compute_panel_ranks
from multiverse.report.formatting import format_period_clause, join_names
from multiverse.results.store import StoredResults
from multiverse.spec.requests import WHOLE_GROUP, StatisticRequest


class PanelKey(NamedTuple):
    """The identifier of a panel. `period` is (cycle,) or (from_cycle, to_cycle)."""

    period: tuple[str, ...]
    statistic: str
    subgroup: str = WHOLE_GROUP


@dataclass(frozen=True)
class Panel:
    """One panel, without its suppressed countries.

    `summary` is indexed by country; `rows` and `column` index `ensemble.estimates`.
    """

    key: PanelKey
    statistic: StatisticRequest
    summary: pd.DataFrame
    ensemble: Ensemble
    rows: IntArray
    column: int

    @property
    def is_trend(self) -> bool:
        return len(self.key.period) == 2

    @property
    def countries(self) -> pd.Index:
        return self.summary.index

    @cached_property
    def values(self) -> FloatArray:
        """Estimates, shape [country, finished universe]."""
        return self.ensemble.estimates[:, self.rows, self.column][self.ensemble.is_finished].T

    @cached_property
    def ranks(self) -> IntArray:
        """Ranks, shape [country, finished universe]."""
        return compute_panel_ranks(self.values)


class PanelCollection:
    """The panels of one run. Per-universe values are cached on each `Panel`, not on the collection.

    If the run has more than `max_values` estimates, trailing subgroups and then trailing statistics are
    dropped and listed in `omitted_names`. The headline statistic is never dropped.
    """

    def __init__(self, results: StoredResults, max_values: int | None = None) -> None:
        self.results = results
        layout = results.layout
        self.universes = results.universes[results.ensemble.is_finished].reset_index(drop=True)
        self.cycles = list(dict.fromkeys(cycle for _, cycle in layout.groups))
        self.countries = sorted({country for country, _ in layout.groups})
        self.bundles = results.bundles
        statistics = {entry.name: entry for entry in layout.statistics if entry.subgroup == WHOLE_GROUP}
        names = sorted(statistics, key=lambda name: name != self.headline_key.statistic)
        column_limit = len(layout.statistics)
        if max_values is not None:
            values_per_column = max(len(self.universes), 1) * result_layout.get_estimate_shape(layout)[0]
            column_limit = max(1, max_values // values_per_column)
        self.statistics = {name: entry for name, entry in statistics.items() if name in names[:column_limit]}
        all_subgroups = result_layout.list_subgroups(layout)
        self.subgroups = all_subgroups[: max(1, column_limit // len(names))]
        self.omitted_names = [*names[column_limit:], *all_subgroups[len(self.subgroups) :]]
        self._layout_panels = {panel.period: panel for panel in result_layout.list_panels(layout)}
        self._row_indices: dict[str, dict[PanelKey, IntArray]] = {}
        self._summaries: dict[PanelKey, pd.DataFrame] = {}

    @cached_property
    def panel_keys(self) -> list[PanelKey]:
        """The keys of all panels with results: cycles first, then trends."""
        return [
            key
            for key in (*self._index_table("summary"), *self._index_table("trend_summary"))
            if key.statistic in self.statistics and key.subgroup in self.subgroups and self.has_results(key)
        ]

    @cached_property
    def trend_periods(self) -> list[tuple[str, ...]]:
        """The pairs of cycles, latest end first, and then longest first."""
        periods = {trend[1:] for trend in self.results.layout.trends}
        return sorted(periods, key=lambda pair: (-self.cycles.index(pair[1]), self.cycles.index(pair[0])))

    @property
    def headline_key(self) -> PanelKey:
        """The key of the mean, or else of the first statistic, in the latest cycle."""
        return PanelKey((self.cycles[-1],), get_default_statistic(self.results.layout))

    def is_official(self, panel: Panel) -> bool:
        """Return whether `panel` is a single country's mean or SD that the plausible values fix."""
        return (
            bool(get_reporting_scale(self.results).get("plausible_values"))
            and len(panel.countries) == 1
            and panel.key.period == (self.cycles[0],)
            and panel.statistic.definition.is_scale_moment
        )

    def has_results(self, key: PanelKey) -> bool:
        """Return whether any country of the panel `key` is not suppressed."""
        return not self._get_suppression_mask(key).all()

    def list_suppressed_countries(self, key: PanelKey) -> list[str]:
        return list(compress(self._layout_panels[key.period].countries, self._get_suppression_mask(key)))

    def describe_suppression(self, key: PanelKey) -> str:
        """Return a sentence that names the suppressed countries of the panel `key`, or an empty string."""
        countries = self.list_suppressed_countries(key)
        names = join_names(countries) if self.has_results(key) else "every country"
        can_be_undefined = any(
            entry[3] == key.statistic for entry in self.results.layout.undefined_statistics
        )
        reason = (
            "where too few students have the data for it"
            if can_be_undefined
            else "to protect small subgroups"
        )
        return f"Results are suppressed for {names}, {reason}." if countries else ""

    def __getitem__(self, key: PanelKey) -> Panel:
        if not self.has_results(key):
            raise ResultsError(
                f"There is nothing to show for '{key.subgroup}'{format_period_clause(key.period)}. "
                + self.describe_suppression(key)
            )
        if key not in self._summaries:
            rows = self.select_rows("summary" if len(key.period) == 1 else "trend_summary", key)
            rows = rows.set_index("country")
            self._summaries[key] = rows.assign(lower_bound=self._flag_lower_bounds(rows.index, key.period))
        return Panel(
            key,
            self.statistics[key.statistic],
            self._summaries[key],
            self.results.ensemble,
            self._layout_panels[key.period].rows.start + np.flatnonzero(~self._get_suppression_mask(key)),
            result_layout.get_statistic_index(self.results.layout, key.statistic, key.subgroup),
        )

    def select_rows(self, table_name: str, key: PanelKey) -> pd.DataFrame:
        """Return the rows of the table `table_name` in the panel `key`, without suppressed countries."""
        rows = self.results.table(table_name).iloc[self._index_table(table_name).get(key, [])]
        suppressed_countries = self.list_suppressed_countries(key)
        return rows[~rows["country"].isin(suppressed_countries)] if suppressed_countries else rows

    def _get_suppression_mask(self, key: PanelKey) -> BoolArray:
        """Return the mask of the suppressed countries among all those of `key.period`."""
        layout = self.results.layout
        column = result_layout.get_statistic_index(layout, key.statistic, key.subgroup)
        return layout.is_suppressed[self._layout_panels[key.period].rows, column]

    def _index_table(self, table_name: str) -> dict[PanelKey, IntArray]:
        if table_name not in self._row_indices:
            table = self.results.table(table_name)
            key_columns = [*table.columns.intersection(result_layout.PERIOD_COLUMNS), "statistic", "subgroup"]
            groups = table.groupby(key_columns, dropna=False).indices
            groups_in_table_order = sorted(groups.items(), key=lambda entry: entry[1][0])
            self._row_indices[table_name] = {
                PanelKey(tuple(filter(pd.notna, period)), statistic, subgroup): row_indices
                for (*period, statistic, subgroup), row_indices in groups_in_table_order
            }
        return self._row_indices[table_name]

    def _flag_lower_bounds(self, countries: pd.Index, period: tuple[str, ...]) -> BoolArray:
        """Flag the countries whose sampling error uses half-samples of students and so ignores clustering."""
        is_lower_bound = np.zeros(len(countries), dtype=bool)
        for cycle in period if self.results.layout.errors.sampling else ():
            method = self.results.manifest.get("replicates", {}).get(cycle)
            is_lower_bound |= method == "students"
            if method == "schools" and "groups" in self.results.tables:
                groups = self.results.table("groups")
                single_school = groups[(groups["cycle"] == cycle) & (groups["schools"] == 1)]
                is_lower_bound |= countries.isin(single_school["country"])
        return is_lower_bound


def pivot_columns(
    table: pd.DataFrame, row_axis: tuple[str, object], column_axis: tuple[str, object], columns: list[str]
) -> dict[str, FloatArray]:
    """Pivot each of `columns` to a matrix, with NaN for missing entries.

    `row_axis` and `column_axis` are each (key column, labels in axis order).
    """
    indices, shape = [], []
    for key, values in (row_axis, column_axis):
        codes, labels = pd.factorize(table[key])
        index = pd.Index(values)
        indices.append(index.get_indexer(labels)[codes])
        shape.append(len(index))
    is_on_axes = (indices[0] >= 0) & (indices[1] >= 0)
    matrices = {name: np.full(shape, np.nan) for name in columns}
    for name, matrix in matrices.items():
        matrix[indices[0][is_on_axes], indices[1][is_on_axes]] = table[name].to_numpy(float, na_value=np.nan)[
            is_on_axes
        ]
    return matrices


def get_variance_shares(panels: PanelCollection, key: PanelKey) -> tuple[str, pd.DataFrame]:
    """Return the name of the measure and the variance shares, shape [country, factor].

    The measure is `share` (total effects), or `main_effect` if a sampled grid provides only main effects.
    """
    rows, countries = panels.select_rows("sensitivity", key), panels[key].countries
    measure = "main_effect" if rows["share"].isna().all() and rows["main_effect"].notna().any() else "share"
    choices = [factor.name for factor in panels.results.ensemble.factors]
    matrix = pivot_columns(rows, ("country", countries), ("choice", choices), [measure])[measure]
    return measure, pd.DataFrame(matrix, countries, choices)


def get_reporting_scale(results: StoredResults) -> dict[str, Any]:
    """Return the spec's `scale` mapping, which is empty for results without a spec."""
    return (results.manifest.get("spec") or {}).get("scale") or {}


def list_trend_methods(results: StoredResults) -> list[str]:
    """List the names of the `trend` options that were run."""
    if "trend" not in results.levels:
        return ["original"]
    return list(dict.fromkeys(level.name for level in results.levels["trend"]))
