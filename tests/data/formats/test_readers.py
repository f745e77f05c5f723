"""All file formats must load identical data, and reject corrupt files."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata

from multiverse.data.formats import delimited, fixed_width, source, spreadsheet
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from tests.data.format_samples import CSV_TEXT, EXPECTED_FINGERPRINTS, FRAME, KEYS
from tests.data.study_factory import (
    get_item_responses,
    get_load_error,
    load_fingerprints,
    load_responses,
    make_students,
)


def write_fixed_width(path):
    lines = [
        f"{row.country}{row.school:03}{round(row.weight * 10_000):8}"
        + "".join(" " if np.isnan(score) else str(int(score)) for score in row[3:])
        for row in FRAME.itertuples(index=False)
    ]
    path.write_text("\r\n".join(lines), encoding="cp1252", newline="")
    path.with_suffix(".sps").write_text(
        "DATA LIST / country 1-3 (A) school 4 - 6 weight 7-14 (F,4) I1 TO I6 15-20."
    )


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.tsv": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    **{f"a.csv.{end}": lambda path: FRAME.to_csv(path, index=False) for end in ("gz", "bz2", "xz", "zip")},
    "a.parquet": FRAME.to_parquet,
    "a.SAV": lambda path: pyreadstat.write_sav(FRAME, path, row_compress=True),
    "a.zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "a.dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "a.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "a.rds": lambda path: rdata.write_rds(path, FRAME.astype({"country": "category"})),
    "a.RData": lambda path: rdata.write_rda(
        path, {"n": np.arange(3.0), "x": FRAME.astype({"country": "category"})}
    ),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "a.txt": write_fixed_width,
}


def write_test_file(directory, name):
    WRITERS[name](directory / name)
    return KEYS | ({"control": directory / "a.sps"} if name == "a.txt" else {})


FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("small_chunks", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_study(tmp_path, monkeypatch, name, small_chunks):
    if small_chunks:
        monkeypatch.setattr(source, "VALUES_PER_CHUNK", 500)
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 300)
        monkeypatch.setattr(fixed_width, "_BLOCK_BYTES", 300)
        monkeypatch.setattr(spreadsheet, "_VALUES_PER_CHUNK", 100)
    assert load_fingerprints(tmp_path / name, **write_test_file(tmp_path, name)) == EXPECTED_FINGERPRINTS


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.csv", "a.tsv", "a.xpt")])
def test_truncated_file_is_rejected(tmp_path, name):
    keys = write_test_file(tmp_path, name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 4 // 5 - 9])
    assert name in get_load_error(tmp_path / name, **keys)


@pytest.mark.parametrize("content", [b"", b"\x00\xff\x13 not a table"])
@pytest.mark.parametrize("name", [*WRITERS, "a.docx"])
def test_file_of_another_format_is_rejected(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert name in get_load_error(tmp_path / name)


def test_sas_special_missing_values_are_distinguished():
    study = load_responses(
        FIXTURES / "special_missing.sas7bdat", codes={"omitted": ".M", "not_reached": ".R"}
    )
    assert get_item_responses(study, "I1") == [0, 1, OMITTED, NOT_REACHED, NOT_ADMINISTERED, 1]


def test_r_files_keep_haven_and_factor_labels():
    study = load_responses(FIXTURES / "labelled.rds")
    assert get_item_responses(study, "I1") == [0, 1, 0, OMITTED, NOT_REACHED, NOT_ADMINISTERED]
    assert get_item_responses(study, "I2") == [1, 0, 0, 1, OMITTED, NOT_ADMINISTERED]


def test_multiple_sheets_frames_or_members_require_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        make_students().to_excel(book, sheet_name="pilot")
        FRAME.to_excel(book, sheet_name="main")
    categorical_frame = FRAME.astype({"country": "category"})
    rdata.write_rda(
        tmp_path / "a.rda", {"pilot": categorical_frame.assign(I1=0.0), "main": categorical_frame}
    )
    for name in ("a.xlsx", "a.rda"):
        assert "pilot, main. Name one in `table`" in get_load_error(tmp_path / name)
        assert load_fingerprints(tmp_path / name, table="main", **KEYS) == EXPECTED_FINGERPRINTS
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CSV_TEXT)
        archive.writestr("b.csv", CSV_TEXT)
    assert "holds 2 files" in get_load_error(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("cell", "value", "expected_message"), [("XFD1048576", 1, "too large"), ("E2", "#DIV/0!", "'#DIV/0!'")]
)
def test_oversized_sheet_and_formula_error_are_rejected(tmp_path, cell, value, expected_message):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book.active[cell] = value
    book.save(tmp_path / "a.xlsx")
    assert expected_message in get_load_error(tmp_path / "a.xlsx", **KEYS)


@pytest.mark.parametrize("layout", ["I1 15-15 I2 16-16", "I1 TO I6 15-20 more 21-30 most 31-40"])
def test_mismatched_control_file_is_rejected(tmp_path, layout):
    keys = write_test_file(tmp_path, "a.txt")
    keys["control"].write_text(f"DATA LIST / country 1-3 school 4-6 weight 7-14 {layout}.")
    assert "lines of 20 characters" in get_load_error(tmp_path / "a.txt", **keys)
