"""The official results in the terminal: alone, and beside the universes of a run."""

from collections.abc import Iterator

import pandas as pd
from rich.console import Group, RenderableType

from multiverse.report.findings.official import describe_official_comparison
from multiverse.report.formatting import format_period_clause
from multiverse.report.panels import PanelCollection, PanelKey
from multiverse.report.terminal.layout import (
    format_numbers,
    render_list,
    render_table,
    render_text,
    render_title,
)

MAX_ABRIDGED_ROWS = 100


def render_official_table(table: pd.DataFrame, is_abridged: bool) -> Group:
    """Render the table `official` by period. If `is_abridged`, a long one shows only its first statistic."""
    sections: list[RenderableType] = []
    notices, legend = table.attrs["notices"], "se: sampling and imputation error."
    if table["le"].notna().any():
        legend += " le: the published link error."
    if is_abridged and len(table) > MAX_ABRIDGED_ROWS:
        keys = table[["statistic", "subgroup"]]
        table = table[(keys == keys.iloc[0]).all(axis="columns")]
        legend += " official.csv has all statistics and subgroups."
    has_subgroups = table["subgroup"].nunique() > 1
    for period, rows in table.groupby(["cycle", "from_cycle", "to_cycle"], dropna=False, sort=False):
        cycles = tuple(filter(pd.notna, period))
        columns = {name: rows[name] for name in ["country", "statistic", *["subgroup"] * has_subgroups]}
        columns["estimate"] = format_numbers(rows["estimate"], "+.1f" if len(cycles) == 2 else ".1f")
        columns |= {name: format_numbers(rows[name], ".2f") for name in ("se", "le")}
        sections += [
            render_title(
                f"Official {'trends' if len(cycles) == 2 else 'results'}{format_period_clause(cycles)}"
            ),
            render_table(pd.DataFrame(columns), text_columns=("country", "statistic", "subgroup")),
        ]
    return Group(*sections, render_text(legend, "dim"), *render_list("Notices", notices, len(notices)))


def render_official_comparison(panels: PanelCollection, key: PanelKey) -> Iterator[RenderableType]:
    """Render the finding on the official values of the statistic and subgroup of `key`."""
    finding = describe_official_comparison(panels, key)
    if finding:
        sentences = [finding.headline, *finding.paragraphs]
        yield from render_list("Against the official results", sentences, len(sentences))
