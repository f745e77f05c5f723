"""The report of a run with subgroups, one bundle in the grid and one added to it."""

import pytest

import multiverse
from multiverse.report.figures.catalog import make_figure
from tests.results.synthetic import filter_rows, get_single_row
from tests.safety.subgroup_study import make_students, make_subgroup_spec

GAP = "girls - boys"
SPEC = {
    "data": {"simulate": {"countries": 3, "cycles": 2, "students": 300, "schools": 10, "gap": 0.5}},
    "choices": {"irf": ["2pl", "1pl"], "dif": "anchored", "not_reached": "two-step", "linking": "mean-mean"},
    "by": {"column": "subgroup", "levels": {1: "girls", 0: "boys"}},
    "bundles": ["timss"],
}


@pytest.fixture(scope="module")
def results():
    return multiverse.run(SPEC, workers=1, cache=False)


def test_the_control_shows_each_subgroup(results, open_report):
    report = open_report(results)
    assert "scaled in 2 ways" in " ".join(report.page.text_content(".introduction").split())
    for subgroup in ("all", "boys", GAP):
        report.set_controls(subgroup=subgroup)
        report.render_all_charts()
        expected = filter_rows(results.summary, cycle="2", statistic="mean", subgroup=subgroup).set_index(
            "country"
        )
        actual = report.download_csv("league").set_index("country").sort_index()
        for column in ("estimate", "se", "minimum", "maximum"):
            assert actual[column].tolist() == pytest.approx(expected[column].tolist())


def test_bundles_are_compared_and_marked(results, open_report):
    report = open_report(results)
    report.set_controls(subgroup=GAP, country="C02")
    table = report.download_csv("bundle-levels").set_index("country")
    marks = {trace.get("name"): trace for trace in report.get_traces("curve")}
    for bundle, is_square in (("pisa-2012", True), ("timss", False)):
        row = get_single_row(
            results.estimates, bundle=bundle, country="C02", cycle="2", statistic="mean", subgroup=GAP
        )
        assert table.loc["C02", [bundle, f"{bundle}_se"]].tolist() == pytest.approx([row.estimate, row.se])
        assert marks[bundle]["y"] == pytest.approx([row.estimate])
        assert marks[bundle]["marker"]["opacity"] == is_square


def test_a_figure_of_a_gap_marks_the_bundles(results):
    axes = make_figure(results, "curve", country="C02", subgroup=GAP).axes[0]
    row = get_single_row(
        results.estimates, bundle="timss", country="C02", cycle="2", statistic="mean", subgroup=GAP
    )
    assert GAP in axes.get_title("left")
    assert {line.get_label(): line.get_ydata()[0] for line in axes.lines}["TIMSS up to 2019"] == row.estimate


def test_suppressed_countries_are_named_and_not_ranked(open_report):
    rare_sizes = {(country, 1): 3 for country in "ABCD"} | {("B", 2): 2}
    results = multiverse.run(make_subgroup_spec(make_students(rare_sizes), bundles=["timss"]), workers=1)
    report = open_report(results)
    report.set_controls(subgroup="rare", country="B")
    report.render_all_charts()
    league = report.download_csv("league")
    assert league["rank"].tolist() == [1, 2, 3] and set(league["country"]) == set("ACD")
    assert "suppressed for B," in report.get_note("league")
    assert "B is suppressed" in report.get_note("curve")
    assert "suppressed for every country" in report.get_note("changes")
    report.set_controls(cycle="1")
    report.render_all_charts()
    assert "suppressed for every country" in report.get_note("league")
