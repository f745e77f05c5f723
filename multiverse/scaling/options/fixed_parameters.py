"""The option `dif: fixed`: published item parameters, read from columns of the item table."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import pandas as pd
from annotated_types import Gt
from scipy.special import logit

from multiverse.arrays import BoolArray, FloatArray
from multiverse.data.preparation.item_table import WORKBOOK_COLUMN_PREFIX
from multiverse.data.study import Items
from multiverse.errors import SpecError, format_list
from multiverse.irt.estimation.em import fit_model
from multiverse.irt.irf.response_functions import (
    ItemResponseFunction,
    PartialCredit,
    ThreeParameterLogistic,
    replace_slopes_and_difficulties,
)
from multiverse.irt.model import compute_starting_values
from multiverse.irt.unlinked_items import replace_linked_items
from multiverse.scaling.options.dif import DifOption, DifResult
from multiverse.scaling.options.item_sets import get_item_column
from multiverse.scaling.options.response_functions import IrfOption
from multiverse.scaling.sample import Sample, require_identified
from multiverse.scaling.study_design import StudyDesign

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig

_NO_COLUMN = "none"
_IEA_CONSTANT = 1.7


@dataclass(frozen=True)
class FixedItemParameters(DifOption):
    """Published item parameters, from the item table; only the groups' distributions are estimated."""

    name = "fixed"
    estimates_items = False
    difficulty: Annotated[str, "The column of difficulties b."] = "difficulty"
    slope: Annotated[str, "The column of slopes a, or none for slopes of 1."] = "slope"
    guessing: Annotated[str, "The column of lower asymptotes, or none."] = _NO_COLUMN
    steps: Annotated[str, "The columns of steps d are this name followed by 1, 2 and so on."] = "step"
    step_form: Annotated[
        Literal["subtracted", "added", "absolute"], "A step's difficulty is b - d, b + d, or d."
    ] = "subtracted"
    constant: Annotated[float, Gt(0), "The scaling constant D in D a (theta - b), often 1.7."] = 1.0

    def validate(self, design: StudyDesign) -> None:
        self.resolve_columns(design.items)._read_parameters(design.items)

    def resolve_columns(self, items: Items) -> FixedItemParameters:
        """Return the IEA's parameterization if the table has a workbook's columns and no other is named."""
        prefix, default = WORKBOOK_COLUMN_PREFIX, FixedItemParameters()
        if f"{prefix}location" not in items.columns or self.difficulty != default.difficulty:
            return self
        if self not in (default, replace(default, constant=_IEA_CONSTANT)):
            raise SpecError(
                "`data.item_parameters` determines the columns, steps and constant of 'fixed'. Remove its "
                "parameters, or name another `difficulty` column."
            )
        step_counts = np.zeros_like(items.max_scores)
        for column, values in items.columns.items():
            step_counts += column.startswith(f"{prefix}step") & (np.array(values) != "")
        is_mismatch = np.maximum(step_counts, 1) != items.max_scores
        if is_mismatch.any():
            raise SpecError(
                "The number of steps in `data.item_parameters` differs from the maximum score of "
                f"{format_list(np.array(items.names)[is_mismatch])}. Correct `max_score` or `scores`."
            )
        return FixedItemParameters(
            difficulty=f"{prefix}location",
            slope=f"{prefix}slope",
            guessing=f"{prefix}guessing" if f"{prefix}guessing" in items.columns else _NO_COLUMN,
            steps=f"{prefix}step",
            constant=_IEA_CONSTANT,
        )

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        for option in config.options:
            if option.uses_second_dimension or option.merges_items:
                return f"{option.name} has item parameters that a published table lacks"
        return None

    def resolve_irf_option(self, requested_irf: IrfOption) -> IrfOption:
        return _PublishedIrfOption(self)

    def calibrate(self, sample: Sample) -> DifResult:
        problem = sample.build_problem(sample.shared_scales)
        problem = require_identified(
            sample, replace(problem, model=replace(problem.model, has_fixed_items=True))
        )
        item_indices = sample.item_indices[problem.model.set_items]
        parameters = self.resolve_columns(sample.items)._read_parameters(sample.items)
        items = parameters[item_indices, : problem.model.max_parameter_count]
        start = compute_starting_values(problem)
        items = replace_linked_items(problem.model, start.items, items)
        return DifResult((fit_model(problem, replace(start, items=items)),))

    def _read_parameters(self, items: Items) -> FloatArray:
        """Return the parameters [item, parameter], in the layout of the item response functions."""
        all_items, is_polytomous = np.ones(len(items.names), bool), items.max_scores > 1
        slopes = (
            all_items * 1.0
            if self.slope == _NO_COLUMN
            else _read_numeric_column(items, self.slope, all_items)
        )
        is_absolute = self.step_form == "absolute"
        locations = _read_numeric_column(items, self.difficulty, ~is_polytomous | (not is_absolute))
        difficulties = np.full((len(slopes), items.max_scores.max()), np.nan)
        difficulties[:, 0] = locations
        for step in range(items.max_scores.max()) if is_polytomous.any() else ():
            has_step = is_polytomous & (items.max_scores > step)
            values = _read_numeric_column(items, f"{self.steps}{step + 1}", has_step)
            step_difficulties = (
                values if is_absolute else locations + (values if self.step_form == "added" else -values)
            )
            difficulties[has_step, step] = step_difficulties[has_step]
        parameters = replace_slopes_and_difficulties(
            np.zeros((len(slopes), max(3, 1 + items.max_scores.max()))), self.constant * slopes, difficulties
        )
        guessing = _read_asymptotes(items, self.guessing)
        parameters[guessing > 0, 2] = logit(guessing[guessing > 0])
        return parameters


@dataclass(frozen=True)
class _PublishedIrfOption(IrfOption):
    """The 3PL for items with a positive value in the column of asymptotes, and otherwise the GPCM."""

    name = "published"
    parameters: FixedItemParameters

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        has_guessing = _read_asymptotes(items, self.parameters.resolve_columns(items).guessing) > 0
        return tuple(
            ThreeParameterLogistic() if is_3pl else PartialCredit(max_score)
            for is_3pl, max_score in zip(has_guessing, items.max_scores.tolist(), strict=True)
        )


def _read_asymptotes(items: Items, column: str) -> FloatArray:
    if column == _NO_COLUMN:
        return np.zeros(len(items.names))
    values = np.nan_to_num(
        _read_numeric_column(items, column, np.array(get_item_column(items, column)) != "")
    )
    is_invalid = (values < 0) | (values >= 1) | ((values > 0) & (items.max_scores > 1))
    if is_invalid.any():
        raise SpecError(
            f"'{column}' must be from 0 to below 1, and 0 or empty for a polytomous item: "
            f"see {format_list(np.array(items.names)[is_invalid])}."
        )
    return values


def _read_numeric_column(items: Items, column: str, is_required: BoolArray) -> FloatArray:
    texts = pd.Series(get_item_column(items, column)).str.replace(",", ".")
    values = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    is_missing = is_required & ~np.isfinite(values)
    if is_missing.any():
        raise SpecError(
            f"The item table has no number in '{column}' "
            f"for {format_list(np.array(items.names)[is_missing])}."
        )
    return values
