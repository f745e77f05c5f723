"""Slopes, R^2 and between-school shares on a 12-item test, against the simulated abilities."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.scaling.calibration import pipeline
from tests.scaling.conditioning.school_study import compute_true_statistics, simulate_schools

STATISTICS = [{"slope": "ses"}, {"r_squared": "ses"}, "between_school"]
# About 2.5 measurement errors of 6,000 students. Posterior means alone would shrink the slope by 10.
TOLERANCES = {"slope_ses": 2.2, "r_squared_ses": 2.0, "between_school": 2.2}


def run_study(data, directory, report=False, **keys):
    spec = {"data": data, "statistics": STATISTICS, "errors": [], **keys}
    return multiverse.run(spec, out=directory, workers=1, cache=False, report=report)


def assert_recovers_truth(estimates, students, population=None, tolerance_factor=1):
    truth = compute_true_statistics(students, population)
    assert set(estimates["statistic"]) == set(TOLERANCES)
    for row in estimates.itertuples():
        assert row.estimate == pytest.approx(
            truth[row.statistic], abs=tolerance_factor * TOLERANCES[row.statistic]
        )


@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        (np.resize([2, 10, 48], 300), {"school_sd": 0.6}),
        (np.full(1200, 5), {"school_sd": 0.0, "context": 0.0}),
        (np.full(20, 300), {"school_sd": 0.4, "skew": 0.4}),
    ],
    ids=["unequal schools", "no school effect", "large skewed schools"],
)
def test_estimates_are_neither_shrunk_nor_overfitted(tmp_path, sizes, settings):
    data = simulate_schools(sizes, seed=3, **settings)
    assert_recovers_truth(run_study(data, tmp_path).estimates, data["responses"])


def test_subgroups_have_their_own_slopes_and_school_effects(tmp_path):
    parts = [
        simulate_schools(np.full(300, 20), school_sd, seed)["responses"].assign(sex=seed)
        for seed, school_sd in enumerate([0.1, 0.7])
    ]
    parts[0]["ses"] *= -1
    students = pd.concat(parts, ignore_index=True)
    data = simulate_schools([2], 0, 0) | {"responses": students}
    estimates = run_study(data, tmp_path, by="sex").estimates
    for subgroup, members in {"all": students, "0": parts[0], "1": parts[1]}.items():
        assert_recovers_truth(estimates[estimates["subgroup"] == subgroup], members, students)


def test_schools_span_the_parts_of_a_split_country(tmp_path):
    data = simulate_schools(np.full(600, 10), 0.5, seed=5)
    choices = {"calibration_groups": {"split": {"by": "sex"}}, "dif": "ignore"}
    assert_recovers_truth(run_study(data, tmp_path, choices=choices).estimates, data["responses"])


def test_other_estimates_do_not_change(tmp_path):
    data = simulate_schools(np.full(30, 20), 0.5, seed=6, countries="AB")
    alone, combined = (
        run_study(data, tmp_path / str(index), statistics=statistics).select("estimates", statistic="mean")
        for index, statistics in enumerate([["mean"], ["mean", *STATISTICS]])
    )
    np.testing.assert_array_equal(alone["estimate"], combined["estimate"])


def test_only_universes_estimate_associations(tmp_path, monkeypatch):
    estimate_spy = Mock(wraps=pipeline.estimate_associations)
    monkeypatch.setattr(pipeline, "estimate_associations", estimate_spy)
    data = simulate_schools(np.full(10, 20), 0.5, seed=6, countries="AB")
    multiverse.scores({"data": data, "statistics": STATISTICS}, replicates=False, cache=False)
    assert estimate_spy.call_count == 0
    results = run_study(data, tmp_path, errors=["linking"], choices={"dif": "ignore"})
    assert len(results.item_effects) and estimate_spy.call_count == 1


def test_linearized_errors_match_refits(tmp_path):
    data = simulate_schools(np.full(30, 25), 0.5, seed=7)
    linearized, refitted = (
        run_study(data, tmp_path / str(refit), errors=["sampling", "linking"], refit=refit).estimates
        for refit in (False, True)
    )
    np.testing.assert_allclose(linearized["se"], refitted["se"], rtol=0.06)
    np.testing.assert_allclose(linearized["le"], refitted["le"], rtol=0.06)


def test_trends_claims_and_report_with_a_country_that_lacks_the_variable(tmp_path):
    cycles = [
        simulate_schools(np.full(30, 20), 0.5, year, "ABC")["responses"].assign(year=year)
        for year in (2015, 2018)
    ]
    cycles[1]["ses"] *= 3
    cycles[1].loc[cycles[1]["country"] == "C", "ses"] = np.nan
    students = pd.concat(cycles, ignore_index=True).eval("PV1 = 500 + 100 * ability\nPV2 = PV1")
    results = run_study(
        simulate_schools([2], 0, 0) | {"responses": students, "cycle": "year"},
        tmp_path,
        report=True,
        errors=["corrected-linking"],
        scale={"plausible_values": "PV*"},
        claims=["A significantly fell on slope_ses", "C fell on slope_ses"],
    )
    assert results.claims["share"].iloc[0] == 1
    assert results.claims["suppressed"].tolist() == [False, True]
    trends = multiverse.load(tmp_path).trend_summary
    is_undefined = (trends["country"] == "C") & (trends["statistic"] != "between_school")
    assert trends.loc[is_undefined, ["estimate", "official"]].isna().all(axis=None)
    trends = trends[~is_undefined]
    assert (trends[["se", "le_uncorrected"]] > 0).all(axis=None)
    assert (abs(trends["estimate"] - trends["official"]) < 2 * trends["se"]).all()
    assert results.notices["notice"].str.contains("slope_ses is suppressed for C").any()
    assert "points per unit of ses" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ses: ses.fillna(9999), r"holds 9999 .* `missing: \{ses: \[9999\]\}`"),
        (lambda ses: np.where(ses > 0, "high", "low"), "needs numbers"),
        (lambda ses: ses * 0, "two distinct values"),
    ],
)
def test_unusable_variable_is_rejected(change, message):
    data = simulate_schools(np.full(10, 20), 0.5, seed=8)
    data["responses"]["ses"] = change(data["responses"]["ses"])
    with pytest.raises(multiverse.DataError, match=message):
        multiverse.plan({"data": data, "statistics": STATISTICS})


def test_between_school_share_needs_schools():
    data = simulate_schools(np.full(10, 20), 0.5, seed=8)
    del data["school"]
    with pytest.raises(multiverse.DataError, match="needs `school`"):
        multiverse.plan({"data": data, "statistics": ["between_school"]})
