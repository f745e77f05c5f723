"""Figures on the spread over universes: the specification curve, and model error against sampling error."""

from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from multiverse.arrays import FloatArray, IntArray
from multiverse.errors import ResultsError
from multiverse.report.bundle_estimates import compute_bundle_estimates
from multiverse.report.figures.countries import describe_lower_bounds
from multiverse.report.figures.style import FIGURE_WIDTH, create_figure, format_panel_title, truncate_labels
from multiverse.report.findings.official import describe_panel_agreement
from multiverse.report.formatting import capitalize_first, format_period_clause, format_statistic
from multiverse.report.limitations import describe_separate_trend_links
from multiverse.report.palette import COLORS, SERIES_COLORS
from multiverse.report.panels import Panel, PanelCollection
from multiverse.spec.requests import WHOLE_GROUP

MAX_GRID_COLUMNS = 200
"""With more universes than this, adjacent universes are binned in the option grid."""


def plot_specification_curve(panels: PanelCollection, panel: Panel, country: str) -> Figure:
    summary_row, values = panel.summary.loc[country], panel.values[panel.countries.get_loc(country)]
    order, universe_count = np.argsort(values, kind="stable"), len(values)
    names, grid = _compute_option_grid(panels, order)
    figure = create_figure(
        2.9 + 0.125 * len(names),
        "The value is fixed by definition." if summary_row.get("fixed", False) else "",
        "Darker marks: more of the universes in that column have the option."
        if universe_count > MAX_GRID_COLUMNS
        else "",
        "The interval is unknown."
        if np.isnan(summary_row["lower"])
        else describe_lower_bounds(panel.summary.loc[[country]]),
        describe_panel_agreement(panels, panel),
        describe_separate_trend_links(panels.results) if panel.is_trend else "",
    )
    curve_axes, grid_axes = figure.subplots(2, sharex=True, height_ratios=[2, max(0.125 * len(names), 0.01)])
    if np.isfinite(summary_row["lower"]):
        curve_axes.axhspan(
            summary_row["lower"],
            summary_row["upper"],
            color=COLORS["range"],
            linewidth=0,
            label="95% interval, without model error",
        )
    curve_axes.axhline(
        summary_row["estimate"], color=COLORS["text"], linestyle=":", linewidth=0.8, label="Weighted mean"
    )
    if np.isfinite(summary_row["official"]):
        curve_axes.axhline(summary_row["official"], color=COLORS["official"], linewidth=1, label="Official")
    if panel.is_trend:
        curve_axes.axhline(0, color=COLORS["muted"], linewidth=0.6)
    positions = np.arange(1, universe_count + 1)
    curve_axes.plot(
        positions, values[order], "." if universe_count <= 400 else "-", color=COLORS["up"], markersize=3.5
    )
    is_reference = panels.universes["is_reference"].to_numpy()[order]
    marker_style = {"markersize": 4.5, "markerfacecolor": "white", "label": "Reference universe"}
    curve_axes.plot(
        positions[is_reference], values[order][is_reference], "D", color=COLORS["text"], **marker_style
    )
    if len(panels.bundles):
        _mark_bundles(curve_axes, panels, panel, country, order)
    curve_axes.set_title(f"{country}: {format_panel_title(panel)}", loc="left", fontweight="bold", wrap=False)
    curve_axes.use_sticky_edges = False
    curve_axes.tick_params(axis="x", length=0)
    if names:
        colormap = LinearSegmentedColormap.from_list("options", [COLORS["range"], COLORS["model"]])
        x_edges = np.linspace(0.5, universe_count + 0.5, grid.shape[1] + 1)
        for row in np.flatnonzero(~np.isnan(grid).all(axis=1)):
            grid_axes.pcolormesh(
                x_edges, [row - 0.33, row + 0.33], grid[[row]], cmap=colormap, vmin=0, vmax=1
            )
        grid_axes.set_ylim(len(names) - 0.5, -0.5)
    grid_axes.set_yticks(range(len(names)), truncate_labels(names, 40), fontsize=7)
    for row in np.flatnonzero(np.isnan(grid).all(axis=1)):
        grid_axes.get_yticklabels()[row].set_fontweight("bold")
        grid_axes.axhline(row, color=COLORS["border"], linewidth=0.5)
    grid_axes.tick_params(axis="y", length=0)
    grid_axes.spines["left"].set_visible(False)
    grid_axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    grid_axes.set(
        xlim=(0.5, universe_count + 0.5), xlabel="Universes, from the lowest estimate to the highest"
    )
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _mark_bundles(axes: Axes, panels: PanelCollection, panel: Panel, country: str, order: IntArray) -> None:
    """Mark each bundle with a square if its universe is on the curve, or else with a horizontal line."""
    values = compute_bundle_estimates(panels, panel)["estimate"][:, panel.countries.get_loc(country)]
    positions = pd.Index(panels.universes["universe"].iloc[order]).get_indexer(panels.bundles["universe"]) + 1
    for title, position, value, color in zip(
        panels.bundles["title"], positions, values, SERIES_COLORS, strict=False
    ):
        if position:
            axes.plot(position, value, "s", color=color, markerfacecolor="none", label=title)
        elif np.isfinite(value):
            axes.axhline(value, color=color, linestyle="--", linewidth=0.8, label=title)


def plot_errors(panels: PanelCollection, panel: Panel) -> Figure:
    """Plot corrected model error against sampling error, with one subplot per statistic."""
    if not panels.results.layout.errors.sampling or len(panels.universes) < 2:
        raise ResultsError("This figure needs sampling errors, and at least two finished universes.")
    statistic_panels = [panels[panel.key._replace(statistic=name)] for name in panels.statistics]
    column_count = min(len(statistic_panels), 4)
    summaries = pd.concat([statistic_panel.summary for statistic_panel in statistic_panels])
    unknown = summaries.index[summaries["se"].isna()].unique()
    figure = create_figure(
        ceil(len(statistic_panels) / column_count) * (min(FIGURE_WIDTH / column_count, 3.4) + 0.2),
        f"Each point is a country{'' if not panel.is_trend else ' trend'}"
        f"{format_period_clause(panel.key.period)}.",
        "" if panel.key.subgroup == WHOLE_GROUP else f"Students: {panel.key.subgroup}.",
        describe_lower_bounds(summaries),
        panels.describe_suppression(panel.key),
        f"A sampling error is unknown for {len(unknown)} of {len(panel.countries)}." if len(unknown) else "",
    )
    for index, statistic_panel in enumerate(statistic_panels):
        axes = figure.add_subplot(ceil(len(statistic_panels) / column_count), column_count, index + 1)
        axis_limit = 1.08 * np.nanmax(statistic_panel.summary[["se", "me_corrected"]].to_numpy(), initial=0.1)
        axes.axline((0, 0), slope=1, color=COLORS["light-gray"], linewidth=0.6)
        axes.scatter(
            statistic_panel.summary["se"],
            statistic_panel.summary["me_corrected"],
            12,
            COLORS["model"],
            alpha=0.75,
            linewidths=0,
        )
        axes.set(
            xlim=(0, axis_limit),
            ylim=(0, axis_limit),
            xlabel="Sampling error",
            ylabel="Model error beyond chance" if index % column_count == 0 else "",
        )
        axes.locator_params(nbins=4)
        axes.set_title(capitalize_first(format_statistic(statistic_panel.statistic)), loc="left")
    return figure


def _compute_option_grid(panels: PanelCollection, order: IntArray) -> tuple[list[str], FloatArray]:
    """Return row labels and the share of each column's universes with each option, shape [row, column].

    The heading row of a choice, and shares of 0, are NaN.
    """
    column_count = min(len(order), MAX_GRID_COLUMNS)
    column_indices = np.arange(len(order)) * column_count // len(order)
    names, rows = [], []
    for choice, levels in panels.results.levels.items():
        labels = panels.universes[choice].to_numpy()[order]
        used_labels = [level.label for level in levels if level.label in labels]
        if len(used_labels) > 1:
            names += [choice, *used_labels]
            rows += [
                np.zeros(column_count),
                *(np.bincount(column_indices, labels == label) for label in used_labels),
            ]
    grid = np.reshape(rows, (len(rows), column_count)) / np.bincount(column_indices)
    return names, np.where(grid > 0, grid, np.nan)
