"""The choice `irf`: each item's response function."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
from annotated_types import Ge, Le

from multiverse.arrays import BoolArray, FloatArray
from multiverse.data.study import Items
from multiverse.errors import SpecError, format_list, suggest_name
from multiverse.irt.irf import adjacent_category
from multiverse.irt.irf.response_functions import (
    FixedSlopePartialCredit,
    FourParameterLogistic,
    ItemResponseFunction,
    PartialCredit,
    QuadraticPartialCredit,
    ThreeParameterLogistic,
)
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.study_design import StudyDesign

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig

_MAX_WEIGHT = 10.0
_MEAN_WEIGHT_RANGE = (0.25, 4.0)  # beyond these, the groups' SDs come near their bounds


@dataclass(frozen=True)
class IrfOption(CalibrationOption, ABC):
    """Base class of the options of `irf`.

    Attributes:
        requires_curve_linking: The items have no slope and difficulty that other linking methods could match.
        requires_guessable_items: The option affects only dichotomous multiple-choice items.
        refit_policy: When every resample is refitted: "never", "always", or only if each country is fitted
            "alone". It is set where Newton steps miss the errors of full refits by over 5% on real data.
    """

    requires_curve_linking: ClassVar[bool] = False
    requires_guessable_items: ClassVar[bool] = False
    refit_policy: ClassVar[Literal["never", "alone", "always"]] = "never"

    @abstractmethod
    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        """Return the item response function of each item."""

    def canonicalize_for_items(self, design: StudyDesign, item_mask: BoolArray) -> IrfOption:
        return self


@dataclass(frozen=True)
class TwoParameterOption(IrfOption):
    """A slope and a difficulty for each item; generalised partial credit for polytomous items."""

    name = "2pl"

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        return tuple(PartialCredit(max_score) for max_score in items.max_scores.tolist())


@dataclass(frozen=True)
class OneParameterOption(IrfOption):
    """The Rasch model, with equal slopes; partial credit for polytomous items."""

    name = "1pl"

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        return tuple(
            PartialCredit(max_score, has_fixed_slope=True) for max_score in items.max_scores.tolist()
        )


@dataclass(frozen=True)
class ThreeParameterOption(IrfOption):
    """As 2pl, with a lower asymptote for each dichotomous multiple-choice item."""

    name = "3pl"
    requires_guessable_items = True
    guessing_irf: ClassVar[ItemResponseFunction] = ThreeParameterLogistic()

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        default_irfs = TwoParameterOption().build_irfs(items)
        return tuple(
            self.guessing_irf if is_guessable else irf
            for is_guessable, irf in zip(find_guessable_items(items), default_irfs, strict=True)
        )

    def canonicalize_for_items(self, design: StudyDesign, item_mask: BoolArray) -> IrfOption:
        return self if (item_mask & find_guessable_items(design.items)).any() else TwoParameterOption()


@dataclass(frozen=True)
class FourParameterOption(ThreeParameterOption):
    """As 3pl, with an upper asymptote too."""

    name = "4pl"
    guessing_irf = FourParameterLogistic()


@dataclass(frozen=True)
class WeightedSlopesOption(IrfOption):
    """Slopes are fixed at the items' weights in the test design, so a weighted score is sufficient."""

    name = "weighted"
    column: Annotated[str, "The column of the item table that holds the weights."] = "weight"

    def read_weights(self, items: Items) -> FloatArray:
        return np.asarray(pd.to_numeric(list(items.columns[self.column]), errors="coerce"), float)

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        pairs = zip(items.max_scores.tolist(), self.read_weights(items).tolist(), strict=True)
        return tuple(FixedSlopePartialCredit(max_score, slope=weight) for max_score, weight in pairs)

    def validate(self, design: StudyDesign) -> None:
        items = design.items
        if self.column not in items.columns:
            raise SpecError(
                f"The item table has no column '{self.column}' to take the weights from. "
                f"{suggest_name(self.column, items.columns)}"
            )
        weights = self.read_weights(items)
        invalid_items = np.flatnonzero(~(np.isfinite(weights) & (weights > 0)))
        if invalid_items.size:
            entries = format_list(
                f"{items.names[item]} ('{items.columns[self.column][item]}')" for item in invalid_items
            )
            raise SpecError(f"The column '{self.column}' needs a positive number for every item: {entries}.")
        min_mean, max_mean = _MEAN_WEIGHT_RANGE
        if weights.max() > _MAX_WEIGHT or not min_mean <= weights.mean() <= max_mean:
            raise SpecError(
                f"The weights in '{self.column}' are slopes, so their mean ({weights.mean():g}) must be from "
                f"{min_mean:g} to {max_mean:g}, and the largest ({weights.max():g}) at most {_MAX_WEIGHT:g}. "
                "Only their ratios matter: multiply them all by one number."
            )

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        has_merged_items = any(option.merges_items for option in config.options)
        return "a unit score counts its items equally, whatever their weights" if has_merged_items else None

    def canonicalize_for_items(self, design: StudyDesign, item_mask: BoolArray) -> IrfOption:
        return self if (item_mask & (self.read_weights(design.items) != 1)).any() else OneParameterOption()


@dataclass(frozen=True)
class _SingleIrfOption(IrfOption):
    """An option that gives every item a response function of `irf_type`."""

    irf_type: ClassVar[type[ItemResponseFunction]]

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        return tuple(self.irf_type(max_score) for max_score in items.max_scores.tolist())


@dataclass(frozen=True)
class ComplementaryLogLogOption(_SingleIrfOption):
    """Equal slopes, and a curve that nears 1 faster than it leaves 0: lucky guesses count less."""

    name = "cloglog"
    irf_type = adjacent_category.ComplementaryLogLog


@dataclass(frozen=True)
class LogLogOption(_SingleIrfOption):
    """Equal slopes, and a curve that leaves 0 faster than it nears 1: slips on easy items count less."""

    name = "loglog"
    irf_type = adjacent_category.LogLog


@dataclass(frozen=True)
class GeneralizedLogisticOption(_SingleIrfOption):
    """As 2pl, with each item's two tails made longer or shorter (Stukel's link)."""

    name = "generalized-logistic"
    refit_policy = "alone"
    irf_type = adjacent_category.GeneralizedLogistic


@dataclass(frozen=True)
class HeteroscedasticOption(_SingleIrfOption):
    """As 2pl, with a residual variance that changes with ability, which skews each item's curve."""

    name = "heteroscedastic"
    irf_type = adjacent_category.Heteroscedastic


@dataclass(frozen=True)
class QuadraticLogitOption(IrfOption):
    """Each item's logit is a parabola in ability, and need not rise everywhere."""

    name = "quadratic"
    refit_policy = "always"
    requires_curve_linking = True
    # Jointly, the quadratic terms can transform the ability scale nonlinearly, which only the normality
    # assumption constrains. Without a prior the transformation differs by fit, and no linear link removes it.
    prior_sd: ClassVar[float] = 0.1

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        return tuple(
            QuadraticPartialCredit(max_score, prior_sd=self.prior_sd)
            for max_score in items.max_scores.tolist()
        )

    def expand(self, design: StudyDesign) -> tuple[IrfOption, ...]:
        return (UnpenalizedQuadraticOption(),) if len(design.groups) == 1 else (self,)


@dataclass(frozen=True)
class UnpenalizedQuadraticOption(QuadraticLogitOption):
    """Maximum likelihood, for a study of one group, whose scale is compared with no other."""

    prior_sd = np.inf


@dataclass(frozen=True)
class MonotonePolynomialOption(IrfOption):
    """Each item's logit is a rising polynomial in ability."""

    name = "monotone"
    refit_policy = "alone"
    requires_curve_linking = True
    degree: Annotated[int, Ge(3), Le(5), "The degree of the polynomial, which is odd."] = 3

    def validate(self, design: StudyDesign) -> None:
        if not self.degree % 2:
            raise SpecError(f"A polynomial of even `degree` ({self.degree}) cannot be monotone. Use 3 or 5.")

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        factor_count = self.degree // 2
        return tuple(
            adjacent_category.MonotonePolynomial(max_score, factor_count=factor_count)
            for max_score in items.max_scores.tolist()
        )


def find_guessable_items(items: Items) -> BoolArray:
    """Return the mask of dichotomous multiple-choice items, or of all dichotomous ones without formats."""
    is_dichotomous = items.max_scores == 1
    return is_dichotomous if items.multiple_choice is None else is_dichotomous & items.multiple_choice
