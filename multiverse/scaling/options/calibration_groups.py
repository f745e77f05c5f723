"""The choice `calibration_groups`: whether a country is one group in the fit, or several."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
from annotated_types import Ge

from multiverse.data.study import Cycle
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.study_design import StudyContext

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig


@dataclass(frozen=True)
class CalibrationGroupsOption(CalibrationOption):
    """Base class of the options of `calibration_groups`."""

    def split_countries(self, cycle: Cycle) -> Cycle:
        """Return `cycle` with its calibration groups in place of its countries."""
        return cycle


@dataclass(frozen=True)
class WholeCountries(CalibrationGroupsOption):
    """Each country is one group."""

    name = "countries"


@dataclass(frozen=True)
class SplitCountries(CalibrationGroupsOption):
    """Each value of a column, such as the test language, is a group of its own within a country."""

    name = "split"
    by: Annotated[str, "The column of the response files."]
    fewest: Annotated[int, Ge(2), "A value with fewer students joins its country's largest group."] = 250

    def get_background_columns(self) -> tuple[str, ...]:
        return (self.by,)

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        if config.dif.links_countries:
            return "separate fits and links whole countries, whose parts would have no scale in common"
        return None

    def has_split_countries(self, cycle: Cycle) -> bool:
        return len(self.split_countries(cycle).countries) > len(cycle.countries)

    def split_countries(self, cycle: Cycle) -> Cycle:
        """Split each country by the column `by`. Students with a missing value join its largest group."""
        column = next(iter(cycle.match_background(self.by).values()))
        code_count = len(column.levels) + 1  # the last code is the missing value
        student_counts = np.zeros((len(cycle.countries), code_count), int)
        np.add.at(student_counts, (cycle.country, column.codes), 1)
        student_counts[:, -1] = 0
        largest_levels = student_counts.argmax(axis=1)[:, None]
        target_levels = np.where(student_counts >= self.fewest, np.arange(code_count), largest_levels)
        student_keys = cycle.country * code_count + target_levels[cycle.country, column.codes]
        group_keys, student_groups = np.unique(student_keys, return_inverse=True)
        parent_countries, group_levels = np.divmod(group_keys, code_count)
        is_split = np.bincount(parent_countries) > 1
        group_names = tuple(
            cycle.countries[country] + (f" ({column.levels[level]})" if is_split[country] else "")
            for country, level in zip(parent_countries.tolist(), group_levels.tolist(), strict=True)
        )
        return replace(
            cycle, countries=group_names, country=student_groups, parent_countries=parent_countries
        )

    def canonicalize(self, context: StudyContext) -> CalibrationGroupsOption:
        return WholeCountries() if context.is_false_in_all_cycles(self.has_split_countries) else self
