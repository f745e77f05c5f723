"""One replication of the null multiverse: simulate, run the universes, and subtract the truth."""

from dataclasses import dataclass, field

import pandas as pd
from scipy import stats

import multiverse
from tests.null_multiverse.designs import simulate_design
from tests.null_multiverse.grid import OPTIONS, build_grid
from tests.null_multiverse.population import replace_sample_by_population

ESTIMAND_COLUMNS = ["country", "period", "statistic"]
UNIVERSE_COLUMNS = ["design", "universe", *OPTIONS]


@dataclass(frozen=True)
class Experiment:
    """The simulator settings and the grid that all designs and replications of a study share.

    With `is_exact`, the data are the population's response patterns, and have no sampling error.
    """

    settings: dict
    grid: str
    is_exact: bool = False
    option_filter: dict = field(default_factory=dict)


BIAS_EXPERIMENT = Experiment({"students": 8000}, "full", is_exact=True)
# Many countries give many intervals per run. Weak clustering keeps the link's error a large part of `se`.
COVERAGE_EXPERIMENT = Experiment(
    {
        "countries": 6,
        "country_sd": 0.6,
        "items_per_unit": 2,
        "students": 1000,
        "schools": 30,
        "intraclass_correlation": 0.02,
    },
    "covering",
)


def run_replication(experiment, design, replication):
    """Return one row per universe and estimand, with `error` (estimate minus truth), `se` and `half_width`.

    `period` is a cycle or a pair of cycles, and `half_width` is that of the 95% t interval. A failed universe
    has rows without `error`, and a `message`. Return None if the option filter leaves no universe.
    """
    simulated = simulate_design(design, replication, **experiment.settings)
    grid = build_grid(
        simulated.settings,
        experiment.grid,
        experiment.option_filter,
        has_low_cutoffs=experiment.is_exact,
    )
    if grid is None:
        return None
    if experiment.is_exact:
        simulated = replace_sample_by_population(simulated)
    spec = {"data": simulated.data(), "errors": [] if experiment.is_exact else ["sampling"], **grid}
    results = multiverse.run(spec, workers=1, cache=False, report=False)

    truth = _concatenate_periods(simulated.groups, simulated.trends).melt(
        ["country", "period"], ["mean", "sd"], "statistic", "truth"
    )
    # With sampling errors alone, the degrees of freedom are the same in every universe.
    degrees_of_freedom = _concatenate_periods(results.summary, results.trend_summary)[
        [*ESTIMAND_COLUMNS, "df"]
    ]
    estimates = _concatenate_periods(results.estimates, results.trends)
    table = (
        results.universes[["universe", *OPTIONS, "message"]]
        .merge(truth.merge(degrees_of_freedom, how="left"), how="cross")
        .merge(estimates[["universe", *ESTIMAND_COLUMNS, "estimate", "se"]], how="left", validate="1:1")
    )
    if experiment.is_exact:
        table["se"] = 0.0
    return table.assign(
        design=design,
        replication=replication,
        error=table["estimate"] - table["truth"],
        half_width=stats.t.ppf(0.975, table["df"]) * table["se"],
    )


def _concatenate_periods(groups, trends):
    tables = [
        groups.assign(period=groups["cycle"].astype(str)),
        trends.assign(period=trends["from_cycle"].astype(str) + " to " + trends["to_cycle"].astype(str)),
    ]
    return pd.concat(tables, ignore_index=True)
