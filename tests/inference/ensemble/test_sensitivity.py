from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from multiverse.inference.ensemble.effects import build_effect_table
from multiverse.spec.grid.universes import UntestedOption
from tests.results.synthetic import (
    CHOICES,
    filter_rows,
    get_inactive_choices,
    make_ensemble,
    make_grid,
    make_layout,
    make_outcomes,
    make_weighted_tables,
)

LAYOUT = make_layout(["A", "B"], ["all"], ["mean"])
NESTED_CHOICES = {
    "irf": ["2pl", "1pl"],
    "dif": ["ignore", "partial(1)", "partial(2)", "separate"],
    "linking": ["mean-mean", "haberman", "haebara"],
}


def compute_shares(grid, outcomes, declared=None):
    return filter_rows(
        make_weighted_tables(grid, LAYOUT, outcomes, declared).sensitivity, country="A"
    ).set_index("choice")


def compute_weighted_variance(cells):
    values, weights = np.array(cells).T
    return np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)


@given(
    excluded=st.sets(st.integers(1, 23), max_size=6),
    failed=st.sets(st.integers(0, 11), max_size=3),
    rasch=st.sampled_from([1.0, 3.0]),
)
def test_shares_match_brute_force_with_merged_excluded_and_failed_cells(excluded, failed, rasch):
    cell_counter = iter(range(24))
    grid = make_grid(
        NESTED_CHOICES, find_inactive=get_inactive_choices, keep=lambda _: next(cell_counter) not in excluded
    )
    universe_counter = iter(range(12))
    outcomes = make_outcomes(grid, LAYOUT, should_fail=lambda _: next(universe_counter) in failed)
    cells = {
        tuple(option_indices): (
            outcomes[universe].estimates[0, 0],
            [1, rasch][option_indices[0]] * [1, 0.5, 0.5, 1][option_indices[1]],
        )
        for option_indices, universe in zip(
            grid.cells.option_indices, grid.cells.universe_indices, strict=True
        )
        if universe not in failed
    }
    shares = compute_shares(grid, outcomes, {"irf": {"1pl": rasch}})
    for index, choice in enumerate(NESTED_CHOICES):
        strata = defaultdict(list)
        for option_indices, cell in cells.items():
            strata[option_indices[:index] + option_indices[index + 1 :]].append(cell)
        stratum_weights = [sum(weight for _, weight in stratum) for stratum in strata.values()]
        within_variance = np.average(
            [compute_weighted_variance(stratum) for stratum in strata.values()], weights=stratum_weights
        )
        expected = (
            within_variance / compute_weighted_variance(list(cells.values()))
            if within_variance > 1e-20
            else np.nan
        )
        assert shares["share"][choice] == pytest.approx(expected, nan_ok=True)


def test_a_simulated_effect_is_attributed_to_its_choice_despite_confounding_exclusions():
    grid = make_grid(
        NESTED_CHOICES, keep=lambda cell: not (cell["irf"] == "1pl" and "partial" in cell["dif"])
    )
    shares = compute_shares(
        grid, make_outcomes(grid, LAYOUT, lambda labels: {"estimates": 500.1 + 7 * (labels["irf"] == "1pl")})
    )
    assert shares["share"].to_dict() == {"irf": pytest.approx(5 / 6), "dif": 0, "linking": 0}
    assert shares["main_effect"].isna().all()


def build_effect_coded_fields(labels):
    irf, dif = (1 if labels[choice] in ("2pl", "ignore") else -1 for choice in ("irf", "dif"))
    return {"estimates": 500 + 3 * irf + 2 * dif + irf * dif}


def test_a_complete_grid_splits_into_main_effects_and_interactions():
    grid = make_grid()
    shares = compute_shares(grid, make_outcomes(grid, LAYOUT, build_effect_coded_fields))
    expected = np.array([[10, 9, 1], [5, 4, 1], [0, 0, 0]]) / 14
    np.testing.assert_allclose(shares[["share", "main_effect", "interaction"]], expected, atol=1e-12)


def test_a_random_sample_gives_main_effects_and_a_note_on_total_effects():
    grid = make_grid(keep=lambda cell: cell["linking"] == "mean-mean", sampled=True)
    shares = compute_shares(grid, make_outcomes(grid, LAYOUT, build_effect_coded_fields))
    np.testing.assert_allclose(shares["main_effect"], [9 / 14, 4 / 14, np.nan])
    assert shares["share"].isna().all()
    assert shares["note"].str.contains("only a part").all()


def test_untested_choices_have_a_note_and_no_share():
    choices = CHOICES | {"omitted": ["wrong", "ignored"], "trend": ["original"]}
    grid = make_grid(
        choices,
        find_inactive=lambda _: ["omitted"],
        untested=[UntestedOption("omitted", None, "nothing is omitted")],
    )
    shares = compute_shares(
        grid, make_outcomes(grid, LAYOUT, should_fail=lambda labels: labels["irf"] == "1pl")
    )
    assert shares["share"].isna().to_dict() == {
        "irf": True,
        "dif": False,
        "linking": False,
        "omitted": True,
        "trend": True,
    }
    assert shares["note"]["omitted"] == "untested: nothing is omitted"


def test_rounding_error_gives_zero_shares():
    grid = make_grid()
    outcomes = make_outcomes(
        grid, LAYOUT, lambda labels: {"estimates": 500 + 1e-13 * (labels["irf"] == "1pl")}
    )
    assert (compute_shares(grid, outcomes)["share"] == 0).all()


def test_the_effect_of_one_change_has_the_errors_of_the_difference():
    grid = make_grid(
        NESTED_CHOICES, find_inactive=get_inactive_choices, keep=lambda cell: cell["dif"] != "partial(2)"
    )
    outcomes = make_outcomes(grid, LAYOUT, should_fail=lambda labels: labels["dif"] == "partial(1)")
    effects = filter_rows(build_effect_table(make_ensemble(grid, LAYOUT, outcomes)), country="B").set_index(
        "option"
    )
    reference, rasch = (
        outcomes[0],
        next(outcome for outcome in outcomes if outcome.universe_id == "1pl|ignore|"),
    )
    effect_deviations = (rasch.deviations - reference.deviations)[1, 0]
    expected = [
        (rasch.estimates - reference.estimates)[1, 0],
        np.linalg.norm(effect_deviations[:6]),
        np.linalg.norm(effect_deviations[6:]),
    ]
    np.testing.assert_allclose(effects.loc["1pl", ["effect", "se", "le"]].astype(float), expected, rtol=1e-6)
    for option, reason in {
        "partial(1)": "failed",
        "partial(2)": "excluded",
        "haberman": "cannot act",
    }.items():
        assert np.isnan(effects["effect"][option])
        assert reason in effects["note"][option]


def test_tied_choices_are_one_factor_with_a_share_and_an_effect():
    choices = {"irf": ["2pl", "1pl"], "omitted": ["wrong", "ignored"], "not_reached": ["wrong", "ignored"]}
    grid = make_grid(choices, keep=lambda cell: cell["omitted"] == cell["not_reached"])
    outcomes = make_outcomes(
        grid,
        LAYOUT,
        lambda labels: {
            "estimates": 500 + 3 * (labels["irf"] == "1pl") + 4 * (labels["omitted"] == "ignored")
        },
    )
    shares = compute_shares(grid, outcomes)
    for measure in ("share", "main_effect"):
        assert shares[measure].to_dict() == pytest.approx({"irf": 9 / 25, "omitted + not_reached": 16 / 25})
    effects = filter_rows(build_effect_table(make_ensemble(grid, LAYOUT, outcomes)), country="A").dropna(
        subset="effect"
    )
    assert effects[["choice", "option", "effect"]].to_numpy().tolist() == [
        ["irf", "1pl", 3],
        ["omitted + not_reached", "ignored + ignored", 4],
    ]


def test_weights_by_fit_do_not_hide_a_choice_whose_options_select_different_models():
    grid = make_grid({"item_set": ["all", "subset"], "dif": ["ignore", "separate"]})
    outcomes = make_outcomes(
        grid,
        LAYOUT,
        lambda labels: {
            "estimates": 500 + 12 * (labels["item_set"] == "all") + 5 * (labels["dif"] == "ignore")
        },
    )
    tables = make_weighted_tables(grid, LAYOUT, outcomes)
    tables = replace(tables, weights=tables.weights.assign(bic=[0.5, 0, 0, 0.5]), scheme="bic")
    shares = filter_rows(tables.sensitivity, country="A")
    np.testing.assert_allclose(shares[["share", "main_effect"]].T, [[144 / 169, 25 / 169]] * 2)
