"""The section on measurement invariance between cycles."""

from collections.abc import Iterator, Mapping

import pandas as pd
from matplotlib.figure import Figure

from multiverse.report.diagnostics.content import AnalysisContent, ContentBlock
from multiverse.report.figures.style import compute_rows_height, create_figure, label_rows
from multiverse.report.formatting import (
    capitalize_first,
    format_count,
    format_period,
    format_period_clause,
    format_signed,
    join_names,
)
from multiverse.report.palette import COLORS
from multiverse.report.sheets import ColumnFormats, TableSpec

_PERIOD_COLUMNS = ["from_cycle", "to_cycle"]
_DRIFT_CLASS_STYLES = {"A": ("light-gray", "o"), "B": ("sampling", "s"), "C": ("linking", "D")}
_MAX_PLOTTED_ITEMS, _MAX_FIGURES = 60, 3
_COLUMN_FORMATS: ColumnFormats = {
    "from_cycle": ("From", "text"), "to_cycle": ("To", "text"), "cycle": ("Cycle", "text"),
    "item_set": ("Set", "text"), "model": ("Difficulties", "text"), "position": ("Position", "text"),
    "item": ("Item", "text"), "unit": ("Unit", "text"), "items": ("Items", 0), "units": ("Units", 0),
    "drift_class": ("Class", "text"), "drift": ("Drift", 2), "effect": ("Logits", 3), "se": ("SE", 3),
    "position_change": ("Moved by", 1), "parameters": ("Parameters", 0), "deviance": ("Deviance", 0),
    "aic": ("AIC", 0), "bic": ("BIC", 0), "caic": ("CAIC", 0), "logits": ("Logits", 3),
    "points": ("Points", 1), "corrected_points": ("Corrected", 1),
    "trend_shift": ("Trend without class C", "signed"),
}  # fmt: skip
_TABLE_CAPTIONS = {
    "invariance_items": (
        "Drift of each item",
        "The later difficulty less the earlier, in logits, from the mean of the link items. Class A is "
        "negligible, B slight to moderate, and C moderate to large.",
    ),
    "invariance_models": ("Common and cycle-specific difficulties", "A lower criterion is a better model."),
    "invariance_link_errors": (
        "Link errors",
        "By the formula of Monseur and Berezner. The corrected error has the sampling error taken out.",
    ),
    "invariance_positions": ("Position effects", "How much harder an item is than at the first position."),
}


def build_invariance_content(tables: Mapping[str, pd.DataFrame]) -> AnalysisContent:
    paragraphs, blocks = [], []
    if "invariance_items" in tables:
        items = tables["invariance_items"]
        for period, rows in items.groupby(_PERIOD_COLUMNS, sort=False):
            paragraphs.append(" ".join(_describe_cycle_pair(tables, period, rows[rows["link"]])))
            blocks.append(
                ContentBlock(
                    f"Drift{format_period_clause(period)}",
                    _plot_drift(rows),
                    "Bars are 1.96 standard errors.",
                )
            )
        tables = {**tables, "invariance_items": items.sort_values("drift", key=abs, ascending=False)}
    if "invariance_positions" in tables:
        for cycle, rows in tables["invariance_positions"].dropna().groupby("cycle", sort=False):
            if len(rows) > 1:
                last_position = rows.iloc[-1]
                paragraphs.append(
                    f"Items{format_period_clause((cycle,))} are {abs(last_position['points']):.1f} points "
                    f"{'harder' if last_position['points'] > 0 else 'easier'} "
                    f"at position {last_position['position']} than at "
                    f"position {rows['position'].iloc[0]} ({abs(last_position['effect']):.2f} logits, "
                    f"SE {last_position['se']:.2f})."
                )
    blocks = blocks[-_MAX_FIGURES:]
    for name, (title, caption) in _TABLE_CAPTIONS.items():
        if name in tables:
            columns = {key: heading for key, heading in _COLUMN_FORMATS.items() if key in tables[name]}
            blocks.append(ContentBlock(title, TableSpec(tables[name], columns), caption))
    return AnalysisContent("Invariance", paragraphs, blocks)


def _describe_cycle_pair(
    tables: Mapping[str, pd.DataFrame], period: tuple[str, ...], link_items: pd.DataFrame
) -> Iterator[str]:
    def select_link_rows(name: str) -> pd.DataFrame:
        table = tables[f"invariance_{name}"]
        return table[(table[_PERIOD_COLUMNS] == list(period)).all(axis=1) & (table["item_set"] == "link")]

    test, error, models = (
        select_link_rows("tests").iloc[0],
        select_link_rows("link_errors").iloc[0],
        select_link_rows("models"),
    )
    p_value = test["p"] if pd.isna(test["p_design"]) else test["p_design"]
    yield (
        f"{capitalize_first(format_period(period))}: "
        f"the test {'rejects' if p_value < 0.05 else 'does not reject'} common "
        f"difficulties for the {format_count(len(link_items), 'link item')} (difference in deviance "
        f"{test['statistic']:,.1f}, {test['df']} df, "
        f"{'p < 0.001' if p_value < 0.001 else f'p = {p_value:.3f}'}), "
        f"and BIC prefers {models['model'].iloc[models['bic'].argmin()]} ones."
    )
    class_c_items = link_items[link_items["drift_class"] == "C"].sort_values(
        "drift", key=abs, ascending=False
    )["item"]
    yield f"Drift is large (class C) for {join_names(class_c_items) or 'no item'}."
    if pd.notna(error["points"]):
        yield f"The link error is {error['points']:.1f} points."
    if len(class_c_items) and pd.notna(error["trend_shift"]):
        yield (
            "A Rasch link without class C would move every trend "
            f"by {format_signed(error['trend_shift'])} points."
        )


def _plot_drift(items: pd.DataFrame) -> Figure:
    plotted = (
        items.sort_values("drift", key=abs).tail(_MAX_PLOTTED_ITEMS).sort_values("drift", ignore_index=True)
    )
    note = f"The {len(plotted)} of {len(items)} items that drift most." if len(plotted) < len(items) else ""
    figure = create_figure(0.8 + compute_rows_height(len(plotted), 0.15), note)
    axes = figure.subplots()
    axes.axvline(0, color=COLORS["light-gray"], linewidth=0.6)
    for name, rows in plotted.groupby("drift_class"):
        color, marker = _DRIFT_CLASS_STYLES[name]
        axes.errorbar(
            rows["drift"],
            rows.index,
            xerr=1.96 * rows["se"],
            fmt=marker,
            color=COLORS[color],
            ms=3.5,
            label=f"Class {name}",
        )
    label_rows(axes, plotted["item"].tolist())
    axes.set_xlabel("Drift in logits (above 0: harder in the later cycle)")
    axes.legend(loc="upper right")
    return figure
