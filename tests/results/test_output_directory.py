"""Locking, validation and atomic replacement of an output directory."""

import json
from pathlib import Path

import pandas as pd
import pytest

from multiverse import load
from multiverse.errors import ResultsError
from multiverse.results.deviation_chunks import ChunkWriter
from multiverse.results.writer import ResultsWriter
from tests.results.synthetic import (
    make_grid,
    make_layout,
    make_outcomes,
    publish_results,
)

GRID, LAYOUT = make_grid({"irf": ["2pl", "1pl"]}), make_layout()


def read_all_files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def write_run(directory, seed=0, extra_table=None):
    with ResultsWriter(directory, GRID, LAYOUT) as writer:
        for outcome in make_outcomes(GRID, LAYOUT, seed=seed):
            writer.add_outcome(outcome)
        if extra_table:
            writer.add_table(extra_table, pd.DataFrame({"value": [1]}))
        return publish_results(writer)


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_directory_with_unrelated_files_is_rejected_and_unmodified(tmp_path, name):
    (tmp_path / name).write_text('{"name": "mine"}')
    with pytest.raises(ResultsError, match="not empty"):
        write_run(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with pytest.raises(ResultsError, match="is a file"):
        write_run(tmp_path / name)
    with pytest.raises(ResultsError, match="contains no multiverse results"):
        load(tmp_path)


def test_concurrent_run_is_rejected(tmp_path):
    with ResultsWriter(tmp_path, GRID, LAYOUT) as writer:
        first, second = make_outcomes(GRID, LAYOUT)
        writer.add_outcome(first)
        with pytest.raises(ResultsError, match="Another run"):
            write_run(tmp_path)
        writer.add_outcome(second)
        assert len(publish_results(writer).universes) == 2


def test_interrupted_run_preserves_previous_results(tmp_path):
    write_run(tmp_path)
    files_before = read_all_files(tmp_path)
    with pytest.raises(KeyboardInterrupt), ResultsWriter(tmp_path, GRID, LAYOUT) as writer:
        writer.add_outcome(make_outcomes(GRID, LAYOUT, seed=1)[0])
        raise KeyboardInterrupt
    assert read_all_files(tmp_path) == files_before


def test_full_disk_raises_and_preserves_previous_results(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    write_run(tmp_path)
    files_before = read_all_files(tmp_path)
    monkeypatch.setattr(ChunkWriter, "write_deviations", raise_disk_full)
    with pytest.raises(ResultsError, match="No space left"):
        write_run(tmp_path, seed=1)
    assert read_all_files(tmp_path) == files_before


def test_replacing_results_in_working_directory_deletes_only_managed_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(".", extra_table="groups")
    user_files = [Path("notes.csv"), Path("deviations/mine.npy")]
    for path in [*user_files, Path("report.html")]:
        path.write_text("text")
    results = write_run(".", seed=1)
    assert [path.read_text() for path in user_files] == ["text", "text"]
    assert not [*tmp_path.glob("groups.*"), *tmp_path.glob("report.html")]
    assert not hasattr(results, "groups")


def test_new_table_does_not_overwrite_user_file(tmp_path):
    write_run(tmp_path)
    (tmp_path / "groups.csv").write_text("mine")
    files_before = read_all_files(tmp_path)
    with pytest.raises(ResultsError, match=r"overwrite: groups\.csv"):
        write_run(tmp_path, seed=1, extra_table="groups")
    assert read_all_files(tmp_path) == files_before


def test_move_that_cannot_be_rolled_back_still_loads_and_is_restored_by_next_run(tmp_path, monkeypatch):
    original_replace = Path.replace

    def fail_on_summary(path, target):
        if Path(target) == tmp_path / "summary.parquet":
            raise OSError("Simulated power failure")
        return original_replace(path, target)

    expected_summary = write_run(tmp_path, extra_table="groups").summary
    files_before = read_all_files(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ResultsError, match="power"):
        patch.setattr(Path, "replace", fail_on_summary)
        write_run(tmp_path, seed=1)
    pd.testing.assert_frame_equal(load(tmp_path).summary, expected_summary)
    assert len(load(tmp_path).difference("FIN", "CAN")) == 2
    with ResultsWriter(tmp_path, GRID, LAYOUT):
        pass
    assert read_all_files(tmp_path) == files_before


def test_loaded_results_reject_tables_of_later_run(tmp_path):
    first = write_run(tmp_path)
    write_run(tmp_path)
    assert len(first.summary) == 12
    write_run(tmp_path, seed=1)
    with pytest.raises(ResultsError, match="replaced"):
        first.table("estimates")


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [({"format_version": 3}, "format 3.*Upgrade"), ({"files": ["../mine.txt"]}, "damaged")],
)
def test_invalid_manifest_is_neither_loaded_nor_replaced(tmp_path, overrides, expected_message):
    manifest = write_run(tmp_path).manifest
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | overrides))
    for action in (load, write_run):
        with pytest.raises(ResultsError, match=expected_message):
            action(tmp_path)


def test_error_names_truncated_file(tmp_path):
    write_run(tmp_path)
    for name in ("summary.parquet", "deviations/00000.npy"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(ResultsError, match=r"summary\.parquet is missing or damaged"):
        load(tmp_path).table("summary")
    with pytest.raises(ResultsError, match=r"00000\.npy is missing or damaged"):
        load(tmp_path).difference("FIN", "CAN")
