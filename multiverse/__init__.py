"""Sensitivity analysis of rankings and trends in international assessments."""

# The imports are lazy, so that `multiverse --help` does not wait for NumPy.
lazy from multiverse.api import diagnose, official, plan, run, scores
lazy from multiverse.data.simulation import simulate
lazy from multiverse.errors import ClusterError, DataError, MultiverseError, ResultsError, SpecError
lazy from multiverse.irt.irf.response_functions import Shape
lazy from multiverse.report.results_view import Results, load
lazy from multiverse.scaling.extensions import ItemFunction, LinkingFunction, LinkItems
lazy from multiverse.scaling.registry import register
lazy from multiverse.statistics.base import AbilityDistribution, Statistic

__all__ = [
    "AbilityDistribution",
    "ClusterError",
    "DataError",
    "ItemFunction",
    "LinkItems",
    "LinkingFunction",
    "MultiverseError",
    "Results",
    "ResultsError",
    "Shape",
    "SpecError",
    "Statistic",
    "diagnose",
    "load",
    "official",
    "plan",
    "register",
    "run",
    "scores",
    "simulate",
]


def __dir__() -> list[str]:
    return __all__
