"""The ranks that a country reaches only in universes in which its estimate is unusually imprecise."""

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray
from multiverse.inference.uncertainty import compute_error_variances
from multiverse.report.formatting import join_names
from multiverse.report.panels import Panel
from multiverse.statistics.builtin import format_ordinal

MAX_ERROR_RATIO = 2
"""An estimate is imprecise if its `se` exceeds this multiple of the country's median over universes."""
IMPRECISE_RANK_MARKER = "\N{DAGGER}"
IMPRECISE_RANK_LEGEND = (
    f"{IMPRECISE_RANK_MARKER} marks a best or worst rank that comes only from imprecise estimates, "
    f"whose sampling error is over {MAX_ERROR_RATIO} times the country's usual one."
)


def flag_imprecise_estimates(panel: Panel) -> BoolArray:
    """Return the mask [country, finished universe] of imprecise estimates; false where `se` is unknown."""
    ensemble = panel.ensemble
    chunk_variances = [
        compute_error_variances(ensemble.layout, deviations[:, :, 0]).sampling
        for _, deviations in ensemble.iter_chunks(panel.rows, slice(panel.column, panel.column + 1))
    ]
    errors = pd.DataFrame(np.sqrt(np.concatenate(chunk_variances)))
    median_errors = errors.median()
    return ((errors > MAX_ERROR_RATIO * median_errors) & (median_errors > 0)).to_numpy().T


def compute_precise_ranks(panel: Panel) -> pd.DataFrame:
    """Return each country's `rank_best` and `rank_worst` over its estimates that are not imprecise."""
    ranks = pd.DataFrame(panel.ranks.T, columns=panel.countries).mask(flag_imprecise_estimates(panel).T)
    return pd.DataFrame({"rank_best": ranks.min(), "rank_worst": ranks.max()}).astype(int)


def describe_imprecise_ranks(panel: Panel, precise_ranks: pd.DataFrame) -> str:
    """Name the countries whose best or worst rank rests on imprecise estimates; empty if there are none."""
    all_ranks = panel.summary[precise_ranks.columns].astype(int)
    added_rank_counts = (all_ranks - precise_ranks).abs().sum(axis="columns")
    countries = added_rank_counts[added_rank_counts > 0].sort_values(ascending=False, kind="stable").index
    if countries.empty:
        return ""
    all_range, precise_range = (
        " to ".join(dict.fromkeys(map(format_ordinal, ranks.loc[countries[0]])))
        for ranks in (all_ranks, precise_ranks)
    )
    text = (
        f"{countries[0]} ranks from {all_range} only through imprecise estimates, whose sampling error is "
        f"over {MAX_ERROR_RATIO} times its usual one. Without them it ranks {precise_range}."
    )
    if len(countries) > 1:
        text += f" Such estimates also widen the range of {join_names(countries[1:])}."
    return text
