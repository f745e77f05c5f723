"""The pools of `dif: anchored`, against the truth on data without sampling error."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.scaling.pooling import assign_pools
from tests.null_multiverse.designs import simulate_design
from tests.null_multiverse.population import replace_sample_by_population
from tests.scaling.studies import compare_with_truth, edit_data, index_results, run_spec, to_reporting_scale


def load_cycles(simulated):
    return multiverse.plan({"data": simulated.data(), "choices": {"irf": ["2pl"]}, "errors": []}).study.cycles


@pytest.mark.parametrize(
    ("design", "settings"),
    [
        pytest.param("rotated", {"country_sd": 0.2}, id="trend of 30"),
        pytest.param("targeted", {"country_sd": 0.4}, id="targeted booklets"),
        pytest.param("rotated", {"countries": 3, "seed": 3}, id="skewed mixture"),
    ],
)
def test_anchored_concurrent_recovers_the_truth(design, settings):
    simulated = replace_sample_by_population(simulate_design(design, 0, **settings))
    results = run_spec(simulated.data(), {"dif": "anchored", "trend": "concurrent"})
    assert compare_with_truth(results.estimates, simulated.groups)["gap"].abs().max() < 1
    assert compare_with_truth(results.trends, simulated.trends)["gap"].abs().max() < 1


def test_a_pool_at_the_limits_of_mean_and_sd_recovers_the_truth():
    simulated = simulate_design("rotated", 0, countries=2, cycles=1, common_trend=0, students=5000, seed=5)
    means, sds = np.array([0, -0.85]), np.array([1, 1.38])
    assert assign_pools(load_cycles(simulated), (), np.c_[means, np.log(sds)]).tolist() == [0, 0]
    true_means, true_sds = to_reporting_scale(means, sds)
    groups = simulated.groups.assign(mean_logit=means, sd_logit=sds, mean=true_means, sd=true_sds)
    results = run_spec(
        replace_sample_by_population(replace(simulated, groups=groups)).data(), {"dif": "anchored"}
    )
    assert 0.1 < compare_with_truth(results.estimates, groups)["gap"].abs().max() < 0.5


def test_similar_countries_share_a_pool_only_within_a_linear_cycle():
    cycles = load_cycles(simulate_design("rotated", 0, countries=3, students=5000))
    group_parameters = np.zeros((6, 2))
    assert assign_pools(cycles, (), group_parameters).tolist() == [0, 0, 0, 1, 1, 1]
    assert assign_pools(cycles, ("2",), group_parameters).tolist() == [0, 0, 0, 1, 2, 3]
    group_parameters[1, 0], group_parameters[5, 1] = 1, 0.5
    assert assign_pools(cycles, (), group_parameters).tolist() == [0, 1, 0, 2, 2, 3]


def test_countries_with_different_booklet_rates_are_not_pooled():
    cycles = load_cycles(simulate_design("targeted", 0, countries=2))
    assert assign_pools(cycles, (), np.zeros((4, 2))).tolist() == [0, 1, 2, 3]


def test_anchored_does_not_depend_on_the_order_of_countries():
    simulated = simulate_design("targeted", 0, countries=8, cycles=1, common_trend=0, country_sd=0.4)
    new_names = {f"C0{index + 1}": f"C0{(3 * index + 2) % 8 + 1}" for index in range(8)}
    renamed_responses = simulated.responses.assign(
        country=simulated.responses["country"].astype(str).map(new_names)
    )
    original, renamed = (
        index_results(run_spec(data, {"dif": "anchored"}))
        for data in (simulated.data(), edit_data(simulated, renamed_responses))
    )
    expected = original.rename(new_names, level="country").sort_index()
    pd.testing.assert_series_equal(renamed, expected, rtol=0, atol=0.01)
