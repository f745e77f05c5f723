from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from multiverse.inference.uncertainty import compute_error_variances
from multiverse.spec.requests import ErrorRequest
from tests.results.synthetic import (
    BOTH_ERRORS,
    get_inactive_choices,
    make_grid,
    make_layout,
    make_outcomes,
    make_weighted_tables,
)

TWO_UNIVERSE_GRID = make_grid({"irf": ["2pl", "1pl"]})


def build_summary_row(first, second, errors=BOTH_ERRORS, **layout):
    """Summarize two universes with estimates 500 and 506, each with 2 replicates and 2 units."""
    layout = replace(make_layout(["A"], ["all"], ["mean"], errors, replicates=2, units=2), **layout)
    fields = {"2pl": {"estimates": 500, "deviations": first}, "1pl": {"estimates": 506, "deviations": second}}
    return make_weighted_tables(
        TWO_UNIVERSE_GRID,
        layout,
        make_outcomes(TWO_UNIVERSE_GRID, layout, lambda labels: dict(fields[labels["irf"]])),
    ).summary.iloc[0]


def test_errors_of_the_mean_come_from_the_mean_deviations():
    row = build_summary_row([8, 5, 0, 24], [0, -5, 0, 0])
    assert row[["reference", "estimate", "se", "le", "me"]].tolist() == pytest.approx([500, 503, 4, 12, 3])
    # Each universe differs from the mean by the deviations (4, 5, 0, 12), which exceed the spread of 3.
    assert row[["me_corrected", "te"]].tolist() == pytest.approx([0, np.hypot(4, 12)])
    assert row[["minimum", "maximum", "error_ratio"]].tolist() == pytest.approx([500, 506, 0.75])
    df = (16 + 144) ** 2 / (16**2 / 2 + 144**2 / 1)
    assert row[["lower", "upper"]].tolist() == pytest.approx(stats.t.interval(0.95, df, 503, np.hypot(4, 12)))
    assert np.isnan(row["monte_carlo_error"])


@pytest.mark.parametrize(("crossed_deviation", "corrected"), [(3, 4), (6, 0)])
def test_the_corrected_linking_error_excludes_its_sampling_variance(crossed_deviation, corrected):
    deviations = [1, 0, 5, 0, 0, crossed_deviation, 0, 0]
    row = build_summary_row(deviations, deviations, ErrorRequest(corrected_linking=True))
    assert row[["se", "le", "le_uncorrected"]].tolist() == pytest.approx([1, corrected, 5])
    assert row["te"] == pytest.approx(np.sqrt(1 + corrected**2 + 9))


def test_unrequested_errors_are_missing_and_excluded_from_the_total():
    row = build_summary_row([], [], ErrorRequest(False, False))
    assert row[["se", "le", "lower", "upper", "error_ratio"]].isna().all()
    assert row["te"] == pytest.approx(3)
    row = build_summary_row([4, 0], [4, 0], ErrorRequest(linking=False), linking_df=np.array([np.nan]))
    assert np.isnan(row["le"])
    assert row[["te", "df"]].tolist() == pytest.approx([5, 2])


def test_an_unknown_error_comes_from_the_universes_that_have_it():
    assert build_summary_row([2, 0, np.nan, 9], [4, 0, 3, 4])[["se", "le"]].tolist() == pytest.approx([3, 5])
    assert build_summary_row([2, 0, np.nan, 9], [4, 0, np.nan, 4])[["le", "te", "lower"]].isna().all()


def test_summaries_match_a_direct_calculation_over_several_chunks():
    grid, layout = make_grid(find_inactive=get_inactive_choices), make_layout()
    outcomes = make_outcomes(grid, layout, should_fail=lambda labels: labels["linking"] == "haberman")
    finished = [outcome for outcome in outcomes if "haberman" not in outcome.universe_id]
    weights = [3 if "ignore" in outcome.universe_id else 1 for outcome in finished]
    estimates = np.array([outcome.estimates for outcome in finished])
    deviations = np.average([outcome.deviations for outcome in finished], axis=0, weights=weights)
    mean = np.average(estimates, axis=0, weights=weights)
    rank = stats.rankdata(-estimates.reshape(-1, 3, 3, 2), "min", axis=2).reshape(estimates.shape)
    expected = {
        "estimate": mean,
        "me": np.sqrt(np.average((estimates - mean) ** 2, axis=0, weights=weights)),
        "se": np.linalg.norm(deviations[..., :6], axis=-1),
        "le": np.linalg.norm(deviations[..., 6:], axis=-1),
        "maximum": estimates.max(axis=0),
        "rank_best": rank.min(axis=0),
        "rank_worst": rank.max(axis=0),
    }
    tables = make_weighted_tables(grid, layout, outcomes)
    for name, values in expected.items():
        np.testing.assert_allclose(
            [*tables.summary[name], *tables.trend_summary[name]], values.ravel(), rtol=1e-5
        )


def test_the_monte_carlo_error_of_equal_draws_is_the_standard_error_of_their_mean():
    grid, layout = make_grid(keep=lambda cell: cell["linking"] != "haebara", sampled=True), make_layout()
    outcomes = make_outcomes(grid, layout)
    expected = stats.sem([outcome.estimates[0, 0] for outcome in outcomes])
    tables = make_weighted_tables(grid, layout, outcomes)
    assert tables.summary["monte_carlo_error"][0] == pytest.approx(expected)
    fit_weighted_tables = replace(
        tables, weights=tables.weights.rename(columns={"equal": "aic"}), scheme="aic"
    )
    assert fit_weighted_tables.summary["monte_carlo_error"].isna().all()


def test_significance_agrees_with_the_interval():
    rng = np.random.default_rng(0)
    error_variances = compute_error_variances(make_layout(), rng.normal(size=(2000, 10)))
    estimate, df = rng.normal(0, 8, 2000), (rng.integers(2, 80, 2000), rng.integers(1, 9, 2000))
    interval = error_variances.compute_interval(estimate, *df)
    np.testing.assert_array_equal(
        error_variances.is_significant(estimate, *df), interval["lower"] * interval["upper"] > 0
    )


def test_the_corrected_model_error_subtracts_the_errors_of_the_differences_from_the_mean():
    row = build_summary_row([5, 0, 0, 14], [3, 0, 0, 10])
    assert row[["se", "le", "me", "me_corrected"]].tolist() == pytest.approx([4, 12, 3, np.sqrt(9 - 1 - 4)])
    assert row[["te", "error_ratio", "error_ratio_corrected"]].tolist() == pytest.approx(
        [164**0.5, 0.75, 0.5]
    )


@pytest.mark.parametrize("true_model_error", [0, 10])
def test_item_subsets_that_differ_by_chance_add_no_model_error(true_model_error):
    """A country's estimate is the mean of its DIF over a subset of units, whose jackknife is exact."""
    unit_count, subset_count, dif_sd = 40, 4, 30
    grid = make_grid({"item_set": [f"subset{index}" for index in range(subset_count)]})
    countries = [f"C{index}" for index in range(2000)]
    layout = make_layout(countries, ["all"], ["mean"], ErrorRequest(sampling=False), units=unit_count)
    dif = np.random.default_rng(1).normal(0, dif_sd, (len(countries), 1, unit_count))

    def get_overrides(labels):
        index = int(labels["item_set"][-1])
        unit_mask = np.arange(unit_count) % subset_count == index
        mean, size = dif[..., unit_mask].mean(axis=-1), unit_mask.sum()
        deviations = unit_mask * (mean[..., None] - dif) / np.sqrt(size * (size - 1))
        return {"estimates": mean + true_model_error * (-1) ** index, "deviations": deviations}

    summary = make_weighted_tables(grid, layout, make_outcomes(grid, layout, get_overrides)).summary
    rms = np.sqrt((summary[["me", "me_corrected", "te"]] ** 2).mean())
    linking_error = dif_sd / np.sqrt(unit_count)
    chance_spread = linking_error * np.sqrt(subset_count - 1)
    assert rms["me"] == pytest.approx(np.hypot(true_model_error, chance_spread), rel=0.03)
    if true_model_error:
        assert rms["me_corrected"] == pytest.approx(true_model_error, rel=0.06)
    else:
        assert summary["me_corrected"].median() == 0
        # The floor at 0 leaves E[max(0, chi2(3) / 3 - 1)] = 0.31 of the chance variance.
        assert rms["te"] == pytest.approx(np.sqrt(linking_error**2 + 0.31 * chance_spread**2), rel=0.04)
