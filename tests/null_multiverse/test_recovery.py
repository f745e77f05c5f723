"""The small null multiverse. `benchmarks/validation/null_multiverse.py` runs the full one."""

from dataclasses import replace
from functools import cache

import pandas as pd
import pytest

from tests.null_multiverse.criteria import summarize_bias, summarize_coverage
from tests.null_multiverse.designs import DESIGNS
from tests.null_multiverse.replications import BIAS_EXPERIMENT, COVERAGE_EXPERIMENT, run_replication

# Each universe belongs to the first subset whose query it matches, or else to `others`.
UNIVERSE_SUBSETS = {
    "anchored-concurrent": "dif == 'anchored' and trend == 'concurrent'",
    "anchored": "dif == 'anchored'",
    "purify": "dif.str.startswith('purify(')",
    "marginal": "trend.str.startswith('marginal')",
    "item-subsets": "item_set != 'all'",
}


@cache
def measure_bias(design):
    summary = summarize_bias(run_replication(replace(BIAS_EXPERIMENT, grid="covering"), design, 0))
    summary["subset"] = "others"
    for subset, query in reversed(UNIVERSE_SUBSETS.items()):
        summary.loc[summary.eval(query), "subset"] = subset
    return summary


@pytest.mark.parametrize("subset", [*UNIVERSE_SUBSETS, "others"])
@pytest.mark.parametrize("design", DESIGNS)
def test_universes_have_no_asymptotic_bias(design, subset):
    summary = measure_bias(design)
    universes = summary[summary["subset"] == subset]
    assert set(universes["verdict"]) == {"pass"}, universes.to_string()


def test_anchored_has_no_asymptotic_bias_when_the_pooled_population_is_not_normal():
    option_filter = {
        "dif": ["anchored"],
        "linking": ["stocking-lord"],
        "trend": ["original"],
        "item_set": ["each_without"],
        "calibrate_on": ["countries"],
    }
    experiment = replace(BIAS_EXPERIMENT, option_filter=option_filter)
    summary = summarize_bias(run_replication(experiment, "complete", 0))
    assert set(summary["verdict"]) == {"pass"}, summary.to_string()


@cache
def measure_coverage():
    option_filter = {
        "dif": ["separate"],
        "linking": ["haberman", "alignment"],
        "trend": ["original"],
        "item_set": ["all"],
        "calibrate_on": ["all"],
    }
    experiment = replace(COVERAGE_EXPERIMENT, option_filter=option_filter)
    errors = pd.concat(
        [run_replication(experiment, "rotated", index) for index in range(12)], ignore_index=True
    )
    return summarize_coverage(errors).set_index("linking")


@pytest.mark.parametrize("linking", ["haberman", "haberman(power=0.5)", "alignment"])
def test_sampling_error_matches_the_spread_of_estimates(linking):
    universe = measure_coverage().loc[linking]
    # Twelve replications cannot resolve coverage to 3 points, but they do resolve `se` to 25%.
    assert universe["verdict"] != "fail", universe.to_string()
    assert 0.8 < universe["se_ratio"] < 1.25, universe.to_string()
