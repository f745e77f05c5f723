"""The section on ranks by subsets of items."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from multiverse.report.diagnostics.content import AnalysisContent, ContentBlock
from multiverse.report.figures.style import compute_rows_height, create_figure, label_rows
from multiverse.report.formatting import format_country_count, format_period_clause
from multiverse.report.palette import COLORS
from multiverse.report.sheets import ColumnFormats, TableSpec
from multiverse.statistics.builtin import format_ordinal

_EXTREME_RANK_COLUMNS: ColumnFormats = {
    "country": ("Country", "text"),
    "rank": ("All items", 0),
    "best_rank": ("Best", 0),
    "best_p": ("p of best", 3),
    "worst_rank": ("Worst", 0),
    "worst_p": ("p of worst", 3),
    "best_items": ("Best subset", "text"),
    "worst_items": ("Worst subset", "text"),
}
_LISTED_SUBSET_COLUMNS: ColumnFormats = {
    "subset": ("Subset", "text"),
    "country": ("Country", "text"),
    "mean": ("Mean score", 2),
    "rank": ("Rank", 0),
    "rank_by_all": ("All items", 0),
    "p": ("p", 3),
    "p_prespecified": ("p if chosen in advance", 3),
}


def build_subsets_content(tables: Mapping[str, pd.DataFrame]) -> AnalysisContent:
    paragraphs, blocks = [], []
    for cycle, table in tables["subset_extremes"].groupby("cycle", sort=False):
        table, period = table.sort_values("rank"), format_period_clause((str(cycle),))
        widest = table.loc[(table["worst_rank"] - table["best_rank"]).idxmax()]
        significant_count = int((table[["best_q", "worst_q"]] <= 0.05).any(axis=1).sum())
        paragraphs.append(
            f"Subsets of size {widest['size']} can put {widest['country']} anywhere from "
            f"{format_ordinal(widest['best_rank'])} to "
            f"{format_ordinal(widest['worst_rank'])}{period}, the widest range. "
            "Picking items from the data moves ranks even where the Rasch model holds. They move further "
            f"than that for {significant_count} of {format_country_count(len(table))}, "
            "at a false discovery rate of 5%."
        )
        caption = "p is the probability of so extreme a rank under the Rasch model, after the same search."
        blocks += [
            ContentBlock(f"How far a subset can move each rank{period}", _plot_rank_ranges(table)),
            ContentBlock(
                f"The most and least favourable subsets{period}",
                TableSpec(table, _EXTREME_RANK_COLUMNS),
                caption,
            ),
        ]
        subset_ranks = tables.get("subset_ranks")
        if subset_ranks is not None:
            table_spec = TableSpec(
                subset_ranks[subset_ranks["cycle"] == cycle].sort_values(["subset", "rank"]),
                _LISTED_SUBSET_COLUMNS,
            )
            blocks.append(ContentBlock(f"Ranks by the listed subsets{period}", table_spec, caption))
    return AnalysisContent("Ranks by subsets of items", paragraphs, blocks)


def _plot_rank_ranges(table: pd.DataFrame) -> Figure:
    figure = create_figure(compute_rows_height(len(table), 0.17) + 0.8)
    axes, rows = figure.add_subplot(), range(len(table))
    chance_range = table["best_by_chance"] - 0.3, table["worst_by_chance"] + 0.3
    axes.hlines(
        rows, *chance_range, color=COLORS["light-gray"], linewidth=6, label="Typical under the Rasch model"
    )
    observed_range = table["best_rank"], table["worst_rank"]
    axes.hlines(rows, *observed_range, color=COLORS["model"], linewidth=1.2, label="Best to worst subset")
    axes.plot(table["rank"], rows, "o", color=COLORS["model"], markersize=3.5, label="All items")
    label_rows(axes, table["country"].tolist())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Rank", xlim=(0.5, len(table) + 0.5))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
