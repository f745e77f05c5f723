"""Damaged results, failed reruns and careless output paths exit with 2, and change no file."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import multiverse
from multiverse.engine import tasks
from multiverse.errors import ResultsError
from tests.safety.tiny_study import invoke_cli, read_files

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "results" / "fixtures" / "format_1"
pytestmark = pytest.mark.usefixtures("study")


def assert_refused(arguments, expected_message):
    old_files = read_files(".")
    result = invoke_cli(*arguments)
    assert result.exit_code == 2 and expected_message in result.stderr, result.output
    assert read_files(".") == old_files


@pytest.mark.parametrize("directory", ["out", "out/diagnostics"])
@pytest.mark.parametrize(
    "command", [["report"], ["run", "new.yaml", "--out"], ["diagnose", "new.yaml", "--out"]]
)
def test_truncated_manifest_is_refused(directory, command):
    path = Path(directory, "manifest.json")
    path.write_bytes(path.read_bytes()[:300])
    assert_refused([*command, "out"], "manifest.json is damaged")


def test_lost_manifest_does_not_give_a_page_of_diagnostics():
    Path("out/manifest.json").unlink()
    assert_refused(["report", "out"], "contains no multiverse results")


@pytest.mark.parametrize("directory", ["out", "out/diagnostics"])
def test_manifest_without_any_one_key_is_refused_or_still_gives_the_report(directory):
    path = Path(directory, "manifest.json")
    manifest, refused_keys = json.loads(path.read_bytes()), set()
    for key in manifest:
        path.write_text(json.dumps({name: value for name, value in manifest.items() if name != key}))
        Path("out/report.html").write_text("earlier")
        exit_code, page = invoke_cli("report", "out").exit_code, Path("out/report.html").read_text()
        if exit_code:
            assert (exit_code, page) == (2, "earlier"), key
            refused_keys.add(key)
        else:
            assert 'id="rankings"' in page and 'id="diagnostics-subsets"' in page, key
    assert {"format", "format_version", "files", "digest"} < refused_keys


@pytest.mark.parametrize("name", ["summary.parquet", "estimates.parquet", "deviations/estimates.npy"])
def test_file_of_another_run_is_refused(name):
    shutil.copyfile(Path("other", name), Path("out", name))
    assert_refused(["report", "out"], "comes from another run")
    with pytest.raises(ResultsError, match="comes from another run"):
        multiverse.load("out").save("copy")


@pytest.mark.parametrize("name", ["summary.parquet", "deviations/estimates.npy", "deviations/00000.npy"])
def test_file_of_another_run_is_refused_in_format_1(name):
    shutil.copytree(FORMAT_1_DIRECTORY, "format_1")
    shutil.copyfile(Path("other", name), Path("format_1", name))
    assert_refused(["report", "format_1"], "is damaged")


@pytest.mark.parametrize(
    ("error_type", "expected_message"),
    [(MemoryError, "fewer `--workers`"), (RuntimeError, "earlier results in out are kept")],
)
def test_rerun_without_a_finished_universe_keeps_the_results(monkeypatch, error_type, expected_message):
    def fail_calibration(*_):
        raise error_type

    monkeypatch.setattr(tasks, "calibrate_for_plans", fail_calibration)
    assert_refused(["run", "new.yaml", "--out", "out", "--no-cache"], expected_message)


@pytest.mark.parametrize("name", ["students.csv", "out/../students.csv", "link.csv"])
def test_scores_never_replace_the_data(name):
    Path("link.csv").symlink_to("students.csv")
    assert_refused(["scores", "old.yaml", "--out", name, "--force"], "is the input file")


@pytest.mark.parametrize("function", [multiverse.run, multiverse.diagnose])
def test_results_never_replace_an_input(function):
    manifest_path = Path("out" if function is multiverse.run else "out/diagnostics", "manifest.json")
    file_name = next(
        name for name in json.loads(manifest_path.read_bytes())["files"] if name.endswith(".csv")
    )
    input_path = Path(shutil.copyfile("students.csv", manifest_path.with_name(file_name)))
    Path("new.yaml").write_text(Path("new.yaml").read_text().replace("students.csv", input_path.as_posix()))
    with pytest.raises(ResultsError, match="is the input file"):
        function(multiverse.plan("new.yaml") if function is multiverse.run else "new.yaml", out="out")
    assert input_path.read_bytes() == Path("students.csv").read_bytes()


@pytest.mark.parametrize("name", ["league.svg", "league.pdf", "league.png"])
def test_figure_replaces_only_its_own_unedited_file(name):
    arguments = ["figure", "out", "league", "--out", name]
    Path(name).write_text("a drawing")
    assert_refused(arguments, "--force")
    assert invoke_cli(*arguments, "--force").exit_code == invoke_cli(*arguments).exit_code == 0
    if name.endswith(".png"):
        with Image.open(name) as image:
            image.verify()
    Path(name).write_bytes(Path(name).read_bytes() + b"edited")
    assert_refused(arguments, "--force")


def test_figure_never_replaces_a_table_that_it_reads():
    Path("link.svg").symlink_to("out/summary.parquet")
    assert_refused(["figure", "out", "league", "--out", "link.svg", "--force"], "is the input file")


def test_rerun_keeps_modes_and_scores_are_private():
    modes = {"out/report.html": 0o600, "out/summary.csv": 0o640, "out/manifest.json": 0o600}
    for name, mode in modes.items():
        Path(name).chmod(mode)
    for arguments in (
        ["run", "new.yaml", "--out", "out"],
        ["report", "out"],
        ["scores", "new.yaml", "--out", "s.csv"],
    ):
        assert invoke_cli(*arguments).exit_code == 0
    assert {name: Path(name).stat().st_mode & 0o777 for name in [*modes, "s.csv"]} == modes | {"s.csv": 0o600}
