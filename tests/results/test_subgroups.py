"""Subgroups and gaps, from the spec to the tables."""

import numpy as np
import pytest
from rich.console import Console

import multiverse
from multiverse.data.simulation import simulate
from multiverse.errors import DataError, ResultsError, SpecError
from multiverse.inference.layout import list_subgroups
from multiverse.report.terminal.summary import render_summary
from tests.results.synthetic import filter_rows, get_single_row

SIMULATION = simulate(countries=2, cycles=2, students=400, schools=10, link_units=4, unique_units=0, gap=0.8)
NAMED_LEVELS = {"column": "subgroup", "levels": {1: "girls", 0: "boys"}}
GAP = "girls - boys"


def make_spec(by, columns=None, **overrides):
    responses = SIMULATION.responses.assign(**columns or {})
    return {"data": SIMULATION.data() | {"responses": responses}, "by": by, **overrides}


@pytest.fixture(scope="module")
def results():
    return multiverse.run(make_spec(NAMED_LEVELS, choices={"irf": ["2pl", "1pl"]}), workers=1, cache=False)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("SUBGROUP", ["0", "1", "1 - 0"]),
        (NAMED_LEVELS, ["girls", "boys", GAP]),
        (NAMED_LEVELS | {"base": 1}, ["girls", "boys", "boys - girls"]),
        ({"column": "booklet", "levels": [3, 2, 1]}, ["3", "2", "1", "3 - 1", "2 - 1"]),
        ({"column": "booklet", "levels": {1: "a", 2: "a", 3: "b", 4: "b"}}, ["a", "b", "a - b"]),
    ],
)
def test_levels_and_gaps_match_spec(by, expected):
    assert list_subgroups(multiverse.plan(make_spec(by)).layout) == ["all", *expected]


def test_merging_levels_does_not_modify_source_column():
    plan = multiverse.plan(make_spec({"column": "booklet", "levels": {1: "z", 2: "z", 3: "a"}}))
    background = plan.study.cycles[0].background
    merged = background[plan.spec.request.subgroup_column]
    assert merged.levels == ("a", "z")
    assert np.array_equal(merged.codes, np.array([1, 1, 0, -1])[background["booklet"].codes])
    assert any("400 student(s) are in no subgroup" in notice.text for notice in plan.notices)


def test_swapping_level_names_changes_fingerprint():
    swapped = NAMED_LEVELS | {"levels": {0: "girls", 1: "boys"}}
    assert (
        len({multiverse.plan(make_spec(by)).study.cycles[0].fingerprint for by in (NAMED_LEVELS, swapped)})
        == 2
    )


@pytest.mark.parametrize(
    ("by", "expected_message"),
    [
        ("ability", "from 2 to 12 subgroups"),
        ("country", "'country' has only one subgroup within each country"),
        ("sex", "no column 'sex'"),
        (NAMED_LEVELS | {"levels": {1: "girls", 2: "boys"}}, "names '2'"),
        (NAMED_LEVELS | {"levels": {1: "all", 0: "boys"}}, "cannot be called 'all'"),
        (NAMED_LEVELS | {"base": "boy"}, "Did you mean 'boys'"),
    ],
)
def test_invalid_subgroups_are_rejected(by, expected_message):
    with pytest.raises(DataError, match=expected_message):
        multiverse.plan(make_spec(by))


def test_every_table_has_each_subgroup(results):
    for name in (
        "estimates",
        "trends",
        "summary",
        "trend_summary",
        "sensitivity",
        "effects",
        "ranks",
        "pairs",
    ):
        table = results.table(name)
        assert set(table["subgroup"]) == {"all", "girls", "boys", GAP}
        assert set(table["statistic"]) == {"mean", "sd"}


def test_gap_equals_difference_of_subgroups(results):
    for name, keys in (("summary", ["cycle"]), ("trend_summary", [])):
        wide = results.table(name).pivot(
            index=["country", "statistic", *keys], columns="subgroup", values="estimate"
        )
        np.testing.assert_allclose(wide[GAP], wide["girls"] - wide["boys"], atol=1e-9)
    gaps = filter_rows(results.summary, subgroup=GAP, statistic="mean")
    assert (abs(gaps["estimate"].to_numpy() - SIMULATION.groups["gap"]) < 3 * gaps["se"].to_numpy()).all()


def test_differences_and_pairs_compare_within_subgroup(results):
    for subgroup in ("all", "boys", GAP):
        first, second = (
            get_single_row(
                results.summary, country=country, cycle="2", statistic="mean", subgroup=subgroup
            ).estimate
            for country in ("C01", "C02")
        )
        table = results.difference("C01", "C02", subgroup=subgroup)
        pair = get_single_row(results.pairs, country="C01", cycle="2", statistic="mean", subgroup=subgroup)
        assert [table["estimate"] @ table["weight"], pair.estimate] == pytest.approx([first - second] * 2)
    with pytest.raises(ResultsError, match="no subgroup 'girl'"):
        results.difference("C01", "C02", subgroup="girl")


def test_claims_about_subgroups_and_gaps(results):
    assert results.claim("girls significantly above boys in C01").holds_everywhere
    assert results.claim("boys below girls in C02 in 1").holds_everywhere
    assert results.claim("boys above girls in C01").holding == 0
    for subgroup in ("girls", GAP):
        row = get_single_row(results.trend_summary, country="C01", statistic="sd", subgroup=subgroup)
        verdict = results.claim(f"C01 rose on sd among {subgroup}")
        assert (verdict.share, verdict.reading) == (
            row.share_rising,
            f"C01 rose from 1 to 2 on sd among {subgroup}",
        )
    with pytest.raises(SpecError, match="no subgroup 'women'"):
        results.claim("C01 above C02 among women")


def test_terminal_summary_shows_all_students_and_gap(results):
    def capture_summary(**selection):
        console = Console(width=80, record=True)
        console.print(render_summary(results, **selection))
        return console.export_text()

    means = filter_rows(results.summary, country="C01", cycle="2", statistic="mean").set_index("subgroup")[
        "estimate"
    ]
    league, gap = capture_summary().split(f"Gap: mean ({GAP}) in 2")
    assert f"{means['all']:.1f}" in league and f"{means['boys']:.1f}" not in league
    assert f"{means[GAP]:+.1f}" in gap
    assert f"{means['boys']:.1f}" in capture_summary(subgroup="boys")


def test_reporting_scale_fixes_no_subgroup():
    summary = multiverse.run(
        make_spec(NAMED_LEVELS, scale={"countries": ["C01"]}, errors=[]), workers=1, cache=False
    ).summary
    assert set(summary.loc[summary["fixed"], "subgroup"]) == {"all"}
