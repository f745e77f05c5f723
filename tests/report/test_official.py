"""The official values in the findings, the terminal, the page and the figures."""

import numpy as np
import pytest
from rich.console import Console

from multiverse.report.findings import build_findings
from multiverse.report.panels import PanelCollection
from multiverse.report.terminal.summary import render_summary
from tests.api.official_studies import SCALE, run_official_study, simulate_official_data


@pytest.fixture(scope="module")
def results():
    """One country on the scale. Its later cycle has lost its omission codes, and was taken on computer."""
    data = simulate_official_data()
    responses = data["responses"].query("country == 'C01'")
    earlier, later = (cycle for _, cycle in responses.groupby("cycle"))
    items = data["items"]["item"].tolist()
    later = later.assign(**later[items].mask(later[items] == 9), **(later.filter(like="pv") - 40))
    cycles = {
        "2012": {"responses": earlier, "mode": "paper"},
        "2015": {"responses": later, "mode": "computer"},
    }
    data = data | {"responses": None, "cycle": None, "cycles": cycles}
    return run_official_study(data=data, choices={"irf": ["2pl", "1pl"]}, errors=["sampling", "linking"])


def render_terminal(results):
    console = Console(width=80, record=True)
    console.print(render_summary(results))
    return console.export_text()


def test_finding_gives_the_excess_its_causes_and_what_agrees_by_construction(results):
    (finding,) = [entry for entry in build_findings(PanelCollection(results)) if "official" in entry.headline]
    trend, text = results.trend_summary.iloc[0], " ".join(finding.paragraphs)
    assert finding.headline.startswith("2 of 2 official values of the mean lie outside")
    assert f"which is {trend['minimum'] - trend['official']:.1f} below the universes'" in text
    assert (
        "from paper in 2012 to computer in 2015" in text and "are omitted in 2012, and none in 2015" in text
    )
    assert "set on C01 in 2012" in text and "by construction" in text
    assert results.summary.query("cycle == '2012'")["official_in_range"].all()


def test_terminal_has_the_official_values_in_80_columns(results):
    lines = [line.split() for line in render_terminal(results).splitlines()]
    headings = [index for index, words in enumerate(lines) if words[:2] == ["country", "official"]]
    expected = [
        results.summary.query("cycle == '2015'")["official"].iloc[0],
        results.trend_summary["official"][0],
    ]
    assert [float(lines[index + 2][1]) for index in headings] == pytest.approx(expected, abs=0.051)


def test_page_shows_the_official_values(results, open_report):
    report, trend = open_report(results), results.trend_summary.iloc[0]
    assert report.download_csv("changes")["official"].tolist() == pytest.approx([trend["official"]])
    assert report.get_column("league", "official") == [f"{results.summary['official'][2]:.1f}"]
    assert any(
        np.allclose(trace["y"], trend["official"])
        for trace in report.get_traces("trend-curve")
        if "y" in trace
    )
    steps = report.download_csv("official-trends").iloc[0]
    assert steps["reference"] + steps.filter(like="irf: ").sum() + steps["remainder"] == pytest.approx(
        trend["official"]
    )


def test_figures_mark_the_official_values(results):
    expected = results.summary["official"][2]
    for figure, axis in ((results.plot_league(), "x"), (results.plot_curve("C01"), "y")):
        (line,) = [line for line in figure.axes[0].lines if line.get_label() == "Official"]
        np.testing.assert_allclose(getattr(line, f"get_{axis}data")(), expected)


def test_values_on_another_scale_stand_alone(open_report):
    results = run_official_study(scale=None, official=SCALE)
    report = open_report(results)
    assert report.get_column("league", "official") == []
    assert len(report.download_csv("official-table")) == 18
    assert "must not be compared" in report.page.text_content("#official")
    assert "Against the official" not in render_terminal(results)
