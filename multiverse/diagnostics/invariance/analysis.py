"""The `invariance` analysis: its settings and its sequence of comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from annotated_types import Gt

from multiverse.arrays import BoolArray
from multiverse.data.study import Items, Study
from multiverse.diagnostics.analysis import Analysis, AnalysisContext, Findings
from multiverse.diagnostics.frames import prepare_analysis, run_analysis
from multiverse.diagnostics.invariance.difficulties import build_separate_problem
from multiverse.diagnostics.invariance.pairs import MIN_LINK_ITEMS, CyclePair
from multiverse.diagnostics.invariance.positions import (
    compute_position_effects,
    estimate_position_difficulties,
)
from multiverse.diagnostics.marginal import (
    build_scoring_spec,
    list_scoring_notices,
    select_item_set,
)
from multiverse.errors import ScalingError, SpecError, format_list
from multiverse.irt.estimation.em import fit_model
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.options.item_sets import get_item_column
from multiverse.scaling.options.response_functions import OneParameterOption
from multiverse.scaling.reporting_scale import compute_reporting_moments
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.sample import Sample
from multiverse.scaling.scaled_groups import compute_equal_mixture_moments
from multiverse.scaling.study_design import StudyDesign, build_study_design

_TRUE_VALUES, _FALSE_VALUES = ("1", "yes", "true"), ("0", "no", "false", "")


@dataclass(frozen=True)
class InvarianceAnalysis(Analysis):
    """Whether items keep their difficulty between cycles and positions, and what that does to the link."""

    name = "invariance"
    link: Annotated[
        str, "A column of the item table with yes for the link items, if not all common ones."
    ] = ""
    countries: Annotated[
        Literal["common", "all"], "Compare the countries that are in both cycles, or all of each."
    ] = "common"
    moderate: Annotated[float, Gt(0), "The drift, in logits, from which an item is in class B."] = 0.25
    large: Annotated[float, Gt(0), "The drift, in logits, from which an item is in class C."] = 0.38

    def __post_init__(self) -> None:
        if self.moderate > self.large:
            raise ValueError(f"`moderate` ({self.moderate:g}) must not be above `large` ({self.large:g}).")

    def read_inputs(self, study: Study, directory: Path) -> Mapping[str, pd.DataFrame]:
        self._parse_link_mask(study.items)
        if len(study.cycles) < 2 and not build_study_design(study).is_rotated.any():
            raise SpecError("this needs two cycles, or `booklets.clusters` with items at several positions.")
        return {}

    def compute_findings(self, context: AnalysisContext) -> Findings:
        design, notices = build_study_design(context.study), list_scoring_notices(context.config)
        points_per_logit = _compute_points_per_logit(context, design)
        results = [
            self._compare_cycles(context, design, cycle_indices, points_per_logit, notices)
            for cycle_indices in combinations(range(len(design.cycles)), 2)
        ]
        results += [
            _build_position_tables(context, design, cycle_index, points_per_logit, notices)
            for cycle_index in np.flatnonzero(design.is_rotated.any(axis=1)).tolist()
        ]
        table_names = dict.fromkeys(name for result in results for name in result)
        if not table_names:
            raise ScalingError(" ".join(["Nothing could be compared.", *notices]))
        tables = {
            name: pd.concat([result[name] for result in results if name in result], ignore_index=True)
            for name in table_names
        }
        notices += _list_design_notices(context.study, design)
        return Findings(tables, tuple(dict.fromkeys(notices)))

    def _parse_link_mask(self, items: Items) -> BoolArray:
        if not self.link:
            return np.ones(len(items.names), bool)
        values = [text.casefold() for text in get_item_column(items, self.link)]
        invalid_values = sorted(set(values) - {*_TRUE_VALUES, *_FALSE_VALUES})
        if invalid_values:
            raise SpecError(
                f"the column '{self.link}' must hold yes or no (or 1 or 0), not "
                f"{format_list(invalid_values)}."
            )
        link_mask = np.isin(values, _TRUE_VALUES)
        if link_mask.sum() < MIN_LINK_ITEMS:
            raise SpecError(f"the column '{self.link}' must hold yes for at least {MIN_LINK_ITEMS} items.")
        return link_mask

    def _compare_cycles(
        self,
        context: AnalysisContext,
        design: StudyDesign,
        cycle_indices: tuple[int, int],
        points_per_logit: float,
        notices: list[str],
    ) -> dict[str, pd.DataFrame]:
        earlier, later = (design.cycles[index] for index in cycle_indices)
        common_mask = design.is_administered[list(cycle_indices)].all(axis=0) & select_item_set(
            design, context.config
        )
        countries = design.cycle_pairs.get(cycle_indices, ()) if self.countries == "common" else ()
        link_mask, drift_limits = self._parse_link_mask(design.items), (self.moderate, self.large)
        pair = CyclePair(context, design, cycle_indices, countries, link_mask, drift_limits, points_per_logit)
        try:
            tables = pair.build_tables(common_mask)
        except ScalingError as error:
            notices.append(f"{earlier} and {later} were not compared. {error}")
            return {}
        if len({design.countries[index] for index in cycle_indices}) > 1:
            pair.notices.append(
                f"Only the countries of both cycles are used: {format_list(countries)}."
                if countries
                else "The cycles have different countries, so DIF between countries counts as drift."
            )
        notices += [f"{earlier} to {later}: {notice}" for notice in pair.notices]
        return {
            name: _prepend_columns(table, from_cycle=earlier, to_cycle=later)
            for name, table in tables.items()
        }


def examine_invariance(
    cycles: Mapping[str, pd.DataFrame],
    items: pd.DataFrame | Sequence[str],
    *,
    link: str | None = None,
    countries: str | None = None,
    moderate: float | None = None,
    large: float | None = None,
    choices: Mapping[str, Any] | None = None,
    **data: Any,
) -> Findings:
    """Test item difficulties for drift between cycles and for position effects, and compute link errors.

    Parameters
    ----------
    cycles : mapping of str to pandas.DataFrame
        The responses of each cycle, earliest first, with one row per student.
    items : pandas.DataFrame or sequence of str
        An item table, or the names or glob patterns of the item columns.
    link : str, optional
        The column of the item table that marks the link items with yes. The default is all common items.
    countries : {"common", "all"}, optional
        Compare only the countries in both cycles (the default), or all countries of each cycle.
    moderate, large : float, optional
        The absolute drift, in logits, from which an item is in class B (default 0.25) and C (default 0.38).
    choices : mapping, optional
        The scoring, as in a spec's `choices`.
    **data
        Keys of a spec's `data`, such as `country`, `weight` and `booklets`.

    Returns
    -------
    Findings
        `tables` holds `invariance_tests`, `invariance_models`, `invariance_items` and
        `invariance_link_errors` for pairs of cycles, and `invariance_positions` and
        `invariance_item_positions` for rotated booklets. `notices` holds caveats.

    Raises
    ------
    SpecError
        If a setting is invalid, or there are neither two cycles nor items at several positions.
    DataError
        If the responses are invalid.
    """
    settings = {"link": link, "countries": countries, "moderate": moderate, "large": large}
    data["cycles"] = {str(name): {"responses": table} for name, table in cycles.items()}
    return run_analysis(*prepare_analysis(InvarianceAnalysis, settings, items, choices, data))


def _build_cycle_sample(context: AnalysisContext, design: StudyDesign, cycle_index: int) -> Sample:
    spec = build_scoring_spec(
        design, context.config, [cycle_index], design.is_administered[cycle_index], irf=OneParameterOption()
    )
    return prepare_sample(spec, context.study.items, [context.study.cycles[cycle_index]])


def _compute_points_per_logit(context: AnalysisContext, design: StudyDesign) -> float:
    """Return the reporting SD divided by the SD, in logits, of the country mixture that defines the scale."""
    first_cycle, scale = context.study.cycles[0], context.request.scale
    problem = build_separate_problem(_build_cycle_sample(context, design, 0))
    groups = fit_model(problem).require_convergence("the first cycle").parameters.groups
    means, log_sds = groups[np.isin(first_cycle.countries, scale.countries or first_cycle.countries)].T
    reporting_sd = compute_reporting_moments(scale, first_cycle, Resamples())[1]
    return (reporting_sd / compute_equal_mixture_moments(means, np.exp(log_sds))[1]).item()


def _build_position_tables(
    context: AnalysisContext,
    design: StudyDesign,
    cycle_index: int,
    points_per_logit: float,
    notices: list[str],
) -> dict[str, pd.DataFrame]:
    cycle = design.cycles[cycle_index]
    try:
        estimates = estimate_position_difficulties(_build_cycle_sample(context, design, cycle_index))
        mask = estimates.is_estimable[0]
        if len(set(estimates.positions[mask])) < 2:
            raise ScalingError("Fewer than two positions have enough responses.")
    except ScalingError as error:
        notices.append(f"There are no position effects in {cycle}. {error}")
        return {}
    effects = compute_position_effects(estimates)
    effects["points"] = points_per_logit * effects["effect"]
    items = {
        "item": np.array(design.items.names)[estimates.items[mask]],
        "position": estimates.positions[mask],
        "difficulty": estimates.difficulties[0, 0, mask],
    }
    return {
        "invariance_positions": _prepend_columns(effects, cycle=cycle),
        "invariance_item_positions": _prepend_columns(pd.DataFrame(items), cycle=cycle),
    }


def _list_design_notices(study: Study, design: StudyDesign) -> list[str]:
    notices = []
    if not min(design.last_positions):
        notices.append("Results by position need the order of the booklets, in `booklets.clusters`.")
    if any(cycle.replicates is None or cycle.replicates.method == "students" for cycle in study.cycles):
        notices.append("Errors and tests take no account of schools, and so overstate the evidence.")
    return notices


def _prepend_columns(table: pd.DataFrame, **columns: str) -> pd.DataFrame:
    return table.assign(**columns)[[*columns, *table.columns]]
