"""The table `official`: statistics of the plausible values, with sampling and imputation variance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.study import Cycle
from multiverse.errors import format_list
from multiverse.inference.layout import Layout, build_row_table
from multiverse.notices import Notice, format_group_names
from multiverse.spec.requests import WHOLE_GROUP, AssociationRequest, ErrorRequest, StatisticRequest
from multiverse.spec.schema.official import LinkErrorSpec
from multiverse.statistics.weighted_values import WeightedValues
lazy from multiverse.data.official_sample import OfficialSample


def build_official_table(
    sample: OfficialSample, link_errors: Sequence[LinkErrorSpec]
) -> tuple[pd.DataFrame, list[Notice]]:
    """Build `estimate`, `se` and `le` of every group and trend of `sample`, and notices on missing errors.

    The samples of two cycles are independent, so the variance of a trend is the sum of theirs.
    """
    moments = {
        (country, cycle.name): _estimate_group(sample, cycle, np.flatnonzero(cycle.country == index))
        for cycle in sample.cycles
        for index, country in enumerate(cycle.countries)
    }
    trend_moments = {
        (country, earlier.name, later.name): moments[country, later.name]
        + moments[country, earlier.name] * [[-1], [1]]
        for earlier, later in combinations(sample.cycles, 2)
        for country in earlier.countries
        if country in later.countries
    }
    estimates, variances = np.stack([*moments.values(), *trend_moments.values()], axis=1)

    errors_by_pair = {frozenset((entry.from_cycle, entry.to_cycle)): entry.le for entry in link_errors}
    row_errors = [errors_by_pair.get(frozenset(key[1:]), np.nan) for key in (*moments, *trend_moments)]
    has_link_error = np.array([_is_shifted_by_link(statistic) for statistic in sample.statistics])
    columns = {
        "estimate": estimates,
        "se": np.sqrt(variances),
        "le": np.where(has_link_error, np.array(row_errors)[:, None], np.nan),
    }
    layout = _build_layout(tuple(moments), tuple(trend_moments), sample.statistics)
    is_suppressed = replace(
        layout,
        suppressed_subgroups=sample.suppressed_subgroups,
        undefined_statistics=sample.undefined_statistics,
    ).is_suppressed
    columns = {name: np.where(is_suppressed, np.nan, values) for name, values in columns.items()}
    unlinked_pairs = [key[1:] for key in trend_moments if frozenset(key[1:]) not in errors_by_pair]
    return build_row_table(layout, columns), _list_error_notices(sample, unlinked_pairs)


def build_empty_official_table() -> pd.DataFrame:
    return build_row_table(_build_layout((), (), ()), dict.fromkeys(("estimate", "se", "le"), np.nan))


def combine_plausible_values(values: FloatArray, multiplier: float, uses_first_value: bool) -> FloatArray:
    """Return the estimate and its variance [2, ...] from `values[weight, plausible value, ...]`.

    The first weight is the final one, and the others are replicates. With M values, the variance is
    U + (1 + 1 / M) B (Rubin, 1987). U is the replicate variance, averaged over all values or, if
    `uses_first_value`, that of the first. B is the variance between the M estimates, and 0 if M is 1.
    """
    estimates, value_count = values[0], values.shape[1]
    sampling_variances = multiplier * ((values[1:] - estimates) ** 2).sum(axis=0)
    variance = sampling_variances[0] if uses_first_value else sampling_variances.mean(axis=0)
    if value_count > 1:
        variance = variance + (1 + 1 / value_count) * estimates.var(axis=0, ddof=1)
    return np.stack([estimates.mean(axis=0), variance])


def _estimate_group(sample: OfficialSample, cycle: Cycle, students: IntArray) -> FloatArray:
    """Return the estimates and variances [2, statistic] of one group's `students`."""
    replicates, plausible_values = cycle.replicates, cycle.plausible_values
    assert replicates is not None and plausible_values is not None
    associations = AssociationRequest.from_statistics(sample.statistics)

    @cache
    def build_distribution(subgroup: str) -> WeightedValues:
        members = students
        if subgroup != WHOLE_GROUP:
            subgroups = cycle.background[str(sample.subgroup_column)]
            members = students[subgroups.codes[students] == subgroups.levels.index(subgroup)]
        if len(members):
            factors = np.column_stack([np.ones(len(members), np.float32), replicates.factors[members]])
            weights = factors * cycle.weights[members, None]
        else:
            # A placeholder of weight 0 gives NaN for every statistic.
            members, weights = students[:1], np.zeros((1, 1 + replicates.factors.shape[1]))
        regressors = {
            column: cycle.get_numeric_variable(column)[members] for column in associations.regressors
        }
        schools = cycle.school[members] if associations.needs_schools and cycle.school is not None else None
        return WeightedValues(plausible_values[members], weights, regressors, schools)

    values = np.stack([entry.compute_estimate(build_distribution) for entry in sample.statistics], axis=-1)
    return combine_plausible_values(values, replicates.multiplier, cycle.name in sample.first_value_cycles)


def _is_shifted_by_link(statistic: StatisticRequest) -> bool:
    """Return whether a published link error, the error of a shift of the scale, is that of `statistic`."""
    return statistic.definition.equivariance == "location" and statistic.base_subgroup is None


def _build_layout(
    groups: tuple[tuple[str, str], ...],
    trends: tuple[tuple[str, str, str], ...],
    statistics: tuple[StatisticRequest, ...],
) -> Layout:
    """Build a layout without deviations, for its key columns."""
    no_df = np.zeros(len(groups) + len(trends))
    return Layout(groups, trends, statistics, ErrorRequest(False, False), (), (), no_df, no_df, no_df)


def _list_error_notices(sample: OfficialSample, unlinked_pairs: Sequence[tuple[str, ...]]) -> list[Notice]:
    notices = [
        Notice(
            f"'{sample.patterns[cycle.name]}' matches one column, so the official standard errors contain no "
            "imputation variance.",
            "warning",
            "The official standard errors are too small.",
            groups=format_group_names(cycle.countries, cycle.name),
        )
        for cycle in sample.cycles
        if cycle.plausible_values is not None and cycle.plausible_values.shape[1] == 1
    ]
    if unlinked_pairs:
        periods = format_list(dict.fromkeys(" to ".join(pair) for pair in unlinked_pairs))
        notices.append(
            Notice(
                f"No published link error is stated for {periods}, so `le` of these official trends is "
                "empty. Take it from the study's report, and add it to `official.link_errors`.",
                "warning",
                "The standard error alone understates the uncertainty of an official trend.",
            )
        )
    return notices
