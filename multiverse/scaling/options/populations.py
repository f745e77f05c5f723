"""The choice `population`: the distribution of ability within a group."""

from dataclasses import dataclass, replace

from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.sample import Sample


@dataclass(frozen=True)
class PopulationOption(CalibrationOption):
    """Base class of the options of `population`."""


@dataclass(frozen=True)
class NormalPopulation(PopulationOption):
    """Ability is normally distributed in each group."""

    name = "normal"


@dataclass(frozen=True)
class SkewedPopulation(PopulationOption):
    """Each group has a skew of its own, beside its mean and SD."""

    name = "skewed"

    def transform_sample(self, sample: Sample) -> Sample:
        return replace(sample, population=replace(sample.population, is_skewed=True))
