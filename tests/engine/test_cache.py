import errno
import os
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import multiverse
from multiverse.cli import app
from multiverse.engine import tasks
from multiverse.engine.cache import Cache
from multiverse.scaling.calibration.result import Calibration
from tests.engine.run_comparison import SPEC, assert_results_equal, get_fitted_count

SINGLE_FIT_SPEC = {
    "data": {"simulate": {"countries": 2, "students": 200}},
    "choices": {"irf": ["2pl"]},
    "errors": [],
}


def test_a_cached_run_equals_a_fresh_run_and_starts_no_executor(serial_results, cache_directory, monkeypatch):
    assert_results_equal(multiverse.run(SPEC, workers=2), serial_results)
    monkeypatch.setattr(
        "multiverse.engine.execution_config.ExecutionConfig.start_executor",
        lambda *_: pytest.fail("a cached run started an executor"),
    )
    assert_results_equal(multiverse.run(SPEC), serial_results)


def test_a_new_option_fits_only_uncached_calibrations(cache_directory):
    assert get_fitted_count(multiverse.run(SINGLE_FIT_SPEC)) == 1
    assert get_fitted_count(multiverse.run(SINGLE_FIT_SPEC | {"choices": {"irf": ["2pl", "1pl"]}})) == 1
    assert (
        get_fitted_count(
            multiverse.run(SINGLE_FIT_SPEC | {"statistics": ["p25"], "scale": {"mean": 0, "sd": 1}})
        )
        == 0
    )


def test_a_changed_request_misses_the_cache(cache_directory):
    points = multiverse.run(SINGLE_FIT_SPEC).estimates
    logits = multiverse.run(SINGLE_FIT_SPEC | {"scale": {"mean": 0, "sd": 1}}).estimates
    np.testing.assert_allclose(
        100 * logits["estimate"] + 500 * (logits["statistic"] == "mean"), points["estimate"]
    )
    assert multiverse.run(SINGLE_FIT_SPEC | {"errors": ["sampling"]}).estimates["se"].notna().all()


def test_an_edited_file_is_fitted_again(cache_directory, tmp_path):
    simulated = multiverse.simulate(countries=2, students=200)
    spec = SINGLE_FIT_SPEC | {"data": simulated.data() | {"responses": tmp_path / "responses.csv"}}
    simulated.responses.to_csv(tmp_path / "responses.csv", index=False)
    before = multiverse.run(spec)
    item = simulated.items["item"].iloc[0]
    simulated.responses.loc[simulated.responses[item].eq(1).fillna(False).idxmax(), item] = 0
    simulated.responses.to_csv(tmp_path / "responses.csv", index=False)
    after = multiverse.run(spec)
    assert get_fitted_count(after) == 1
    assert not np.array_equal(before.estimates["estimate"], after.estimates["estimate"])
    assert_results_equal(after, multiverse.run(spec, cache=False))


@pytest.mark.parametrize("corrupt", [lambda data: data[: len(data) // 2], lambda data: b"", bytes.swapcase])
def test_corrupt_entries_are_recomputed(cache_directory, corrupt):
    first = multiverse.run(SINGLE_FIT_SPEC)
    for entry in cache_directory.iterdir():
        entry.write_bytes(corrupt(entry.read_bytes()))
    rerun = multiverse.run(SINGLE_FIT_SPEC)
    assert get_fitted_count(rerun) == 1
    assert_results_equal(rerun, first)


def test_a_truncated_entry_causes_one_refit(serial_results, cache_directory):
    multiverse.run(SPEC)
    calibration_entries = [
        entry
        for entry in cache_directory.iterdir()
        if isinstance(Cache(cache_directory).get(entry.stem), Calibration)
    ]
    for entry in set(cache_directory.iterdir()).difference(calibration_entries):
        entry.unlink()
    os.truncate(calibration_entries[0], calibration_entries[0].stat().st_size - 1)
    rerun = multiverse.run(SPEC)
    assert get_fitted_count(rerun) == 1
    assert_results_equal(rerun, serial_results)


def test_an_interrupted_run_resumes(serial_results, cache_directory):
    def interrupt_halfway(stage, completed_count, total_count):
        if completed_count == total_count // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        multiverse.run(SPEC, workers=1, progress=interrupt_halfway)
    resumed = multiverse.run(SPEC, workers=1)
    assert 0 < get_fitted_count(resumed) < get_fitted_count(serial_results)
    assert_results_equal(resumed, serial_results)


def test_a_full_cache_disk_does_not_fail_the_run(cache_directory, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(
        "multiverse.engine.cache.np", SimpleNamespace(**vars(np) | {"savez": raise_disk_full})
    )
    results = multiverse.run(SINGLE_FIT_SPEC)
    assert results.failed.empty
    assert results.notices["notice"].str.contains("No space left").any()
    assert not list(cache_directory.iterdir())


def test_a_failure_is_reported_and_not_cached(cache_directory, monkeypatch):
    calibrate = tasks.calibrate_for_plans

    def fail_1pl_calibration(spec, *arguments):
        if spec.irf.name == "1pl":
            raise RuntimeError("allocation failed")
        return calibrate(spec, *arguments)

    spec = SINGLE_FIT_SPEC | {"choices": {"irf": ["2pl", "1pl"]}}
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "calibrate_for_plans", fail_1pl_calibration)
        universes = multiverse.run(spec).universes
    assert universes["status"].tolist() == ["ok", "failed"]
    assert "allocation failed" in universes["message"].iloc[1]
    assert multiverse.run(spec).failed.empty


def test_cache_clear_keeps_unrelated_files(cache_directory):
    multiverse.run(SINGLE_FIT_SPEC)
    (cache_directory / "notes.txt").write_text("mine")
    assert "3 entries" in CliRunner().invoke(app, ["cache"]).output
    assert "Deleted 3 entries" in CliRunner().invoke(app, ["cache", "--clear"]).output
    assert [path.name for path in cache_directory.iterdir()] == ["notes.txt"]


def test_missing_item_parameters_get_a_notice(cache_directory, monkeypatch):
    monkeypatch.setattr(tasks, "build_item_report", lambda *_: 1 / 0)
    results = multiverse.run(SINGLE_FIT_SPEC)
    calibration = results.calibrations["calibration"].item()
    assert results.notices["notice"].str.contains(f"items omits the calibrations {calibration}.*Zero").any()
