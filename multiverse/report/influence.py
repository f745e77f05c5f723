"""Sentences on the units and items that move the reference estimates most."""

from collections.abc import Iterator

import pandas as pd

from multiverse.report.formatting import format_period_clause, format_signed, format_statistic, get_unit_label
from multiverse.report.panels import PanelCollection, PanelKey
from multiverse.results.store import StoredResults
from multiverse.spec.requests import WHOLE_GROUP


def has_influence(results: StoredResults) -> bool:
    """Return whether the run examined the influence of units, so that an empty table is a result."""
    is_computable = results.layout.errors.linking and results.ensemble.reference_index is not None
    return is_computable and "influence" in results.tables


def describe_largest_influence(panels: PanelCollection, key: PanelKey) -> Iterator[str]:
    """Yield a sentence on the largest effect of a unit on the statistic of `key`, in any cycle or trend.

    A second sentence gives the largest effect that one item accounts for, if that is another.
    """
    if not has_influence(panels.results):
        return
    rows = panels.results.select("influence", statistic=key.statistic, subgroup=key.subgroup)
    sizes, statistic = rows["effect"].abs(), panels.statistics[key.statistic]
    largest_indices = [*sizes.nlargest(1).index, *sizes[rows["item"].notna()].nlargest(1).index]
    for row in rows.loc[list(dict.fromkeys(largest_indices))].itertuples():
        is_trend = pd.isna(row.cycle)
        period = (row.from_cycle, row.to_cycle) if is_trend else (row.cycle,)
        subject = f"{'change in the ' * is_trend}{format_statistic(statistic)} of {row.country}"
        subject += "" if key.subgroup == WHOLE_GROUP else f" ({key.subgroup})"
        yield (
            f"In the reference universe, leaving out the unit {row.unit} moves the {subject}"
            f"{format_period_clause(period)} by {format_signed(row.effect)} {get_unit_label(statistic)}"
            + ("." if pd.isna(row.item) else f", mostly through the item {row.item}.")
        )
