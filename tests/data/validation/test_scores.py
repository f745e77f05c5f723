"""Validation of item scores."""

import pandas as pd
import pytest

from tests.data.study_factory import (
    ITEMS,
    get_item_responses,
    get_load_error,
    load_fingerprints,
    load_responses,
    make_students,
    repeat_values,
)


def test_max_score_is_maximum_over_cycles():
    cycles = {
        1: {"responses": make_students()},
        2: {"responses": make_students().assign(I1=repeat_values([0, 2]))},
    }
    study = load_responses(None, cycles=cycles)
    assert study.items.max_scores.tolist() == [2, 1, 1, 1, 1, 1]
    assert get_item_responses(study, "I1", cycle_index=1) == repeat_values([0, 2])


@pytest.mark.parametrize("code", [5, 79, -1, "x"])
def test_unmapped_code_is_rejected_with_item_code_and_count(save_csv, code):
    message = get_load_error(save_csv(make_students().assign(I3=repeat_values([0, 1, 1, code]))))
    assert f"'{code}'" in message
    assert "I3 (10)" in message


def test_score_above_declared_maximum_is_rejected(save_csv):
    items = pd.DataFrame({"item": ITEMS, "max_score": 1})
    assert "I3 (10)" in get_load_error(
        save_csv(make_students().assign(I3=repeat_values([0, 1, 1, 2]))), items=items
    )


def test_undeclared_missing_codes_are_rejected_with_suggestion(save_csv):
    frame = make_students().assign(I1=repeat_values([0, 1, 9, 6]), I2=repeat_values([0, 1, 99, 96]))
    assert "codes: {omitted: [9, 99], not_reached: [6, 96]}" in get_load_error(save_csv(frame))


@pytest.mark.parametrize("max_score", [None, 1, 2])
def test_one_based_scores_are_rejected_with_recode(save_csv, max_score):
    frame = make_students()
    frame[ITEMS] += 1
    assert "1=0; 2=1" in get_load_error(
        save_csv(frame), items=pd.DataFrame({"item": ITEMS, "max_score": max_score})
    )
    assert load_fingerprints(frame, items=pd.DataFrame({"item": ITEMS, "scores": "1=0; 2=1"}))


def test_half_points_are_rejected_with_recode(save_csv):
    file = save_csv(make_students().assign(I1=repeat_values([0, 0.5, 1])))
    assert "0=0; 0.5=1; 1=2" in get_load_error(file)
    items = pd.DataFrame({"item": ITEMS, "scores": ["0=0; 0.5=1; 1=2"] + [""] * 5})
    assert get_item_responses(load_responses(file, items=items), "I1") == repeat_values([0, 1, 2])
