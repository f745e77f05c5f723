"""Long layout, joins and row filters."""

import numpy as np
import pandas as pd
import pytest

from multiverse.data.formats import delimited
from tests.data.study_factory import (
    ITEMS,
    get_load_error,
    has_notice,
    load_fingerprints,
    load_responses,
    make_students,
    repeat_values,
)

WIDE = make_students().assign(student=repeat_values(range(1, 21)), I1=repeat_values([0, 1, np.nan]))

LONG = WIDE.melt(["country", "school", "weight", "student"], ITEMS[::-1], "task", "answer").dropna()

LAYOUT = {"student": "student", "item": "task", "response": "answer"}

JOIN = {"keys": ["country", "student"]}


@pytest.mark.parametrize("block_bytes", [200, 2**20])
def test_long_layout_equals_wide(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    LONG.to_csv(tmp_path / "long.csv", index=False)
    assert load_fingerprints(tmp_path / "long.csv", long=LAYOUT, school="school") == load_fingerprints(
        WIDE, school="school"
    )


def test_long_layout_rejects_duplicates_and_varying_weights():
    assert "have an item twice: aaa / 1" in get_load_error(pd.concat([LONG, LONG[:1]]), long=LAYOUT)
    assert "'weight' differs" in get_load_error(LONG.assign(weight=np.arange(len(LONG)) + 1), long=LAYOUT)


def test_join_matches_padded_text_to_numbers_in_any_order(tmp_path):
    responses = WIDE.drop(columns="weight").assign(student=WIDE["student"].map("{:05}".format))
    responses.to_csv(tmp_path / "a.csv", index=False)
    weights = (
        WIDE[["country", "student", "weight"]].astype({"student": float}).rename(columns=str.upper)[::-1]
    )
    assert load_fingerprints(
        tmp_path / "a.csv", join=JOIN | {"file": [weights[:7], weights[7:]]}
    ) == load_fingerprints(WIDE)


def test_join_ignores_dataframe_index():
    responses = WIDE.drop(columns="weight").set_index("student", drop=False)
    assert load_fingerprints(responses, join=JOIN | {"file": WIDE}) == load_fingerprints(WIDE)


def test_join_rejects_duplicate_and_missing_keys():
    responses, weights = WIDE.drop(columns="weight"), WIDE[["country", "student", "weight"]]
    assert "20 repeated key(s)" in get_load_error(responses, join={"file": weights, "keys": "student"})
    assert "no row for 20 student(s)" in get_load_error(responses, join=JOIN | {"file": weights[:20]})
    only_first = load_fingerprints(responses, join=JOIN | {"file": weights[:20]}, where={"country": "AAA"})
    assert only_first == load_fingerprints(WIDE[:20])


def test_filters_apply_to_either_file_before_validation():
    frame = WIDE.assign(mode=repeat_values([1.0, 2.0]), I2=repeat_values([77, 0, 77, 1]))
    expected = load_fingerprints(frame[frame["mode"] == 2])
    assert (
        load_fingerprints(frame, where={"MODE": 2})
        == load_fingerprints(frame, without={"mode": [1]})
        == expected
    )
    modes = frame[["country", "student", "mode"]]
    assert (
        load_fingerprints(frame.drop(columns="mode"), join=JOIN | {"file": modes}, where={"mode": 2})
        == expected
    )
    assert has_notice(load_responses(frame, where={"mode": 2}), "leaves out 20 row(s)")


def test_filter_on_unobserved_value_is_rejected():
    assert "Did you mean 'BBB'" in get_load_error(WIDE, without={"country": "BBC"})
    assert "no students that pass" in get_load_error(WIDE, without={"country": ["AAA", "BBB"]})
