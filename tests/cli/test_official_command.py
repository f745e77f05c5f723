"""`multiverse official`: its output, and the files that it must not replace."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import multiverse
from tests.data.cli_runner import run_command

TESTS = Path(__file__).parents[1]
SPEC = """
data:
  responses: {responses}
  country: country
  cycle: cycle
  weight: weight
  replicates: {{method: jk2, zone: zone, indicator: half, full: true}}
official: {{plausible_values: pv.*}}
"""


@pytest.fixture(autouse=True)
def write_spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(TESTS / "peers/official_students.csv", "students.csv")
    Path("spec.yaml").write_text(SPEC.format(responses="students.csv"), "utf-8")


def test_table_is_printed_and_written_repeatedly():
    expected = multiverse.official("spec.yaml")
    assert f"{expected['estimate'][0]:.1f}" in run_command("official", "spec.yaml")
    for _ in range(2):
        run_command("official", "spec.yaml", "--out", "out")
    pd.testing.assert_frame_equal(pd.read_parquet("out/official.parquet"), expected)
    pd.testing.assert_series_equal(pd.read_csv("out/official.csv")["se"], expected["se"])


def test_other_file_is_replaced_only_with_force():
    Path("official.csv").write_text("my notes", "utf-8")
    assert "--force" in run_command("official", "spec.yaml", "--out", ".", expected_exit_code=2)
    assert Path("official.csv").read_text("utf-8") == "my notes"
    run_command("official", "spec.yaml", "--out", ".", "--force")
    assert len(pd.read_csv("official.csv")) == 8


def test_input_is_never_replaced():
    content = Path("students.csv").rename("official.csv").read_bytes()
    Path("spec.yaml").write_text(SPEC.format(responses="official.csv"), "utf-8")
    assert "input file" in run_command("official", "spec.yaml", "--out", ".", "--force", expected_exit_code=2)
    assert Path("official.csv").read_bytes() == content


def test_results_of_a_run_are_not_written_to():
    shutil.copytree(TESTS / "results/fixtures/format_1", "results")
    assert "results of a run" in run_command(
        "official", "spec.yaml", "--out", "results", expected_exit_code=2
    )
