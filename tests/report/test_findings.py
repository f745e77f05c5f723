"""Findings for results with hand-checkable values, and writing of the report file."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from multiverse.errors import ResultsError
from multiverse.report.findings import build_findings
from multiverse.report.formatting import format_percent, join_names
from multiverse.report.html.methods import build_methods_paragraph
from multiverse.report.limitations import describe_limitations
from multiverse.report.page import write_report
from multiverse.report.panels import PanelCollection
from multiverse.report.sections import Section
from multiverse.report.sheets import plain_sheet
from multiverse.report.terminal.summary import render_summary
from multiverse.results.tables.io import read_table
from multiverse.statistics.builtin import format_ordinal
from tests.report import studies


@pytest.fixture(scope="module")
def known_results(tmp_path_factory):
    """Provide results in which only `dif: separate` has an effect: C overtakes B in 2023 and C's trend
    reverses.
    """

    def set_estimates(outcome):
        shift = 20 * ("separate" in outcome.universe_id)
        earlier, later = np.array([500, 530, 495]), np.array([560, 500, 490 + shift])
        deviations = np.zeros_like(outcome.deviations)
        deviations[..., 0], deviations[7, :, -1] = 2, 40
        estimates = np.concatenate([earlier, later, later - earlier])[:, None] * 1.0
        return replace(outcome, estimates=estimates, deviations=deviations)

    grid = studies.make_grid(
        choices={"irf": ["2pl", "1pl"], "dif": ["ignore", "separate"]}, find_inactive=lambda _: []
    )
    layout = studies.make_layout(("A", "B", "C"), ("2013", "2023"), ("mean",))
    return studies.write_results(tmp_path_factory.mktemp("known"), grid, layout, set_estimates)


def test_findings_name_stable_results_and_influential_choice(known_results):
    stable, unstable, trends, sensitivity = (
        " ".join([finding.key_value, finding.headline, *finding.paragraphs])
        for finding in build_findings(PanelCollection(known_results))
    )
    assert stable.startswith("67% 1 of 3 countries keeps its rank in all 4 universes.")
    assert (
        "never changes for A (1st)" in stable and "Of 3 pairs of countries, 2 are in the same order" in stable
    )
    assert (
        "C ranks from 2nd to 3rd." in unstable
        and "<code>dif: separate</code> moves it most: from 3rd to 2nd" in unstable
    )
    assert "From 2013 to 2023, 2 of 3 trends hold in every universe." in trends
    assert (
        "rose in every universe in A. Averaged over universes, the rise is statistically significant"
        in trends
    )
    assert "fell in every universe in B. Averaged over universes, the fall is not statistically" in trends
    assert "<code>dif: separate</code>, turns \N{MINUS SIGN}5.0 into +15.0" in trends
    assert (
        "(dif). On average, this choice is involved in 33% of the variance" in sensitivity
        and "exceeds the sampling error in 1 of 3" in sensitivity
    )


def build_panels_on_scale(directory, countries, plausible_values):
    scale = {"mean": 500, "sd": 100, "plausible_values": plausible_values, "countries": []}
    layout = studies.make_layout(countries, ("all",), ("mean",))
    return PanelCollection(
        studies.write_results(directory, layout=layout, manifest={"spec": {"scale": scale}})
    )


def test_single_country_on_official_scale_is_reported_as_fixed(tmp_path):
    (finding,) = build_findings(build_panels_on_scale(tmp_path, ("URY",), "PV*READ"))
    assert finding.headline.endswith("the official value, by definition.") and not finding.key_value


def test_default_scale_is_reported_as_unofficial(tmp_path):
    assert "They are not the published scores." in next(
        describe_limitations(build_panels_on_scale(tmp_path, ("A", "B"), None))
    )


def test_methods_paragraph_describes_run(known_results):
    text = build_methods_paragraph(known_results.reweight("bic"))
    for phrase in (
        "3 countries in 2 cycles",
        "(irf): 2pl, 1pl",
        "4 distinct",
        "Bayesian",
        "over 4 item units",
    ):
        assert phrase in text


def test_ordinal_percent_and_list_formatting():
    assert [format_ordinal(n) for n in (1, 2, 3, 11, 22, 113, 2.5)] == [
        "1st",
        "2nd",
        "3rd",
        "11th",
        "22nd",
        "113th",
        "2.5th",
    ]
    assert [format_percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == [
        "0%",
        "<1%",
        "50%",
        ">99%",
        "100%",
    ]
    assert [join_names("A"), join_names("ABC"), join_names("ABCDE", max_count=2)] == [
        "A",
        "A, B and C",
        "A, B and 3 others",
    ]


def test_further_section_precedes_run_section(known_results, tmp_path):
    section = Section("raters", "Raters", {"agreement": plain_sheet(pd.DataFrame({"kappa": [0.8125]}))})
    page = write_report(known_results, tmp_path / "report.html", [section]).read_text("utf-8")
    assert (
        page.index('id="items"')
        < page.index('id="agreement"')
        < page.index('id="run"')
        < page.index("[[0.8125]]")
    )


def test_failed_write_removes_temporary_file(known_results, tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(ResultsError, match="is not a regular file"):
        write_report(known_results, tmp_path / "report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_the_notebook_view_has_the_findings_and_the_league_table(known_results):
    html = known_results.reweight("aic")._repr_html_()
    assert "keeps its rank" in html and "Weights: AIC" in html and "<td>560.0</td>" in html


def test_importing_page_does_not_import_matplotlib():
    code = (
        "import sys, multiverse.report.results_view, multiverse.report.page; "
        "sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_loading_and_plotting_do_not_import_numba(known_results):
    code = "import sys, multiverse as m; m.load(sys.argv[1]).plot_league(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, known_results.folder]).returncode == 0


def test_error_missing_in_one_universe_is_reported(known_results, tmp_path):
    def insert_nan(outcome):
        if outcome.universe_id == studies.make_grid().reference_id:
            outcome.deviations[-1, 0, -1] = np.nan
        return outcome

    messages = [
        text
        for text in describe_limitations(PanelCollection(studies.write_results(tmp_path, change=insert_nan)))
        if "unknown" in text
    ]
    assert messages == ["Linking error is unknown in some universes. The summaries take it from the others."]
    assert not [text for text in describe_limitations(PanelCollection(known_results)) if "unknown" in text]


def test_long_tables_are_not_read_in_full(results, tmp_path, monkeypatch):
    def read_short_table(directory, name):
        assert name not in ("estimates", "trends", "items", "item_weights")
        return read_table(directory, name)

    monkeypatch.setattr("multiverse.results.reader.read_table", read_short_table)
    reloaded = type(results)(results.folder)
    write_report(reloaded, tmp_path / "report.html")
    render_summary(reloaded)
    reloaded.plot_curve("FIN")
