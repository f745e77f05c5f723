"""Descriptive statistics of groups."""

from multiverse.data.overview import summarize_groups
from tests.data.study_factory import load_responses, make_students, repeat_values


def test_rates_are_proportions_of_administered_responses():
    frame = make_students().assign(I1=[9] * 3 + [6] * 2 + [None] * 10 + repeat_values([0, 1], 25))
    first = summarize_groups(
        load_responses(frame, school="school", codes={"omitted": 9, "not_reached": 6})
    ).iloc[0]
    assert (first["students"], first["schools"]) == (20, 5)
    assert (first["omitted"], first["not_reached"]) == (3 / 110, 2 / 110)
