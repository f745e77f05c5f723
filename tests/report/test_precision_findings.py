"""A rank that rests on an imprecise estimate is marked in the findings, terminal, figure and page."""

from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from multiverse.report.findings import build_findings
from multiverse.report.panels import PanelCollection
from multiverse.report.terminal.summary import render_summary
from tests.report import studies


def write_outlier_results(directory, outlier_error):
    # B is 2nd, except that it is 1st in one universe, and 4th in another, whose error is `outlier_error`.
    estimates_of_b = {"2pl|separate": 540, "1pl|separate": 470}

    def set_estimates(outcome):
        deviations = np.zeros_like(outcome.deviations)
        deviations[..., 0] = 3
        deviations[1, 0, 0] = outlier_error if outcome.universe_id == "1pl|separate" else 3
        estimates = np.array([530.0, estimates_of_b.get(outcome.universe_id, 520), 500, 490])[:, None]
        return replace(outcome, estimates=estimates, deviations=deviations)

    grid = studies.make_grid(
        choices={"irf": ["2pl", "1pl"], "dif": ["ignore", "separate"]}, find_inactive=lambda _: []
    )
    layout = studies.make_layout(("A", "B", "C", "D"), ("all",), ("mean",))
    return studies.write_results(directory, grid, layout, set_estimates)


@pytest.mark.parametrize(("outlier_error", "is_marked"), [(24, True), (5, False), (np.nan, False)])
def test_a_rank_from_an_imprecise_estimate_is_marked(tmp_path, outlier_error, is_marked):
    results = write_outlier_results(tmp_path, outlier_error)
    finding = build_findings(PanelCollection(results))[1]
    console = Console(width=200)
    with console.capture() as capture:
        console.print(render_summary(results))

    assert "by up to 3 places" in finding.headline
    assert ("(1 without imprecise estimates)" in finding.headline) == is_marked
    for text in (finding.paragraphs[-1], " ".join(capture.get().split())):
        assert ("B ranks from 1st to 4th only through imprecise estimates" in text) == is_marked
        assert ("Without them it ranks 1st to 2nd." in text) == is_marked


@pytest.mark.parametrize(("outlier_error", "is_marked"), [(24, True), (5, False), (np.nan, False)])
def test_league_figure_marks_the_rank_range(tmp_path, outlier_error, is_marked):
    figure = write_outlier_results(tmp_path, outlier_error).plot_league()
    labels = [text.get_text() for text in figure.axes[0].texts]
    note = " ".join(figure.get_supxlabel().split())

    assert labels == ["1\u20132", "1\u20134†" if is_marked else "1\u20134", "2\u20133", "3\u20134", "Ranks"]
    assert ("† marks" in note) == is_marked
    assert ("Without them: B 1\u20132." in note) == is_marked


def test_league_table_marks_the_rank_range_of_the_selected_universes(tmp_path, open_report):
    report = open_report(write_outlier_results(tmp_path / "results", 24))

    def assert_marked_ranges(expected_ranges, expected_note):
        ranges = zip(*(report.get_column("league", key) for key in ("country", "rank_best")), strict=True)
        assert {country: text for country, text in ranges if "†" in text} == expected_ranges
        assert ("† marks" in report.get_note("league")) == bool(expected_ranges)
        assert expected_note in report.get_note("league")

    assert_marked_ranges({"B": "1\u20134†"}, "Without them: B 1\u20132.")
    report.set_controls(scheme="bic")
    assert_marked_ranges({"B": "1\u20134†"}, "Without them: B 1\u20132.")
    report.reset_controls()
    report.disable_options("2pl")
    assert_marked_ranges({"B": "2\u20134†"}, "Without them: B 2.")
    report.disable_options("ignore")
    assert_marked_ranges({"B": "4†"}, "Without them: B has no rank.")
    report.reset_controls()
    report.disable_options("1pl")
    assert_marked_ranges({}, "")


def test_page_and_python_flag_the_same_estimates_of_each_panel(tmp_path, open_report):
    random = np.random.default_rng(0)

    def inflate_errors(outcome):
        factors = np.where(random.random(outcome.estimates.shape) < 0.3, 10, 1)
        return replace(outcome, deviations=outcome.deviations * factors[..., None])

    results = studies.write_results(tmp_path / "results", change=inflate_errors)
    assert len(results.universes) > 8, "The flags must span several bytes."
    report = open_report(results)
    marked_count = 0
    for statistic, cycle in (("mean", "2023"), ("sd", "2013")):
        report.set_controls(statistic=statistic, cycle=cycle)
        estimates = results.select("estimates", statistic=statistic, cycle=cycle)
        is_precise = estimates["se"] <= 2 * estimates.groupby("country")["se"].transform("median")
        all_ranges, precise_ranges = (
            rows.groupby("country")["rank"].agg(["min", "max"]) for rows in (estimates, estimates[is_precise])
        )
        is_marked = (all_ranges != precise_ranges).any(axis="columns")
        actual = ["†" in text for text in report.get_column("league", "rank_best")]
        assert actual == is_marked[report.get_column("league", "country")].tolist()
        marked_count += is_marked.sum()
    assert marked_count
