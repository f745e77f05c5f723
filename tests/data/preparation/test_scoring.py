"""Scoring rules from item tables, missing codes and value labels."""

import pandas as pd
import pyreadstat
import pytest

from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from tests.data.study_factory import (
    ITEMS,
    get_item_responses,
    get_load_error,
    has_notice,
    load_responses,
    make_students,
    repeat_values,
)


def make_item_table(**first_item):
    return pd.DataFrame([{"item": "I1"} | first_item, *({"item": item} for item in ITEMS[1:])])


@pytest.mark.parametrize(
    ("rule", "values", "expected"),
    [
        ({"key": "B"}, ["a", "B ", "C", "9"], [0, 1, 0, OMITTED]),
        ({"key": "B", "options": 4}, [1, 2, 3, 4], [0, 1, 0, 0]),
        ({"key": "1; 3"}, [1, 2, 3, 4], [1, 0, 1, 0]),
        ({"scores": "0-9=0; 11,12=1; 99=omitted"}, ["01", "09", "12", "99"], [0, 0, 1, OMITTED]),
        ({"omitted": 99, "not_reached": "96; r"}, [0, 1, 99, "R"], [0, 1, OMITTED, NOT_REACHED]),
        ({"invalid": 8}, [0, 1, 8, 9], [0, 1, 0, OMITTED]),
    ],
)
def test_item_table_rules_are_applied(rule, values, expected):
    study = load_responses(
        make_students().assign(I1=repeat_values(values)), items=make_item_table(**rule), codes={"omitted": 9}
    )
    assert get_item_responses(study, "I1") == repeat_values(expected)


@pytest.mark.parametrize(
    ("rule", "values", "expected_message"),
    [
        ({"key": 2, "options": 4}, [1, 2, 5], "'5'"),
        ({"key": 1}, [0, 1], "'0'"),
        ({"key": 5, "options": 4}, [1, 2], "not one of its options"),
        ({"scores": "1=0 2=1"}, [1, 2], "cannot be read"),
        ({"scores": "1-3=0; 3=1"}, [1, 3], "two meanings"),
        ({"scores": "1=0; 2=1", "max_score": 2}, [1, 2], "scores up to 1"),
        ({"max_score": 10}, [0, 10], "also a score"),
    ],
)
def test_inconsistent_rules_are_rejected(rule, values, expected_message):
    assert expected_message in get_load_error(
        make_students().assign(I1=repeat_values(values)), items=make_item_table(**rule), codes={"omitted": 9}
    )


def test_labels_score_an_item_unless_disabled(tmp_path):
    labels = {"I1": {0: "No credit", 1: "No credit", 2: "Full credit"}}
    pyreadstat.write_sav(
        make_students().assign(I1=repeat_values([0, 1, 2])), tmp_path / "a.sav", variable_value_labels=labels
    )
    study = load_responses(tmp_path / "a.sav")
    assert get_item_responses(study, "I1") == repeat_values([0, 0, 1])
    assert has_notice(study, "value labels", "I1")
    assert get_item_responses(load_responses(tmp_path / "a.sav", labels=False), "I1") == repeat_values(
        [0, 1, 2]
    )


def test_item_deleted_in_a_country_is_not_administered_there():
    study = load_responses(
        make_students().assign(I1=repeat_values([0, 1], 20) + [55] * 20),
        items=make_item_table(deleted_in="bbb; ZZZ"),
    )
    assert get_item_responses(study, "I1") == repeat_values([0, 1], 20) + [NOT_ADMINISTERED] * 20
    assert has_notice(study, "`deleted_in`", "ZZZ")


def test_literal_scores_and_coder_codes_are_scored_per_item(save_csv):
    frame = make_students().assign(I1=repeat_values([0, 1, 2]), I2=repeat_values([11, 21, 79]))
    items = pd.DataFrame({"item": ITEMS, "scores": ["", "10-19=1; 20-29=2; 70-79=0", "", "", "", ""]})
    study = load_responses(save_csv(frame), items=save_csv(items, "items.csv"))
    assert get_item_responses(study, "I1") == repeat_values([0, 1, 2])
    assert get_item_responses(study, "I2") == repeat_values([1, 2, 0])


@pytest.mark.parametrize("labelled", [True, False])
def test_spss_user_missing_values_are_distinguished(tmp_path, labelled):
    labels = {7: "Not reached", 8: "Not administered", 9: "Omitted"}
    pyreadstat.write_sav(
        make_students().assign(I1=repeat_values([0, 1, 7, 8, 9])),
        tmp_path / "data.sav",
        missing_ranges={"I1": [{"lo": 7, "hi": 9}]},
        variable_value_labels={"I1": labels} if labelled else None,
    )
    codes = {} if labelled else {"not_reached": 7, "not_administered": 8, "omitted": 9}
    study = load_responses(tmp_path / "data.sav", codes=codes)
    assert get_item_responses(study, "I1") == repeat_values([0, 1, NOT_REACHED, NOT_ADMINISTERED, OMITTED])


def test_unlabelled_user_missing_value_is_never_scored(tmp_path):
    frame = make_students().assign(I1=repeat_values([0, 1, 1, 2]))
    pyreadstat.write_sav(frame, tmp_path / "data.sav", missing_ranges={"I1": [2]})
    assert "I1 (10)" in get_load_error(tmp_path / "data.sav")
