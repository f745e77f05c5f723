"""The section on the conditional tests of the Rasch model."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from multiverse.report.diagnostics.content import AnalysisContent, ContentBlock
from multiverse.report.figures.style import create_figure, truncate_labels
from multiverse.report.formatting import format_count, format_period_clause, join_names
from multiverse.report.palette import COLORS, SERIES_COLORS
from multiverse.report.sheets import ColumnFormats, TableSpec

_MAX_PLOTTED_CURVES = 6
_MIN_STUDENTS_PER_POINT = 15
_TEST_COLUMNS: ColumnFormats = {"statistic": ("Statistic", 1), "df": ("df", 0), "p": ("p", 4)}
_TABLE_DEFINITIONS: Mapping[str, tuple[str, str, ColumnFormats]] = {
    "rasch_tests": (
        "Andersen's tests",
        "Each asks whether the item parameters are the same in all groups.",
        {"test": ("Groups", "text"), **_TEST_COLUMNS, "students": ("Students", 0), "items": ("Items", 0)},
    ),
    "rasch_items": (
        "Item fit and DIF",
        "Infit under 1, or gamma over its expectation, marks an item that discriminates more than the model "
        "says. q is p adjusted for the false discovery rate.",
        {
            "item": ("Item", "text"),
            "infit": ("Infit", 2),
            "infit_q": ("Infit q", 3),
            "outfit": ("Outfit", 2),
            "gamma": ("Gamma", 2),
            "expected_gamma": ("Expected", 2),
            "gamma_q": ("Gamma q", 3),
            "dif_statistic": ("DIF", 1),
            "dif_df": ("df", 0),
            "dif_q": ("DIF q", 3),
        },
    ),
    "rasch_graphical_terms": (
        "Terms of the graphical loglinear models",
        "The p-values do not allow for the search that chose the terms.",
        {
            "scope": ("Model", "text"),
            "kind": ("Term", "text"),
            "item": ("Item", "text"),
            "other": ("With", "text"),
        }
        | _TEST_COLUMNS,
    ),
    "rasch_adjusted": (
        "Mean scores adjusted for DIF",
        "The adjusted score is that expected if the items worked as they do in the average country.",
        {
            "scope": ("Model", "text"),
            "country": ("Country", "text"),
            "observed": ("Observed", 2),
            "adjusted": ("Adjusted", 2),
            "observed_rank": ("Rank", 0),
            "adjusted_rank": ("Adjusted rank", 0),
        },
    ),
}


def build_rasch_content(tables: Mapping[str, pd.DataFrame]) -> AnalysisContent:
    paragraphs, blocks = [], []
    for cycle in tables["rasch_tests"]["cycle"].unique():
        cycle_rows = {name: table[table["cycle"] == cycle] for name, table in tables.items()}
        cycle_tables = {name: rows for name, rows in cycle_rows.items() if len(rows)}
        period = format_period_clause((cycle,))
        paragraphs.append(_describe_tests(cycle_tables, period))
        blocks += [
            ContentBlock(title + period, TableSpec(cycle_tables[name], columns), caption)
            for name, (title, caption, columns) in _TABLE_DEFINITIONS.items()
            if name in cycle_tables
        ]
        caption = (
            "The items with the strongest DIF, in the countries where each is easiest and hardest. "
            "The dashed line is the model, and the points are all countries together."
        )
        blocks.append(
            ContentBlock(
                f"Observed and expected item scores{period}", _plot_item_curves(cycle_tables), caption
            )
        )
    return AnalysisContent("Tests of the Rasch model", paragraphs, blocks)


def _describe_tests(tables: Mapping[str, pd.DataFrame], period: str) -> str:
    tests, items = tables["rasch_tests"].dropna(subset="p"), tables["rasch_items"]
    rejected_groupings = [
        {"score": "score groups", "country": "countries"}[test] for test in tests.query("p < 0.05")["test"]
    ]
    if rejected_groupings:
        text = (
            f"The Rasch model is rejected{period} (p < 0.05): "
            f"the items differ between {join_names(rejected_groupings)}."
        )
    else:
        text = (
            f"Andersen's tests {'do not reject' if len(tests) else 'cannot judge'} the Rasch model{period}."
        )
    text += f" Of {format_count(len(items), 'item')}, the tests find DIF in {items['dif'].sum()}"
    text += f" and misfit in {items['misfit'].sum()}."
    purified = tables.get("rasch_purified_tests")
    if purified is not None:
        retained_count = purified["items"].iloc[0]
        text += (
            f" Purification keeps {retained_count}."
            if purified["clean"].all()
            else " Purification finds no set that fits."
        )
    return text + " Large samples detect small departures, so look at their size too."


def _plot_item_curves(tables: Mapping[str, pd.DataFrame]) -> Figure:
    items = tables["rasch_items"].nlargest(_MAX_PLOTTED_CURVES, "dif_statistic")["item"].tolist()
    figure = create_figure(4.2)
    for position, item in enumerate(items, 1):
        axes = figure.add_subplot(2, _MAX_PLOTTED_CURVES // 2, position)
        points, residuals = (
            tables[name][tables[name]["item"] == item] for name in ("rasch_curves", "rasch_residuals")
        )
        sums = (
            points[["ability", "observed", "expected"]]
            .mul(points["students"], axis=0)
            .groupby(points["band"])
        )
        pooled = sums.sum().div(points.groupby("band")["students"].sum(), axis=0)
        axes.plot(pooled["ability"], pooled["expected"], "--", color=COLORS["text"], linewidth=1)
        axes.plot(pooled["ability"], pooled["observed"], "o", color=COLORS["text"], markersize=2.5)
        mean_residuals = (residuals["observed"] - residuals["expected"]).set_axis(residuals["country"])
        countries, lines = list(dict.fromkeys((mean_residuals.idxmax(), mean_residuals.idxmin()))), []
        for country, color in zip(countries, SERIES_COLORS, strict=False):
            country_points = points[
                (points["country"] == country) & (points["students"] >= _MIN_STUDENTS_PER_POINT)
            ]
            lines += axes.plot(
                country_points["ability"], country_points["observed"], color=color, linewidth=1.2
            )
        axes.legend(lines, truncate_labels(countries, 14), loc="best")
        axes.set(
            title=truncate_labels([item])[0],
            xlabel="Ability (logits)",
            ylabel="Mean score" if position % 3 == 1 else "",
        )
    return figure
