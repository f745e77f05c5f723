"""The choices `omitted` and `not_reached`: the scoring of missing responses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.study import NOT_REACHED, OMITTED, Cycle, Items
from multiverse.errors import SpecError, format_list
from multiverse.irt.patterns import ScoredResponses
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.options.item_sets import get_item_column
from multiverse.scaling.study_design import StudyDesign

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig


@dataclass(frozen=True)
class OmittedOption(CalibrationOption):
    """Base class of the options of `omitted`. Unless `is_scored`, an omission is not an item score."""

    is_scored: ClassVar[bool] = True

    def compute_fractions(self, items: Items) -> FloatArray:
        """Return the fraction [item] of score 1 that an omission is credited with."""
        return np.zeros(len(items.names))

    def canonicalize_for_items(self, design: StudyDesign, item_mask: BoolArray) -> OmittedOption:
        return self if (design.has_omitted & item_mask).any() else OmittedWrong()


@dataclass(frozen=True)
class OmittedWrong(OmittedOption):
    """An omitted response scores 0."""

    name = "wrong"


@dataclass(frozen=True)
class OmittedIgnored(OmittedOption):
    """An omitted response is treated as not administered."""

    name = "ignored"
    is_scored = False


@dataclass(frozen=True)
class OmittedFractional(OmittedOption):
    """An omitted multiple-choice response earns 1/options of the credit; any other scores 0."""

    name = "fractional"

    def validate(self, design: StudyDesign) -> None:
        items = design.items
        has_no_options = find_fractional_items(items) & (items.options < 2) & design.has_omitted.any(axis=0)
        if has_no_options.any():
            raise SpecError(
                "'fractional' needs the number of answer options, in the item table's column 'options', "
                f"for {format_list(np.array(items.names)[has_no_options])}."
            )

    def compute_fractions(self, items: Items) -> FloatArray:
        return np.where(find_fractional_items(items), 1 / np.maximum(items.options, 1), 0)

    def canonicalize_for_items(self, design: StudyDesign, item_mask: BoolArray) -> OmittedOption:
        has_effect = (design.has_omitted & item_mask & find_fractional_items(design.items)).any()
        return self if has_effect else OmittedWrong()


@dataclass(frozen=True)
class OmittedIndicator(OmittedOption):
    """Omitted and not-reached responses are ignored; indicators of complete answers are scaled as items."""

    name = "indicator"
    is_scored = False
    changes_observations = True
    WHOLE_TEST: ClassVar[str] = "none"
    by: Annotated[
        str,
        "A column of the item table, with one indicator per value, or none for the whole test. "
        "By default, the files' indicators, or else content_domain if the table has it.",
    ] = ""

    def validate(self, design: StudyDesign) -> None:
        if self.by not in ("", self.WHOLE_TEST):
            get_item_column(design.items, self.by)

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        if not config.dif.estimates_items:
            return "response indicators need estimated item parameters"
        return None


def find_fractional_items(items: Items) -> BoolArray:
    """Return the mask of dichotomous multiple-choice items; without formats, use `items.options`."""
    is_multiple_choice = items.options > 0 if items.multiple_choice is None else items.multiple_choice
    return is_multiple_choice & (items.max_scores == 1)


@dataclass(frozen=True)
class NotReachedOption(CalibrationOption):
    """Base class of the options of `not_reached`.

    Attributes:
        wrong_for_items: A not-reached response scores 0 when the item parameters are estimated.
        wrong_for_groups: It scores 0 when the groups' distributions are estimated.
    """

    wrong_for_items: ClassVar[bool] = False
    wrong_for_groups: ClassVar[bool] = False

    def canonicalize_for_items(self, design: StudyDesign, item_mask: BoolArray) -> NotReachedOption:
        return self if (design.has_not_reached & item_mask).any() else NotReachedIgnored()


@dataclass(frozen=True)
class NotReachedIgnored(NotReachedOption):
    """A response that was not reached is treated as not administered."""

    name = "ignored"


@dataclass(frozen=True)
class NotReachedWrong(NotReachedOption):
    """A response that was not reached scores 0."""

    name = "wrong"
    wrong_for_items = wrong_for_groups = True


@dataclass(frozen=True)
class NotReachedTwoStep(NotReachedOption):
    """Ignored for calibration and linking, then wrong when each group's distribution is estimated."""

    name = "two-step"
    wrong_for_groups = True


def score_responses(
    items: Items,
    cycles: list[Cycle],
    item_indices: IntArray,
    omitted: OmittedOption,
    *,
    not_reached_wrong: bool,
) -> ScoredResponses:
    """Return the response codes [item, student] of `item_indices`, for the concatenated `cycles`.

    Code 0 is an unscored response, 1 + k is score k, and max_score + 2 is an omission with fractional credit.
    """
    max_scores, fractions = items.max_scores[item_indices], omitted.compute_fractions(items)[item_indices]
    omitted_codes = np.where(fractions > 0, max_scores + 2, 1) * omitted.is_scored
    end_offsets = np.cumsum([len(cycle.weights) for cycle in cycles])
    codes = np.zeros((len(item_indices), end_offsets[-1]), np.uint8)
    for cycle, end_offset in zip(cycles, end_offsets, strict=True):
        _, rows, columns = np.intersect1d(item_indices, cycle.items, return_indices=True)
        for row, column in zip(rows, columns, strict=True):
            responses, cycle_codes = (
                cycle.responses[column],
                codes[row, end_offset - len(cycle.weights) : end_offset],
            )
            cycle_codes[:] = (responses + 1) * (responses >= 0)
            cycle_codes += (responses == OMITTED) * np.uint8(omitted_codes[row])
            if not_reached_wrong:
                cycle_codes += responses == NOT_REACHED
    return ScoredResponses(codes, max_scores, fractions)
