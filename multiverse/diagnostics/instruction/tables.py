"""The output tables of the `instruction` analysis: steps, items, groupings, anchors and category curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from multiverse.arrays import BoolArray
from multiverse.diagnostics.instruction.anchors import LARGE_EFFECT, MODERATE_EFFECT, SIGNIFICANCE_LEVEL
from multiverse.diagnostics.instruction.grouping import (
    AnchorMethod,
    Grouping,
    GroupingResult,
    examine_grouping,
)
from multiverse.diagnostics.instruction.model import TAUGHT, UNTAUGHT
from multiverse.diagnostics.instruction.variance_design import VarianceDesign
from multiverse.irt.irf.response_functions import PartialCredit
from multiverse.irt.patterns import ScoredResponses

type _GroupingResults = Sequence[tuple[Grouping, GroupingResult]]

_ABILITY_GRID = np.arange(-12, 13) / 4
_STEP_FLOAT_COLUMNS = ("slope", "difficulty_untaught", "difficulty_taught", "bdiff", "se", "df")


@dataclass(frozen=True)
class InstructionTables:
    """The result of `instructional_sensitivity`.

    Attributes
    ----------
    steps : pandas.DataFrame
        BDIFF for each step of each tested item, with its standard error, interval, p-value and effect class.
    items : pandas.DataFrame
        For each studied item: its response counts, whether it is sensitive, and any reason for skipping it.
    groupings : pandas.DataFrame
        For each grouping: its counts of students and items, and the ability mean and SD of the untaught.
    anchors : pandas.DataFrame
        The anchor items of each grouping.
    curves : pandas.DataFrame
        The category probabilities of each tested item in both groups, by ability.
    """

    steps: pd.DataFrame
    items: pd.DataFrame
    groupings: pd.DataFrame
    anchors: pd.DataFrame
    curves: pd.DataFrame


def build_instruction_tables(
    scored: ScoredResponses,
    item_names: Sequence[str],
    design: VarianceDesign,
    groupings: Sequence[Grouping],
    anchoring: AnchorMethod | BoolArray,
    min_responses: int,
) -> InstructionTables:
    """Fit one model per grouping, and tabulate the results."""
    results = [
        (grouping, examine_grouping(scored, design, grouping, anchoring, min_responses))
        for grouping in groupings
    ]
    steps = _build_step_table(item_names, results)
    anchor_rows = [
        (grouping.name, item_names[item]) for grouping, result in results for item in result.anchors
    ]
    return InstructionTables(
        steps=steps,
        items=_build_item_table(item_names, results, steps),
        groupings=pd.DataFrame([_summarize_grouping(grouping, result) for grouping, result in results]),
        anchors=pd.DataFrame(anchor_rows, columns=["grouping", "item"]),
        curves=_build_curve_table(steps),
    )


def _build_step_table(item_names: Sequence[str], results: _GroupingResults) -> pd.DataFrame:
    rows = []
    for grouping, result in results:
        estimates = result.estimates
        if estimates is None:
            continue
        for row, (item, step) in enumerate(zip(estimates.items, estimates.steps, strict=True)):
            if grouping.studied_mask[item] and item not in result.skip_reasons:
                slope, difficulty = estimates.slopes[0, row], estimates.untaught_difficulties[0, row]
                bdiff, se = estimates.bdiff[0, row], estimates.standard_errors[0, row]
                values = slope, difficulty, difficulty - bdiff, bdiff, se, result.degrees_of_freedom[item]
                rows.append((item_names[item], grouping.name, step, *values))
    steps = pd.DataFrame(rows, columns=["item", "grouping", "step", *_STEP_FLOAT_COLUMNS])
    steps = steps.astype(dict.fromkeys(_STEP_FLOAT_COLUMNS, float))
    margins = stats.t.isf(SIGNIFICANCE_LEVEL / 2, steps["df"]) * steps["se"]
    p_values = 2 * stats.t.sf((steps["bdiff"] / steps["se"]).abs(), steps["df"])
    effect_classes = np.digitize((steps["bdiff"] * steps["slope"]).abs(), [MODERATE_EFFECT, LARGE_EFFECT])
    return steps.assign(
        lower=steps["bdiff"] - margins,
        upper=steps["bdiff"] + margins,
        p=p_values,
        p_adjusted=stats.false_discovery_control(p_values) if len(p_values) else p_values,
        effect=np.array(["negligible", "moderate", "large"])[effect_classes],
    )


def _build_item_table(
    item_names: Sequence[str], results: _GroupingResults, steps: pd.DataFrame
) -> pd.DataFrame:
    sensitive_items = set(steps["item"][(steps["lower"] > 0) & (steps["effect"] != "negligible")])
    rows = []
    for grouping, result in results:
        for item in np.flatnonzero(grouping.studied_mask).tolist():
            flag = "yes" if item_names[item] in sensitive_items else "no"
            rows.append(
                {
                    "item": item_names[item],
                    "grouping": grouping.name,
                    "responses_untaught": result.response_counts[item, UNTAUGHT],
                    "responses_taught": result.response_counts[item, TAUGHT],
                    "sensitive": "untested" if item in result.skip_reasons else flag,
                    "skipped": result.skip_reasons.get(item, ""),
                }
            )
    return pd.DataFrame(rows)


def _summarize_grouping(grouping: Grouping, result: GroupingResult) -> dict[str, Any]:
    estimates = result.estimates
    return {
        "grouping": grouping.name,
        "untaught": result.student_counts[UNTAUGHT],
        "taught": result.student_counts[TAUGHT],
        "unknown": len(grouping.exposure) - result.student_counts.sum(),
        "tested": grouping.studied_mask.sum() - len(result.skip_reasons),
        "skipped": len(result.skip_reasons),
        "anchors": len(result.anchors),
        "untaught_mean": np.nan if estimates is None else estimates.untaught_mean[0],
        "untaught_sd": np.nan if estimates is None else estimates.untaught_sd[0],
    }


def _build_curve_table(steps: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the category probabilities of both groups, by ability in SDs of the taught."""
    rows: list[tuple[Any, ...]] = []
    for item, item_steps in steps.groupby("item", sort=False):
        slope = item_steps["slope"].iloc[0]
        difficulties = item_steps[["difficulty_untaught", "difficulty_taught"]].to_numpy().T
        parameters = np.c_[[slope, slope], -slope * difficulties.cumsum(axis=1)]
        curves = PartialCredit(len(item_steps)).compute_probabilities(parameters, _ABILITY_GRID)
        for score, node in np.ndindex(curves.shape[1:]):
            rows.append((item, score, _ABILITY_GRID[node], *curves[:, score, node]))
    return pd.DataFrame(rows, columns=["item", "score", "ability", "untaught", "taught"])
