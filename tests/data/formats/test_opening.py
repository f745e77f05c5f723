"""File patterns and reader dispatch."""

import subprocess
import sys

from tests.data.study_factory import get_load_error, make_students


def test_unmatched_pattern_lists_existing_files(save_csv, tmp_path):
    save_csv(make_students())
    assert "has data.csv" in get_load_error(tmp_path / "*.sav")
    assert "Did you mean 'data.csv'" in get_load_error(tmp_path / "date.csv")


LIST_IMPORTED_READERS = """
import sys
from pathlib import Path

from multiverse.data.formats import open_sources
from multiverse.spec.schema.data import FileFormatSpec

open_sources([sys.argv[1]], Path(), FileFormatSpec())
readers = ("delimited", "fixed_width", "parquet", "r_data", "spreadsheet", "statistical")
print(*(reader for reader in readers if f"multiverse.data.formats.{reader}" in sys.modules))
"""


def test_only_the_required_reader_is_imported(save_csv):
    command = [sys.executable, "-c", LIST_IMPORTED_READERS, str(save_csv(make_students()))]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["delimited"]
