"""Every DIF treatment and trend recovers the simulated truth, and equivalent ones agree."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from multiverse import simulate
from tests.scaling.studies import (
    DIF_OPTIONS,
    LINKING_OPTIONS,
    NO_EFFECTS,
    NO_MISSING,
    TREND_OPTIONS,
    compare_with_truth,
    edit_data,
    index_results,
    join_notices,
    run_spec,
)

# With 3,000 unclustered students and 24 items, a mean has a sampling error near 2 points and a linked trend
# near 3.3. The limits are about 3.5 of those, against true differences of 40.
MEAN_TOLERANCE, TREND_TOLERANCE = 8, 12
STUDY_WITHOUT_EFFECTS = {
    "countries": 4,
    "students": 3000,
    "intraclass_correlation": 0,
    "weight_sd": 0.1,
    "booklets": 1,
}
STUDY_WITHOUT_EFFECTS |= {"link_units": 4, "trend_sd": 0.4} | NO_EFFECTS | NO_MISSING


@pytest.fixture(scope="module")
def three_cycles():
    return simulate(**STUDY_WITHOUT_EFFECTS, cycles=3)


@pytest.fixture(scope="module")
def all_treatment_results(three_cycles):
    return run_spec(
        three_cycles.data(), {"dif": DIF_OPTIONS, "trend": [*TREND_OPTIONS, {"original": {"joint": True}}]}
    )


def _assert_recovers_truth(results, simulation):
    estimates, trends = (
        compare_with_truth(results.estimates, simulation.groups),
        compare_with_truth(results.trends, simulation.trends),
    )
    assert estimates["gap"].abs().max() < TREND_TOLERANCE
    assert trends["gap"].abs().max() < TREND_TOLERANCE < trends["truth"].abs().max() / 3


def _compute_max_range(frame):
    """Return the maximum range of an estimate across universes."""
    keys = [key for key in ("country", "cycle", "from_cycle", "to_cycle", "statistic") if key in frame]
    return frame.groupby(keys, observed=True)["estimate"].agg(np.ptp).max()


def test_every_dif_treatment_and_trend_over_three_cycles(three_cycles, all_treatment_results):
    assert len(all_treatment_results.universes) == 25
    _assert_recovers_truth(all_treatment_results, three_cycles)
    assert _compute_max_range(all_treatment_results.trends) < TREND_TOLERANCE


@pytest.mark.parametrize("irf", ["1pl", "2pl", "3pl"])
def test_every_linking_function_and_trend_over_two_cycles(irf):
    simulation = simulate(**STUDY_WITHOUT_EFFECTS | {"countries": 3}, cycles=2, irf=irf)
    # Under the 3PL, noise in the asymptotes reaches the difficulties, and so the methods on parameters.
    linking = ["haebara", "stocking-lord"] if irf == "3pl" else LINKING_OPTIONS
    _assert_recovers_truth(
        run_spec(
            simulation.data(), {"irf": irf, "dif": "separate", "linking": linking, "trend": TREND_OPTIONS}
        ),
        simulation,
    )


def test_options_agree_without_dif_or_missing_responses():
    simulation = simulate(**STUDY_WITHOUT_EFFECTS, irf="1pl", multiple_choice=1)
    choices = {"irf": ["1pl", "2pl"], "dif": DIF_OPTIONS, "linking": LINKING_OPTIONS}
    results = run_spec(simulation.data(), choices | {"student_weights": ["senate", "none"]})
    assert compare_with_truth(results.estimates, simulation.groups)["gap"].abs().max() < MEAN_TOLERANCE
    assert _compute_max_range(results.estimates) < MEAN_TOLERANCE
    estimates = index_results(results)
    for dif in ("partial", "purify"):  # no item is freed or dropped, so only convergence error remains
        assert_allclose(estimates.xs(dif, level="dif"), estimates.xs("ignore", level="dif"), atol=2e-3)


def test_direct_trends_do_not_change_the_estimates(all_treatment_results):
    estimates = index_results(all_treatment_results)
    for trend in ("marginal", "national"):
        assert_allclose(
            estimates.xs(trend, level="trend"), estimates.xs("original", level="trend"), atol=1e-9
        )


@pytest.mark.parametrize("trend", ["original", "original(joint=true)", "concurrent"])
def test_other_trends_are_differences_of_the_estimates(all_treatment_results, trend):
    estimates = index_results(all_treatment_results).xs(trend, level="trend").unstack("cycle")
    trends = (
        index_results(all_treatment_results, "trends")
        .xs(trend, level="trend")
        .unstack(["from_cycle", "to_cycle"])
    )
    assert len(trends.columns) == 3
    for earlier, later in trends.columns:
        assert_allclose(trends[earlier, later], estimates[later] - estimates[earlier], atol=1e-9)


@pytest.fixture(scope="module")
def study_with_drift():
    return simulate(countries=3, cycles=2, students=600, link_units=4, dif_sd=0.3, drift_sd=0.2, trend_sd=0.3)


def _compute_mixture_moments(estimates):
    means, sds = (estimates.xs(name, level="statistic") for name in ("mean", "sd"))
    return {"mean": means.mean(), "sd": np.sqrt((sds**2).mean() + means.var(ddof=0))}


@pytest.mark.parametrize("dif", ["ignore", "separate"])
def test_a_marginal_trend_is_the_original_one_on_the_link_items(study_with_drift, dif):
    marginal = run_spec(study_with_drift.data(), {"dif": dif, "trend": "marginal"})
    links = run_spec(study_with_drift.data(), {"dif": dif, "item_set": {"where": {"link": "yes"}}})
    assert_allclose(
        index_results(marginal, "trends"), index_results(links, "trends"), atol=1e-6
    )  # the same fits


def test_a_national_trend_is_that_of_the_country_alone(study_with_drift):
    national = run_spec(study_with_drift.data(), {"trend": "national"})
    scale = _compute_mixture_moments(index_results(national).xs(("C02", "1"), level=("country", "cycle")))
    single_country = run_spec(
        edit_data(study_with_drift, study_with_drift.responses.query("country == 'C02'")), scale=scale
    )
    expected = index_results(national, "trends").xs("C02", level="country")
    assert_allclose(
        index_results(single_country, "trends"), expected, atol=0.02
    )  # the quadrature nodes differ


@pytest.mark.parametrize("dif", ["ignore", "anchored"])
def test_a_concurrent_fit_is_that_of_all_groups_in_one_cycle(study_with_drift, dif):
    responses = study_with_drift.responses
    concurrent = run_spec(study_with_drift.data(), {"dif": dif, "trend": "concurrent"})
    merged = edit_data(
        study_with_drift, responses.assign(country=responses["country"] + responses["cycle"]), cycle=None
    )
    single_cycle = run_spec(merged, {"dif": dif}, scale={"countries": ["C011", "C021", "C031"]})
    assert_allclose(index_results(concurrent), index_results(single_cycle), atol=5e-3)  # convergence


def _remove_shared_items(simulation):
    """Return responses in which the first and last cycles have disjoint halves of the link items."""
    responses, links = simulation.responses.copy(), list(simulation.items.query("link == 'yes'")["item"])
    responses.loc[responses["cycle"] == "1", links[8:]] = pd.NA
    responses.loc[responses["cycle"] == "3", links[:8]] = pd.NA
    return responses


def test_cycles_with_no_shared_item_are_chained(three_cycles):
    data = edit_data(three_cycles, _remove_shared_items(three_cycles))
    results = run_spec(data, {"trend": [*TREND_OPTIONS, {"original": {"joint": True}}], "linking": "haebara"})
    assert "1 and 3 share no item" in join_notices(results)
    # Two links of 8 items each have about twice the noise of one link of 16.
    assert compare_with_truth(results.trends, three_cycles.trends)["gap"].abs().max() < 1.5 * TREND_TOLERANCE
    trends = index_results(results, "trends").unstack(["from_cycle", "to_cycle"])
    assert_allclose(trends["1", "3"], trends["1", "2"] + trends["2", "3"], atol=1e-9)


def test_a_country_absent_from_a_cycle_has_no_row_there(three_cycles):
    responses = three_cycles.responses.query("not (country == 'C02' and cycle == '2')")
    responses = responses.query("not (country == 'C04' and cycle == '3')")
    results = run_spec(
        edit_data(three_cycles, responses), {"dif": ["ignore", "separate"], "trend": TREND_OPTIONS}
    )
    _assert_recovers_truth(results, three_cycles)
    pairs = results.trends.groupby("country", observed=True)[["from_cycle", "to_cycle"]]
    assert set(map(tuple, pairs.get_group("C02").to_numpy())) == {("1", "3")}
    assert set(map(tuple, pairs.get_group("C04").to_numpy())) == {("1", "2")}
    assert set(results.estimates.query("country == 'C02'")["cycle"]) == {"1", "3"}
