"""Findings on tied choices, on unattributed variance, and on the part of the spread that is chance."""

from dataclasses import replace

import numpy as np
import pytest

from multiverse.inference.universe_result import UniverseFailure
from multiverse.report.findings import build_findings
from multiverse.report.panels import PanelCollection
from tests.report import studies
from tests.results.synthetic import filter_rows

CHOICES = {"irf": ["2pl", "1pl"], "omitted": ["wrong", "ignored"], "not_reached": ["wrong", "ignored"]}
LAYOUT = studies.make_layout(("A", "B"), ("all",), ("mean",))


def write_results(directory, is_included=lambda cell: True, is_failed=lambda omitted, not_reached: False):
    """Write results in which `irf` moves B by 2, and `omitted` by 40 with a sampling error of 24."""

    def set_estimates(outcome):
        irf, omitted, not_reached = outcome.universe_id.split("|")
        if is_failed(omitted, not_reached):
            return UniverseFailure(outcome.universe_id, "The fit did not converge.")
        estimates = np.array([[0.5], [1]]) * (2 * (irf == "1pl") + 40 * (omitted == "ignored")) + 500
        deviations = np.zeros_like(outcome.deviations)
        deviations[:, 0, 0] = np.array([0.5, 1]) * 24 * (omitted == "ignored")
        return replace(outcome, estimates=estimates, deviations=deviations)

    grid = studies.make_grid(choices=CHOICES, find_inactive=lambda _: [], keep=is_included)
    return studies.write_results(directory, grid, LAYOUT, set_estimates)


@pytest.fixture(scope="module")
def tied_results(tmp_path_factory):
    return write_results(tmp_path_factory.mktemp("tied"), lambda cell: cell["omitted"] == cell["not_reached"])


def test_the_headline_names_tied_choices(tied_results):
    finding = build_findings(PanelCollection(tied_results))[-1]
    assert "combination of" in finding.headline
    assert "(omitted) and" in finding.headline and "(not_reached)" in finding.headline
    assert "moves B by +40.0 points" in finding.paragraphs[0]


def test_chance_is_reported_and_left_out_of_the_comparison_with_sampling_error(tied_results):
    finding = build_findings(PanelCollection(tied_results))[-1]
    # For B, me^2 = 20^2 + 1, of which 12^2 is chance, and se = 12.
    assert "36% of their variance over all countries is chance" in finding.paragraphs[1]
    assert finding.key_value.startswith(f"{np.sqrt(401 - 144) / 12:.1f}")


def test_no_choice_is_named_while_unattributed_variance_exceeds_its_share(tmp_path):
    results = write_results(tmp_path, is_failed=lambda omitted, not_reached: omitted != not_reached)
    findings = build_findings(PanelCollection(results))
    assert findings[-1].headline == "These universes cannot tell which choice matters most."
    assert "cannot be traced" in findings[-1].paragraphs[0]
    assert not any("depends most" in text for finding in findings for text in finding.paragraphs)


def test_the_page_recomputes_the_share_of_tied_choices(tied_results, open_report):
    report = open_report(tied_results)
    report.set_controls(scheme="bic")
    expected = filter_rows(tied_results.reweight("bic").sensitivity, country="B").set_index("choice")["share"]
    shares = report.download_csv("shares").set_index("country").loc["B", expected.index]
    np.testing.assert_allclose(shares.astype(float), expected, atol=1e-4)
    assert report.get_column("moves", "choice") == ["omitted + not_reached", "irf"]
    report.page.click("#switches summary")
    report.page.get_by_role("checkbox", name="ignored", exact=True).last.uncheck()
    report.wait_until_idle()
    assert report.get_column("moves", "choice") == ["irf"]
