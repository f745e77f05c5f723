"""Figures with a row for each country: the league table, ranks, pairs and shares of variance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from multiverse.arrays import FloatArray
from multiverse.report.figures.style import (
    compute_rows_height,
    create_figure,
    format_panel_title,
    get_label_font_size,
    label_rows,
    truncate_labels,
)
from multiverse.report.findings.official import describe_panel_agreement
from multiverse.report.findings.precision import (
    IMPRECISE_RANK_LEGEND,
    IMPRECISE_RANK_MARKER,
    compute_precise_ranks,
)
from multiverse.report.formatting import format_percent, join_names
from multiverse.report.limitations import describe_separate_trend_links
from multiverse.report.palette import COLORS
from multiverse.report.panels import Panel, PanelCollection, get_variance_shares, pivot_columns

_RANK_COLORMAP = LinearSegmentedColormap.from_list(
    "ranks",
    [
        (0, COLORS["share-min"]),
        (0.1, COLORS["up-soft"]),
        (0.4, COLORS["above"]),
        (1, COLORS["share-max"]),
    ],
)
_SHARE_COLORMAP = LinearSegmentedColormap.from_list("shares", ["white", COLORS["up-soft"]])
_SIGN_COLORMAP = LinearSegmentedColormap.from_list(
    "signs", [COLORS[name] for name in ("mostly-below", "neutral", "mostly-above")]
)
_ERROR_BAR_STYLES: dict[str, tuple[str, float, float, Any]] = {
    "se": ("sampling", -0.1, 0.9, "solid"),
    "le": ("linking", 0.08, 1.3, (0, (1.2, 0.6))),
    "me_corrected": ("model", 0.28, 2.2, "solid"),
}
"""For each error column: (name, vertical offset within the row, line width, line style)."""


def plot_league(panels: PanelCollection, panel: Panel) -> Figure:
    """Plot levels or trends, with vertically offset bars for sampling, linking and model error."""
    summary, errors = _sort_by_rank(panel), panels.results.layout.errors
    is_computed = {"se": errors.sampling, "le": errors.linking, "me_corrected": len(panels.universes) > 1}
    rank_labels, rank_note = ([], "") if panel.is_trend else _format_rank_ranges(panel)
    notes = [
        *(
            f"No {_ERROR_BAR_STYLES[key][0]} error was computed."
            for key in _ERROR_BAR_STYLES
            if not is_computed[key]
        ),
        *(
            f"The {_ERROR_BAR_STYLES[key][0]} error is unknown "
            f"for {join_names(summary.index[summary[key].isna()])}."
            for key in _ERROR_BAR_STYLES
            if is_computed[key] and summary[key].isna().any()
        ),
        "The model error leaves out the part of the spread that chance explains."
        if is_computed["me_corrected"] and (errors.sampling or errors.linking)
        else "",
        describe_lower_bounds(summary),
        rank_note,
        panels.describe_suppression(panel.key),
        describe_panel_agreement(panels, panel),
        "The value is fixed by definition." if "fixed" in summary and summary["fixed"].any() else "",
        describe_separate_trend_links(panels.results) if panel.is_trend else "",
    ]
    figure = create_figure(compute_rows_height(len(summary), 0.26) + 1, *notes)
    axes, positions = figure.subplots(), np.arange(len(summary))
    line_scale = 1 if len(summary) <= 40 else 0.6
    widths = summary["maximum"] - summary["minimum"]
    axes.barh(
        positions, widths, 0.8, summary["minimum"], color=COLORS["range"], label="Lowest to highest universe"
    )
    for key, (name, offset, width, style) in _ERROR_BAR_STYLES.items():
        if is_computed[key]:
            low, high = summary["estimate"] - summary[key], summary["estimate"] + summary[key]
            axes.hlines(
                positions + offset,
                low,
                high,
                COLORS[name],
                style,
                label=f"± {name} error",
                linewidth=line_scale * width,
            )
    axes.vlines(summary["estimate"], positions - 0.4, positions + 0.4, COLORS["text"], linewidth=0.5)
    axes.plot([], [], "|", color=COLORS["text"], label="Weighted mean")
    marker_style: dict[str, Any] = {
        "markersize": 2.8 * line_scale,
        "markerfacecolor": "white",
        "markeredgewidth": 0.6,
    }
    axes.plot(
        summary["reference"],
        positions - 0.28,
        "D",
        color=COLORS["text"],
        label="Reference universe",
        **marker_style,
    )
    if summary["official"].notna().any():
        official_style: dict[str, Any] = marker_style | {
            "markersize": 4 * line_scale,
            "markerfacecolor": "none",
            "markeredgewidth": 1,
        }
        axes.plot(
            summary["official"], positions, "o", color=COLORS["official"], label="Official", **official_style
        )
    if panel.is_trend:
        axes.axvline(0, color=COLORS["muted"], linewidth=0.6)
        _annotate_right_margin(axes, "Rising", [format_percent(share) for share in summary["share_rising"]])
    else:
        _annotate_right_margin(axes, "Ranks", rank_labels)
    axes.use_sticky_edges = False
    axes.grid(axis="x")
    axes.set_xlabel(format_panel_title(panel))
    axes.spines["left"].set_visible(False)
    label_rows(axes, summary.index.tolist())
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def plot_ranks(panels: PanelCollection, panel: Panel) -> Figure:
    names, country_count = _sort_by_rank(panel).index.tolist(), len(panel.countries)
    rows = panels.select_rows("ranks", panel.key)
    share = pivot_columns(rows, ("country", names), ("rank", range(1, country_count + 1)), ["share"])["share"]
    figure = create_figure(
        max(compute_rows_height(country_count, 0.18), 1.6) + 0.6, panels.describe_suppression(panel.key)
    )
    axes = _draw_heatmap(
        figure, names, np.where(share > 0, share, np.nan), _RANK_COLORMAP, "Weighted share of universes", 1
    )
    axes.xaxis.set_major_locator(MaxNLocator(14, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set_xlabel(f"Rank: {format_panel_title(panel).lower()[0]}{format_panel_title(panel)[1:]}")
    return figure


def plot_pairs(panels: PanelCollection, panel: Panel) -> Figure:
    names, country_count = _sort_by_rank(panel).index.tolist(), len(panel.countries)
    rows = panels.select_rows("pairs", panel.key)
    above, below = pivot_columns(
        rows, ("country", names), ("other", names), ["share_above", "share_below"]
    ).values()
    ranks = panel.ranks[panel.countries.get_indexer(names)]
    is_always_above = np.array([(country_ranks < ranks).all(axis=1) for country_ranks in ranks])
    # A tie counts half to each side. Values outside [0, 1] map to the colormap's extremes.
    color_values = np.select(
        [is_always_above, is_always_above.T], [2, -1], np.clip((1 + above - below) / 2, 0, 1)
    )
    figure = create_figure(
        np.clip(compute_rows_height(country_count, 0.18), 1.6, 6.2)
        + 0.6
        + 0.065 * max(map(len, truncate_labels(names))),
        f"{format_panel_title(panel)}. The darkest cells are "
        "above (green) or below (brown) in every universe.",
        panels.describe_suppression(panel.key),
    )
    colormap = _SIGN_COLORMAP.with_extremes(under=COLORS["below"], over=COLORS["above"])
    axes = _draw_heatmap(
        figure, names, color_values, colormap, "Weighted share of universes\nwith the row above the column"
    )
    fontsize = get_label_font_size(country_count) if country_count <= 60 else 4.5
    axes.set_xticks(range(country_count), truncate_labels(names), rotation=90, fontsize=fontsize)
    axes.tick_params(axis="y", labelsize=fontsize)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    return figure


def plot_sensitivity(panels: PanelCollection, panel: Panel) -> Figure:
    measure, table = get_variance_shares(panels, panel.key)
    errors = panel.summary["me"].sort_values(ascending=False, kind="stable")
    table = table.loc[errors.index, table.mean().sort_values(ascending=False).index]
    notes = panels.select_rows("sensitivity", panel.key).groupby("choice")["note"].first()
    figure = create_figure(
        compute_rows_height(len(table), 0.18) + 0.6,
        f"{format_panel_title(panel)}.",
        "Main effects, from a sample of the grid."
        if measure == "main_effect"
        else "Total effects, which need not sum to 100%.",
        *(f"No share for {choice} ({notes[choice]})." for choice in table.columns[table.isna().all()]),
        panels.describe_suppression(panel.key),
    )
    axes = _draw_heatmap(figure, table.index.tolist(), table.to_numpy(), _SHARE_COLORMAP, None)
    for (row, column), share in np.ndenumerate(table.to_numpy()):
        placeholder = "untested" if notes.get(table.columns[column], "").startswith("untested") else "unknown"
        text = placeholder if np.isnan(share) else format_percent(share)
        axes.text(column, row, text, ha="center", va="center", fontsize=get_label_font_size(len(table)) - 1)
    axes.set_xticks(range(table.shape[1]), table.columns, rotation=30 * (table.shape[1] > 6), fontsize=8)
    axes.xaxis.tick_top()
    axes.tick_params(length=0)
    _annotate_right_margin(axes, "Model\nerror", [f"{error:.1f}" for error in errors])
    return figure


def describe_lower_bounds(summary: pd.DataFrame) -> str:
    countries = summary.index[summary["lower_bound"]].unique()
    country_clause = "" if summary["lower_bound"].all() else f" for {join_names(countries)}"
    return f"The sampling error is a lower bound{country_clause}." if len(countries) else ""


def _format_rank_ranges(panel: Panel) -> tuple[list[str], str]:
    """Return the rank ranges in rank order, and a note on those that rest on imprecise estimates."""
    precise_ranks = compute_precise_ranks(panel)
    all_ranks = _sort_by_rank(panel)[precise_ranks.columns].astype(int)
    labels, precise_labels = [], []
    for country in all_ranks.index:
        all_range, precise_range = (
            "\N{EN DASH}".join(map(str, dict.fromkeys(ranks.loc[country])))
            for ranks in (all_ranks, precise_ranks)
        )
        if all_range == precise_range:
            labels.append(all_range)
        else:
            labels.append(all_range + IMPRECISE_RANK_MARKER)
            precise_labels.append(f"{country} {precise_range}")
    note = f"{IMPRECISE_RANK_LEGEND} Without them: {'; '.join(precise_labels)}." if precise_labels else ""
    return labels, note


def _sort_by_rank(panel: Panel) -> pd.DataFrame:
    return panel.summary.sort_values("rank", kind="stable")


def _annotate_right_margin(axes: Axes, heading: str, texts: list[str]) -> None:
    placement: dict[str, Any] = {
        "xycoords": ("axes fraction", "data"),
        "xytext": (34, 0),
        "textcoords": "offset points",
        "ha": "right",
    }
    for row, text in enumerate(texts):
        axes.annotate(text, (1, row), va="center", fontsize=get_label_font_size(len(texts)), **placement)
    axes.annotate(heading, (1, 1), (34, 3), "axes fraction", "offset points", ha="right", va="bottom")


def _draw_heatmap(
    figure: Figure,
    names: list[str],
    values: FloatArray,
    colormap: Colormap,
    colorbar_label: str | None,
    first_column: int = 0,
) -> Axes:
    """Draw `values` [country, column] in the range 0 to 1, with columns numbered from `first_column`."""
    axes = figure.subplots()
    x_edges, y_edges = np.arange(values.shape[1] + 1) + first_column - 0.5, np.arange(len(names) + 1) - 0.5
    mesh = axes.pcolormesh(
        x_edges, y_edges, values, cmap=colormap, vmin=0, vmax=1, edgecolors="white", linewidth=0.3
    )
    if colorbar_label:
        colorbar = figure.colorbar(
            mesh, ax=axes, label=colorbar_label, format=PercentFormatter(1), aspect=35, shrink=0.8, pad=0.02
        )
        colorbar.ax.spines["outline"].set_visible(False)
    axes.spines[:].set_visible(False)
    label_rows(axes, names)
    return axes
