"""Format 1 opens with the tables and columns of the current format."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.results.manifest import FORMAT_VERSION
from tests.results.synthetic import write_results

FORMAT_1_DIRECTORY = Path(__file__).parent / "fixtures" / "format_1"


@pytest.fixture(scope="module")
def results():
    return multiverse.load(FORMAT_1_DIRECTORY)


def test_format_1_has_the_columns_of_a_new_run(results, tmp_path):
    current = write_results(tmp_path)
    assert (results.manifest["format_version"], current.manifest["format_version"]) == (1, FORMAT_VERSION)
    for name in current.tables:
        expected_columns = set(current.table(name)) - set(current.levels)
        assert expected_columns <= set(results.table(name)), name


@pytest.mark.parametrize("name", ["summary", "trend_summary", "estimates", "trends", "universes"])
def test_stored_values_are_unchanged_except_the_total_error(results, name):
    stored = pd.read_parquet(FORMAT_1_DIRECTORY / f"{name}.parquet").drop(columns="te", errors="ignore")
    pd.testing.assert_frame_equal(results.table(name)[stored.columns], stored)


def test_new_errors_are_computed_from_the_stored_deviations(results):
    deviations = np.load(FORMAT_1_DIRECTORY / "deviations" / "00000.npy").astype(float)
    weights = results.universes["weight"].to_numpy()
    differences = deviations - np.tensordot(weights, deviations, 1)
    chance_variance = np.tensordot(weights, (differences**2).sum(axis=-1), 1).ravel()
    summaries = pd.concat([results.summary, results.trend_summary])
    expected = np.maximum(summaries["me"] ** 2 - chance_variance, 0)
    np.testing.assert_allclose(summaries["me_corrected"] ** 2, expected, atol=1e-4)
    np.testing.assert_allclose(
        summaries["te"], np.linalg.norm(summaries[["se", "le", "me_corrected"]], axis=1)
    )
    trends = results.select("trends", ["se", "le", "te"], statistic="mean")
    np.testing.assert_allclose(trends["te"], np.hypot(trends["se"], trends["le"]))


def test_reading_modifies_no_file_and_a_saved_copy_has_the_current_format(tmp_path):
    directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "old")

    def read_files():
        return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}

    original_files, results = read_files(), multiverse.load(directory)
    saved = results.save(tmp_path / "new")
    assert saved.manifest["format_version"] == FORMAT_VERSION
    assert set(saved.tables) == set(results.tables)
    for name in results.tables:
        pd.testing.assert_frame_equal(saved.table(name), results.table(name))
    assert read_files() == original_files


def test_influence_has_the_unit_effects_of_the_reference(results):
    unit_count, influence = len(results.layout.units), results.influence
    assert len(influence) and influence["item"].isna().all()
    deviations = results.ensemble.read_deviations(results.ensemble.reference_index)[..., -unit_count:]
    effects = deviations * np.sqrt(unit_count / (unit_count - 1))
    np.testing.assert_allclose(np.sort(influence["effect"]), np.sort(effects[np.abs(effects) > 2]))
