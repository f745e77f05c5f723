"""Scoring and information criteria for the analyses that use marginal maximum likelihood."""

from dataclasses import replace

import pandas as pd

from multiverse.arrays import BoolArray
from multiverse.inference.information_criteria import (
    compute_information_criteria,
)
from multiverse.scaling.calibration.spec import CalibrationSpec, build_calibration_spec
from multiverse.scaling.catalog import build_default_config
from multiverse.scaling.options.dif import DifOption
from multiverse.scaling.options.response_functions import IrfOption
from multiverse.scaling.study_design import StudyDesign
from multiverse.scaling.universe_config import UniverseConfig


def build_scoring_spec(
    design: StudyDesign,
    config: UniverseConfig,
    cycles: list[int],
    item_mask: BoolArray,
    irf: IrfOption,
    dif: DifOption | None = None,
) -> CalibrationSpec:
    """Return a model with one scale for `cycles`, the scoring of `config`, and otherwise default options."""
    defaults = build_default_config()
    scoring_config = replace(
        defaults,
        irf=irf,
        dif=dif or defaults.dif,
        omitted=config.omitted,
        not_reached=config.not_reached,
        item_set=config.item_set,
        student_weights=config.student_weights,
    )
    item_mask = item_mask & select_item_set(design, config)
    return build_calibration_spec(
        design, scoring_config, cycles, item_mask, concurrent=True
    ).drop_second_dimension()


def select_item_set(design: StudyDesign, config: UniverseConfig) -> BoolArray:
    return config.item_set.select_items(design.items)


def list_scoring_notices(config: UniverseConfig) -> list[str]:
    if not config.omitted.uses_second_dimension:
        return []
    return [f"Omitted responses are ignored here, as these models have no room for {config.omitted.name}."]


def add_information_criteria(models: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `aic`, `bic` and `caic`, from `deviance`, `parameters` and `students`."""
    criteria = compute_information_criteria(
        *(models[column].to_numpy() for column in ("deviance", "parameters", "students"))
    )
    return models.assign(aic=criteria.aic, bic=criteria.bic, caic=criteria.caic)
