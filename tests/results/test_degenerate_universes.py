"""A degenerate universe has stored estimates, and is otherwise treated as if it had not been run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from multiverse.cli import app
from multiverse.inference.universe_result import UniverseFailure
from multiverse.report.page import write_report
from tests.report import studies
from tests.report.terminal.test_summary import capture_summary

REASON = "Seven slopes are at their bound."
GRID = studies.make_grid(choices={"irf": ["2pl", "1pl", "3pl"]}, find_inactive=lambda _: [])
LAYOUT = studies.make_layout(cycles=("2013", "2023"), statistics=("mean",))


def write_results(directory, degenerate_ids, is_failure=False):
    def change_outcome(outcome):
        if outcome.universe_id not in degenerate_ids:
            return outcome
        if is_failure:
            return UniverseFailure(outcome.universe_id, REASON)
        best_likelihood = replace(outcome.likelihood, log_likelihood=0.0)
        return replace(outcome, estimates=-outcome.estimates, likelihood=best_likelihood, degeneracy=REASON)

    return studies.write_results(directory, GRID, LAYOUT, change_outcome, claims=["FIN above CAN"])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return write_results(tmp_path_factory.mktemp("degenerate"), ["3pl"])


def test_estimates_are_stored_with_their_status(results):
    assert results.degenerate[["universe", "message", "weight"]].to_numpy().tolist() == [["3pl", REASON, 0]]
    assert results.failed.empty
    estimates = results.select("estimates", status="degenerate")
    assert set(estimates["universe"]) == {"3pl"} and np.all(estimates["estimate"] < 0)
    assert results.difference("FIN", "CAN")["universe"].tolist() == ["2pl", "1pl"]


def test_summaries_equal_those_without_the_universe(results, tmp_path):
    expected = write_results(tmp_path, ["3pl"], is_failure=True)
    for left, right in ((results, expected), (results.reweight("aic"), expected.reweight("aic"))):
        for name in ("weights", "summary", "trend_summary", "ranks", "pairs", "claims", "sensitivity"):
            pd.testing.assert_frame_equal(left.table(name), right.table(name))
    assert set(results.select("effects", option="3pl")["note"]) == {"this universe is degenerate"}


@pytest.mark.parametrize(
    ("degenerate_ids", "expected"),
    [
        (["3pl"], "with a degenerate fit"),
        (["2pl"], "The reference universe is degenerate"),
        (["2pl", "1pl", "3pl"], "No universe finished without a degenerate fit"),
    ],
)
def test_the_terminal_and_the_report_say_so(degenerate_ids, expected, tmp_path):
    results = write_results(tmp_path / "results", degenerate_ids)
    page = write_report(results, tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (" ".join(capture_summary(results).split()), page):
        assert expected in text and REASON in text
    assert results.summary["reference"].isna().all() == ("2pl" in degenerate_ids)


def test_the_exit_status_is_0(results, tmp_path, monkeypatch):
    monkeypatch.setattr("multiverse.api.run", lambda *_, **__: results)
    (tmp_path / "spec.yaml").write_text("data: {simulate: {}}", encoding="utf-8")
    outcome = CliRunner().invoke(app, ["run", str(tmp_path / "spec.yaml"), "--out", str(tmp_path / "out")])
    assert outcome.exit_code == 0 and "Degenerate" in outcome.output
