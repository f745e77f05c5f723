"""The options of `irf` beyond the 1PL, 2PL and 3PL, through the public interface."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logit

import multiverse
from multiverse.data.simulation import simulate
from multiverse.irt.irf.adjacent_category import GeneralizedLogistic
from multiverse.irt.irf.response_functions import PartialCredit, QuadraticPartialCredit, rescale_items
from multiverse.scaling.linking import methods
from multiverse.scaling.linking.common_shapes import equalize_shapes
from multiverse.scaling.linking.link import LinkInput, link_scales
from multiverse.scaling.resamples import Resamples
from tests.irt.formulas import SLOPES, compute_curves, compute_true_curves, simulate_irf_study
from tests.irt.internals import get_distributions, run_calibration
from tests.scaling.studies import (
    DIF_OPTIONS,
    NO_EFFECTS,
    NO_MISSING,
    TREND_OPTIONS,
    index_results,
    join_notices,
    run_spec,
    to_reporting_scale,
)

PEERS = Path(__file__).parents[2] / "peers"
SHAPE_COLUMNS = {
    "4pl": ["guessing", "slipping"],
    "weighted": [],
    "cloglog": [],
    "loglog": [],
    "generalized-logistic": ["upper_tail", "lower_tail"],
    "heteroscedastic": ["heteroscedasticity"],
    "quadratic": ["quadratic"],
    "monotone": ["alpha_1", "tau_1"],
}
parametrize_irfs = pytest.mark.parametrize("irf", SHAPE_COLUMNS)
# The mixture of these groups has mean 0 and SD 1, and so is on the scale of a fit.
MEANS, SDS = [-0.5, 0.0, 0.5], np.sqrt([0.6, 1.1, 0.8])
ABILITIES = np.array([-1.5, 0, 1.5])


def compute_table_curves(results, irf, abilities):
    """Yield each item's probabilities [score, ability], from the stored table and the manual's formula."""
    for _, item in results.items.drop_duplicates("item").iterrows():
        shapes = item[SHAPE_COLUMNS[irf]].dropna().to_numpy(float)
        shapes = logit(shapes) * [1, -1] if irf == "4pl" and len(shapes) else shapes
        yield compute_curves(irf, item["slope"], item.filter(like="step_").dropna(), shapes, abilities)


@parametrize_irfs
def test_simulated_groups_and_curves_are_recovered(irf):
    results = run_spec(simulate_irf_study(irf, MEANS, SDS, 10_000), {"irf": irf, "student_weights": "none"})
    actual = results.estimates.pivot(index="country", columns="statistic", values="estimate")
    assert_allclose(actual[["mean", "sd"]].T, to_reporting_scale(MEANS, SDS), atol=3.5)  # 3 standard errors
    for item, estimated in enumerate(compute_table_curves(results, irf, ABILITIES)):
        assert_allclose(
            estimated, compute_true_curves(irf, item, ABILITIES), atol=0.025
        )  # likewise, in the tails


@pytest.mark.parametrize("irf", ["4pl", "weighted", "cloglog", "loglog", "quadratic", "monotone"])
def test_curves_and_likelihood_match_the_peers(irf):
    patterns = pd.read_csv(PEERS / "function_patterns.csv").assign(country="A")
    items = pd.DataFrame({"item": patterns.columns[:10], "weight": [0.8, 1.5] * 5})
    results = run_spec(
        {"responses": patterns, "items": items, "country": "country", "weight": "weight"}, {"irf": irf}
    )
    peer = pd.read_csv(PEERS / "function_curves.csv").set_index("irf").loc[irf]
    actual = [
        category_curves[1]
        for category_curves in compute_table_curves(results, irf, peer["sd"].iloc[0] * ABILITIES)
    ]
    # mirt's monotone polynomial is written about ability 0, so its priors cannot be ours.
    curve_tolerance, likelihood_tolerance = (0.02, 2e-4) if irf == "monotone" else (1e-3, 3e-6)
    assert_allclose(actual, peer[["low", "middle", "high"]], atol=curve_tolerance)
    assert_allclose(
        results.calibrations["log_likelihood"], peer["log_likelihood"].iloc[0], likelihood_tolerance
    )


@parametrize_irfs
def test_every_dif_and_trend_option_recovers_the_simulated_change(irf):
    data = simulate_irf_study(irf, MEANS, SDS, 1500, cycles=2)
    data["responses"].loc[data["responses"]["cycle"] == 2, "Q04"] = np.nan
    results = run_spec(data, {"irf": irf, "dif": DIF_OPTIONS, "trend": TREND_OPTIONS, "linking": "haebara"})
    assert len(results.universes) == len(DIF_OPTIONS) * len(TREND_OPTIONS)
    # The sampling error of the mean change over countries is about 2.5 points.
    changes = results.trends.query("statistic == 'mean'").groupby("universe")["estimate"].mean()
    assert_allclose(changes, 30, atol=7.5)


@parametrize_irfs
def test_errors_match_refits(irf):
    """Small changes of weight make one step nearly exact. benchmarks.speed.item_functions has real ones."""
    data = simulate_irf_study(irf, MEANS, SDS, 2000)
    factors = np.random.default_rng(5).choice([0.98, 1.02], (3, 200))[:, data["responses"]["school"]]
    data["responses"] = data["responses"].assign(
        weight=1.0, **{f"fay{n}": row for n, row in enumerate(factors)}
    )
    data |= {"weight": "weight", "replicates": {"method": "fay", "columns": "fay*", "factor": 0.98}}
    choices = {"irf": irf, "dif": ["ignore", "separate"], "linking": "haebara"}
    linearized, refitted = (
        index_results(
            run_spec(data, choices, errors=["sampling", "linking"], refit=refit), columns=["se", "le"]
        )
        for refit in (False, True)
    )
    assert linearized.equals(refitted) == (irf == "quadratic")
    assert_allclose(linearized["se"], refitted["se"], rtol=0.05)
    # The jackknife stops on the size of its step against the whole deviation, not against each part of it.
    assert_allclose(linearized["le"], refitted["le"], atol=0.1 * refitted["le"].max())


def test_polynomial_items_require_curve_linking_only_if_linking_is_active():
    choices = {"irf": ["2pl", "quadratic", "monotone"], "dif": ["ignore", "separate"]}
    choices["linking"] = ["mean-mean", "haberman", "alignment", "haebara", "stocking-lord"]
    results = run_spec(simulate_irf_study("quadratic", MEANS, SDS, 500), choices)
    polynomial_universes = results.universes.query("irf != '2pl'")
    assert (
        sorted(polynomial_universes.query("dif == 'separate'")["linking"])
        == ["haebara"] * 2 + ["stocking-lord"] * 2
    )
    assert len(polynomial_universes.query("dif == 'ignore'")) == 2
    assert "need haebara or stocking-lord" in join_notices(results)


def _link_quadratic_items(method, parameters):
    is_administered = np.ones(parameters.shape[:2], bool)
    irfs = (QuadraticPartialCredit(2),) * parameters.shape[1]
    return link_scales(
        method,
        LinkInput(
            ("A", "B"), parameters[None], is_administered, is_administered, irfs, tuple("abc"), Resamples()
        ),
    )


@pytest.mark.parametrize(
    "method", [methods.HaebaraLinking(), methods.StockingLordLinking()], ids=lambda method: method.name
)
def test_equal_quadratic_items_are_linked_exactly(method):
    items = np.array([[1.2, 0.3, -0.2, 0.2], [0.9, -0.5, 0.1, 0.1], [1.5, 1.0, 0.4, -0.15]])
    shift, scale = np.array([0.4, -0.4]), np.array([1.25, 0.8])
    actual = _link_quadratic_items(
        method, rescale_items(items, (QuadraticPartialCredit(2),) * 3, shift[:, None], scale[:, None])
    )
    assert_allclose([actual.shift[0], actual.scale[0]], [shift, scale], atol=1e-6)
    assert_allclose(actual.international_parameters[0], items, atol=1e-6)


def test_haebara_linking_of_quadratic_items_against_an_independent_minimizer():
    group_parameters = np.array([1.2, 0.3, -0.2, 0.1]) + np.random.default_rng(4).normal(0, 0.15, (2, 3, 4))
    nodes = np.linspace(-4, 4, 61)

    def compute_curve(item, abilities):
        return compute_curves(
            "quadratic", item[0], -np.diff(item[1:3], prepend=0) / item[0], item[3:], abilities
        )

    def compute_criterion(x):
        return sum(
            (
                (compute_curve(joint, np.exp(sign * x[1]) * nodes + sign * x[0]) - compute_curve(item, nodes))
                ** 2
            ).sum(axis=0)
            for sign, items in zip((1, -1), group_parameters, strict=True)
            for joint, item in zip(x[2:].reshape(3, 4), items, strict=True)
        ) @ np.exp(-(nodes**2) / 2)

    optimum = minimize(compute_criterion, np.r_[0, 0, group_parameters.mean(axis=0).ravel()], tol=1e-7).x
    actual = _link_quadratic_items(methods.HaebaraLinking(), group_parameters)
    assert_allclose([actual.shift[0, 0], np.log(actual.scale[0, 0])], optimum[:2], atol=2e-5)


def _simulate_short_test(seed, **design):
    """Simulate eight 2PL items, in samples too small to determine any other shape."""
    return simulate(link_units=2, unique_units=0, booklets=1, seed=seed, **design, **NO_EFFECTS, **NO_MISSING)


def _compute_max_difference_from_2pl(simulated, irf, choices):
    estimates, reference = (
        index_results(run_spec(simulated.data(), {"irf": name} | choices)) for name in (irf, "2pl")
    )
    return np.abs(estimates.to_numpy() - reference.to_numpy()).max()


def test_quadratic_items_do_not_distort_the_scale_under_separate_calibration():
    """Maximum likelihood puts an SD of these data 46 points from the truth."""
    choices = {"dif": "separate", "linking": ["haebara", "stocking-lord"]}
    assert (
        _compute_max_difference_from_2pl(
            _simulate_short_test(1, countries=4, students=400), "quadratic", choices
        )
        < 7
    )


@pytest.mark.parametrize("seed", range(4))
def test_tail_parameters_do_not_bias_mean_mean_linking(seed):
    simulated = _simulate_short_test(seed, countries=3, cycles=2, students=300)
    assert _compute_max_difference_from_2pl(simulated, "generalized-logistic", {"linking": "mean-mean"}) < 15


def test_common_shapes_against_an_independent_minimizer():
    # Item 0 has long tails, short ones, and a scale that cannot use it. Item 1 has no shape parameters.
    stukel_items = [[1.9, 0.5, -0.5, -0.3], [1.1, 0.2, 0.3, 0.2], [9.0, 9.0, 9.0, 9.0]]
    parameters = np.stack([stukel_items, np.arange(12).reshape(3, 4)], axis=1)
    is_usable = np.array([[True, True], [True, True], [False, True]])
    actual = equalize_shapes(parameters[None], is_usable, (GeneralizedLogistic(1), PartialCredit(1)))[0]
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)

    def compute_curve(item):
        return compute_curves("generalized-logistic", item[0], [-item[1] / item[0]], item[2:], nodes)

    def fit_closest_curve(group_parameters):
        optimum = minimize(
            lambda x: (
                -(compute_curve(group_parameters) * np.log(compute_curve([*x, -0.1, -0.05]))).sum(0) @ weights
            ),
            group_parameters[:2],
        )
        return [*optimum.x, -0.1, -0.05]

    assert_allclose(
        actual[:, 0],
        [fit_closest_curve(stukel_items[0]), fit_closest_curve(stukel_items[1]), stukel_items[2]],
        atol=1e-3,
    )
    assert_allclose(actual[:, 1], parameters[:, 1])


def test_an_unobserved_score_leaves_finite_results():
    data = simulate_irf_study("heteroscedastic", MEANS, SDS, 1000)
    responses = data["responses"]
    for country, (score, replacement) in {"C0": (1, 0), "C1": (0, 1), "C2": (3, 2)}.items():
        responses.loc[(responses["country"] == country) & (responses["Q11"] == score), "Q11"] = replacement
    responses.loc[responses["country"] == "C0", "Q00"] = 1
    results = run_spec(data, {"irf": list(SHAPE_COLUMNS), "dif": "separate", "linking": "haebara"})
    assert set(results.kept_out.query("reason == 'a score has no response'")["item"]) == {"Q00", "Q11"}
    assert_allclose(results.estimates.query("statistic == 'mean'")["estimate"], [450, 500, 550] * 8, atol=12)


def test_a_nonmonotonic_curve_gets_a_notice():
    data = simulate_irf_study("weighted", MEANS, SDS, 1000)
    total = data["responses"].filter(like="Q").sum(axis=1)
    data["responses"]["Q04"] = ((abs(total - total.mean()) > 3) ^ (total.index % 5 == 0)).astype(int)
    assert "can score less: Q04." in join_notices(run_spec(data, {"irf": "quadratic"}))


def test_options_without_effect_are_reported_as_untested():
    data = simulate_irf_study("weighted", MEANS, SDS, 200)
    data["items"] = data["items"].assign(format="cr", weight=1)
    results = run_spec(data, {"irf": ["2pl", "1pl", "4pl", "weighted"]})
    assert {entry.option for entry in results.untested} == {"4pl", "weighted"}


def test_3pl_is_untested_where_no_item_set_has_multiple_choice_items():
    data, constructed = simulate(countries=2, students=200).data(), {"where": {"format": "cr"}}
    results = run_spec(data, {"irf": ["2pl", "3pl"], "item_set": ["all", constructed]})
    assert len(results.universes) == 4 and not results.untested
    results = run_spec(data, {"irf": ["2pl", "3pl"], "item_set": constructed})
    assert [(entry.option, entry.reason) for entry in results.untested] == [
        ("3pl", "the item set has no item that 3pl acts on")
    ]


@pytest.mark.parametrize(
    ("irf", "weights", "message"),
    [
        ({"weighted": {"column": "wieght"}}, SLOPES, "Did you mean 'weight'"),
        ("weighted", ["high", 0, *SLOPES[2:]], r"positive number for every item: Q00 \('high'\), Q01"),
        ("weighted", 20 * SLOPES, "multiply them all by one number"),
        ({"monotone": {"degree": 4}}, SLOPES, "Use 3 or 5"),
    ],
)
def test_plan_rejects_invalid_irf_parameters(irf, weights, message):
    data = simulate_irf_study("weighted", MEANS, SDS, 50)
    data["items"]["weight"] = list(map(str, weights))
    with pytest.raises(multiverse.SpecError, match=message):
        multiverse.plan({"data": data, "choices": {"irf": [irf]}})


@pytest.mark.parametrize("dif", ["ignore", "anchored", "separate"])
def test_item_weights_are_the_slopes_under_partial_credit(dif):
    results = run_spec(
        simulate_irf_study("weighted", MEANS, SDS, 300), {"irf": ["1pl", "2pl", "weighted"], "dif": dif}
    )
    table = results.item_weights.merge(results.items)
    assert len(table) == 3 * 3 * 12
    for column in ("effective_weight", "typical_weight", "weight_at_minus_2", "weight_at_1"):
        assert_allclose(table[column], table["slope"], rtol=1e-6)
    assert_allclose(table.groupby(["calibration", "country"])["relative_weight"].mean(), 1)


def test_effective_weights_average_the_local_ones_over_each_country():
    """Under `quadratic` the local weight is a + 2 q theta, so its mean follows from the country's mean."""
    data = simulate_irf_study("quadratic", MEANS, SDS, 1000)
    results = run_spec(data, {"irf": "quadratic"})
    # On the items' own scale: the prior on q leaves the posteriors' mixture just off mean 0 and SD 1 there.
    fitted = run_calibration(data, {"irf": "quadratic"})
    means = dict(zip((name for name, _ in fitted.groups), np.vecdot(*get_distributions(fitted)), strict=True))
    table = results.item_weights.merge(results.items)
    expected = table["slope"] + 2 * table["quadratic"] * table["country"].map(means).astype(float)
    assert_allclose(table["effective_weight"], expected, atol=1e-4)
    assert_allclose(table["weight_at_2"], table["slope"] + 4 * table["quadratic"], atol=1e-6)
