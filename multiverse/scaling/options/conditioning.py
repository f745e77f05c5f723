"""The options that keep the item parameters, and change how each group's distribution is estimated."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

from multiverse.errors import SpecError, format_list, suggest_name
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.options.dependence import DependenceOption
from multiverse.scaling.options.item_sets import ItemsWhere
from multiverse.scaling.options.populations import PopulationOption
from multiverse.scaling.options.scoring import NotReachedOption
from multiverse.scaling.study_design import StudyDesign

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig


@dataclass(frozen=True)
class LatentRegressionPopulation(PopulationOption):
    """Ability is normal around a regression on the students' background, fitted in each group."""

    name = "regression"
    covariates: Annotated[
        tuple[str, ...], "Columns or patterns. Numbers enter as they are, and text as categories."
    ] = ()
    categorical: Annotated[
        tuple[str, ...], "Columns or patterns that enter as categories, even if numbers."
    ] = ()
    components: Annotated[
        float, Gt(0), Le(1), "Below 1, principal components that keep this share of the variance stand in."
    ] = 1.0
    domains: Annotated[
        str, "A column of the item table. The values that `item_set` leaves out become further dimensions."
    ] = ""

    def get_background_columns(self) -> tuple[str, ...]:
        return (*self.covariates, *self.categorical)

    def validate(self, design: StudyDesign) -> None:
        if not self.get_background_columns() and not self.domains:
            raise SpecError(
                "'regression' needs something to regress on, as in `regression: {covariates: [SEX, ESCS]}`."
            )
        if self.domains:
            _validate_domains(self.domains, design)

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        item_set = config.item_set
        if self.domains and not (
            isinstance(item_set, ItemsWhere) and self.domains in dict(item_set.conditions)
        ):
            return f"other domains need `item_set: where: {{{self.domains}: ...}}` to name the one to report"
        return None

    def configure_conditioning(self, conditioning: ConditioningSpec) -> ConditioningSpec:
        return replace(
            conditioning,
            covariates=self.covariates,
            categorical=self.categorical,
            components=self.components,
            domains=self.domains or None,
        )


def _validate_domains(column: str, design: StudyDesign) -> None:
    if column not in design.items.columns:
        raise SpecError(
            f"The item table has no column '{column}'. {suggest_name(column, design.items.columns)}"
        )
    item_domains = np.array(design.items.columns[column])
    item_counts = {
        domain: design.is_administered[:, item_domains == domain].sum(axis=1)
        for domain in sorted(set(item_domains) - {""})
    }
    if len(item_counts) < 2:
        raise SpecError(f"The item table's column '{column}' names fewer than two domains.")
    small_domains = [domain for domain, counts in item_counts.items() if np.isin(counts, (1, 2)).any()]
    if small_domains:
        raise SpecError(
            f"A domain needs 3 items in each cycle that has it, and {format_list(small_domains)} has fewer. "
            f"Leave '{column}' empty for those items."
        )


@dataclass(frozen=True)
class NotReachedCovariate(NotReachedOption):
    """Treated as not administered, with each student's share not reached as a regressor of ability."""

    name = "covariate"

    def configure_conditioning(self, conditioning: ConditioningSpec) -> ConditioningSpec:
        return replace(conditioning, not_reached=True)


@dataclass(frozen=True)
class UnitJackknifeDependence(DependenceOption):
    """Each student's likelihood is widened or narrowed to match a jackknife over the units."""

    name = "resampled"
    prior_units: Annotated[
        float, Ge(1), "How many units the group's pooled ratio counts for, beside the student's own."
    ] = 20.0

    def configure_conditioning(self, conditioning: ConditioningSpec) -> ConditioningSpec:
        return replace(conditioning, prior_units=self.prior_units)
