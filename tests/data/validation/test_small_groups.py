"""A group that is too small to estimate moves no other result."""

import pandas as pd
import pytest

import multiverse
from multiverse.spec.requests import ErrorRequest, EstimationRequest, ScaleRequest
from tests.data.study_factory import ITEMS, get_load_error, has_notice, load_responses, make_students
from tests.scaling.studies import DIF_OPTIONS, TREND_OPTIONS, edit_data, index_results, run_spec


def make_groups(**sizes):
    frames = [make_students([name], size, seed=size) for name, size in sizes.items()]
    return pd.concat(frames, ignore_index=True)


def test_small_groups_move_no_estimate_or_trend_under_any_option():
    simulation = multiverse.simulate(
        countries=3, cycles=2, students=300, link_units=3, unique_units=0, booklets=1
    )
    responses = simulation.responses
    first, last = responses["cycle"].min(), responses["cycle"].max()
    # C03 is large in the last cycle, where it must still calibrate.
    is_withdrawn = (responses["country"] == "C03") & (responses["cycle"] == first)
    clean = responses[~is_withdrawn]
    additions = [
        responses[is_withdrawn].head(29),
        clean.head(1).assign(country="C01."),
        clean[clean["cycle"] == last].head(12).assign(country="ZZZ"),
    ]
    grids = [
        {"dif": DIF_OPTIONS, "trend": TREND_OPTIONS},
        {"calibrate_on": ["all", "common"], "student_weights": ["senate", "population", "none"]},
    ]
    for choices in grids:
        expected = run_spec(edit_data(simulation, clean), choices)
        actual = run_spec(edit_data(simulation, pd.concat([*additions, clean])), choices)
        for table in ("estimates", "trends"):
            pd.testing.assert_series_equal(index_results(actual, table), index_results(expected, table))
    excluded = actual.notices[actual.notices["notice"].str.contains("too few to estimate")]
    assert excluded["groups"].tolist() == [f"C01. {first}; C03 {first}", f"ZZZ {last}"]
    assert "'C01.' for 'C01'" in excluded["notice"].iloc[0]


def test_stray_country_gives_the_independently_computed_result(shared):
    results = multiverse.run(shared / "cases/stray-one-student-country/spec.yaml", workers=1, cache=False)
    estimates = results.estimates.pivot(index="country", columns="statistic", values="estimate")
    assert estimates["mean"].to_dict() == pytest.approx({"AAA": 495.9, "BBB": 544.8, "CCC": 459.3}, abs=0.3)
    assert estimates["sd"].to_dict() == pytest.approx({"AAA": 83.7, "BBB": 100.5, "CCC": 96.0}, abs=0.3)
    assert results.notices["notice"].str.contains("'AAA.' for 'AAA'", regex=False).any()


@pytest.mark.parametrize(
    ("sizes", "keys", "expected_countries", "unreliable_groups"),
    [
        ({"A": 200, "B": 30, "C": 29}, {}, ("A", "B"), []),
        ({"A": 25, "B": 9, "C": 1}, {}, ("A", "B"), [("A", "B")]),
        ({"A": 200, "B": 5}, {"min_group_size": 1}, ("A", "B"), [("B",)]),
        ({"A": 600, "B": 90}, {"min_group_size": 100}, ("A",), []),
    ],
)
def test_limit_follows_the_spec_and_the_largest_group(sizes, keys, expected_countries, unreliable_groups):
    study = load_responses(make_groups(**sizes), **keys)
    assert study.cycles[0].countries == expected_countries
    assert [notice.groups for notice in study.notices if notice.severity == "serious"] == unreliable_groups


def test_students_without_responses_do_not_count_toward_the_limit():
    frame = make_groups(A=200, B=100)
    frame.loc[203:, ITEMS] = None
    assert has_notice(load_responses(frame), "too few to estimate", "B (3)")


def test_mistyped_cycle_and_small_scale_country_are_rejected():
    frame = make_groups(A=200, B=2)
    assert "in cycle 2032 has fewer than 30" in get_load_error(
        frame.assign(year=[2032] + [2023] * 201), cycle="year"
    )
    request = EstimationRequest(errors=ErrorRequest(False, False), scale=ScaleRequest(countries=("B",)))
    assert "`scale.countries` names B (2)" in get_load_error(frame, request)


def test_scores_keep_a_row_for_each_excluded_student():
    simulation = multiverse.simulate(countries=2, students=200, link_units=2, unique_units=0, booklets=1)
    responses = simulation.responses.astype({"country": str})
    responses.loc[5, "country"] = "C1"
    scores = multiverse.scores({"data": edit_data(simulation, responses), "errors": []}, cache=False)
    assert scores["country"].tolist() == responses["country"].tolist()
    assert scores.index[scores["eap"].isna()].tolist() == [5]
