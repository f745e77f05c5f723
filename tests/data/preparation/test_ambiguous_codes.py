"""Codes and lists that have more than one possible reading."""

import pandas as pd
import pyreadstat
import pytest

from multiverse.data.study import NOT_ADMINISTERED, OMITTED
from tests.data.study_factory import (
    ITEMS,
    get_item_responses,
    get_load_error,
    has_notice,
    load_responses,
    make_students,
    repeat_values,
)


def make_item_table(**first_item_entries):
    return pd.DataFrame([{"item": ITEMS[0], **first_item_entries}, *({"item": item} for item in ITEMS[1:])])


def test_two_spellings_of_the_empty_value_are_kept_apart(save_csv):
    path = save_csv(make_students().assign(I1=repeat_values(["0", "1", ".", ""])))
    assert "The value '' is neither" in get_load_error(path, codes={"omitted": "."})
    study = load_responses(path, codes={"omitted": ".", "not_administered": [""]})
    assert get_item_responses(study, "I1")[:4] == [0, 1, OMITTED, NOT_ADMINISTERED]


def test_logical_text_is_scored_with_a_notice_unless_recoded(save_csv):
    path = save_csv(make_students().assign(I1=repeat_values(["TRUE", "FALSE", "NA"])))
    study = load_responses(path)
    assert get_item_responses(study, "I1")[:3] == [1, 0, NOT_ADMINISTERED]
    assert has_notice(study, "TRUE is scored 1", "I1")
    study = load_responses(path, items=make_item_table(scores="false=1; true=0"))
    assert get_item_responses(study, "I1")[:2] == [0, 1]
    assert not has_notice(study, "TRUE")


def test_bare_missing_label_read_as_omitted_is_listed(tmp_path):
    frame = make_students().assign(I1=repeat_values([0, 1, 9]))
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"I1": {7: "N/A", 9: "Missing"}})
    assert has_notice(load_responses(tmp_path / "a.sav"), "9 ('Missing')", "omitted")


@pytest.mark.parametrize("deleted_in", ["Congo, Dem. Rep., FIN", "FIN; congo, dem. rep."])
def test_country_name_with_a_comma_is_not_split(deleted_in):
    frame = make_students(["Congo", "Congo, Dem. Rep.", "FIN", "SWE"], 10)
    study = load_responses(frame, items=make_item_table(deleted_in=deleted_in))
    is_deleted = [response == NOT_ADMINISTERED for response in get_item_responses(study, "I1")]
    assert is_deleted == [False] * 10 + [True] * 20 + [False] * 10
    assert not has_notice(study, "deleted_in")


def test_answer_with_a_comma_is_not_split(save_csv):
    path = save_csv(
        make_students().assign(I1=repeat_values(["No", "Yes, partly", "Yes, fully", "No, blank"]))
    )
    items = make_item_table(scores="No, Never=0; Yes, partly=1; Yes, fully=2", omitted="No, blank")
    assert get_item_responses(load_responses(path, items=items), "I1")[:4] == [0, 1, 2, OMITTED]


@pytest.mark.parametrize(
    ("values", "declared_codes", "expected_suggestion"),
    [
        ([0, 1, 7, 7, 7, 8], {}, "{not_reached: [8], not_administered: [7]}"),
        ([0, 1, 7, 7, 7, 8], {"not_administered": 7}, "{not_reached: [8]}"),
        (
            [0, 1, 7, 7, 7, 8, 9, "r"],
            {},
            "{omitted: [9], not_reached: [r], not_administered: [7], invalid: [8]}",
        ),
        ([0, 1, 7, 8, 8, 8, 9], {}, "{omitted: [9], not_reached: [7], not_administered: [8]}"),
    ],
    ids=["PISA scored", "PISA scored with 7 declared", "PISA raw", "ICILS"],
)
def test_suggested_meaning_of_7_and_8_follows_their_frequencies(values, declared_codes, expected_suggestion):
    frame = make_students().assign(I1=repeat_values(values))
    assert f"`codes: {expected_suggestion}`" in get_load_error(frame, codes=declared_codes)
