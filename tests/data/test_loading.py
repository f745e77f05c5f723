"""Loading of a study: array layout, fingerprints, cycles and error aggregation."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from multiverse.data.overview import summarize_groups
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.spec.requests import EstimationRequest
from multiverse.spec.schema.data import DataSpec
from tests.data.study_factory import (
    ITEMS,
    get_item_responses,
    get_load_error,
    has_notice,
    load_fingerprints,
    load_responses,
    make_students,
    repeat_values,
)


def test_arrays_match_input_table():
    frame = make_students(["BBB", "AAA"]).assign(I1=repeat_values([0, 1, 2, 9, None]))
    cycle = load_responses(frame, school="school", codes={"omitted": 9}).cycles[0]
    assert (cycle.name, cycle.countries) == ("all", ("AAA", "BBB"))
    assert cycle.country.tolist() == [1] * 20 + [0] * 20
    assert cycle.school.tolist() == repeat_values([5, 6, 7, 8, 9], 20) + repeat_values([0, 1, 2, 3, 4], 20)
    assert cycle.responses.dtype == np.int8
    assert cycle.responses.flags.c_contiguous
    assert cycle.responses[0].tolist() == repeat_values([0, 1, 2, -2, -1])
    assert cycle.responses[1:].T.tolist() == frame[ITEMS[1:]].to_numpy().tolist()


@pytest.mark.parametrize(
    "dtype", ["Int8", "Int64", "Float32", "float32", "object", "str", "category", "int8[pyarrow]"]
)
def test_all_dtypes_give_equal_responses_without_mutating_input(dtype):
    frame = make_students().assign(I1=repeat_values([0, 1, 9, None]), I2=repeat_values([0, 1, -9, None]))
    typed = frame.astype(dict.fromkeys(ITEMS, dtype))
    before = typed.copy()
    assert load_fingerprints(typed, codes={"omitted": [9, -9]}) == load_fingerprints(
        frame, codes={"omitted": [9, -9]}
    )
    pd.testing.assert_frame_equal(typed, before)


def test_fingerprint_depends_on_every_stage_input():
    frame, table = make_students(), pd.DataFrame({"item": ITEMS})
    fingerprints = [
        load_fingerprints(frame),
        load_fingerprints(frame.assign(I1=[1 - frame["I1"][0], *frame["I1"][1:]])),
        load_fingerprints(frame.assign(weight=frame["weight"] + 1)),
        load_fingerprints(frame.replace("BBB", "CCC")),
        load_fingerprints(frame, school="school"),
        load_fingerprints(frame, items=table.assign(unit="U")),
        load_fingerprints(frame, items=table.assign(format="mc")),
        load_fingerprints(frame, items=table.assign(aspect="a")),
        load_fingerprints(frame, EstimationRequest()),
        load_fingerprints(frame, EstimationRequest(seed=2)),
    ]
    assert len({digest for (digest,) in fingerprints}) == len(fingerprints)


def test_combined_table_equals_one_table_per_cycle():
    early, late = make_students(items=ITEMS[:5]), make_students(["BBB", "CCC"], seed=1)
    combined = pd.concat([late.assign(year=10), early.assign(year=9)])
    separate = {9: {"responses": early}, 10: {"responses": late}}
    table = pd.DataFrame({"item": ITEMS})
    assert load_fingerprints(combined, cycle="year", items=table) == load_fingerprints(
        None, cycles=separate, items=table
    )
    summary = summarize_groups(load_responses(combined, cycle="year"))
    assert summary[["cycle", "country", "items", "link_items"]].to_numpy().tolist() == [
        ["9", "AAA", 5, 5],
        ["9", "BBB", 5, 5],
        ["10", "BBB", 6, 5],
        ["10", "CCC", 6, 5],
    ]


def test_all_problems_are_reported_together():
    message = get_load_error(
        make_students().assign(I1=repeat_values([0, 1, 9]), weight=repeat_values([1, -1]))
    )
    assert "'9'" in message
    assert "negative" in message
    message = get_load_error(make_students(), country="contry", weight="wieght")
    assert "Did you mean 'country'" in message
    assert "Did you mean 'weight'" in message


def test_list_values_and_infinite_weights_are_rejected():
    assert "one number or text" in get_load_error(make_students().assign(I1=[[0, 1]] * 40))
    assert "not between" in get_load_error(make_students().assign(weight=np.inf))


@pytest.mark.parametrize(
    "section",
    [
        {"example": "pisa2006_reading", "weight": "w"},
        {"responses": "a.csv", "country": "c"},
        {"responses": "a.csv", "preset": "timss", "replicates": {"method": "jk2", "zone": "z"}},
        {"responses": "a.csv", "preset": "timss", "encoding": "rot13"},
        {"simulate": {"students": 10}},
    ],
)
def test_incomplete_sections_are_rejected(section):
    with pytest.raises(ValidationError):
        DataSpec.model_validate(section)


@pytest.mark.parametrize("score", [0, 1])
def test_constant_item_is_excluded_with_notice(save_csv, score):
    study = load_responses(save_csv(make_students().assign(I2=score)))
    assert "I2" not in study.items.names
    assert has_notice(study, f"I2 (always {score})", "scoring slip")


def test_categories_absent_from_one_group_are_not_renumbered(save_csv):
    scores = repeat_values([0, 1, 2], 20) + repeat_values([0, 2], 20)
    study = load_responses(
        save_csv(make_students().assign(I1=scores, I2=repeat_values([0, 1], 20) + [1] * 20))
    )
    assert get_item_responses(study, "I1") == scores
    assert get_item_responses(study, "I2")[20:] == [1] * 20


def test_item_absent_from_one_group_is_not_administered_there(save_csv):
    study = load_responses(save_csv(make_students().assign(I1=repeat_values([0, 1], 20) + [None] * 20)))
    assert get_item_responses(study, "I1")[20:] == [NOT_ADMINISTERED] * 20
    assert summarize_groups(study)["items"].tolist() == [6, 5]


def test_zero_weight_equals_dropped_row(save_csv):
    frame = make_students()
    frame.loc[[0, 25], "weight"] = 0
    assert load_fingerprints(save_csv(frame), EstimationRequest()) == load_fingerprints(
        frame.drop([0, 25]), EstimationRequest()
    )
    assert has_notice(load_responses(frame), "2 student(s)", "weight zero")
