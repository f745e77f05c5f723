"""The quantities that a spec requests in every universe, as plain values for the pipeline stages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.errors import ScalingError
from multiverse.statistics.base import AbilityDistribution, Statistic
from multiverse.statistics.builtin import CutScoreStatistic, Mean, StandardDeviation

WHOLE_GROUP = "all"


@dataclass(frozen=True)
class StatisticRequest:
    """The statistic `definition` of some students of each group, called `name` in the tables.

    It is computed over the students in `subgroup`, a value of `EstimationRequest.subgroup_column`, or over
    the whole group. If `base_subgroup` names a second subgroup, it is a gap: the statistic of `subgroup` less
    that of the second.
    """

    name: str
    definition: Statistic
    subgroup: str = WHOLE_GROUP
    base_subgroup: str | None = None

    @property
    def kind(self) -> str:
        return self.definition.name

    @property
    def value(self) -> float:
        """The percentile rank (10 for `p10`), the cut score (407 for `below_407`), or else 0."""
        first_argument = next(iter(self.definition.arguments), 0.0)
        return first_argument if isinstance(first_argument, float) else 0.0

    @property
    def is_named_level(self) -> bool:
        """Whether its cut score is that of a preset's proficiency level."""
        return isinstance(self.definition, CutScoreStatistic) and self.definition.level is not None

    @property
    def subgroup_label(self) -> str:
        """The entry in the `subgroup` column of the tables: `all`, `girls` or `girls - boys`."""
        return self.subgroup if self.base_subgroup is None else f"{self.subgroup} - {self.base_subgroup}"

    def compute_estimate(self, get_distribution: Callable[[str], AbilityDistribution]) -> FloatArray:
        """Return the level or the gap. `get_distribution` maps a subgroup's name to its distributions."""
        level = self._compute_level(get_distribution(self.subgroup))
        if self.base_subgroup is None:
            return level
        return level - self._compute_level(get_distribution(self.base_subgroup))

    def _compute_level(self, distribution: AbilityDistribution) -> FloatArray:
        """Return the statistic, or NaN where the distribution is unknown, whatever the definition returns."""
        values, means = self.definition.compute_value(distribution), distribution.compute_mean()
        if np.shape(values) != means.shape:
            raise ScalingError(
                f"compute_value of the statistic '{self.name}' returned the shape {np.shape(values)}, and "
                f"must return {means.shape}, one value for each distribution. Use elementwise operations."
            )
        return np.where(np.isnan(means), np.nan, values)


@dataclass(frozen=True)
class ScaleRequest:
    """The target mean and SD of the equally weighted mixture of `countries` (empty: all) in the first cycle.

    If `plausible_values` gives a column pattern, the targets are the mean and SD of those columns instead.
    `is_explicit` is true if the spec sets either form. Otherwise a preset's plausible values are used,
    provided that the files have them. `linear_map` is (A, B): fixed item parameters' theta is then reported
    as A + B theta, and nothing is standardized.
    """

    mean: float = 500.0
    sd: float = 100.0
    plausible_values: str | None = None
    countries: tuple[str, ...] = ()
    is_explicit: bool = field(default=False, compare=False)
    linear_map: tuple[float, float] | None = None


@dataclass(frozen=True)
class ErrorRequest:
    """The error components to compute.

    The corrected linking error implies the other two. `refit` refits every resample to convergence.
    """

    sampling: bool = True
    linking: bool = True
    corrected_linking: bool = False
    refit: bool = False


@dataclass(frozen=True)
class AssociationRequest:
    """The background variables on which statistics regress ability, and whether any needs the schools."""

    regressors: tuple[str, ...] = ()
    needs_schools: bool = False

    @staticmethod
    def from_statistics(statistics: Sequence[StatisticRequest]) -> AssociationRequest:
        return AssociationRequest(
            tuple(sorted({column for entry in statistics for column in entry.definition.regressors})),
            any(entry.definition.needs_schools for entry in statistics),
        )

    def __bool__(self) -> bool:
        return bool(self.regressors) or self.needs_schools


NO_ASSOCIATIONS = AssociationRequest()


@dataclass(frozen=True)
class EstimationRequest:
    """The statistics and errors to compute in every universe, and their reporting scale.

    `needs_held_out` requests the cross-validated likelihoods that stacking needs. The subgroup column, if
    there is one, is also among the background columns to load. No country or subgroup of fewer than
    `min_reported_size` students gets results; `suppressed_subgroups` lists the (country, cycle, subgroup)
    that have none for this reason. `undefined_statistics` lists the (country, cycle, subgroup, statistic
    name) whose students lack the statistic's variable.
    """

    statistics: tuple[StatisticRequest, ...] = (
        StatisticRequest("mean", Mean()),
        StatisticRequest("sd", StandardDeviation()),
    )
    scale: ScaleRequest = ScaleRequest()
    errors: ErrorRequest = ErrorRequest()
    needs_held_out: bool = False
    seed: int = 1
    subgroup_column: str | None = None
    background_columns: tuple[str, ...] = ()
    min_reported_size: int = 1
    suppressed_subgroups: tuple[tuple[str, str, str], ...] = ()
    undefined_statistics: tuple[tuple[str, str, str, str], ...] = ()

    @property
    def associations(self) -> AssociationRequest:
        return AssociationRequest.from_statistics(self.statistics)

    @property
    def whole_group_statistics(self) -> tuple[StatisticRequest, ...]:
        """The statistics that the spec lists, without those that subgroups add."""
        return tuple(statistic for statistic in self.statistics if statistic.subgroup == WHOLE_GROUP)
