"""The options with a skew or a second latent variable, through the public interface."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import skew

import multiverse
from tests.irt.internals import run_calibration
from tests.scaling.options import latent_simulation as truth
from tests.scaling.options.latent_simulation import OPTIONS, simulate_latent_study
from tests.scaling.studies import index_results, join_notices, run_spec, to_reporting_scale

PEERS = Path(__file__).parents[2] / "peers"


@cache
def run_large_study(model):
    data = simulate_latent_study(model, 6000)
    return data["responses"], run_spec(data, OPTIONS[model], statistics=["mean", "sd", "p10"])


def get_country_values(results, parameter):
    return results.populations.query("parameter == @parameter").sort_values("country")["value"].to_numpy()


def get_item_values(results, column):
    return results.items.groupby("item", observed=True)[column].first().to_numpy()


# Each tolerance for recovery is three to four standard errors at 6,000 students a country.
@pytest.mark.parametrize("model", OPTIONS)
def test_abilities_and_slopes_are_recovered(model):
    responses, results = run_large_study(model)
    abilities = responses.groupby("country")["ability"]
    means, sds = to_reporting_scale(abilities.mean(), abilities.std())
    tenth_percentiles = means + (abilities.quantile(0.1) - abilities.mean()) * sds / abilities.std()
    assert_allclose(
        index_results(results).unstack()[["mean", "sd", "p10"]], np.c_[means, sds, tenth_percentiles], atol=4
    )
    assert_allclose(get_item_values(results, "slope"), truth.SLOPES * truth.SDS[0] * 100 / sds[0], rtol=0.12)
    assert results.items["rmsd"].max() < 0.03


@pytest.mark.parametrize("model", truth.SECOND_VARIABLES)
def test_the_second_variable_is_recovered(model):
    results, name = run_large_study(model)[1], truth.SECOND_VARIABLES[model]
    means, sds, correlation = truth.SECOND_MOMENTS[name]
    assert_allclose(
        get_country_values(results, f"{name}_sd"),
        sds,
        atol={"propensity": 0.12, "decline": 0.2}.get(name, 0.13),
    )
    if name != "log_alpha":
        assert_allclose(get_country_values(results, f"{name}_mean"), means, atol=0.1)
        assert_allclose(
            get_country_values(results, f"{name}_correlation"), correlation, atol=0.06 if correlation else 0.2
        )
    if name == "propensity":
        assert_allclose(get_item_values(results, "response_intercept"), truth.RESPONSE_INTERCEPTS, atol=0.15)


def test_the_model_specific_parameters_are_recovered():
    responses, results = run_large_study("skewed")
    assert_allclose(
        get_country_values(results, "skewness"), responses.groupby("country")["ability"].apply(skew), atol=0.2
    )
    assert_allclose(get_item_values(run_large_study("mislevy-wu")[1], "delta"), truth.DELTA, atol=0.35)
    assert_allclose(
        get_item_values(run_large_study("testlet")[1], "testlet_sd"), truth.TESTLET_SDS, atol=0.15
    )
    results, sds = run_large_study("speed-omission")[1], np.hypot(truth.SPEED_SLOPES, truth.SPEED_RESIDUALS)
    for kind, name in enumerate(("answering", "omitting")):
        assert_allclose(get_item_values(results, f"{name}_log_time"), truth.LOG_TIMES[kind], atol=0.07)
        assert_allclose(
            np.exp(-get_item_values(results, f"{name}_log_precision")), truth.TIME_SDS[kind], rtol=0.07
        )
        assert_allclose(get_country_values(results, f"{name}_speed_sd"), sds[kind], atol=0.04)
        assert_allclose(
            get_country_values(results, f"{name}_speed_correlation"),
            (truth.SPEED_SLOPES / sds)[kind],
            atol=0.08,
        )


@pytest.mark.parametrize("model", ["skewed", "propensity", "mislevy-wu", "decline", "person-fit", "testlet"])
def test_data_without_the_effect_give_the_baseline_result(model):
    data, baseline_choices = simulate_latent_study("2pl", 4000, omitted=0.05), {"omitted": "ignored"}
    # The option's own parameters are estimated, and their noise moves the result by this much.
    assert_allclose(
        index_results(run_spec(data, baseline_choices | OPTIONS[model])),
        index_results(run_spec(data, baseline_choices)),
        atol=4 if model == "decline" else 1,
    )


def test_mislevy_wu_interpolates_between_propensity_and_wrong():
    data = simulate_latent_study("mislevy-wu", 500)
    estimates_by_delta = {
        delta: index_results(run_spec(data, {"omitted": {"mislevy-wu": {"delta": delta}}}))
        for delta in (0, -20)
    }
    assert_allclose(
        estimates_by_delta[0], index_results(run_spec(data, {"omitted": "propensity"})), atol=1e-6
    )
    # Where only wrong answers are omitted, the omissions still say a little more through the propensity.
    wrong = index_results(run_spec(data, {"omitted": "wrong"})).to_numpy()
    assert (
        np.abs(estimates_by_delta[-20].to_numpy() - wrong).max()
        < 0.2 * np.abs(estimates_by_delta[0].to_numpy() - wrong).max()
    )


# Speed-omission's resamples use the same code path as the testlet's, at several times the cost.
@pytest.mark.parametrize("model", ["skewed", "mislevy-wu", "decline", "person-fit", "testlet"])
def test_errors_agree_with_refits(model):
    choices = OPTIONS[model] | {"dif": {"partial": {"cutoff": 0.02}}, "not_reached": "two-step"}
    data = simulate_latent_study(model, 700, omitted=0.01, not_reached=0.1)
    linearized, refitted = (
        index_results(
            run_spec(data, choices, errors=["sampling", "linking"], refit=refit), columns=["se", "le"]
        )
        for refit in (False, True)
    )
    assert_allclose(linearized, refitted, rtol=0.05)  # the bound that the manual states


@pytest.mark.parametrize("model", OPTIONS)
def test_other_choices_combine(model):
    data = simulate_latent_study(model, 240, omitted=0.01, not_reached=0.1)
    data["responses"]["cycle"] = data["responses"].index // 12 % 2
    data["cycle"] = "cycle"
    grids = [
        {"dif": ["anchored", "purify", "separate"]},
        {"trend": "concurrent", "irf": "3pl", "calibrate_on": {"countries": {"countries": ["C0", "C1"]}}},
        {"trend": "national", "irf": "1pl", "population": "skewed", "not_reached": "wrong"},
    ]
    for grid in grids:
        means = (
            index_results(run_spec(data, grid | OPTIONS[model]))
            .xs("mean", level="statistic")
            .groupby("country")
            .mean()
        )
        assert_allclose(means, to_reporting_scale(truth.MEANS, truth.SDS)[0], atol=28)  # four standard errors


def test_plan_rejects_missing_data_and_incompatible_options():
    data = simulate_latent_study("2pl", 50, omitted=0.05)
    one_order = {"column": "booklet", "clusters": {str(booklet): ["K0", "K1", "K2"] for booklet in range(3)}}
    for overrides, choices, reason in (
        ({"booklets": None}, OPTIONS["decline"], "needs the position"),
        ({"booklets": one_order}, OPTIONS["decline"], "stands at two positions"),
        ({"times": None}, OPTIONS["speed-omission"], "needs response times"),
        ({}, OPTIONS["testlet"] | OPTIONS["propensity"], "the one latent variable"),
    ):
        section = {key: value for key, value in (data | overrides).items() if value is not None}
        with pytest.raises(multiverse.SpecError, match=reason):
            multiverse.plan(
                {"data": section, "choices": {name: [option] for name, option in choices.items()}}
            )


def test_a_skew_near_its_limit_is_a_notice():
    data = simulate_latent_study("2pl", 600)
    data["responses"].loc[:150, truth.ITEM_NAMES] = 0
    assert "The skew is near its limit: C0." in join_notices(run_spec(data, OPTIONS["skewed"]))


@pytest.mark.parametrize(("model", "irf"), [("propensity", "1pl"), ("mislevy-wu", "1pl"), ("testlet", "2pl")])
def test_against_tam_sirt_and_mirt(model, irf):
    responses = pd.read_csv(PEERS / "second_variable_responses.csv").filter(
        like="T" if model == "testlet" else "O"
    )
    items = pd.DataFrame({"item": responses.columns, "unit": list("aaabbccd")})
    data = {
        "responses": responses.assign(country="A"),
        "items": items,
        "country": "country",
        "codes": {"omitted": [9]},
    }
    choices = OPTIONS[model] | {"irf": irf, "student_weights": "none"}
    peer = pd.read_csv(PEERS / "second_variable_values.csv").query("model == @model")
    if model == "mislevy-wu":
        # The likelihood is nearly flat in delta, so the other parameters are compared at sirt's value.
        peer_choices = choices | {
            "omitted": {"mislevy-wu": {"delta": peer.query("parameter == 'delta'")["value"].mean().item()}}
        }
        free, fixed = (
            run_calibration(data, fit_choices).fit_statistics.log_likelihoods
            for fit_choices in (choices, peer_choices)
        )
        assert_allclose(free, fixed, atol=0.05)
        choices, peer = peer_choices, peer.query("parameter != 'delta'")
    results, calibration = run_spec(data, choices), run_calibration(data, choices)
    for parameter, values in peer.groupby("parameter")["value"]:
        if parameter == "log_likelihood":
            actual = calibration.fit_statistics.log_likelihoods
        elif parameter == "moments":
            actual = np.r_[
                calibration.posteriors.prior_sds[0],
                get_country_values(results, "propensity_sd"),
                get_country_values(results, "propensity_correlation"),
            ]
        else:
            actual = get_item_values(results, parameter)
        # The grids differ, and the peers have no priors. Standard errors are 0.05 and more.
        assert_allclose(
            actual, values, atol=0.05 if parameter == "log_likelihood" else 0.01, err_msg=parameter
        )


@pytest.mark.parametrize("model", ["skewed", "propensity", "decline", "testlet"])
def test_subgroups_add_up_to_the_country(model):
    data = simulate_latent_study(model, 1500)
    data["responses"]["side"] = np.where(data["responses"]["half"], "left", "right")
    unsplit, split = run_spec(data, OPTIONS[model]), run_spec(data, OPTIONS[model], by="side")
    countries = split.estimates.query("subgroup == 'all'")
    # The sides are alike, so a mean and SD for each adds little but noise.
    assert_allclose(countries["estimate"], unsplit.estimates["estimate"], atol=0.5)
