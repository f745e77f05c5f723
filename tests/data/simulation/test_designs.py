"""The simulator's designs of real studies, and their true tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import multiverse
from multiverse import simulate

SMALL = {"countries": 5, "cycles": 2, "students": 200}


def test_weak_countries_get_easier_booklets():
    simulated = simulate(countries=3, students=8000, link_units=10, booklet_targeting=0.4)
    responses = simulated.responses
    is_administered = responses[simulated.items["item"]].notna().to_numpy()
    booklet_difficulty = is_administered @ simulated.parameters["difficulty"] / is_administered.sum(axis=1)
    difficulty_levels = np.unique(booklet_difficulty.round(9))
    is_easier = pd.Series(booklet_difficulty < np.median(difficulty_levels))
    countries_by_mean = simulated.groups.sort_values("mean")["country"]
    assert len(difficulty_levels) == 4
    # Three standard errors of a proportion and of a correlation.
    easier_shares = is_easier.groupby(responses["country"]).mean()[countries_by_mean]
    np.testing.assert_allclose(easier_shares, [0.7, 0.5, 0.3], atol=0.017)
    ability_residuals = responses["ability"] - responses.groupby("country")["ability"].transform("mean")
    assert abs(ability_residuals.corr(is_easier)) < 0.02


def test_linear_cycle_precedes_adaptive_cycle():
    mixed = simulate(**SMALL, stages=3, linear_cycles=1).responses
    for cycle, stage_count in (("1", 1), ("2", 3)):
        expected = simulate(**SMALL, stages=stage_count).responses
        pd.testing.assert_frame_equal(mixed[mixed["cycle"] == cycle], expected[expected["cycle"] == cycle])


def test_absent_countries_have_no_rows_and_do_not_define_the_scale():
    simulated = simulate(**SMALL, entering_countries=2, leaving_countries=1)
    for table in (simulated.responses, simulated.groups, simulated.effects):
        assert table.groupby("cycle")["country"].agg(set).to_dict() == {
            "1": {"C01", "C02", "C03"},
            "2": {"C02", "C03", "C04", "C05"},
        }
    assert simulated.trends["country"].tolist() == ["C02", "C03"]
    first_cycle = simulated.groups.query("cycle == '1'")
    assert first_cycle["mean"].mean() == pytest.approx(500)
    assert (first_cycle["sd"] ** 2).mean() + first_cycle["mean"].var(ddof=0) == pytest.approx(100**2)
    expected = simulate(**SMALL).responses.merge(simulated.groups[["cycle", "country"]])
    pd.testing.assert_frame_equal(simulated.responses, expected)


def test_weak_item_follows_its_parameters():
    simulated = simulate(
        countries=1, students=20_000, booklets=1, omitted=0, not_reached=0, dif_sd=0, weak_item_slope=0.21
    )
    assert simulated.items.loc[0, ["link", "max_score"]].tolist() == ["yes", 1]
    assert simulated.parameters.loc[0, ["slope", "difficulty", "step_1"]].tolist() == [0.21, -8, -8]
    expected = expit(0.21 * (simulated.responses["ability"] + 8)).mean()
    # Three standard errors.
    assert simulated.responses["U01Q1"].mean() == pytest.approx(expected, abs=0.008)
    pd.testing.assert_frame_equal(simulated.parameters[1:], simulate(students=40).parameters[1:])


def test_population_ratio_scales_weights_and_replicate_weights():
    base, scaled = (
        simulate(**SMALL, replicates="fay", population_ratio=ratio).responses for ratio in (1, 16)
    )
    expected = base["country"].map({"C01": 1, "C02": 2, "C03": 4, "C04": 8, "C05": 16})
    for column in ("weight", "replicate_7"):
        np.testing.assert_allclose(scaled[column] / base[column], expected)


@pytest.mark.parametrize("common_trend", [0, 30])
def test_common_trend_is_in_points_per_cycle(common_trend):
    settings = SMALL | {"cycles": 3, "trend_sd": 0, "entering_countries": 2}
    simulated = simulate(**settings, common_trend=common_trend)
    trends = simulated.trends
    cycle_distances = trends["to_cycle"].astype(int) - trends["from_cycle"].astype(int)
    np.testing.assert_allclose(trends["mean"], common_trend * cycle_distances)
    assert not trends["sd"].any()
    points_per_logit = simulated.groups["sd"][0] / simulated.groups["sd_logit"][0]
    ability_shifts = simulated.responses["ability"] - simulate(**settings).responses["ability"]
    cycle_indices = simulated.responses["cycle"].astype(int) - 1
    np.testing.assert_allclose(points_per_logit * ability_shifts, common_trend * cycle_indices)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"common_trend": 30}, "need `cycles` of 2 or more"),
        ({"cycles": 2, "entering_countries": 3, "leaving_countries": 3}, "sum to 6"),
        ({"cycles": 2, "linear_cycles": 1}, "needs `stages` of 2 or more"),
        ({"cycles": 2, "stages": 2, "linear_cycles": 2}, "`cycles` of 3 or more"),
        ({"cycles": 2, "stages": 2, "linear_cycles": 1, "booklets": 9}, "9 booklets need"),
        ({"booklet_targeting": 0.4, "booklets": 2}, "3 or more `booklets`"),
        ({"booklet_targeting": 0.4, "stages": 2}, "a cycle that uses them"),
        ({"booklet_targeting": 0.4, "positions": True}, "regroups"),
        ({"weak_item_slope": 0.2, "irf": "1pl"}, "2pl or 3pl"),
    ],
)
def test_inconsistent_design_is_rejected(settings, message):
    with pytest.raises(multiverse.SpecError, match=message):
        simulate(**settings)
