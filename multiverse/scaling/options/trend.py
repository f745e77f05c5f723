"""The choice `trend`: what a country's change between two cycles is measured on."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from multiverse.arrays import BoolArray
from multiverse.scaling.options.base import ScalingOption
from multiverse.scaling.study_design import StudyContext, StudyDesign

JointLinking = Annotated[bool, "Link all cycles at once, and not each to the one before."]


@dataclass(frozen=True)
class TrendOption(ScalingOption):
    """Base class of the options of `trend`.

    Attributes:
        is_concurrent: All cycles are calibrated on one scale.
        is_direct: Each pair of cycles has separate fits; otherwise a trend is a difference of estimates.
        links_each_country: Every country is fitted alone, and its two cycles are linked to each other.
    """

    is_concurrent: ClassVar[bool] = False
    is_direct: ClassVar[bool] = False
    links_each_country: ClassVar[bool] = False

    @property
    def links_jointly(self) -> bool:
        return False

    def format_role(self, earlier: str, later: str) -> str:
        """Return the label of the calibrations for the trend from cycle `earlier` to cycle `later`."""
        return self.name

    def select_items(self, design: StudyDesign, item_mask: BoolArray, pair: tuple[int, int]) -> BoolArray:
        """Return the part of `item_mask` on which a direct trend between a `pair` of cycles is calibrated."""
        return item_mask


@dataclass(frozen=True)
class _LinkedTrend(TrendOption):
    """A trend between separately calibrated cycles."""

    joint: JointLinking = False

    @property
    def links_jointly(self) -> bool:
        return self.joint

    def canonicalize(self, context: StudyContext) -> TrendOption:
        return replace(self, joint=False) if len(context.design.cycles) < 3 else self


@dataclass(frozen=True)
class OriginalTrend(_LinkedTrend):
    """Each cycle is scaled alone on all its items, and linked to the cycle before."""

    name = "original"


@dataclass(frozen=True)
class MarginalTrend(_LinkedTrend):
    """As original, on only the items that the two cycles share."""

    name = "marginal"
    is_direct = True

    def format_role(self, earlier: str, later: str) -> str:
        return f"marginal {earlier} to {later}"

    def select_items(self, design: StudyDesign, item_mask: BoolArray, pair: tuple[int, int]) -> BoolArray:
        return item_mask & design.is_administered[list(pair)].all(axis=0)

    def canonicalize(self, context: StudyContext) -> TrendOption:
        if len(context.design.cycles) < 3 and context.design.is_administered.all():
            return OriginalTrend()
        return super().canonicalize(context)


@dataclass(frozen=True)
class NationalTrend(_LinkedTrend):
    """A country's two cycles are fitted alone, and linked to each other directly."""

    name = "national"
    is_direct = links_each_country = True


@dataclass(frozen=True)
class ConcurrentTrend(TrendOption):
    """One fit of all cycles, in which link items have the same parameters throughout."""

    name = "concurrent"
    is_concurrent = True
