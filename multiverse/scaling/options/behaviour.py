"""The choice `behaviour`: the treatment of test-taking behaviour."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from multiverse.arrays import BoolArray
from multiverse.data.study import Cycle
from multiverse.errors import SpecError, format_list
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.study_design import StudyContext, StudyDesign


@dataclass(frozen=True)
class BehaviourOption(CalibrationOption):
    """Base class of the options of `behaviour`."""


@dataclass(frozen=True)
class IgnoreBehaviour(BehaviourOption):
    """Every response is taken as an earnest attempt."""

    name = "ignore"


@dataclass(frozen=True)
class RapidGuessing(BehaviourOption):
    """Responses given faster than a time threshold are not scored."""

    name = "rapid-guessing"
    changes_observations = True
    seconds: Annotated[float, Ge(0), "The threshold in seconds, for every item."] = 5.0
    share: Annotated[
        float, Ge(0), Le(1), "If above 0, an item's threshold is this share of its median time instead."
    ] = 0.0

    def validate(self, design: StudyDesign) -> None:
        is_untimed = ~design.has_times.any(axis=1)
        if is_untimed.all():
            raise SpecError(
                "'rapid-guessing' needs response times: name their columns with `times` in `data`."
            )
        if is_untimed.any():
            raise SpecError(
                "'rapid-guessing' finds no response times in "
                f"{format_list(np.array(design.cycles)[is_untimed])}, so its trends would compare two "
                "scoring rules."
            )

    def build_withheld_mask(self, cycle: Cycle) -> BoolArray | None:
        """Return the mask of answers faster than the threshold, which has no omission or untimed answer."""
        if cycle.times is None:
            return None
        is_timed_answer = (cycle.responses >= 0) & ~np.isnan(cycle.times)
        thresholds = np.full(len(is_timed_answer), self.seconds)
        for item in np.flatnonzero(is_timed_answer.any(axis=1)) if self.share else ():
            times, weights = cycle.times[item, is_timed_answer[item]], cycle.weights[is_timed_answer[item]]
            thresholds[item] = self.share * np.quantile(times, 0.5, weights=weights, method="inverted_cdf")
        return is_timed_answer & (cycle.times < thresholds[:, None])

    def canonicalize(self, context: StudyContext) -> BehaviourOption:
        return IgnoreBehaviour() if context.is_false_in_all_cycles(self.has_withheld_responses) else self
