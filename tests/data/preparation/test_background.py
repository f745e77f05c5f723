"""Background variables and student ids."""

from dataclasses import replace

import numpy as np
import pytest

from tests.data.study_factory import (
    NO_ERRORS,
    get_load_error,
    has_notice,
    load_fingerprints,
    load_responses,
    make_students,
    repeat_values,
)


def request_columns(*columns):
    return replace(NO_ERRORS, background_columns=columns)


def make_background_table():
    return make_students().assign(
        Sex=repeat_values([1, 0, 9, None]),
        s_home=repeat_values(["b", "A", "a", ""]),
        s_ses=repeat_values([-0.5, 2.25]),
    )


def make_two_cycles(first, second):
    return {
        "2000": {"responses": make_students().assign(**first)},
        "2003": {"responses": make_students().assign(**second)},
    }


@pytest.mark.parametrize("as_file", [False, True])
def test_background_encoding_is_equal_for_numbers_and_text(as_file, tmp_path):
    make_background_table().to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    table = tmp_path / "a.csv" if as_file else make_background_table()
    (cycle,) = load_responses(table, request_columns("SEX", "S_*"), missing={"sex": 9}).cycles
    assert list(cycle.background) == ["s_home", "s_ses", "SEX"]
    home, ses, sex = cycle.background.values()
    assert (sex.levels, sex.codes[:4].tolist()) == (("0", "1"), [1, 0, -1, -1])
    assert (home.levels, home.codes[:4].tolist(), home.numbers) == (("A", "b"), [1, 0, 0, -1], None)
    assert ses.numbers.tolist() == repeat_values([-0.5, 2.25])
    assert list(cycle.match_background("S_*")) == ["s_home", "s_ses"]


def test_declared_missing_string_keeps_column_numeric():
    table = make_students().assign(age=repeat_values(["15.5", "refused"]))
    age = load_responses(table, request_columns("age"), missing={"*": "Refused"}).cycles[0].background["age"]
    np.testing.assert_array_equal(age.numbers, repeat_values([15.5, np.nan]))


def test_background_is_read_and_hashed_only_on_request():
    other = make_background_table().assign(Sex=repeat_values([0, 1, 9, None]))
    assert load_responses(other).cycles[0].background == {}
    assert load_fingerprints(make_background_table()) == load_fingerprints(other)
    assert load_fingerprints(make_background_table(), request_columns("sex")) != load_fingerprints(
        other, request_columns("sex")
    )


def test_levels_are_union_over_cycles():
    study = load_responses(
        None,
        request_columns("grade"),
        cycles=make_two_cycles({"grade": repeat_values([10, 9])}, {"GRADE": repeat_values([8, 10])}),
    )
    first, second = (cycle.background["grade"] for cycle in study.cycles)
    assert first.levels == second.levels == ("8", "9", "10")
    assert (first.codes[:2].tolist(), second.codes[:2].tolist()) == ([2, 1], [0, 2])


def test_column_absent_from_a_cycle_is_reported():
    uneven = make_two_cycles({"x1": 1, "x2": 2}, {"x1": 1})
    assert "no column 'x2'" in get_load_error(None, request_columns("x2"), cycles=uneven)
    assert "no column x2 in cycle 2003" in get_load_error(None, request_columns("x*"), cycles=uneven)


def test_ids_and_row_indices_are_preserved_by_filters_and_zero_weights():
    table = make_students().assign(id=np.arange(40) + 100.0)
    table.loc[1, "weight"] = 0
    study = load_responses(table, student=["school", "id"], without={"school": 3})
    assert study.cycles[0].students[:3] == ("1/100", "4/103", "5/104")
    assert study.cycles[0].rows[:3].tolist() == [0, 3, 4]
    assert has_notice(load_responses(table, student="school"), "repeats within a country")
    assert "is empty for 19" in get_load_error(table.assign(id=repeat_values([1, None])), student="id")
