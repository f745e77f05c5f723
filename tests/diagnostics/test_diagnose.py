"""Tests of running, caching and storing diagnostics, with stub analyses."""

import json
import shutil
from dataclasses import dataclass
from typing import Annotated, ClassVar

import jsonschema
import numpy as np
import pandas as pd
import pytest
from annotated_types import Ge
from typer.testing import CliRunner

import multiverse
from multiverse.cli import app
from multiverse.diagnostics.analysis import Analysis, Findings
from multiverse.errors import DataError, ResultsError, ScalingError, SpecError
from multiverse.spec.options import Choice


@dataclass(frozen=True)
class CountAnalysis(Analysis):
    """Counts students."""

    name: ClassVar[str] = "count"
    calls: ClassVar[list[int]] = []
    times: Annotated[int, Ge(1), "A multiplier."] = 1
    table: Annotated[str, "A file to copy."] = ""
    column: Annotated[str, "A column to read."] = ""

    def get_background_columns(self):
        return (self.column,) if self.column else ()

    def read_inputs(self, study, directory):
        if self.table and not (directory / self.table).exists():
            raise DataError("No such table.")
        return {"copied": pd.read_csv(directory / self.table)} if self.table else {}

    def compute_findings(self, context):
        self.calls.append(self.times)
        cycle = context.study.cycles[0]
        counts = pd.DataFrame(
            {"country": cycle.countries, "students": np.bincount(cycle.country) * self.times}
        )
        counts = counts.assign(omitted=context.config.omitted.name, read=",".join(cycle.background))
        return Findings({"counts": counts, **context.tables}, ("Counted <b>all</b>.",))


@dataclass(frozen=True)
class FailingAnalysis(Analysis):
    """Always fails."""

    name: ClassVar[str] = "broken"

    def compute_findings(self, context):
        raise ScalingError("Nothing to fit.")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    stub_catalog = Choice("diagnostics", "Analyses.", (CountAnalysis, FailingAnalysis))
    # A lazy import binds its name permanently on first use, so patch the importer's binding.
    for module in ("multiverse.engine.plan", "multiverse.cli.commands.choices"):
        monkeypatch.setattr(f"{module}.DIAGNOSTICS", stub_catalog)
    monkeypatch.setenv("MULTIVERSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    CountAnalysis.calls.clear()


def build_spec(*diagnostics, seed=1, **overrides):
    rng = np.random.default_rng(seed)
    scores = (rng.normal(size=(200, 1)) + rng.logistic(size=(200, 6)) > 0).astype(int)
    scores[::17, 2] = 9
    responses = pd.DataFrame(scores).add_prefix("I").assign(CNT=["=A"] * 120 + ["B"] * 80, SEX=[1, 2] * 100)
    data = {"responses": responses, "items": {"columns": ["I*"]}, "country": "CNT", "codes": {"omitted": [9]}}
    return {"data": data, "errors": [], "diagnostics": list(diagnostics)} | overrides


def read_report(directory):
    return (directory / "report.html").read_text("utf-8")


def test_tables_are_stored_when_another_analysis_fails(tmp_path):
    choices = {"choices": {"omitted": ["wrong", "ignored"]}, "reference": {"omitted": "ignored"}}
    diagnostics = multiverse.diagnose(
        build_spec("broken", {"count": {"column": "SEX"}}, **choices), out="out"
    )
    assert diagnostics.failed == {"broken": "Nothing to fit."}
    assert diagnostics.counts.to_numpy().tolist() == [
        ["=A", 120, "ignored", "SEX"],
        ["B", 80, "ignored", "SEX"],
    ]
    assert pd.read_csv("out/diagnostics/counts.csv")["country"].tolist() == ["'=A", "B"]
    page = read_report(tmp_path / "out")
    assert "Nothing to fit." in page and "Counted &lt;b&gt;all" in page and "omitted: ignored" in page


def test_cache_key_depends_on_data_settings_and_tables(tmp_path):
    def run_diagnostics(*arguments, **options):
        """Return whether the analysis ran (a cache miss), and the diagnostics."""
        previous_call_count = len(CountAnalysis.calls)
        diagnostics = multiverse.diagnose(*arguments, **options)
        return len(CountAnalysis.calls) > previous_call_count, diagnostics

    table_analysis = {"count": {"table": "table.csv"}}
    (tmp_path / "table.csv").write_text("a\n1\n")
    (is_first_computed, fresh), (is_second_computed, cached) = (
        run_diagnostics(build_spec(table_analysis)),
        run_diagnostics(build_spec(table_analysis)),
    )
    assert is_first_computed and not is_second_computed
    pd.testing.assert_frame_equal(fresh.counts, cached.counts)
    assert run_diagnostics(build_spec(table_analysis), cache=False)[0]
    assert run_diagnostics(build_spec(table_analysis, seed=2))[0]
    assert run_diagnostics(build_spec({"count": {"table": "table.csv", "times": 2}}))[0]
    (tmp_path / "table.csv").write_text("a\n2\n")
    assert run_diagnostics(build_spec(table_analysis))[1].copied["a"].tolist() == [2]


def test_a_run_keeps_diagnostics_of_its_data_and_hides_others(tmp_path):
    out = tmp_path / "out"
    multiverse.diagnose(build_spec({"count": {"column": "SEX"}}), out=out)
    results = multiverse.run(build_spec(errors=["sampling"]), out=out)
    assert results.diagnostics.tables == ("counts",)
    assert 'id="diagnostics-count"' in read_report(out) and 'id="rankings"' in read_report(out)
    assert results.save(tmp_path / "copy").diagnostics.counts["students"].tolist() == [120, 80]

    assert multiverse.run(build_spec("count", seed=2), out=out).diagnostics is None
    assert 'id="diagnostics-count"' not in read_report(out) and len(CountAnalysis.calls) == 1

    multiverse.diagnose(build_spec("count", seed=3), out=out)
    assert 'id="diagnostics-count"' not in read_report(out)
    assert 'id="diagnostics-count"' in read_report(out / "diagnostics")

    multiverse.diagnose(build_spec("count", seed=2), out=out)
    assert 'id="diagnostics-count"' in read_report(out) and 'id="rankings"' in read_report(out)
    assert not (out / "diagnostics" / "report.html").exists()


def test_new_diagnostics_replace_the_old_and_preserve_other_files(tmp_path):
    (tmp_path / "table.csv").write_text("a\n1\n")
    previous = multiverse.diagnose(build_spec({"count": {"table": "table.csv"}}), out="out", report=False)
    (previous.directory / "notes.txt").write_text("mine")
    with pytest.raises(ResultsError, match=r"(?s)earlier diagnostics .* are kept.*Nothing to fit"):
        multiverse.diagnose(build_spec("broken"), out="out", report=False)
    assert len(previous.copied) == 1
    multiverse.diagnose(build_spec("count"), out="out", report=False)
    file_names = {path.name for path in previous.directory.glob("[!.]*")}
    assert file_names == {"manifest.json", "notes.txt", "counts.csv", "counts.parquet"}
    with pytest.raises(ResultsError, match="replaced after"):
        previous.table("counts")
    with pytest.raises(ResultsError, match="holds diagnostics"):
        multiverse.load(previous.directory)


@pytest.mark.parametrize("existing_file", ["report.html", "diagnostics/counts.csv"])
def test_a_nonempty_output_directory_is_rejected_before_any_work(tmp_path, existing_file):
    path = tmp_path / "out" / existing_file
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(ResultsError, match="not empty"):
        multiverse.diagnose(build_spec("count"), out="out")
    assert path.read_text() == "mine" and not CountAnalysis.calls


def test_unrelated_files_in_the_diagnostics_directory_are_rejected(tmp_path):
    multiverse.run(build_spec(), out="out", report=False)
    (tmp_path / "out/diagnostics").mkdir()
    (tmp_path / "out/diagnostics/counts.csv").write_text("mine")
    with pytest.raises(ResultsError, match="not empty"):
        multiverse.diagnose(build_spec("count"), out="out")
    shutil.rmtree("out/diagnostics")
    multiverse.run(build_spec(), out="out/diagnostics", report=False)
    with pytest.raises(ResultsError, match="results of a run"):
        multiverse.diagnose(build_spec("count"), out="out")


def test_spec_errors_are_reported_together_with_line_numbers(tmp_path):
    lines = ["data: {example: pisa2006_reading}", "diagnostics:", "- cuont", "- count: {times: [1, 2]}"]
    (tmp_path / "spec.yaml").write_text("\n".join([*lines, "- broken", "- broken", "- count: {times: 0}"]))
    with pytest.raises(SpecError) as exception_info:
        multiverse.diagnose("spec.yaml")
    expected = [
        "3: diagnostics: unknown analysis 'cuont'. Did",
        "4: diagnostics.count.times: give one",
        "6: ",
        "7: ",
    ]
    for problem, prefix in zip(exception_info.value.problems, expected, strict=True):
        assert problem.startswith(f"spec.yaml, line {prefix}")
    with pytest.raises(SpecError, match="list the analyses"):
        multiverse.diagnose(build_spec())
    with pytest.raises(DataError, match=r"diagnostics\.count: No such table"):
        multiverse.diagnose(build_spec({"count": {"table": "absent.csv"}}))


def test_diagnose_report_and_choices_commands(tmp_path):
    spec = build_spec("count", "broken")
    spec["data"]["responses"].to_csv("responses.csv", index=False)
    spec["data"]["responses"] = "responses.csv"
    (tmp_path / "study.yaml").write_text(json.dumps(spec))
    runner = CliRunner()
    result = runner.invoke(app, ["diagnose", "study.yaml", "--workers", "1"])
    assert result.exit_code == 1 and "count: counts" in result.stdout and "Nothing to fit." in result.stderr
    (tmp_path / "results/study/report.html").unlink()
    assert runner.invoke(app, ["report", "results/study"]).exit_code == 0
    assert 'id="diagnostics-count"' in read_report(tmp_path / "results/study")

    assert "Counts students." in runner.invoke(app, ["choices"]).stdout
    schema = json.loads(runner.invoke(app, ["choices", "--json-schema"]).stdout)
    jsonschema.validate(spec, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec | {"diagnostics": [{"count": {"times": 0}}]}, schema)
