"""Identical and perfectly dependent items."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from multiverse.data.loading import load_study
from multiverse.data.study import NOT_ADMINISTERED, OMITTED
from multiverse.data.validation.dependence import find_dependencies
from multiverse.spec.schema.data import DataSpec
from tests.data.study_factory import NO_ERRORS, get_load_error, has_notice, load_responses


def simulate_responses(item_count=30, student_count=2000, slope=1.5, seed=0):
    generator = np.random.default_rng(seed)
    difficulties = generator.uniform(-2, 2, (item_count, 1))
    probabilities = expit(slope * (generator.normal(size=student_count) - difficulties))
    return (generator.random(probabilities.shape) < probabilities).astype(np.int8)


def summarize_dependencies(responses):
    return [(entry.kind, entry.item, entry.predictors) for entry in find_dependencies(responses)]


@pytest.mark.parametrize(
    "combine_parts",
    [
        lambda parts: parts.min(axis=0),
        lambda parts: parts.sum(axis=0),
        lambda parts: parts.sum(axis=0) >= 3,
        lambda parts: np.clip(parts.sum(axis=0) - 2, 0, 2),
    ],
    ids=["all correct", "sum", "three of four", "partial credit"],
)
@pytest.mark.parametrize("composite_index", [7, 29])
def test_composite_is_found_with_all_its_parts(combine_parts, composite_index):
    responses = simulate_responses()
    responses[3:7] = responses[np.argsort(-responses.mean(axis=1))[[8, 10, 12, 14]]]
    responses[7:] = simulate_responses(23, seed=1)
    responses[:3] = simulate_responses(3, seed=2)
    responses[composite_index] = combine_parts(responses[3:7])
    assert summarize_dependencies(responses) == [("composite", composite_index, (3, 4, 5, 6))]


def test_copies_are_excluded_and_the_most_informative_item_stays():
    responses = simulate_responses()
    responses[20] = responses[25] = responses[1]
    responses[20, :100] = OMITTED
    responses[1, :100] = responses[25, :100] = 0
    responses[10] = 1 - responses[2]
    responses[15] += responses[16]
    responses[16] = simulate_responses(1, seed=3)
    responses[4] = responses[15] == 2
    dependencies = find_dependencies(responses)
    assert {entry.item: entry.kind for entry in dependencies} == {
        1: "identical",
        25: "identical",
        10: "recoded",
        4: "recoded",
    }


def test_copy_in_one_rare_booklet_is_found():
    responses = simulate_responses(40, 50_000)
    responses[:20, 300:] = NOT_ADMINISTERED
    responses[19] = responses[np.abs(responses[:10, :300].mean(axis=1) - 0.5).argmin()]
    assert [(entry.item, entry.student_count) for entry in find_dependencies(responses)] == [(19, 300)]


def test_one_disagreeing_student_rules_out_a_copy():
    responses = simulate_responses(student_count=20_000)
    responses[5] = responses[4]
    responses[5, 12_345] ^= 1
    assert find_dependencies(responses) == []


@pytest.mark.parametrize("item_count", [2, 3, 6, 40])
@pytest.mark.parametrize("student_count", [5, 30, 100, 400])
def test_short_sparse_or_steep_data_raise_no_false_alarm(item_count, student_count):
    for seed, (slope, missing_rate) in enumerate([(1, 0), (3, 0), (5, 0), (2, 0.6), (4, 0.3)]):
        responses = simulate_responses(item_count, student_count, slope, seed)
        responses[np.random.default_rng(seed).random(responses.shape) < missing_rate] = NOT_ADMINISTERED
        assert find_dependencies(responses) == []


def test_listed_copy_is_rejected_unless_exclusion_is_requested(tmp_path):
    frame = pd.DataFrame(simulate_responses(6, 600).T).add_prefix("I").assign(country="A", weight=1)
    frame["I0s"] = frame["I0"]
    message = get_load_error(frame)
    assert "I0s is identical to I0" in message
    assert "Remove I0s from `items`" in message
    data = DataSpec.model_validate({"responses": frame, "items": {"columns": "I*"}, "country": "country"})
    study = load_study(data, tmp_path, NO_ERRORS, exclude_redundant=True)
    assert study.redundant_items == {"I0s": "I0s is identical to I0"}
    assert study.items.names == ("I0", "I1", "I2", "I3", "I4", "I5")


def test_raw_and_scored_twins_are_all_named(shared):
    message = get_load_error(
        shared / "cases/raw-and-scored-twins/responses.csv",
        items={"columns": "Q*"},
        weight=None,
        codes={"omitted": 9, "not_reached": 6},
    )
    assert all(f"Q{number:02}s is identical to Q{number:02}" in message for number in range(1, 13))


def test_preset_excludes_the_parts_of_an_unknown_composite():
    responses = simulate_responses(8, 1000)
    responses[7] = responses[np.argsort(-responses[:7].mean(axis=1))[:2]].min(axis=0)
    names = [f"CR10{index}Q01S" for index in range(8)]
    part_names = [names[index][1:-1] for index in sorted(np.argsort(-responses[:7].mean(axis=1))[:2])]
    frame = pd.DataFrame(responses.T, columns=names).assign(CNT="AAA", CNTSCHID=np.arange(1000) % 20)
    study = load_responses(frame, preset="pisa2015", domain="reading", weight=None)
    assert list(study.redundant_items) == part_names
    assert len(study.items.names) == 6
    assert has_notice(study, "R107Q01 is determined by")


def test_pisa_2015_composite_is_found_from_the_data_alone(official):
    message = get_load_error(
        official / "pisa_turkey/PISA_COG_2015.rda",
        items={"columns": ["DR219Q01*C", "DR219Q02C", "DR055Q0[235]C"]},
        country="CNT",
        weight=None,
    )
    assert "(DR219Q01C is determined by DR219Q01AC, DR219Q01BC, DR219Q01CC, DR219Q01DC)" in message


def test_pisa_2015_reading_has_the_official_item_count(official):
    study = load_responses(
        official / "pisa_turkey/PISA_COG_2015.rda",
        preset="pisa2015",
        domain="reading",
        weight=None,
    )
    # Some of the official 103 items have a column but no response in Türkiye.
    (unscored_notice,) = (notice.text for notice in study.notices if "nobody has a score" in notice.text)
    assert len(study.items.names) + len(unscored_notice.split(":")[1].split(",")) == 103
