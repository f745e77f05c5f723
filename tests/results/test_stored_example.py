"""Results directories written by a released version must remain fully readable."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import multiverse
from multiverse.api import rebuild_report

FORMAT_1_DIRECTORY = Path(__file__).parent / "fixtures" / "format_1"
EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "results" / "example"

pytestmark = pytest.mark.parametrize(
    "directory", [FORMAT_1_DIRECTORY, EXAMPLE_DIRECTORY], ids=lambda directory: directory.name
)


def test_all_tables_load_and_deviations_reproduce_stored_errors(directory):
    results = multiverse.load(directory)
    assert {name: len(results.table(name)) for name in results.tables}["estimates"] == 8 * 4 * 2 * 2
    recomputed = results.reweight("equal").summary
    np.testing.assert_allclose(
        recomputed[["estimate", "se", "le"]], results.summary[["estimate", "se", "le"]]
    )


def test_report_can_be_rebuilt(directory, tmp_path):
    report_path = rebuild_report(Path(shutil.copytree(directory, tmp_path / "example")))
    assert "Four simulated countries" in report_path.read_text(encoding="utf-8")
