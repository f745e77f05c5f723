import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from typer.testing import CliRunner

from multiverse.cli import app
from multiverse.engine.executors.base import ThreadExecutor
from tests.data.study_factory import make_students

SPEC = """\
title: "Trial [/bold] :smile:"
data:
  simulate: {countries: 3, students: 300, schools: 10, link_units: 4, unique_units: 0, booklets: 1}
choices:
  irf: [2pl, 1pl]
  dif: [ignore, separate]
  linking: [mean-mean, haberman]
  trend: [original, marginal]
exclude: {irf: 1pl, linking: haberman}
errors: []
"""


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "120"}, catch_exceptions=False)


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trial.yaml").write_text(SPEC)
    return tmp_path / "trial.yaml"


def list_universe_rows(spec, *flags):
    lines = invoke_cli("plan", spec, "--list", *flags).stdout.splitlines()
    return [line.split() for line in lines if re.match("[0-9a-f]{12} ", line)]


def test_help_imports_no_numerical_package():
    arguments = [sys.executable, "-X", "importtime", "-m", "multiverse", "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "numba", "dask"}


def test_plan_prints_the_overview_and_writes_nothing(spec):
    result = invoke_cli("plan", spec)
    assert result.exit_code == 0
    output = " ".join(result.stdout.split())
    assert output.startswith("Trial [/bold] :smile:")
    assert "Universes 5 Cells 6 (1 merged), and 2 excluded" in output
    assert "(irf: 2pl, dif: ignore)" in output
    assert "Untested - trend:" in output
    assert output.count(" 300 10 16 ") == 3
    assert list(spec.parent.iterdir()) == [spec]


def test_plan_lists_universes_with_weights(spec):
    rows = list_universe_rows(spec)
    assert [float(row[1]) for row in rows] == pytest.approx([1 / 3, *[1 / 6] * 4], abs=1e-6)
    assert rows[0][2:] == ["2pl", "ignore", "-", "-"]
    assert len(list_universe_rows(spec, "--sample", 2)) == 2
    assert [row[0] for row in list_universe_rows(spec, "--universe", rows[2][0][:7])] == [rows[2][0]]


@pytest.mark.parametrize("name", ["run", "plan"])
def test_an_invalid_spec_exits_with_2_and_lists_every_problem(spec, name):
    spec.write_text(SPEC.replace("haberman]", "habermann]") + "'[/red]': 1\n")
    result = invoke_cli(name, spec)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "line 7: choices.linking: unknown option 'habermann'. Did you mean 'haberman'?" in result.stderr
    assert "line 11: [/red]: unknown key" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("plan", "absent.yaml"),
        ("plan", "trial.yaml", "--smoke", "--sample", "2"),
        ("run", "trial.yaml", "--workers", "0"),
        ("report", "absent"),
        ("choices", "--markdown", "--json-schema"),
    ],
)
def test_bad_arguments_exit_with_2(spec, arguments):
    assert invoke_cli(*arguments).exit_code == 2


def test_ctrl_c_exits_with_130(spec, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("multiverse.api.run", raise_interrupt)
    result = invoke_cli("run", spec)
    assert (result.exit_code, result.stderr.strip()) == (130, "Interrupted.")


@pytest.mark.parametrize("name", ["run", "diagnose"])
def test_execution_flags_reach_the_api(spec, monkeypatch, name):
    received = {}

    def record_arguments(_, **arguments):
        received.update(arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(f"multiverse.api.{name}", record_arguments)
    flags = ["--out", "o", "--workers", 3, "--scheduler", "address", "--cluster", "c.yaml", "--no-cache"]
    invoke_cli(name, spec, *flags)
    expected = {"out": Path("o"), "workers": 3, "scheduler": "address", "cluster": Path("c.yaml")}
    assert (expected | {"cache": False, "processes": True}).items() <= received.items()


def test_report_is_built_from_stored_results(spec):
    result = invoke_cli("run", spec, "--workers", 1, "--no-report")
    assert result.exit_code == 0
    output_directory = Path("results/trial")
    universes = pd.read_csv(output_directory / "universes.csv", dtype=str)
    assert set(universes["universe"]) == {row[0] for row in list_universe_rows(spec)}
    assert not (output_directory / "report.html").exists()
    assert invoke_cli("report", output_directory).exit_code == 0
    assert "Trial [/bold]" in (output_directory / "report.html").read_text(encoding="utf-8")


def test_a_spec_of_the_same_name_does_not_replace_results(spec):
    Path("other").mkdir()
    Path("other/trial.yaml").write_text(SPEC.replace("[2pl, 1pl]", "[1pl, 2pl]"))
    fast_flags = ("--workers", 1, "--no-report")
    assert invoke_cli("run", spec, *fast_flags).exit_code == 0
    original_manifest = Path("results/trial/manifest.json").read_bytes()
    rejected = invoke_cli("run", "other/trial.yaml", *fast_flags)
    assert rejected.exit_code == 2 and "Pass --out" in rejected.stderr
    assert Path("results/trial/manifest.json").read_bytes() == original_manifest
    assert invoke_cli("run", "other/../trial.yaml", *fast_flags).exit_code == 0


def test_control_characters_in_a_message_are_escaped():
    assert "\\x1b[2Jx.yaml" in invoke_cli("plan", "\x1b[2Jx.yaml").stderr


@pytest.mark.parametrize("name", ["plan", "diagnose"])
def test_control_characters_in_the_data_are_escaped(spec, monkeypatch, name):
    monkeypatch.setattr("multiverse.engine.executors.local.start_local_executor", ThreadExecutor)
    table = make_students(["A", "B", "\x1b]0;C\x07"], group_size=40)
    # No student of the third country is complete, so a notice names it.
    table.loc[80::2, "I1"] = table.loc[81::2, "I2"] = None
    table.to_csv("students.csv", index=False)
    data = {"responses": "students.csv", "items": {"columns": "I*"}, "country": "country"}
    spec.write_text(json.dumps({"data": data, "errors": [], "diagnostics": [{"rasch": {"complete": True}}]}))
    output = invoke_cli(name, spec).stdout
    assert "\\x1b]0;C" in output and "\x1b" not in output


def test_the_shipped_specs_validate_against_the_json_schema():
    validator = Draft202012Validator(json.loads(invoke_cli("choices", "--json-schema").stdout))
    specs = list((Path(__file__).parents[2] / "specs").glob("*.yaml"))
    assert specs
    for path in specs:
        validator.validate(json.loads(json.dumps(YAML(typ="safe").load(path))))


def test_choices_prints_the_catalog():
    assert "stocking-lord" in invoke_cli("choices").stdout
    assert "| `2pl` (default) |" in invoke_cli("choices", "--markdown").stdout


def test_a_failed_universe_exits_with_1_and_the_rest_are_written(spec):
    # No estimated slope is in this range. The 1PL estimates none, so only the 2PL fails.
    spec.write_text(SPEC.replace("haberman]", "haberman, {haebara: {min_slope: 20, max_slope: 30}}]"))
    result = invoke_cli("run", spec, "--workers", 1, "--no-report", "--out", "here")
    assert result.exit_code == 1
    assert "1 of 7 universes failed" in result.stderr
    assert pd.read_csv("here/universes.csv")["status"].value_counts().to_dict() == {"ok": 6, "failed": 1}


def test_a_partial_run_does_not_replace_a_full_run(spec):
    universe = list_universe_rows(spec)[0][0]
    for flags in (["--smoke"], ["--sample", 2], ["--universe", universe]):
        assert invoke_cli("run", spec, "--workers", 1, "--no-report", *flags).exit_code == 0
    directory_names = {path.name for path in Path("results").iterdir()}
    assert directory_names == {"trial-smoke", "trial-sample", f"trial-{universe}"}
