"""Synthetic results in which each option shifts each country by a separate amount."""

from dataclasses import replace

import numpy as np
import pandas as pd

from multiverse.inference.universe_result import UniverseLikelihood
from multiverse.report.results_view import Results
from multiverse.results.deviation_chunks import get_deviation_shape
from multiverse.results.writer import ResultsWriter
from multiverse.spec.requests import StatisticRequest
from multiverse.statistics.catalog import create_statistic
from tests.results import synthetic
from tests.results.synthetic import publish_results

CHOICES = {
    "irf": ["2pl", "1pl"],
    "dif": ["ignore", "partial(cutoff=0.12)", "partial(cutoff=0.08)", "separate"],
    "linking": ["mean-mean", "haberman"],
    "trend": ["original", "marginal"],
}
COUNTRIES = ("AUS", "CAN", "DEU", "FIN", "KOR", "NOR")
STATISTICS = {
    "mean": (StatisticRequest("mean", create_statistic("mean")), 500),
    "sd": (StatisticRequest("sd", create_statistic("sd")), 100),
    "p10": (StatisticRequest("p10", create_statistic("percentile", 10)), 370),
    "p90": (StatisticRequest("p90", create_statistic("percentile", 90)), 630),
}


def make_layout(countries=COUNTRIES, cycles=("2013", "2018", "2023"), statistics=("mean", "sd"), **overrides):
    layout = synthetic.make_layout(countries, cycles, **overrides)
    return replace(layout, statistics=tuple(STATISTICS[name][0] for name in statistics))


def make_grid(**overrides):
    return synthetic.make_grid(
        **{"choices": CHOICES, "find_inactive": synthetic.get_inactive_choices} | overrides
    )


def generate_outcomes(grid, layout, seed=0):
    """Yield one outcome per universe. Likelihoods are similar, so no fit-based weight is 0 or 1."""
    rng, shape = np.random.default_rng(seed), get_deviation_shape(layout)
    center = rng.normal(0, 12, shape[:2])
    center[: len(layout.groups)] += [STATISTICS[entry.name][1] for entry in layout.statistics]
    shifts = {
        (choice, level.label): rng.normal(0, 4 / (1 + index), shape[:2])
        for index, (choice, levels) in enumerate(grid.cells.grid_options.items())
        for level in levels
    }
    deviations = rng.normal(0, 3 / np.sqrt(max(shape[2], 1)), shape).astype(np.float32)
    for universe in grid.universes:
        estimates = center + sum(shifts.get(option, 0) for option in universe.labels.items())
        observations = universe.labels.get("trend", "all")
        yield synthetic.make_outcome(
            universe,
            layout,
            rng,
            estimates=estimates + rng.normal(0, 0.4, shape[:2]),
            deviations=deviations,
            likelihood=UniverseLikelihood(
                observations, universe.id, rng.normal(-1000), int(rng.integers(9, 12)), 200, 4e3
            ),
        )


def make_item_effects(layout, items, seed=0):
    periods = dict.fromkeys(trend[1:] for trend in layout.trends)
    keys = [("dif", *group, None, None, item) for group in layout.groups for item in items]
    keys += [("drift", None, None, *period, item) for period in periods for item in items]
    table = pd.DataFrame(
        keys, columns=["kind", "country", "cycle", "from_cycle", "to_cycle", "item"], dtype="str"
    )
    return table.assign(effect=np.random.default_rng(seed).normal(0, 25, len(table)), se=6.0)


def write_results(directory, grid=None, layout=None, change=lambda outcome: outcome, tables=None, **finish):
    """`change` may replace an outcome, and `tables` are added by name."""
    grid, layout = grid or make_grid(), layout or make_layout()
    with ResultsWriter(directory, grid, layout) as writer:
        for outcome in generate_outcomes(grid, layout):
            writer.add_outcome(change(outcome))
        for name, table in (tables or {}).items():
            writer.add_table(name, table)
        publish_results(writer, **finish)
    return Results(directory)
