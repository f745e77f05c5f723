"""Item effects and closed-form linking errors, against hand calculations and simulated effects."""

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import multiverse
from multiverse.data.simulation import simulate
from multiverse.inference.estimates.closed_forms import (
    compute_monseur_berezner_variance,
    compute_trend_variances,
    estimate_variance_components,
)
from multiverse.report.terminal.summary import render_summary

COMPLETE_1PL_SETTINGS = {"booklets": 1, "omitted": 0, "not_reached": 0, "irf": "1pl", "polytomous": 0}
TRUE_SDS = {"dif_sd": 0.3, "drift_sd": 0.2, "cycle_dif_sd": 0.12}


def run_spec(data, **spec):
    return multiverse.run({"data": data, **spec}, workers=1)


def compute_points_per_logit(simulated):
    return (simulated.groups["sd"] / simulated.groups["sd_logit"]).iloc[0]


@pytest.fixture(scope="module")
def simulated():
    return simulate(**COMPLETE_1PL_SETTINGS, **TRUE_SDS, countries=10, cycles=2, students=600, link_units=10)


@pytest.fixture(scope="module")
def results(simulated):
    return run_spec(simulated.data(), choices={"irf": ["1pl"]})


def test_monseur_berezner_by_hand():
    # Units of 3, 1 and 2 score points change by 2, -4 and 2, and all by 1.
    variance = compute_monseur_berezner_variance(
        np.array([4.0, 1, -4, 2]), np.array([1, 2, 1, 2]), np.array(list("aabc"))
    )
    assert variance == pytest.approx((9 * 1 + 1 * 25 + 4 * 1) / (3 * 2 * 2**2))
    assert np.isnan(
        compute_monseur_berezner_variance(np.array([1.0, 2]), np.ones(2, int), np.array(["a", "a"]))
    )


def test_trend_formulas_give_the_variances_of_simulated_trends():
    """Items 0 to 9 link, 10 to 39 are the first cycle's own, and 40 to 44 the second's."""
    generator = np.random.default_rng(1)
    dif = generator.normal(0, 3, (40_000, 45))
    drifts, by_cycle = (generator.normal(0, sd, (2, 40_000, 45)) for sd in (1, 2))
    first, second = dif + by_cycle
    link = (drifts[1] - drifts[0])[:, :10].mean(axis=1)
    original = second[:, np.r_[:10, 40:45]].mean(axis=1) - first[:, :40].mean(axis=1) + link
    marginal = (second - first)[:, :10].mean(axis=1) + link
    assert compute_trend_variances(3, 1, 2, 10, 40, 15) == pytest.approx(
        (original.var(), marginal.var()), rel=0.03
    )


def test_variance_components_are_unbiased_with_missing_entries():
    generator = np.random.default_rng(2)
    draws, countries, items = 20_000, 4, 6
    earlier, later = (
        generator.normal(0, 9, items)
        + generator.normal(0, 9, (2, 1, countries, 1))
        + generator.normal(0, 3, (draws, countries, items))
        + generator.normal(0, 1, (2, draws, 1, items))
        + generator.normal(0, 2, (2, draws, countries, items))
    )
    is_paired = np.ones((countries, items), bool)
    is_paired[0, :3] = is_paired[2, 4] = False
    np.testing.assert_allclose(
        estimate_variance_components(earlier, later, is_paired).mean(axis=0), [9, 1, 4], rtol=0.05
    )


def test_effects_match_the_true_effects_within_their_errors(simulated, results):
    truth = simulated.effects.eval("shift = dif + drift + cycle_dif")
    truth["shift"] *= compute_points_per_logit(simulated)
    international = truth.groupby(["cycle", "item"])["shift"]
    truth["truth"] = truth["shift"] - international.transform("mean")
    truth["truth"] -= truth.groupby(["cycle", "country"])["truth"].transform("mean")
    dif = results.item_effects.merge(truth, on=["country", "cycle", "item"])
    assert len(dif) == len(truth)
    assert ((dif["effect"] - dif["truth"]) / dif["se"]).std() == pytest.approx(1, abs=0.12)

    change = (international.mean()["2"] - international.mean()["1"]).dropna()
    drift = results.item_effects.query("kind == 'drift'").set_index("item")
    assert ((drift["effect"] - (change - change.mean())) / drift["se"]).std(skipna=False) == pytest.approx(
        1, abs=0.35
    )


def test_corrected_components_recover_the_true_sds(simulated, results):
    errors = results.linking_errors.query("formula == 'original-trend'").groupby("corrected")
    estimated_sds = errors[list(TRUE_SDS)].first() / compute_points_per_logit(simulated)
    # Forty items estimate the SD of drift to 11%; the other two use ten times as many entries.
    assert estimated_sds.loc[True, "drift_sd"] == pytest.approx(0.2, rel=0.3)
    assert estimated_sds.loc[True, ["dif_sd", "cycle_dif_sd"]].tolist() == pytest.approx(
        [0.3, 0.12], rel=0.15
    )
    assert estimated_sds.loc[False, "cycle_dif_sd"] > 0.12 * 1.2


def test_equations_39_and_40_by_hand_from_the_other_tables():
    data = simulate(**COMPLETE_1PL_SETTINGS | {"irf": "2pl"}, countries=3, link_units=3).data()
    results = run_spec(data, choices={"dif": ["separate"]})
    slopes = np.exp(np.log(results.items.set_index("item")["slope"]).groupby("item").mean())
    sds = results.item_effects.groupby("country")["effect"].std()
    errors = results.linking_errors.query("not corrected").pivot(index="country", columns="formula")
    np.testing.assert_allclose(errors["le", "equation-40"], sds / np.sqrt(20))
    np.testing.assert_allclose(errors["le", "equation-39"], sds * np.sqrt((slopes**2).sum()) / slopes.sum())
    np.testing.assert_allclose(
        errors["reference_le", "equation-40"], results.estimates.query("statistic == 'mean'")["le"], rtol=1e-6
    )


def test_equation_40_is_the_jackknife_over_single_items_under_the_1pl():
    data = simulate(**COMPLETE_1PL_SETTINGS, countries=4, link_units=20, items_per_unit=1).data()
    results = run_spec(data, choices={"irf": ["1pl"], "dif": ["separate"]}, errors=["linking"])
    errors = results.linking_errors.query("formula == 'equation-40'")
    assert not errors["corrected"].any()
    assert results.item_effects["se"].isna().all()
    np.testing.assert_allclose(errors["le"], errors["reference_le"], rtol=0.15)


def test_recalibration_error_is_0_for_a_repeated_cycle_and_grows_with_drift():
    def compute_recalibration_error(data):
        errors = run_spec(data, errors=["linking"]).linking_errors
        return errors.query("formula == 'recalibration'")["le"].iloc[0]

    settings = COMPLETE_1PL_SETTINGS | {
        "irf": "2pl",
        "cycles": 2,
        "countries": 4,
        "students": 2000,
        "dif_sd": 0.4,
    }
    stable, drifting = (simulate(**settings, link_units=3, drift_sd=sd).data() for sd in (0, 0.8))
    first = stable["responses"].query("cycle == '1'")
    repeated = stable | {"responses": pd.concat([first, first.assign(cycle="2")], ignore_index=True)}
    repeated["items"] = stable["items"][first[stable["items"]["item"]].notna().any().to_numpy()]
    assert compute_recalibration_error(repeated) < 1e-3
    assert compute_recalibration_error(drifting) > compute_recalibration_error(stable) > 0.01


def test_unusable_and_missing_items_have_no_effect_listed():
    data = simulate(**COMPLETE_1PL_SETTINGS, countries=3, link_units=3).data()
    students = data["responses"]
    students.loc[students["country"] == "C01", "U01Q1"] = pd.NA
    students.loc[students["country"] == "C02", "U01Q2"] = 1
    effects = run_spec(data).item_effects.pivot(index="item", columns="country", values="effect")
    assert effects.isna().stack().loc[lambda is_missing: is_missing].index.tolist() == [
        ("U01Q1", "C01"),
        ("U01Q2", "C02"),
    ]


def test_a_closed_form_failure_gives_a_notice_and_the_run_continues():
    data = simulate(**COMPLETE_1PL_SETTINGS, countries=3, link_units=3).data()
    students = data["responses"]
    students.loc[students["country"] == "C01", data["items"]["item"][2:]] = pd.NA
    results = run_spec(data)
    assert results.failed.empty
    assert "linking_errors" not in results.tables
    assert results.notices["notice"].str.contains("linking_errors are missing.*C01").any()


def test_there_are_no_tables_without_linking_errors(simulated):
    assert not {"item_effects", "linking_errors"} & set(run_spec(simulated.data(), errors=[]).tables)


def test_cached_tables_equal_fresh_ones_and_are_summarised(simulated, results):
    cached = run_spec(simulated.data(), choices={"irf": ["1pl"]})
    assert cached.manifest["timings"]["calibrations_fitted"] == 0
    pd.testing.assert_frame_equal(cached.linking_errors, results.linking_errors)
    pd.testing.assert_frame_equal(cached.item_effects, results.item_effects)
    console = Console(width=80, record=True)
    console.print(render_summary(cached))
    median = cached.linking_errors.query("formula == 'monseur-berezner' and not corrected")["le"].median()
    assert f"monseur-berezner {median:.1f}" in " ".join(console.export_text().split())
