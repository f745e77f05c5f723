"""The prior of 3PL and 4PL slopes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.irt.internals import pack_calibration, run_calibration
from tests.irt.oracle import Oracle, build_credit
from tests.scaling.studies import run_spec, simulate_gpcm_study, to_reporting_scale

MEANS, SDS = [0, 0.6, -0.4], [1, 0.9, 1.2]


def simulate_3pl_study(slopes, student_count):
    """Simulate items with a lower asymptote of 0.2. The first has difficulty 0.5."""
    difficulties = np.r_[0.5, np.linspace(-1.2, 1.2, len(slopes) - 1)]
    data = simulate_gpcm_study(slopes, difficulties[:, None], MEANS, SDS, student_count, seed=2)
    names = list(data["items"]["item"])
    is_guessed = np.random.default_rng(3).random((len(data["responses"]), len(names))) < 0.2
    data["responses"][names] = data["responses"][names].mask(is_guessed, 1)
    return data


def test_solution_is_the_posterior_mode_where_the_prior_binds():
    data = simulate_3pl_study([30, 1.5, 1.2, 1.8, 1.5, 1.4], 400)
    responses, max_scores = data["responses"], np.ones(6, int)
    oracle = Oracle(
        credit=build_credit(responses[data["items"]["item"]].to_numpy(), max_scores),
        max_scores=max_scores,
        sizes=max_scores + 2,
        group=pd.factorize(responses["country"])[0],
        weights=np.ones(len(responses)),
        nodes=np.linspace(-8, 8, 81),
    )
    solution = pack_calibration(oracle, run_calibration(data, {"irf": "3pl", "student_weights": "none"}))
    assert 3.1 < solution[0] < 6
    # The prior alone contributes over 1 to the derivative in the log of the scale's SD.
    assert_allclose(oracle.compute_gradient(solution), 0, atol=0.02)


@pytest.mark.parametrize("irf", ["3pl", "4pl"])
def test_prior_does_not_move_groups_on_a_test_with_steep_items(irf, monkeypatch):
    data = simulate_3pl_study([4, 3.5, *np.linspace(0.9, 2.4, 14)], 3000)

    def estimate_moments():
        results = run_spec(data, {"irf": irf, "student_weights": "none"})
        estimates = results.estimates.pivot(index="country", columns="statistic", values="estimate")
        return estimates[["mean", "sd"]].T, results.items["slope"].max()

    moments, max_slope = estimate_moments()
    monkeypatch.setattr("multiverse.irt.irf.item_batches.SLOPE_PRIOR_LIMIT", 100)
    unpenalized_moments, unpenalized_max_slope = estimate_moments()
    assert 3 < max_slope < unpenalized_max_slope
    assert_allclose(moments, unpenalized_moments, atol=0.3)
    assert_allclose(moments, to_reporting_scale(MEANS, SDS), atol=6)  # 3 standard errors


def test_slopes_of_nine_pisa_items_stay_finite():
    choices = {
        "irf": "3pl",
        "item_set": {"where": {"format": "mc"}},
        "dif": ["ignore", {"partial": {"cutoff": 0.08}}, "separate"],
    }
    results = run_spec({"example": "pisa2006_reading"}, choices, statistics=["mean"])
    assert results.items["slope"].max() < 6
    assert np.ptp(results.estimates.query("country == 'DNK'")["estimate"]) < 20
    # Spain's R227Q01 does not discriminate, and gets a steep slope with a difficulty beyond all students.
    assert ("ESP", "R227Q01") in set(zip(results.kept_out["country"], results.kept_out["item"], strict=True))
