"""The choice `dependence`: the treatment of local dependence among items that share a stimulus."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.irt.patterns import ScoredResponses
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.options.scoring import OmittedWrong
from multiverse.scaling.sample import Sample
from multiverse.scaling.study_design import StudyDesign

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig


@dataclass(frozen=True)
class DependenceOption(CalibrationOption):
    """Base class of the options of `dependence`."""

    def find_merged_items(self, design: StudyDesign, item_mask: BoolArray) -> tuple[tuple[str, ...], ...]:
        """Return the sets of items in `item_mask` that are merged. The first of each holds the sum."""
        return ()


@dataclass(frozen=True)
class LocalIndependence(DependenceOption):
    """Responses are independent given ability, also within a unit."""

    name = "ignore"


@dataclass(frozen=True)
class UnitScores(DependenceOption):
    """The items of a unit are summed to one polytomous item."""

    name = "unit-scores"
    changes_observations = merges_items = True

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        if config.omitted != OmittedWrong():
            return "a unit score needs a whole score for each omitted response"
        return None

    def find_merged_items(self, design: StudyDesign, item_mask: BoolArray) -> tuple[tuple[str, ...], ...]:
        """Group items by unit and by administering cycles, so that a sum is comparable over cycles."""
        names_by_unit: dict[tuple[str, bytes], list[str]] = {}
        for item in np.flatnonzero(item_mask):
            key = design.items.units[item], design.is_administered[:, item].tobytes()
            names_by_unit.setdefault(key, []).append(design.items.names[item])
        return tuple(tuple(sorted(names)) for names in names_by_unit.values() if len(names) > 1)

    def transform_sample(self, sample: Sample) -> Sample:
        """Replace merged items by their sum score, which is missing if any response is unscored."""
        codes, max_scores = sample.scored.codes.copy(), sample.scored.max_scores.copy()
        names = [sample.items.names[item] for item in sample.item_indices]
        for merged_names in sample.merged_items:
            rows = [names.index(name) for name in merged_names]
            is_complete = codes[rows].all(axis=0)
            sum_codes = (codes[rows].sum(axis=0) - len(rows) + 1) * is_complete  # code = score + 1
            codes[rows], max_scores[rows[0]] = 0, max_scores[rows].sum()
            codes[rows[0]] = sum_codes
        return replace(sample, scored=ScoredResponses(codes, max_scores, sample.scored.fractions))
