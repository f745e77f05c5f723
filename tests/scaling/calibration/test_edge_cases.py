"""Valid edge-case data: each case gives accurate estimates, or a failed universe with its reason."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from multiverse import simulate
from tests.scaling.studies import (
    DIF_OPTIONS,
    LINKING_OPTIONS,
    edit_data,
    index_results,
    join_notices,
    run_allowing_failures,
    run_spec,
    simulate_gpcm_study,
    to_reporting_scale,
)

MEANS = (0, 0.5, -0.5)
ALL_METHODS = {"dif": DIF_OPTIONS, "linking": LINKING_OPTIONS}
MIXED_STEPS = [*np.linspace(-1.2, 1.2, 9)[:, None], [-0.5, 0.5]]
TOLERANCE = 25  # points: about four standard errors, with 500 students and 10 items
ERRORS = {"errors": ["sampling", "linking"]}


def build_study(items=10, students=500, means=MEANS, slopes=None, steps=None, seed=0):
    slopes = np.random.default_rng(seed).uniform(0.9, 1.6, items) if slopes is None else slopes
    steps = np.linspace(-1.2, 1.2, items)[:, None] if steps is None else steps
    data = simulate_gpcm_study(slopes, steps, means, np.ones(len(means)), students, seed)
    rows = np.arange(len(data["responses"]))
    data["responses"] = data["responses"].assign(zone=rows // 2 % 6 + 1, half=rows % 2)
    return data | {"replicates": {"method": "jk2", "zone": "zone", "indicator": "half"}}


def recode_scores(data, country, item, scores):
    responses = data["responses"].astype({item: float})
    responses[item] = responses[item].mask(responses["country"] == country, responses[item].replace(scores))
    return data | {"responses": responses}


def assert_near_truth(results, means=MEANS, tolerance=TOLERANCE):
    truth = pd.Series(
        to_reporting_scale(means, np.ones(len(means)))[0], [f"C{index}" for index in range(len(means))]
    )
    rows = results.estimates.query("statistic == 'mean'")
    assert np.abs(rows["estimate"].to_numpy() - truth[rows["country"]].to_numpy()).max() < tolerance


@pytest.mark.parametrize(
    ("item", "scores"),
    [("Q000", {0: 1}), ("Q008", {1: 0}), ("Q009", {1: 0}), ("Q009", {0: 1}), ("Q009", {2: 1})],
    ids=["all right", "all wrong", "no middle score", "no lowest score", "no highest score"],
)
def test_unobserved_score_in_one_group_is_reported_and_excluded_from_links(item, scores):
    data = recode_scores(build_study(steps=MIXED_STEPS), "C1", item, scores)
    results = run_spec(data, {"dif": ["ignore", {"partial": {"cutoff": 0.05}}, "separate"]}, **ERRORS)
    assert np.isfinite(index_results(results, columns=["estimate", "se", "le"])).all(axis=None)
    assert_near_truth(results)
    assert f"{item} in C1" in join_notices(results)
    assert results.kept_out[["country", "item"]].to_numpy().tolist() == [["C1", item]]


def test_scores_are_not_renumbered_around_an_empty_one():
    data = recode_scores(build_study(steps=MIXED_STEPS, students=3000), "C1", "Q009", {1: np.nan})
    slopes = run_spec(data, {"dif": "separate"}).items.query("item == 'Q009'").set_index("country")["slope"]
    assert slopes["C1"] == pytest.approx(slopes["C0"], rel=0.3)  # scoring 2 as 1 would double it


def test_item_not_administered_in_one_group():
    results = run_spec(
        recode_scores(build_study(), "C1", "Q004", {0: np.nan, 1: np.nan}), ALL_METHODS, **ERRORS
    )
    assert_near_truth(results)
    assert np.isfinite(index_results(results, columns=["se", "le"])).all(axis=None)
    assert results.items.query("country == 'C1' and item == 'Q004'")["rmsd"].isna().all()


def test_constant_item_is_excluded():
    data = build_study()
    constant = run_spec(data | {"responses": data["responses"].assign(Q003=1)})
    assert "Q003" in join_notices(constant)
    assert_allclose(
        index_results(constant), index_results(run_spec(data | {"items": data["items"].drop(3)})), atol=1e-6
    )


def test_students_without_responses_do_not_change_estimates():
    data, choices = build_study(), {"dif": ["ignore", "separate"], "student_weights": "none"}
    blank = data["responses"][:200].assign(**dict.fromkeys(data["items"]["item"], np.nan))
    results = run_spec(data | {"responses": pd.concat([blank, data["responses"]])}, choices)
    assert "200" in join_notices(results)
    assert_allclose(index_results(results), index_results(run_spec(data, choices)), atol=5e-3)  # convergence


def test_failed_universe_does_not_affect_other_universes():
    data = build_study()
    results = run_allowing_failures(data, {"item_set": ["all", {"where": {"item": ["Q000", "Q001"]}}]})
    assert results.universes["status"].tolist() == ["ok", "failed"]
    assert "fewer than 3 items" in results.failed["message"].item()
    assert results.estimates["estimate"].tolist() == run_spec(data).estimates["estimate"].tolist()


def test_a_country_with_no_usable_item_fails_only_where_it_is_linked():
    data = build_study()
    data["responses"].loc[data["responses"]["country"] == "C1", data["items"]["item"]] = 1
    results = run_allowing_failures(data, {"dif": ["ignore", "separate"]})
    assert results.universes["status"].tolist() == ["ok", "failed"]
    assert "C1" in results.failed["message"].item()
    assert "C1" in join_notices(results)  # its mean has no finite estimate


@pytest.mark.parametrize("items", [3, 5])
def test_very_short_tests(items):
    assert_near_truth(run_spec(build_study(items, students=2000), ALL_METHODS | {"irf": ["1pl", "2pl"]}))


def test_unidentified_linking_error_is_nan():
    results = run_spec(build_study(3), errors=["linking"])
    assert results.estimates["le"].isna().all()
    assert "linking errors are unknown" in join_notices(results)


def test_tiny_groups():
    results = run_spec(build_study(students=15), ALL_METHODS | {"irf": ["1pl", "2pl"]})
    assert_near_truth(results, tolerance=120)  # about four standard errors


def test_single_country_defines_the_reporting_scale():
    results = run_spec(build_study(means=[0]), {"dif": DIF_OPTIONS, "irf": ["1pl", "2pl", "3pl"]}, **ERRORS)
    assert_allclose(results.estimates["estimate"], [500, 100] * len(results.universes), atol=1e-8)
    assert_allclose(results.estimates[["se", "le"]], 0, atol=1e-5)  # single precision


@pytest.mark.parametrize("distance", [2.5, 4])
@pytest.mark.parametrize("irf", ["1pl", "2pl"])
def test_extreme_countries(irf, distance):
    means = (0, distance, -distance)
    assert_near_truth(run_spec(build_study(means=means), {"irf": irf, "dif": ["ignore", "anchored"]}), means)


def test_curve_linking_of_extreme_countries():
    means = (0, 4, -4)
    results = run_spec(build_study(means=means), {"dif": "separate", "linking": ["haebara", "stocking-lord"]})
    assert_near_truth(
        results, means, tolerance=2 * TOLERANCE
    )  # the outer countries have few informative responses


def test_reversed_items_have_negative_slopes_and_are_excluded_from_links():
    results = run_spec(build_study(slopes=[1.2] * 8 + [-1, -1.5]), ALL_METHODS)
    assert_near_truth(results)
    assert set(results.items.query("slope < 0")["item"]) == set(results.kept_out["item"]) == {"Q008", "Q009"}


def test_items_with_six_scores():
    steps = np.linspace(-1.5, 1.5, 5) + np.linspace(-0.5, 0.5, 6)[:, None]
    assert_near_truth(run_spec(build_study(6, steps=steps), ALL_METHODS | {"irf": ["1pl", "2pl"]}))


def test_curve_linking_where_the_best_joint_asymptote_is_0():
    assert_near_truth(
        run_spec(build_study(), {"irf": "3pl", "dif": "separate", "linking": ["haebara", "stocking-lord"]})
    )


@pytest.mark.parametrize("dif", ["ignore", "anchored", "separate"])
def test_slope_at_its_bound_produces_a_notice(dif):
    data = build_study()
    responses = data["responses"].assign(Q001=data["responses"]["Q002"])
    responses.loc[0, "Q001"] ^= 1  # Validation rejects an exact copy of an item.
    results = run_spec(data | {"responses": responses}, {"dif": dif})
    assert "slope stopped at its bound" in join_notices(results)
    assert_near_truth(results)


def test_link_item_constant_in_one_cycle_is_excluded_from_the_link():
    simulation = simulate(countries=3, cycles=2, students=400, link_units=3, unique_units=0, booklets=1)
    item, responses = simulation.items["item"][0], simulation.responses
    constant, absent = (
        run_spec(
            edit_data(
                simulation, responses.assign(**{item: responses[item].mask(responses["cycle"] == "2", value)})
            )
        )
        for value in (0, pd.NA)
    )
    assert item in join_notices(constant)
    assert_allclose(
        index_results(constant, "trends"), index_results(absent, "trends"), atol=0.02
    )  # the quadrature nodes differ
