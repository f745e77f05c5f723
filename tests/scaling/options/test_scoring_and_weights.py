"""Scoring, item sets, student weights and the reporting scale, each against data edited to match."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from multiverse import simulate
from tests.irt.internals import pack_calibration, run_calibration
from tests.irt.oracle import Oracle, build_credit
from tests.scaling.studies import DIF_OPTIONS, edit_data, index_results, run_spec, to_reporting_scale

FIT_TOLERANCE = 5e-3  # points: convergence error from different starting values or item order


@pytest.fixture(scope="module")
def simulated():
    return simulate(
        countries=3, students=500, link_units=3, unique_units=0, booklets=1, omitted=0.1, not_reached=0.4
    )


def _recode_responses(simulated, codes):
    return edit_data(simulated, simulated.responses.replace(dict.fromkeys(simulated.items["item"], codes)))


@pytest.mark.parametrize("omitted", ["wrong", "ignored"])
@pytest.mark.parametrize("not_reached", ["wrong", "ignored"])
def test_missing_response_options_match_recoded_data(simulated, omitted, not_reached):
    score_by_option = {"wrong": 0, "ignored": pd.NA}
    expected = run_spec(
        _recode_responses(simulated, {9: score_by_option[omitted], 6: score_by_option[not_reached]})
    )
    actual = run_spec(simulated.data(), {"omitted": omitted, "not_reached": not_reached})
    assert_allclose(index_results(actual), index_results(expected), atol=FIT_TOLERANCE)


def test_two_step_refits_the_groups_with_the_items_fixed(simulated):
    max_scores, responses = simulated.items["max_score"].to_numpy(), simulated.responses
    scores = responses[simulated.items["item"]].replace({9: 0, 6: 0}).to_numpy(float)
    weights = responses["weight"] / responses.groupby("country")["weight"].transform("sum")
    group, nodes = pd.factorize(responses["country"])[0], np.linspace(-8, 8, 61)
    oracle = Oracle(
        build_credit(scores, max_scores), max_scores, max_scores + 1, group, weights.to_numpy(), nodes
    )
    items = pack_calibration(oracle, run_calibration(simulated.data(), {"not_reached": "ignored"}))[:-6]
    groups = minimize(
        lambda groups: -oracle.compute_log_likelihood(np.r_[items, groups]), np.zeros(6), tol=1e-6
    ).x
    expected = np.column_stack(to_reporting_scale(groups[::2], np.exp(groups[1::2]))).ravel()
    actual = index_results(run_spec(simulated.data(), {"not_reached": ["two-step", "ignored"]}))
    assert_allclose(actual["two-step"], expected, atol=0.02)  # other nodes
    assert np.abs(actual["ignored"] - expected).max() > 0.5


def test_two_step_lowers_only_the_group_with_not_reached_responses():
    simulated = simulate(countries=3, cycles=2, students=600, link_units=4, booklets=1, not_reached=0)
    responses = simulated.responses.copy()
    is_slow = (responses["country"] == "C02") & (responses["cycle"] == "2") & (responses.index % 2 == 0)
    responses.loc[is_slow, simulated.items["item"][8:16]] = 6
    choices = {"not_reached": ["ignored", "two-step"], "dif": ["ignore", "separate"]}
    results = run_spec(
        edit_data(simulated, responses),
        choices | {"trend": ["original", "marginal", "national", "concurrent"]},
    )
    trends = index_results(results, "trends").xs("mean", level="statistic").unstack("not_reached")
    effect = trends["two-step"] - trends["ignored"]
    assert effect.xs("C02", level="country").max() < -20
    # Calibration and links are untouched, so the other countries stay where they were.
    assert effect.drop("C02", level="country").abs().max() < 0.02


def test_item_set_matches_a_filtered_item_table(simulated):
    item_sets = [{"where": {"format": "mc"}}, {"each_without": "unit"}]
    actual = index_results(run_spec(simulated.data(), {"item_set": item_sets}))
    for label, query in {"where(format=mc)": "format == 'mc'", "without(unit=U02)": "unit != 'U02'"}.items():
        assert_allclose(
            actual[label],
            index_results(run_spec(edit_data(simulated, items=simulated.items.query(query)))),
            atol=FIT_TOLERANCE,
        )


def test_only_population_weights_depend_on_country_totals(simulated):
    responses, options = simulated.responses, {"student_weights": ["senate", "population", "none"]}
    is_inflated = responses["country"] == "C01"
    inflated = index_results(
        run_spec(
            edit_data(simulated, responses.assign(weight=responses["weight"] * (1 + 49 * is_inflated))),
            options,
        )
    )
    assert_allclose(inflated["senate"], index_results(run_spec(simulated.data())), atol=FIT_TOLERANCE)
    assert_allclose(
        inflated["none"], index_results(run_spec(edit_data(simulated, weight=None))), atol=FIT_TOLERANCE
    )
    assert np.abs(inflated["population"] - inflated["senate"]).max() > 0.1


def test_under_population_weights_a_country_of_double_size_counts_twice(simulated):
    responses = simulated.responses
    first_country = responses.query("country == 'C01'")
    doubled = responses.assign(weight=responses["weight"] * (1 + (responses["country"] == "C01")))
    duplicated = pd.concat([responses, first_country.assign(country="C04")])
    actual, expected = (
        index_results(
            run_spec(
                edit_data(simulated, table),
                {"student_weights": "population"},
                scale={"countries": ["C01", "C02"]},
            )
        )
        for table in (doubled, duplicated)
    )
    assert_allclose(actual, expected.drop("C04", level="country"), atol=FIT_TOLERANCE)


def _compute_mixture_moments(means, sds):
    return np.mean(means), np.sqrt(np.mean(np.square(sds)) + np.var(means))


@pytest.mark.parametrize(
    ("scale", "expected"), [({}, (500, 100)), ({"mean": 50, "sd": 10, "countries": ["C01", "C03"]}, (50, 10))]
)
def test_the_first_cycle_defines_the_scale(scale, expected):
    simulated = simulate(countries=3, cycles=2, students=300, link_units=3, unique_units=1)
    choices = {
        "irf": ["1pl", "2pl"],
        "dif": DIF_OPTIONS,
        "trend": ["original", "concurrent"],
        "not_reached": "two-step",
    }
    estimates = run_spec(simulated.data(), choices, scale=scale).estimates.query("cycle == '1'")
    estimates = estimates[estimates["country"].isin(scale.get("countries", estimates["country"]))]
    for _, rows in estimates.groupby("universe", observed=True):
        actual = _compute_mixture_moments(
            *(rows["estimate"][rows["statistic"] == name] for name in ("mean", "sd"))
        )
        assert actual == pytest.approx(expected, abs=1e-8)


def test_plausible_values_give_the_scale_under_each_replicate(simulated):
    responses = simulated.responses.query("country == 'C01'")
    values = {"PV1": 470 + 80 * responses["ability"], "PV2": 480 + 70 * responses["ability"][::-1].to_numpy()}
    results = run_spec(
        edit_data(simulated, responses.assign(**values)),
        scale={"plausible_values": "PV*"},
        errors=["sampling"],
    )

    def compute_official_moments(weights):
        moments = [
            (np.average(pv, weights=weights), np.cov(pv, aweights=weights, ddof=0) ** 0.5)
            for pv in values.values()
        ]
        return np.mean(moments, axis=0)

    full_moments = compute_official_moments(responses["weight"])
    replicate_moments = [
        compute_official_moments(
            responses["weight"] * np.where(responses["zone"] == zone, 2 * responses["half"], 1)
        )
        for zone in responses["zone"].unique()
    ]
    expected = np.c_[full_moments, np.linalg.norm(replicate_moments - full_moments, axis=0)]
    assert_allclose(
        index_results(results, columns=["estimate", "se"]), expected, rtol=1e-5
    )  # single precision
