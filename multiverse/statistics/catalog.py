"""The statistics that a spec can name, and their restoration from stored results."""

from dataclasses import dataclass, fields
from typing import Any

from multiverse.arrays import FloatArray
from multiverse.errors import ResultsError
from multiverse.statistics.base import AbilityDistribution, Statistic
from multiverse.statistics.builtin import (
    BetweenSchool,
    Mean,
    PercentAbove,
    PercentBelow,
    Percentile,
    PercentileRange,
    RSquared,
    Slope,
    StandardDeviation,
)

BUILTIN_STATISTICS: frozendict[str, type[Statistic]] = frozendict(
    (statistic_type.name, statistic_type)
    for statistic_type in (
        Mean,
        StandardDeviation,
        Percentile,
        PercentileRange,
        PercentBelow,
        PercentAbove,
        Slope,
        RSquared,
        BetweenSchool,
    )
)
STATISTICS = dict(BUILTIN_STATISTICS)
"""The built-in and the registered statistics, by name."""


@dataclass(frozen=True)
class StoredStatistic(Statistic):
    """The description of a registered statistic in stored results, which open without its code."""

    name = "registered"

    stored_label: str
    stored_unit: str

    @property
    def label(self) -> str:
        return self.stored_label

    @property
    def unit_label(self) -> str:
        return self.stored_unit

    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        raise ResultsError(f"Stored results do not contain the code of the statistic '{self.label}'.")


def serialize_statistic(statistic: Statistic) -> tuple[str, tuple[object, ...]]:
    """Return the kind and the arguments from which `create_statistic` restores `statistic`."""
    if statistic.name in BUILTIN_STATISTICS:
        return statistic.name, statistic.arguments
    return StoredStatistic.name, (str(statistic.label), str(statistic.unit_label))


def create_statistic(kind: str, *arguments: Any) -> Statistic:
    """Return the statistic of a manifest. Format 1 stores one argument, even for a kind without fields."""
    statistic_type = StoredStatistic if kind == StoredStatistic.name else BUILTIN_STATISTICS[kind]
    return statistic_type(*arguments[: len(fields(statistic_type))])
