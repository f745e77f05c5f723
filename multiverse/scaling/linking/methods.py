"""The choice `linking`: the function that joins separately fitted scales."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from multiverse.arrays import FloatArray
from multiverse.errors import SpecError
from multiverse.scaling.linking import moments
from multiverse.scaling.linking.alignment import fit_alignment
from multiverse.scaling.linking.curve_residuals import CurveCriterion
from multiverse.scaling.linking.curves import match_curves
from multiverse.scaling.linking.haberman import fit_haberman
from multiverse.scaling.linking.scales import ResampleSolver, ScaleParameters, get_smoothing_schedule
from multiverse.scaling.options.base import ScalingOption
from multiverse.scaling.study_design import StudyDesign

LossPower = Annotated[
    float, Gt(0), Le(2), "The power of the loss: 2 is least squares, and 1 and below are robust."
]
NodeCount = Annotated[int, Ge(11), Le(401), "The number of nodes at which curves are compared."]
NodeRange = Annotated[
    float, Ge(1), Le(8), "The nodes run from minus to plus this, on each group's own scale."
]


@dataclass(frozen=True)
class LinkingOption(ScalingOption, ABC):
    """Base class of the options of `linking`.

    A method that `matches_curves` supports any item response function; the others need slopes and
    difficulties. Below power 1 a criterion has local minima, so `haberman` and `alignment` solve a resample
    from scratch like the full sample: staying in the same minimum would understate the error.
    """

    matches_curves: ClassVar[bool] = False
    min_slope: Annotated[float, Gt(0), "An item with a lower estimated slope is kept out of a link."] = 0.2
    max_slope: Annotated[float, Gt(0), "An item with a higher estimated slope is kept out of a link."] = 4.0

    @property
    def is_smooth(self) -> bool:
        """Whether the link is nearly linear in the item parameters, within their sampling errors."""
        return True

    def validate(self, design: StudyDesign) -> None:
        if self.min_slope >= self.max_slope:
            raise SpecError(f"min_slope ({self.min_slope:g}) must be below max_slope ({self.max_slope:g}).")

    @abstractmethod
    def solve_link(self, full_sample: ScaleParameters) -> tuple[FloatArray, ResampleSolver]:
        """Return the link [1, n] of `full_sample`, and a function that solves for its resamples."""


@dataclass(frozen=True)
class _MomentLinking(LinkingOption):
    """A method that matches mean difficulties, with the scale factor from `estimate_scale`."""

    estimate_scale: ClassVar[moments.ScaleEstimator]

    def solve_link(self, full_sample: ScaleParameters) -> tuple[FloatArray, ResampleSolver]:
        def solve_resamples(scales: ScaleParameters, start: FloatArray) -> FloatArray:
            return moments.match_moments(scales, type(self).estimate_scale, start)

        return solve_resamples(full_sample, fit_haberman(full_sample)), solve_resamples


@dataclass(frozen=True)
class MeanMeanLinking(_MomentLinking):
    """Match the mean slope and the mean difficulty."""

    name = "mean-mean"
    estimate_scale = moments.compute_mean_slope_ratio


@dataclass(frozen=True)
class MeanGeometricMeanLinking(_MomentLinking):
    """Match the geometric mean of the slopes and the mean difficulty."""

    name = "mean-geometric-mean"
    estimate_scale = moments.compute_geometric_slope_ratio


@dataclass(frozen=True)
class MeanSigmaLinking(_MomentLinking):
    """Match the mean and the SD of the difficulties."""

    name = "mean-sigma"
    estimate_scale = moments.compute_difficulty_sd_ratio


@dataclass(frozen=True)
class HabermanLinking(LinkingOption):
    """Regress log slopes, and then difficulties, on items and groups."""

    name = "haberman"
    power: LossPower = 2.0
    form: Annotated[Literal["difficulties", "intercepts"], "What the second regression explains."] = (
        "difficulties"
    )

    @property
    def is_smooth(self) -> bool:
        return self.power == 2

    def solve_link(self, full_sample: ScaleParameters) -> tuple[FloatArray, ResampleSolver]:
        def solve_resamples(scales: ScaleParameters, start: FloatArray) -> FloatArray:
            return fit_haberman(scales, self.power, self.form, None if self.power < 1 else start)

        return fit_haberman(full_sample, self.power, self.form), solve_resamples


@dataclass(frozen=True)
class HaebaraLinking(LinkingOption):
    """Match each item's category curves to those of joint item parameters."""

    name = "haebara"
    matches_curves = True
    power: LossPower = 2.0
    nodes: NodeCount = 61
    reach: NodeRange = 4.0

    @property
    def is_smooth(self) -> bool:
        # The residuals are probabilities, whose sampling errors are mostly within the smoothing of the loss.
        return self.power >= 1

    def solve_link(self, full_sample: ScaleParameters) -> tuple[FloatArray, ResampleSolver]:
        criterion = CurveCriterion(
            np.linspace(-self.reach, self.reach, self.nodes), uses_test_curves=False, power=self.power
        )
        return match_curves(full_sample, criterion, fit_haberman(full_sample))


@dataclass(frozen=True)
class StockingLordLinking(LinkingOption):
    """Match each group's test characteristic curve to that of joint item parameters."""

    name = "stocking-lord"
    matches_curves = True
    nodes: NodeCount = 61
    reach: NodeRange = 4.0

    def solve_link(self, full_sample: ScaleParameters) -> tuple[FloatArray, ResampleSolver]:
        criterion = CurveCriterion(np.linspace(-self.reach, self.reach, self.nodes), uses_test_curves=True)
        return match_curves(full_sample, criterion, fit_haberman(full_sample))


@dataclass(frozen=True)
class AlignmentLinking(LinkingOption):
    """Minimize the differences in slopes and intercepts between all pairs of groups."""

    name = "alignment"
    power: LossPower = 0.5

    @property
    def is_smooth(self) -> bool:
        return self.power == 2

    def solve_link(self, full_sample: ScaleParameters) -> tuple[FloatArray, ResampleSolver]:
        def solve_resamples(scales: ScaleParameters, start: FloatArray) -> FloatArray:
            links = fit_haberman(scales) if self.power < 1 else start
            for smoothing in get_smoothing_schedule(self.power):
                links = fit_alignment(scales, self.power, smoothing, links)
            return links

        return solve_resamples(full_sample, fit_haberman(full_sample)), solve_resamples
