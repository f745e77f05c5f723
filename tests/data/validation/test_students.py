"""Validation of countries, cycles and weights."""

import pyreadstat
import pytest

from tests.data.study_factory import get_load_error, load_responses, make_students, repeat_values


def test_non_numeric_cycles_require_an_order():
    frame = make_students().assign(wave=repeat_values(["spring", "autumn"]))
    assert "`cycle_order`" in get_load_error(frame, cycle="wave")
    assert "List each cycle once" in get_load_error(frame, cycle="wave", cycle_order=["spring"])
    assert [
        cycle.name for cycle in load_responses(frame, cycle="wave", cycle_order=["spring", "autumn"]).cycles
    ] == [
        "spring",
        "autumn",
    ]


def test_weight_labelled_as_missing_is_rejected(tmp_path):
    frame = make_students().assign(weight=repeat_values([1, 2, 3, 999999]))
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", variable_value_labels={"weight": {999999: "Omitted or invalid"}}
    )
    assert "missing for 10 student(s)" in get_load_error(tmp_path / "a.sav")


@pytest.mark.parametrize(
    ("rows", "weight", "expected_message"),
    [
        ([1], -1, "negative for 1 student(s): AAA"),
        ([21, 22], None, "missing for 2"),
        (range(20), 0, "AAA are zero"),
    ],
)
def test_invalid_weights_are_rejected(save_csv, rows, weight, expected_message):
    frame = make_students()
    frame.loc[list(rows), "weight"] = weight
    assert expected_message in get_load_error(save_csv(frame))


def test_country_codes_remain_text(save_csv):
    assert load_responses(save_csv(make_students(["NA", "NO", "040"]))).cycles[0].countries == (
        "040",
        "NA",
        "NO",
    )


def test_unicode_normal_forms_give_one_country():
    spellings = ("T\u00fcrkiye", "Tu\u0308rkiye")
    assert len(load_responses(make_students(("AAA", *spellings))).cycles[0].countries) == 2


def test_spellings_of_a_country_merge_into_the_most_frequent():
    spellings = ["Tu\u0308rkiye"] * 18 + ["TÜRKIYE", "\uff34ürkiye"]
    study = load_responses(make_students().assign(country=["Austria"] * 20 + spellings))
    assert study.cycles[0].countries == ("Austria", "Türkiye")
    assert study.cycles[0].country.tolist() == [0] * 20 + [1] * 20
