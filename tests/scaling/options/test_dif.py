"""Simulated DIF is detected, and the search stops at its minimum numbers of shared items."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from multiverse import simulate
from tests.scaling.studies import (
    NO_MISSING,
    edit_data,
    index_results,
    join_notices,
    run_spec,
    simulate_gpcm_study,
    to_reporting_scale,
)

MEANS, SDS = [0, 0.4, -0.4, 0.2], [1, 1, 1.1, 0.9]
DIF_GROUP_ITEMS = {("C1", "Q004"), ("C1", "Q007"), ("C2", "Q005")}


@pytest.fixture(scope="module")
def dif_data():
    """Return data in which each (country, item) of `DIF_GROUP_ITEMS` is 1.5 logits harder than elsewhere."""
    slopes, steps = np.tile([1.0, 1.4], 6), np.linspace(-1.2, 1.2, 12)[:, None]
    data, shifted_data = (simulate_gpcm_study(slopes, steps + shift, MEANS, SDS, 3000) for shift in (0, 1.5))
    for country, item in DIF_GROUP_ITEMS:
        rows = data["responses"]["country"] == country
        data["responses"].loc[rows, item] = shifted_data["responses"].loc[rows, item]
    return data


def _get_flagged_items(results, flag):
    return set(map(tuple, results.items.query(flag)[["country", "item"]].to_numpy()))


def _compute_max_error(results):
    return np.abs(
        index_results(results).xs("mean", level="statistic") - to_reporting_scale(MEANS, SDS)[0]
    ).max()


def test_adaptively_routed_items_show_no_misfit():
    steps = np.r_[np.linspace(-1.5, 1.5, 60), np.full(5, 1.2), np.full(5, -1.2)][:, None]
    data = simulate_gpcm_study(np.full(70, 1.3), steps, MEANS, SDS, 3000)
    responses, names = data["responses"], list(data["items"]["item"])
    percentile = responses[names[:60]].sum(axis=1).groupby(responses["country"]).rank(pct=True)
    responses[names[60:65]] = responses[names[60:65]].where(percentile > 0.8, axis=0)
    responses[names[65:]] = responses[names[65:]].where(percentile < 0.2, axis=0)
    routed_rmsd = run_spec(data).items.query("item in @names[60:]")["rmsd"]
    assert len(routed_rmsd) == 40 and routed_rmsd.max() < 0.12


def test_partial_frees_the_dif_items_and_removes_their_bias(dif_data):
    results = run_spec(dif_data, {"dif": "partial"})
    assert _get_flagged_items(results, "freed") == DIF_GROUP_ITEMS
    assert results.items["rmsd"].max() < 0.12
    assert "floor" not in join_notices(results)
    assert _compute_max_error(results) < 6 < _compute_max_error(run_spec(dif_data))  # three sampling errors


def test_a_freed_item_equals_a_country_specific_item(dif_data):
    responses = dif_data["responses"].copy()
    for country, item in DIF_GROUP_ITEMS:
        in_country = responses["country"] == country
        responses[f"{item}{country}"], responses[item] = (
            responses[item].where(in_country),
            responses[item].mask(in_country),
        )
    split = dif_data | {"responses": responses, "items": {"columns": ["Q*"]}}
    assert_allclose(
        index_results(run_spec(dif_data, {"dif": "partial"})), index_results(run_spec(split)), atol=5e-3
    )  # convergence


def test_purify_drops_the_dif_items_in_all_countries(dif_data):
    results, items = run_spec(dif_data, {"dif": "purify"}), sorted({item for _, item in DIF_GROUP_ITEMS})
    assert _get_flagged_items(results, "dropped") == {
        (f"C{country}", item) for country in range(4) for item in items
    }
    without_items = run_spec(dif_data, {"item_set": {"without": {"item": items}}})
    assert_allclose(index_results(results), index_results(without_items), atol=5e-3)  # convergence
    assert _compute_max_error(results) < 6  # sampling errors are 2 points


@pytest.mark.parametrize(
    "linking", [{"haberman": {"power": 0.5}}, {"haebara": {"power": 1}}, "alignment"], ids=str
)
def test_robust_linking_reduces_the_bias_from_dif(dif_data, linking):
    robust, least_squares = (
        run_spec(dif_data, {"dif": "separate", "linking": name}) for name in (linking, "haberman")
    )
    assert _compute_max_error(robust) < 0.5 * _compute_max_error(least_squares)


def test_anchored_items_are_those_of_one_pooled_population(dif_data):
    anchored = run_spec(dif_data, {"dif": "anchored"}).items.groupby("item")[["slope", "difficulty"]].first()
    pooled = run_spec(dif_data | {"responses": dif_data["responses"].assign(country="all")}).items
    # The two scales are standardised apart, so they differ by a linear map.
    slope_ratio = anchored["slope"].to_numpy() / pooled["slope"].to_numpy()
    assert np.ptp(slope_ratio) < 1e-4
    assert np.ptp(anchored["difficulty"].to_numpy() * slope_ratio - pooled["difficulty"].to_numpy()) < 1e-4


@pytest.fixture(scope="module")
def pervasive_dif_study():
    return simulate(
        countries=4,
        cycles=2,
        students=500,
        link_units=2,
        unique_units=2,
        booklets=1,
        dif_sd=0.6,
        **NO_MISSING,
    )


@pytest.mark.parametrize("trend", ["original", "concurrent"])
def test_partial_keeps_the_minimum_of_shared_items(pervasive_dif_study, trend):
    results = run_spec(pervasive_dif_study.data(), {"dif": {"partial": {"cutoff": 0.001}}, "trend": trend})
    shared = results.items.query("not freed")
    assert shared.groupby(["country", "cycle"]).size().min() >= 16 / 3
    assert results.items.groupby(["cycle", "item"])["freed"].sum().max() == 2  # of four countries
    assert "reached a floor" in join_notices(results)
    if trend == "concurrent":
        assert results.items.groupby(["country", "item"])["freed"].nunique().max() == 1


@pytest.mark.parametrize("trend", ["original", "concurrent"])
def test_purify_keeps_the_minimum_of_items(pervasive_dif_study, trend):
    results = run_spec(pervasive_dif_study.data(), {"dif": {"purify": {"cutoff": 0.001}}, "trend": trend})
    first, second = (
        set(retained_items)
        for _, retained_items in results.items.query("not dropped").groupby("cycle")["item"]
    )
    assert min(len(first), len(second)) == 8
    assert len(first & second) >= 3
    assert "reached a floor" in join_notices(results)


def test_partial_frees_no_item_with_two_countries(pervasive_dif_study):
    data = edit_data(
        pervasive_dif_study,
        pervasive_dif_study.responses.query("country <= 'C02' and cycle == '1'"),
        pervasive_dif_study.items[:16],
        cycle=None,
    )
    results = run_spec(data, {"dif": "partial"})
    assert not results.items["freed"].any()
    assert "reached a floor" in join_notices(results)


@pytest.mark.parametrize("option", ["partial", "purify"])
def test_a_treatment_that_changes_no_item_equals_ignore_with_a_notice(option):
    data = {"simulate": {"countries": 3, "students": 300}}
    results = run_spec(data, {"dif": ["ignore", {option: {"cutoff": 0.9}}]})
    assert results.estimates.groupby(["country", "statistic"])["estimate"].nunique().eq(1).all()
    assert results.notices["notice"].str.contains("equals ignore").any()


def test_only_anchored_differs_from_ignore_with_one_country():
    data = {"simulate": {"countries": 1, "cycles": 2, "students": 300}}
    results = run_spec(data, {"dif": ["ignore", "anchored", "partial", "separate"], "trend": "concurrent"})
    assert {"partial", "separate"} <= {untested.option for untested in results.untested}
    assert len(results.universes) == 2


def test_degrees_of_freedom_follow_the_units_of_the_item_set():
    data = {"simulate": {"countries": 3, "students": 300, "booklets": 1}}
    results = run_spec(data, {"item_set": {"where": {"unit": ["U01", "U02", "U03"]}}}, errors=["linking"])
    assert results.summary["df"].tolist() == pytest.approx([2] * len(results.summary))
