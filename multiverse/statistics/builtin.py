"""The built-in statistics. `multiverse.statistics.catalog` lists them."""

from dataclasses import dataclass

from multiverse.arrays import FloatArray
from multiverse.statistics.base import AbilityDistribution, Statistic

_RANK_PATTERN = r"p([0-9]+(?:\.[0-9]+)?)"


@dataclass(frozen=True)
class Mean(Statistic):
    """The weighted mean."""

    name = "mean"
    equivariance = "location"
    is_scale_moment = True

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return distribution.compute_mean()


@dataclass(frozen=True)
class StandardDeviation(Statistic):
    """The weighted population SD."""

    name = "sd"
    equivariance = "scale"
    is_scale_moment = True

    @property
    def label(self) -> str:
        return "standard deviation"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return distribution.compute_sd()


@dataclass(frozen=True)
class Percentile(Statistic):
    """The quantile at `rank` per cent."""

    name = "percentile"
    equivariance = "location"
    pattern = _RANK_PATTERN
    example = "p10"

    rank: float

    def __post_init__(self) -> None:
        if not 0 < self.rank < 100:
            raise ValueError("a percentile must be strictly between 0 and 100")

    @property
    def label(self) -> str:
        return f"{format_ordinal(self.rank)} percentile"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return distribution.compute_quantile(self.rank / 100)


@dataclass(frozen=True)
class PercentileRange(Statistic):
    """The difference of two percentiles, the higher first."""

    name = "percentile_range"
    equivariance = "scale"
    pattern = f"{_RANK_PATTERN}-{_RANK_PATTERN}"
    example = "p90-p10"

    upper_rank: float
    lower_rank: float

    def __post_init__(self) -> None:
        if not 0 < self.lower_rank < self.upper_rank < 100:
            raise ValueError("a range needs two percentiles strictly between 0 and 100, the higher first")

    @property
    def label(self) -> str:
        return f"{format_ordinal(self.lower_rank)} to {format_ordinal(self.upper_rank)} percentile range"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        upper, lower = map(distribution.compute_quantile, (self.upper_rank / 100, self.lower_rank / 100))
        return upper - lower


@dataclass(frozen=True)
class CutScoreStatistic(Statistic):
    """A percentage on one side of `cut_score`, which is the lower limit of `level` if that is not None."""

    unit = "percentage points"
    needs_absolute_scale = True

    cut_score: float
    level: str | None = None

    @property
    def cut_score_label(self) -> str:
        if self.level is None:
            return f"{self.cut_score:g}"
        is_numbered = self.level.startswith("level-")
        level_label = self.level.replace("-", " ") if is_numbered else f"the {self.level} benchmark"
        return f"{level_label} ({self.cut_score:g})"


@dataclass(frozen=True)
class PercentBelow(CutScoreStatistic):
    """The percentage of students strictly below a cut score, or below a preset's level."""

    name = "below"
    example = "{below: 407}"

    @property
    def label(self) -> str:
        return f"per cent below {self.cut_score_label}"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return 100 * distribution.compute_share_below(self.cut_score)


@dataclass(frozen=True)
class PercentAbove(CutScoreStatistic):
    """The percentage of students at or above a cut score, or a preset's level."""

    name = "above"
    example = "{above: 625}"

    @property
    def label(self) -> str:
        return f"per cent at or above {self.cut_score_label}"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return 100 * (1 - distribution.compute_share_below(self.cut_score))


@dataclass(frozen=True)
class RegressionStatistic(Statistic):
    """A statistic of the weighted regression of ability on `column`, among the students who have it."""

    column: str

    def __post_init__(self) -> None:
        if not self.column or self.column != self.column.strip() or set(self.column) & set("*?["):
            raise ValueError("a regression needs the name of one column, without a wildcard or outer spaces")

    @property
    def regressors(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Slope(RegressionStatistic):
    """The slope of the weighted regression of ability on a column."""

    name = "slope"
    equivariance = "scale"
    example = "{slope: ESCS}"

    @property
    def label(self) -> str:
        return f"slope on {self.column}"

    @property
    def unit_label(self) -> str:
        return f"{self.unit} per unit of {self.column}"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return distribution.compute_regression(self.column)[0]


@dataclass(frozen=True)
class RSquared(RegressionStatistic):
    """The percentage of the variance of ability that a linear regression on a column explains."""

    name = "r_squared"
    unit = "percentage points"
    equivariance = "invariant"
    example = "{r_squared: ESCS}"

    @property
    def label(self) -> str:
        return f"per cent of variance explained by {self.column}"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return 100 * distribution.compute_regression(self.column)[1]


@dataclass(frozen=True)
class BetweenSchool(Statistic):
    """The variance of the schools' weighted mean abilities, in per cent of the total."""

    name = "between_school"
    unit = "percentage points"
    equivariance = "invariant"
    needs_schools = True

    @property
    def label(self) -> str:
        return "per cent of variance between schools"

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        return 100 * distribution.compute_between_school_share()


def format_ordinal(number: float) -> str:
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(int(number) % 10, "th") if number % 1 == 0 else "th"
    return f"{number:g}{'th' if 11 <= number % 100 <= 13 else suffix}"
