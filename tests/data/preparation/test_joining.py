"""Joins with several tables that differ in their students or their columns."""

from dataclasses import replace

import numpy as np

from tests.data.study_factory import NO_ERRORS, get_load_error, has_notice, load_responses, make_students

STUDENTS = make_students().assign(student=np.arange(40), books=np.arange(40) % 3 + 1)
RESPONSES = STUDENTS.drop(columns=["weight", "books"])
REQUEST = replace(NO_ERRORS, background_columns=("books",))


def load_joined(*tables):
    return load_responses(RESPONSES, REQUEST, join={"file": list(tables), "keys": "student"})


def test_student_and_home_files_of_each_country_are_joined():
    weights, homes = STUDENTS[["student", "weight"]], STUDENTS[["student", "books", "weight"]][::-1]
    study = load_joined(weights[:20], homes[:20].rename(columns=str.upper), weights[20:], homes[20:])
    assert study.cycles[0].fingerprint == load_responses(STUDENTS, REQUEST).cycles[0].fingerprint


def test_student_without_a_home_row_has_unknown_values():
    study = load_joined(STUDENTS[["student", "weight"]], STUDENTS[["student", "books"]][:37])
    assert study.cycles[0].background["books"].codes.tolist() == [*np.arange(37) % 3, -1, -1, -1]
    assert has_notice(study, "3 student(s) have no row", "books")


def test_tables_that_disagree_are_rejected():
    table = STUDENTS[["student", "weight", "books"]]
    message = get_load_error(
        RESPONSES, REQUEST, join={"file": [table, table[:1].assign(books=7)], "keys": "student"}
    )
    assert "disagree on 'books' for 1 student(s), such as '0' ('1' and '7')" in message
