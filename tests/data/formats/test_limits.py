"""Oversized files are rejected with the limit named."""

import gzip

import pytest

from multiverse.data.formats import delimited, limits
from tests.data.format_samples import CSV_TEXT, EXPECTED_FINGERPRINTS, FRAME, KEYS
from tests.data.study_factory import get_load_error, load_fingerprints


def write_wide_csv(path, item_count):
    path.write_text(
        f"country,weight,{','.join(map('I{}'.format, range(item_count)))}\nA,1{',1' * item_count}\n"
    )
    return path


@pytest.mark.parametrize(
    ("item_count", "expected_message"),
    [(6000, "limit is 5,000 items"), (400_000, "50,000 columns"), (2_000_000, "50,000 columns")],
)
def test_wide_file_is_rejected(tmp_path, item_count, expected_message):
    assert expected_message in get_load_error(write_wide_csv(tmp_path / "a.csv", item_count))


@pytest.mark.parametrize(("prefix", "line_number"), [("", 1), (CSV_TEXT, 42), (CSV_TEXT + "\n" * 41, 83)])
@pytest.mark.parametrize("block_bytes", [300, 2**24])
def test_endless_line_is_rejected(tmp_path, monkeypatch, prefix, line_number, block_bytes):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    # Concatenated gzip members decompress to one line of 4 GB.
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(prefix.encode()) + gzip.compress(b"a" * 2**22) * 1000)
    expected_message = f"line {line_number}: the line has more than 4,000,000 characters"
    assert expected_message in get_load_error(tmp_path / "a.csv.gz", **KEYS)


def test_endless_line_of_fixed_width_text_is_rejected(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"1" * 2**22) * 1000)
    (tmp_path / "a.sps").write_text("DATA LIST / country 1-3 (A) weight 4 I1 5 I2 6.")
    assert "4,000,000 characters" in get_load_error(tmp_path / "a.txt.gz", control=tmp_path / "a.sps")


def test_a_billion_empty_rows_are_rejected(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(
        gzip.compress(CSV_TEXT.encode()) + gzip.compress(b"\n" * 10**6) * 1000
    )
    assert "more than 10,000,000 rows" in get_load_error(tmp_path / "a.csv.gz", **KEYS)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize(
    ("limit_name", "size", "unit"), [("MAX_ROWS", 40, "rows"), ("MAX_COLUMNS", 9, "columns")]
)
def test_limits_are_inclusive(tmp_path, monkeypatch, name, limit_name, size, unit):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    FRAME.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(limits, limit_name, size)
    assert load_fingerprints(tmp_path / name, **KEYS) == EXPECTED_FINGERPRINTS
    monkeypatch.setattr(limits, limit_name, size - 1)
    assert f"more than {size - 1} {unit}" in get_load_error(tmp_path / name, **KEYS)


def test_long_layout_has_its_own_row_limit(save_csv, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 40)
    table = FRAME.assign(id=range(40)).melt(["id", "country", "school", "weight"], var_name="task")
    layout = {"student": "id", "item": "task", "response": "value"}
    assert load_fingerprints(save_csv(table), long=layout, **KEYS) == EXPECTED_FINGERPRINTS


def test_long_quoted_field_is_not_taken_for_columns(save_csv):
    path = save_csv(FRAME.assign(note=["a, " * 60_000] + [""] * 39))
    assert load_fingerprints(path, **KEYS) == EXPECTED_FINGERPRINTS
