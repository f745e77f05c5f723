"""Bias and coverage with their Monte Carlo errors, and the verdicts on them.

A verdict is `pass` if the measurement is within its limits. Outside them it is `fail` if the measurement is
also over `CRITICAL_Z` Monte Carlo errors from its nominal value, and `inconclusive` otherwise: more
replications decide. A universe that gave no estimate always has the verdict `fail`.
"""

import numpy as np
import pandas as pd

from tests.null_multiverse.grid import OPTIONS
from tests.null_multiverse.replications import ESTIMAND_COLUMNS, UNIVERSE_COLUMNS

MAX_BIAS = 1.5
MIN_COVERAGE, NOMINAL_COVERAGE, MAX_COVERAGE = 92, 95, 98
# A design has thousands of correlated estimates.
CRITICAL_Z = 4
VERDICTS = pd.CategoricalDtype(["pass", "inconclusive", "fail"], ordered=True)


def _assign_verdicts(is_within_limits, is_significant, has_failed):
    verdicts = np.select(
        [has_failed, is_within_limits, is_significant], ["fail", "pass", "fail"], "inconclusive"
    )
    return pd.Categorical(verdicts, dtype=VERDICTS)


def summarize_bias(errors):
    """Return one row per universe: the `bias` and `monte_carlo_error` of its worst estimand, and `verdict`.

    `errors` concatenates results of `run_replication`. The Monte Carlo error of R replications is
    sqrt(mean(se^2) / R), which is 0 for exact data; the coverage experiment validates `se`.
    """
    table = (
        errors.assign(variance=errors["se"] ** 2, has_failed=errors["error"].isna())
        .groupby([*UNIVERSE_COLUMNS, *ESTIMAND_COLUMNS], observed=True, dropna=False)
        .agg(
            bias=("error", "mean"),
            variance=("variance", "mean"),
            replication_count=("replication", "size"),
            has_failed=("has_failed", "any"),
            message=("message", "max"),
        )
        .reset_index()
    )
    table["monte_carlo_error"] = np.sqrt(table.pop("variance") / table["replication_count"])
    table["absolute_bias"] = table["bias"].abs()
    table["verdict"] = _assign_verdicts(
        table["absolute_bias"] <= MAX_BIAS,
        table["absolute_bias"] > CRITICAL_Z * table["monte_carlo_error"],
        table["has_failed"],
    )
    sorted_table = table.sort_values(["verdict", "absolute_bias"], ascending=False)
    return sorted_table.drop_duplicates(["design", "universe"]).drop(columns="absolute_bias")


def subtract_control_errors(errors):
    """Return `errors` minus those under the true item parameters in the same sample, with their SD as `se`.

    That control variate removes most of the sampling error. It has no item parameter to estimate, so its own
    bias is negligible. The SD is pooled over countries. Without the control or replications, return `errors`.
    """
    sample_keys = ["design", "replication", *ESTIMAND_COLUMNS]
    is_control = (
        errors["dif"].str.startswith("fixed")
        & errors["trend"].isin(["original", ""])
        & (errors["item_set"] == "all")
    )
    if not is_control.any() or errors["replication"].nunique() < 2:
        return errors
    control_errors = errors[is_control].groupby(sample_keys, observed=True)["error"].first()
    paired = errors.join(control_errors.rename("control_error"), on=sample_keys)
    paired["error"] -= paired.pop("control_error")
    pool_keys = ["design", "universe", "period", "statistic"]
    paired["variance"] = paired.groupby([*pool_keys, "country"], observed=True)["error"].transform("var")
    paired["se"] = np.sqrt(paired.groupby(pool_keys, observed=True)["variance"].transform("mean"))
    return paired.drop(columns="variance")


def summarize_coverage(errors, keys=UNIVERSE_COLUMNS):
    """Return one row per value of `keys`: `coverage` (%), `monte_carlo_error`, `se_ratio`, `rmse`, `verdict`.

    Intervals are pooled over countries, periods and statistics. Those of one replication are correlated, so
    the Monte Carlo error is that between replications, and at least the binomial one. `se_ratio` is the mean
    `se` over the SD between replications, each as a root mean square over estimands. Estimates without `se`
    are left out, counted in `missing_se_count`, and make the verdict at least `inconclusive`.
    """
    keys = list(keys)
    errors = errors.assign(
        coverage=(100.0 * (errors["error"].abs() <= errors["half_width"])).where(errors["se"].notna()),
        has_failed=errors["error"].isna(),
        is_se_missing=errors["se"].isna() & errors["error"].notna(),
    )
    table = errors.groupby(keys, observed=True).agg(
        coverage=("coverage", "mean"),
        interval_count=("coverage", "count"),
        missing_se_count=("is_se_missing", "sum"),
        has_failed=("has_failed", "any"),
        message=("message", "max"),
    )
    replication_coverages = errors.groupby([*keys, "replication"], observed=True)["coverage"].mean()
    binomial_error = np.sqrt(NOMINAL_COVERAGE * (100 - NOMINAL_COVERAGE) / table["interval_count"])
    table["monte_carlo_error"] = np.maximum(replication_coverages.groupby(keys).sem(), binomial_error)

    estimand_keys = list(dict.fromkeys([*keys, "design", "universe", *ESTIMAND_COLUMNS]))
    spreads = (
        errors.groupby(estimand_keys, observed=True).agg(se=("se", "mean"), sd=("error", "std")).dropna()
    )
    mean_squares = (spreads**2).groupby(keys).mean()
    table["se_ratio"] = np.sqrt(mean_squares["se"] / mean_squares["sd"])
    table["rmse"] = np.sqrt(errors.assign(square=errors["error"] ** 2).groupby(keys)["square"].mean())
    table["verdict"] = _assign_verdicts(
        table["coverage"].between(MIN_COVERAGE, MAX_COVERAGE) & (table["missing_se_count"] == 0),
        (table["coverage"] - NOMINAL_COVERAGE).abs() > CRITICAL_Z * table["monte_carlo_error"],
        table["has_failed"],
    )
    return table.reset_index()


def stack_options(table):
    """Repeat each row for every choice that acts in its universe, with `option` as `choice=label`."""
    tables = [
        table[table[choice] != ""].assign(
            option=lambda rows, choice=choice: f"{choice}=" + rows[choice].astype(str)
        )
        for choice in OPTIONS
    ]
    return pd.concat(tables, ignore_index=True)
