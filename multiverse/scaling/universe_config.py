"""The typed configuration of one universe: one option for each choice."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.options.base import ScalingOption
from multiverse.scaling.options.behaviour import BehaviourOption
from multiverse.scaling.options.calibrate_on import CalibrateOnOption
from multiverse.scaling.options.calibration_groups import CalibrationGroupsOption
from multiverse.scaling.options.dependence import DependenceOption
from multiverse.scaling.options.dif import DifOption
from multiverse.scaling.options.item_sets import ItemSetOption
from multiverse.scaling.options.populations import PopulationOption
from multiverse.scaling.options.response_functions import IrfOption
from multiverse.scaling.options.scoring import NotReachedOption, OmittedOption
from multiverse.scaling.options.student_weights import StudentWeightsOption
from multiverse.scaling.options.trend import TrendOption


@dataclass(frozen=True)
class UniverseConfig:
    """The options of a universe. The fields have the names and the order of the catalog's choices."""

    irf: IrfOption
    omitted: OmittedOption
    not_reached: NotReachedOption
    dif: DifOption
    linking: LinkingOption
    trend: TrendOption
    item_set: ItemSetOption
    student_weights: StudentWeightsOption
    calibrate_on: CalibrateOnOption
    calibration_groups: CalibrationGroupsOption
    dependence: DependenceOption
    population: PopulationOption
    behaviour: BehaviourOption

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Convert a cell of the grid, which maps every choice to one of its options in the catalog."""
        return cls(**options)

    @property
    def options(self) -> tuple[ScalingOption, ...]:
        return tuple(vars(self).values())
