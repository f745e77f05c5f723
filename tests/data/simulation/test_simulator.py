"""The simulator, checked against its true parameters."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.data.loading import load_study
from multiverse.data.overview import summarize_groups
from multiverse.data.simulation import simulate
from multiverse.spec.requests import EstimationRequest
from multiverse.spec.schema.data import DataSpec
from tests.data.study_factory import NO_ERRORS

COMPLETE = {"booklets": 1, "omitted": 0, "not_reached": 0}


SMALL = {"countries": 3, "cycles": 2, "students": 200}


ADAPTIVE = {"stages": 3, "link_units": 40, "unique_units": 10, "items_per_unit": 5}


def test_background_matches_true_parameters():
    simulated = simulate(countries=1, students=20_000, intraclass_correlation=0, gap=0.6, covariate=0.5)
    table = simulated.responses
    # Three standard errors.
    assert table.groupby("subgroup")["ability"].mean().diff()[1] == pytest.approx(0.6, abs=0.042)
    assert table["ability"].std() == pytest.approx(simulated.groups["sd_logit"][0], rel=0.015)
    assert table["ability"].corr(table["covariate"]) == pytest.approx(0.5, abs=0.016)


def test_times_and_positions_are_loaded():
    simulated = simulate(countries=2, cycles=2, students=200, link_units=5, times=True, positions=True)
    for cycle in load_study(simulated.data_spec(), Path(), NO_ERRORS).cycles:
        assert np.array_equal(cycle.positions > 0, cycle.responses != -1)
        assert set(cycle.positions[cycle.responses == -3]) <= {1, 2} == set(cycle.positions.flat) - {0}
        assert np.array_equal(cycle.times > 0, (cycle.responses >= 0) | (cycle.responses == -2))


@pytest.mark.parametrize("irf", ["1pl", "2pl", "3pl"])
def test_scores_follow_true_parameters_and_effects(irf):
    simulated = simulate(irf=irf, countries=2, cycles=2, students=5000, dif_sd=0.5, drift_sd=0.5, **COMPLETE)
    group = simulated.responses.query("country == 'C02' and cycle == '2'")
    effects = simulated.effects.query("country == 'C02' and cycle == '2'").merge(simulated.parameters)
    residuals = []
    for item in effects.itertuples():
        ability = group["ability"].to_numpy() - item.dif - item.drift - item.cycle_dif
        first_odds = np.exp(item.slope * (ability - item.step_1))
        second_odds = np.nan_to_num(first_odds * np.exp(item.slope * (ability - item.step_2)))
        expected = item.guessing + (1 - item.guessing) * (first_odds + 2 * second_odds) / (
            1 + first_odds + second_odds
        )
        residual = group[item.item].to_numpy(float) - expected
        residuals += [
            moment.mean() / moment.std() * np.sqrt(5000) for moment in (residual, residual * ability)
        ]
    assert np.abs(residuals).max() < 4
    assert (simulated.parameters["slope"] == 1).all() == (irf == "1pl")
    assert (simulated.parameters["guessing"] > 0).any() == (irf == "3pl")


def test_abilities_have_true_distribution_and_intraclass_correlation():
    simulated = simulate(countries=1, students=40_000, schools=4000, intraclass_correlation=0.3, link_units=2)
    ability, truth = simulated.responses["ability"], simulated.groups.iloc[0]
    within = ability.groupby(simulated.responses["school"]).var().mean()
    # Three standard errors, with 4,000 schools.
    assert ability.mean() == pytest.approx(truth["mean_logit"], abs=0.03)
    assert ability.std() == pytest.approx(truth["sd_logit"], rel=0.02)
    assert 1 - within / ability.var() == pytest.approx(0.3, abs=0.02)


def test_true_statistics_are_on_default_reporting_scale():
    simulated = simulate(**SMALL)
    first, second = (cycle.reset_index() for _, cycle in simulated.groups.groupby("cycle"))
    assert first["mean"].mean() == pytest.approx(500)
    assert (first["sd"] ** 2).mean() + first["mean"].var(ddof=0) == pytest.approx(100**2)
    np.testing.assert_allclose(
        simulated.trends[["mean", "sd"]], second[["mean", "sd"]] - first[["mean", "sd"]]
    )


def test_each_seed_controls_one_random_stream():
    base = simulate(**SMALL)

    def compare_tables(**seeds):
        other = simulate(**SMALL, **seeds)
        tables = [
            getattr(base, name).equals(getattr(other, name)) for name in ("parameters", "groups", "effects")
        ]
        return [*tables, base.responses["ability"].equals(other.responses["ability"])]

    assert compare_tables(student_seed=5) == [True, True, True, False]
    assert compare_tables(dif_seed=5) == [True, True, False, True]
    assert compare_tables(seed=5, dif_seed=1, student_seed=1)[:3] == [False, False, True]


def test_every_disturbance_can_be_disabled():
    simulated = simulate(**SMALL, **COMPLETE, dif_sd=0, drift_sd=0, cycle_dif_sd=0, weight_sd=0, trend_sd=0)
    assert not simulated.effects[["dif", "drift", "cycle_dif"]].any(axis=None)
    assert not simulated.trends[["mean", "sd"]].any(axis=None)
    assert simulated.responses["weight"].nunique() == 1
    assert simulated.responses[simulated.items["item"]].max(axis=None) == 2


def test_unbalanced_unit_dif_is_stable_over_cycles():
    simulated = simulate(**SMALL, dif_level="unit", dif_pattern="unbalanced", dif_sd=0.6, dif_share=0.3)
    unit_dif = simulated.effects.merge(simulated.items).groupby(["country", "unit"])["dif"]
    assert (unit_dif.nunique() == 1).all()
    assert set(unit_dif.first()) == {0, 0.6}
    assert (unit_dif.first() > 0).mean() == pytest.approx(0.3)


@pytest.mark.parametrize(("replicates", "method"), [("jk2", "jk2"), ("fay", "fay"), ("none", "schools")])
def test_simulated_data_load_with_their_design_and_missing_rates(replicates, method):
    simulated = simulate(
        countries=2, cycles=2, schools=41, replicates=replicates, omitted=0.2, omission_slope=0
    )
    study = load_study(simulated.data_spec(), Path(), EstimationRequest())
    groups = summarize_groups(study)
    assert not study.notices
    assert study.cycles[1].replicates.method == method
    assert groups[["schools", "items", "link_items"]].drop_duplicates().to_numpy().tolist() == [[41, 32, 24]]
    # A tenth of the students lose 1 to 5 of their 16 items.
    pd.testing.assert_series_equal(
        groups[["omitted", "not_reached"]].mean(),
        pd.Series({"omitted": 0.196, "not_reached": 0.019}),
        atol=0.005,
    )


def test_adaptive_test_has_thousands_of_forms_of_equal_length():
    simulated = simulate(**ADAPTIVE, countries=4, students=5000)
    is_administered = simulated.responses[simulated.items["item"]].notna()
    assert set(is_administered.sum(axis=1)) == {30}
    forms = is_administered.groupby(simulated.responses["booklet"]).mean()
    assert forms.isin([0, 1]).all(axis=None)
    assert 3000 < len(forms) == len(forms.drop_duplicates()) <= 16 * 16 * 15


def test_routing_depends_only_on_previous_scores():
    simulated = simulate(**ADAPTIVE, countries=1, students=20_000, omitted=0.2)
    responses, items = simulated.responses[simulated.items["item"]], simulated.parameters
    is_administered = responses.notna().to_numpy()
    stage = pd.factorize(simulated.items["unit"])[0] % 3
    core, second = (
        is_administered[:, stage == stage_index] @ items["difficulty"][stage == stage_index]
        for stage_index in (0, 1)
    )
    core_score = responses.where(responses <= 2).loc[:, stage == 0].sum(axis=1).to_numpy(int)
    table = pd.DataFrame({"ability": simulated.responses["ability"], "core": core, "second": second})
    residuals = table - table.groupby([core.round(6), core_score]).transform("mean")
    # Three standard errors of a correlation of 0.
    assert abs(table["ability"].corr(table["core"])) < 0.021
    assert table["ability"].corr(table["second"]) > 0.2
    assert abs(residuals["ability"].corr(residuals["second"])) < 0.021


def test_scaling_an_adaptive_test_recovers_the_means():
    simulated = simulate(stages=3, link_units=16, countries=4, students=3000, dif_sd=0, omitted=0)
    spec = {"data": simulated.data(), "errors": [], "statistics": ["mean"]}
    estimates = multiverse.run(spec).estimates.set_index("country")["estimate"]
    # Compare with the sample means of true ability, so that only measurement error remains: about 0.8 points.
    ability, weight = simulated.responses["ability"], simulated.responses["weight"]
    moments = pd.DataFrame({power: weight * ability**power for power in range(3)})
    moments = moments.groupby(simulated.responses["country"]).sum()
    means, squares = moments[1] / moments[0], moments[2] / moments[0]
    expected = 500 + 100 * (means - means.mean()) / np.sqrt(squares.mean() - means.mean() ** 2)
    np.testing.assert_allclose(estimates[expected.index], expected, atol=2.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stages": 5}, "at least 10 units"),
        ({"stages": 2, "positions": True}, "replaces"),
        ({"contries": 3}, "Did you mean 'countries'"),
        ({"cycles": 0}, "cycles: .* but found '0'"),
        ({"countries": 30, "students": 1_000_000, "replicates": "fay"}, "23.5 GB, and the limit is 8"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(multiverse.SpecError, match=message):
        simulate(**settings)


def test_simulate_section_equals_loading_the_tables():
    settings = SMALL | {"replicates": "fay"}
    simulated = simulate(**settings)
    # Interleaved cycles take the non-contiguous path of `select_students`.
    mixed = simulated.responses.iloc[np.arange(len(simulated.responses)).reshape(2, -1).T.ravel()]
    sections = [{"simulate": settings}, simulated.data(), simulated.data() | {"responses": mixed}]
    studies = [
        load_study(DataSpec.model_validate(section), Path(), EstimationRequest()) for section in sections
    ]
    assert len({tuple(cycle.fingerprint for cycle in study.cycles) for study in studies}) == 1
