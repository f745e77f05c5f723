"""Degenerate fits are marked, and replicates that diverge are refitted or leave the error empty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import multiverse
from multiverse.data.examples import build_example_spec, load_pisa2006_reading
from tests.scaling.studies import join_notices, run_spec, simulate_gpcm_study

JK2 = {"replicates": {"method": "jk2", "zone": "zone", "indicator": "half"}}


def simulate_study(item_count):
    steps = np.linspace(-1, 1, item_count)[:, None]
    data = simulate_gpcm_study(np.full(item_count, 1.3), steps, [0, 0.4, -0.4], [1, 1, 1], 400)
    rows = np.arange(len(data["responses"]))
    return data | {"responses": data["responses"].assign(zone=rows // 2 % 8 + 1, half=rows % 2)}


def copy_item_in_first_country(data, is_exception=False):
    """Make Q003 a copy of Q002 in C0, and its opposite for the students in `is_exception`."""
    responses = data["responses"]
    copied = responses["Q003"].mask(responses["country"] == "C0", responses["Q002"] ^ is_exception)
    return data | {"responses": responses.assign(Q003=copied)}


@pytest.mark.parametrize(
    ("item_count", "expected"),
    [(7, ["At least 20% of the items have a slope that diverges in C0."]), (14, [])],
)
def test_two_slopes_at_the_bound_make_only_a_short_test_degenerate(item_count, expected):
    results = run_spec(copy_item_in_first_country(simulate_study(item_count)), {"dif": "separate"})
    assert (results.items["slope"] > 19).sum() == 2
    assert results.degenerate["message"].tolist() == expected


def test_a_group_at_its_bound_is_degenerate():
    data = simulate_study(8)
    responses = data["responses"]
    # Identical response patterns imply an SD of 0.
    responses.loc[responses["country"] == "C2", data["items"]["item"]] = [1, 1, 1, 1, 0, 0, 0, 0]
    results = run_spec(data, {"irf": "1pl"})
    assert results.degenerate["message"].tolist() == ["The mean or SD stopped at its bound in C2."]


@pytest.mark.parametrize("refit", [False, True])
def test_a_degenerate_replicate_leaves_the_error_empty(refit):
    data = simulate_study(7)
    # Only these students tell Q002 from Q003, and one replicate gives them weight 0.
    responses = data["responses"].assign(zone=data["responses"]["zone"] % 2 + 1)
    is_exception = (responses["zone"] == 1) & (responses["half"] == 0) & (responses.index % 3 == 0)
    data = copy_item_in_first_country(data | {"responses": responses}, is_exception)
    results = run_spec(data | JK2, {"dif": "separate"}, errors=["sampling"], refit=refit)
    assert results.degenerate.empty
    assert results.estimates["se"].isna().all()
    assert "Some sampling errors are unknown" in join_notices(results)


@pytest.mark.parametrize("irf", ["3pl", "4pl"])
def test_errors_of_a_short_test_with_asymptotes_agree_with_refits(irf):
    simulation = multiverse.simulate(
        countries=3,
        students=400,
        schools=20,
        link_units=2,
        unique_units=0,
        booklets=1,
        irf="3pl",
        multiple_choice=1,
    )
    choices = {"irf": irf, "dif": "separate", "linking": ["haebara", "mean-mean"]}
    linearized, refitted = (
        run_spec(simulation.data(), choices, errors=["sampling"], refit=refit).estimates["se"]
        for refit in (False, True)
    )
    assert refitted.notna().all()
    assert_allclose(linearized, refitted, rtol=0.25)


def test_errors_agree_with_refits_where_only_an_asymptote_moves_far():
    # In some of Canada's replicates, R067Q01 has a small step in its slope and a large one in its guessing.
    responses = load_pisa2006_reading().query("cnt in ['CAN', 'GBR']")
    items = build_example_spec(replicates=False).items
    data = {"responses": responses, "items": items, "country": "cnt", "weight": "wgt"}
    spec = {
        "data": data | {"replicates": {"method": "fay", "columns": "wgt_rw*", "factor": 0.5}},
        "choices": {
            "irf": "3pl",
            "dif": "separate",
            "linking": "mean-mean",
            "item_set": {"where": {"format": "mc"}},
        },
        "errors": ["sampling"],
        "bundles": [],
    }
    linearized, refitted = (
        multiverse.run(spec | {"refit": refit}, workers=1).estimates["se"] for refit in (False, True)
    )
    assert_allclose(linearized, refitted, rtol=0.05)
