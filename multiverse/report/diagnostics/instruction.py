"""The section on instructional sensitivity."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from multiverse.report.diagnostics.content import AnalysisContent, ContentBlock
from multiverse.report.figures.style import compute_rows_height, create_figure, label_rows, truncate_labels
from multiverse.report.palette import COLORS, SERIES_COLORS
from multiverse.report.sheets import ColumnFormats, TableSpec

_MAX_PLOTTED_STEPS, _MAX_PLOTTED_CURVES = 60, 3
_COLUMN_FORMATS: ColumnFormats = {
    "cycle": ("Cycle", "text"),
    "item": ("Item", "code"),
    "grouping": ("Grouping", "code"),
    "step": ("Step", 0),
    "slope": ("Slope", 2),
    "bdiff": ("BDIFF", 2),
    "se": ("SE", 2),
    "p": ("p", 3),
    "p_adjusted": ("Adjusted p", 3),
    "effect": ("Effect", "text"),
    "untaught": ("Untaught students", 0),
    "taught": ("Taught students", 0),
    "unknown": ("Unknown", 0),
    "tested": ("Items tested", 0),
    "anchors": ("Anchors", 0),
    "untaught_mean": ("Mean of the untaught", 2),
    "reason": ("Reason", "text"),
}


def build_instruction_content(tables: Mapping[str, pd.DataFrame]) -> AnalysisContent:
    steps, items = tables["instruction_steps"], tables["instruction_items"]
    skipped = items[items["sensitive"] == "untested"].rename(columns={"skipped": "reason"})
    has_multiple_cycles = items["cycle"].nunique() > 1

    def build_table(table: pd.DataFrame) -> TableSpec:
        columns = [
            name for name in _COLUMN_FORMATS if name in table and (has_multiple_cycles or name != "cycle")
        ]
        return TableSpec(table, {name: _COLUMN_FORMATS[name] for name in columns})

    paragraphs = [
        "BDIFF is a step's difficulty for students who were not taught the item's topic, less that for "
        "students who were, at equal ability. It is in SDs of the taught, and is positive where teaching "
        "goes with an easier step. Unless teaching was assigned at random, it need not be the cause.",
        f"Items tested{', counted once in each cycle' if has_multiple_cycles else ''}: "
        f"{len(items) - len(skipped):,} of {len(items):,}.",
    ]
    blocks = []
    if len(steps):
        steps = steps.assign(label=steps["item"] + (" " + steps["cycle"] if has_multiple_cycles else ""))
        paragraphs[-1] += (
            f" Instructionally sensitive: {(items['sensitive'] == 'yes').sum():,}, with a step whose BDIFF "
            "is at least moderate and whose 95% interval lies above zero. That is not adjusted for the "
            "number of tests: were no item sensitive, chance "
            f"alone would put about {0.025 * len(steps):.1f} of the {len(steps):,} intervals above zero. "
            f"Steps significant at a false discovery rate of 5%: {(steps['p_adjusted'] < 0.05).sum():,}."
        )
        steps_by_p_value = steps.sort_values("p", kind="stable")
        truncation_note = (
            f" Only the {_MAX_PLOTTED_STEPS} clearest are drawn." if len(steps) > _MAX_PLOTTED_STEPS else ""
        )
        blocks += [
            ContentBlock(
                "BDIFF",
                _plot_intervals(steps_by_p_value.head(_MAX_PLOTTED_STEPS)),
                f"Steps, with 95% intervals.{truncation_note}",
            ),
            ContentBlock(
                "Steps",
                build_table(steps),
                "An effect is moderate from 0.25 / slope, and large from 0.375 / slope.",
            ),
            ContentBlock(
                "Category curves",
                _plot_category_curves(
                    steps_by_p_value.drop_duplicates("label").head(_MAX_PLOTTED_CURVES),
                    tables["instruction_curves"],
                ),
                "The items with the clearest differences. Solid lines are the taught, dashed the untaught.",
            ),
        ]
    blocks.append(
        ContentBlock(
            "Groupings", build_table(tables["instruction_groupings"]), "The taught have mean 0 and SD 1."
        )
    )
    if len(skipped):
        blocks.append(ContentBlock("Items that were skipped", build_table(skipped)))
    return AnalysisContent("Instructional sensitivity", paragraphs, blocks)


def _plot_intervals(steps: pd.DataFrame) -> Figure:
    steps = steps.sort_values("bdiff", ascending=False)
    figure = create_figure(0.6 + compute_rows_height(len(steps), 0.16))
    axes, rows = figure.subplots(), np.arange(len(steps))
    colors = np.select(
        [steps["lower"] > 0, steps["upper"] < 0], list(SERIES_COLORS[:2]), COLORS["muted"]
    ).tolist()
    axes.axvline(0, color=COLORS["light-gray"], linewidth=0.6)
    axes.hlines(rows, steps["lower"], steps["upper"], colors=colors, linewidth=1)
    axes.scatter(steps["bdiff"], rows, c=colors, s=12)
    label_rows(axes, (steps["label"] + ", step " + steps["step"].astype(str)).tolist())
    axes.set_xlabel("BDIFF: easier for the taught to the right")
    return figure


def _plot_category_curves(items: pd.DataFrame, curves: pd.DataFrame) -> Figure:
    figure = create_figure(2.3)
    subplots = figure.subplots(1, len(items), sharey=True, squeeze=False)[0]
    for axes, item, cycle, label in zip(subplots, items["item"], items["cycle"], items["label"], strict=True):
        item_curves = curves[(curves["item"] == item) & (curves["cycle"] == cycle)]
        for score, (_, curve) in enumerate(item_curves.groupby("score")):
            color = SERIES_COLORS[score % len(SERIES_COLORS)]
            axes.plot(curve["ability"], curve["taught"], color=color, label=f"Score {score}")
            axes.plot(curve["ability"], curve["untaught"], color=color, linestyle="--")
        axes.set(title=truncate_labels([label])[0], xlabel="Ability", ylim=(0, 1))
        axes.legend()
    subplots[0].set_ylabel("Probability")
    return figure
