"""CSV dialects, encodings and malformed rows."""

import csv

import pytest

from multiverse.data.formats import delimited
from tests.data.format_samples import CSV_TEXT, EXPECTED_FINGERPRINTS, FRAME, KEYS
from tests.data.study_factory import (
    get_load_error,
    has_notice,
    load_fingerprints,
    load_responses,
    make_students,
    repeat_values,
)

CSV_DIALECTS = {
    "semicolons and decimal commas": CSV_TEXT.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CSV_TEXT,
    "windows line ends": CSV_TEXT.replace("\n", "\r\n"),
    "stray spaces": CSV_TEXT.replace(",", " , "),
    "letter case": CSV_TEXT.replace("country,school,weight", "Country,SCHOOL,Weight").replace(
        "AAA", "aaa", 3
    ),
    "empty rows": CSV_TEXT.replace("\n", "\n\n,,,,,,,,\n  \n", 5),
    "title": 'Reading, 2022\n"Exported\ntoday",,,,,,,,\n\n' + CSV_TEXT,
    "notes with more commas than the table has semicolons": "Note, in words, with commas\n" * 45
    + CSV_TEXT.replace(",", ";"),
    "excel's separator line": "sep=;\n" + CSV_TEXT.replace(",", ";"),
    "1.0 for 1": FRAME.astype({"school": float}).to_csv(index=False),
    "1e+00 for 1": FRAME.astype({"school": float}).to_csv(index=False, float_format="%.18e"),
    "quoted line breaks": FRAME.assign(note='a "b"\nc').to_csv(index=False),
    "NA": CSV_TEXT.replace(",,", ",NA,"),
    "full stop": CSV_TEXT.replace(",,", ",.,"),
    "trailing delimiters": CSV_TEXT.replace("\n", ",,\n"),
    "row names": FRAME.to_csv(),
    "write.table": FRAME.assign(note="a, b").to_csv(
        sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC
    ),
    "write.table with tabs": FRAME.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "write.table without row names": FRAME.to_csv(sep=" ", index=False, na_rep="NA"),
    "trailing delimiter except in the header": CSV_TEXT.replace("\n", ",\n").replace(",\n", "\n", 1),
    "carriage returns": CSV_TEXT.replace("\n", "\r"),
}


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
@pytest.mark.parametrize("block_bytes", [300, 2**20])
def test_csv_dialects_give_the_same_study(tmp_path, monkeypatch, dialect, block_bytes):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    (tmp_path / "a.csv").write_text(CSV_DIALECTS[dialect], encoding="utf-8", newline="")
    assert load_fingerprints(tmp_path / "a.csv", **KEYS) == EXPECTED_FINGERPRINTS


def test_wrong_encoding_is_reported(tmp_path):
    (tmp_path / "a.csv").write_text(CSV_TEXT, encoding="cp1252")
    message = get_load_error(tmp_path / "a.csv", **KEYS)
    assert all(text in message for text in ("`encoding`", "`--encoding`", r"\xc5LA"))
    assert load_fingerprints(tmp_path / "a.csv", encoding="cp1252", **KEYS) == EXPECTED_FINGERPRINTS


@pytest.mark.parametrize("declared_encoding", [None, "cp1252"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_byte_order_mark_selects_the_encoding(tmp_path, encoding, declared_encoding):
    (tmp_path / "a.csv").write_text("\ufeff" + CSV_TEXT, encoding=encoding)
    assert load_fingerprints(tmp_path / "a.csv", encoding=declared_encoding, **KEYS) == EXPECTED_FINGERPRINTS


def test_ambiguous_number_requires_decimal_key(tmp_path):
    make_students().assign(weight=repeat_values(["1.250", "900"])).to_csv(
        tmp_path / "a.csv", sep=";", index=False
    )
    assert "`decimal`" in get_load_error(tmp_path / "a.csv")
    assert load_responses(tmp_path / "a.csv", decimal=",").cycles[0].weights[0] == 1250
    assert load_responses(tmp_path / "a.csv", decimal=".").cycles[0].weights[0] == 1.25


def test_ragged_row_and_duplicate_column_are_rejected(tmp_path):
    (tmp_path / "a.csv").write_text(CSV_TEXT + "AAA,1,2\n", encoding="utf-8")
    assert "line 42: there are 3 fields" in get_load_error(tmp_path / "a.csv", **KEYS)
    (tmp_path / "a.csv").write_text(CSV_TEXT.replace("I2", "I1"), encoding="utf-8")
    assert "2 columns named 'I1'" in get_load_error(tmp_path / "a.csv", **KEYS)


def test_unclosed_quote_is_rejected(tmp_path):
    text = FRAME.assign(note=["a"] * 30 + ["b"] + ["a"] * 9).to_csv(index=False).replace(",b", ',"b')
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert "a.csv, line 32: the quote that starts '\"b'" in get_load_error(tmp_path / "a.csv", **KEYS)


@pytest.mark.parametrize("block_bytes", [300, 2**20])
@pytest.mark.parametrize("stray_text", ['"', '"b'])
def test_rows_between_two_stray_quotes_are_not_lost(tmp_path, monkeypatch, stray_text, block_bytes):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    notes = ["b" if row in (10, 30) else "a" for row in range(40)]
    text = FRAME.assign(note=notes).to_csv(index=False).replace(",b", f",{stray_text}")
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert "line 12: the quote" in get_load_error(tmp_path / "a.csv", **KEYS)


def test_block_never_ends_within_a_quoted_field(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 300)
    notes = ["a"] * 20 + ["inch"] + ["a"] * 5 + ["line\n" * 3000] + ["a"] * 13
    text = FRAME.assign(note=notes).to_csv(index=False).replace("inch", '5" tall')
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert load_fingerprints(tmp_path / "a.csv", **KEYS) == EXPECTED_FINGERPRINTS


def test_header_without_a_name_for_row_names_gets_a_notice(tmp_path):
    (tmp_path / "a.txt").write_text(CSV_DIALECTS["write.table"], encoding="utf-8")
    assert has_notice(load_responses(tmp_path / "a.txt", **KEYS), "a.txt", "row name")


def test_header_that_lacks_its_last_name_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_text(FRAME.assign(note="a").to_csv(index=False).replace(",note", ""), "utf-8")
    assert "there are 10 fields, but the header has 9" in get_load_error(tmp_path / "a.csv", **KEYS)
