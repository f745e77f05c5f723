"""End-to-end results on inputs that are easy to misread, against an independent EM program and R mirt."""

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.errors import DataError
from tests.data.study_factory import ITEMS, make_students

CLEAN_MOMENTS = [495.9, 83.7, 544.8, 100.5, 459.3, 96.0]
TAGGED_NA_MOMENTS = [521.8, 98.3, 501.5, 79.2, 476.7, 114.3]
SPECIAL_MISSING_MOMENTS = [527.2, 90.8, 501.7, 78.7, 471.1, 118.2]
# The mean and SD of each country in the reference universe.
EXPECTED_MOMENTS = {
    "r-tagged-na/spec": TAGGED_NA_MOMENTS,
    "r-tagged-na/spec_unlabelled": TAGGED_NA_MOMENTS,
    "special-missing-scored-as-option/spec": SPECIAL_MISSING_MOMENTS,
    "special-missing-scored-as-option/spec_csv": SPECIAL_MISSING_MOMENTS,
    "fixed-parameters-constant-item/spec": [493.4, 84.1, 555.4, 39.8, 451.2, 125.9],
    "factor-without-unused-level/spec": [474.9, 88.7, 525.1, 104.3],
} | {f"r-exports/spec{form}": CLEAN_MOMENTS for form in ("", "_logical", "_matrix", "_rownames", "_spaces")}


def run_case(shared, case):
    spec_path = shared / f"cases/{case}.yaml"
    estimates = multiverse.run(spec_path, report=False).estimates
    return estimates[estimates["universe"] == multiverse.plan(spec_path).reference.id]


@pytest.mark.parametrize("case", EXPECTED_MOMENTS)
def test_case_has_the_reference_moments(shared, case):
    assert run_case(shared, case)["estimate"].tolist() == pytest.approx(EXPECTED_MOMENTS[case], abs=0.2)


def test_unicode_text_has_the_reference_means(shared):
    means = run_case(shared, "excel-windows-encodings/spec").query("statistic == 'mean'")["estimate"]
    assert means.tolist() == pytest.approx([544.2, 499.6, 456.2], abs=0.2)


def test_stale_encoding_gets_a_notice(shared):
    notices = multiverse.plan(shared / "cases/excel-windows-encodings/spec_stale.yaml").notices
    assert any("remove `encoding`" in notice.text for notice in notices)


def test_zero_replicate_is_named(shared):
    with pytest.raises(DataError, match=r"column\(s\) rw7 hold"):
        multiverse.plan(shared / "cases/zero-replicate/spec.yaml")


def test_one_student_gets_a_wle_under_fixed_parameters(shared):
    scores = multiverse.scores(shared / "cases/fixed-parameters-constant-item/spec_one.yaml")
    assert np.isfinite(scores["wle"]).tolist() == [True]
    with pytest.raises(DataError, match="fewer than 10 students"):
        multiverse.plan(shared / "cases/fixed-parameters-constant-item/spec_one.yaml")


@pytest.mark.parametrize(("dif", "expected_items"), [(["fixed"], ITEMS), (["ignore"], ITEMS[1:])])
def test_constant_item_stays_only_under_fixed_parameters(dif, expected_items):
    item_table = pd.DataFrame({"item": ITEMS, "slope": 1.0, "difficulty": 0.0})
    data = {"responses": make_students().assign(I1=1), "items": item_table, "country": "country"}
    assert list(multiverse.plan({"data": data, "choices": {"dif": dif}}).study.items.names) == expected_items


def test_constant_item_is_rejected_if_only_some_universes_fix_the_parameters():
    item_table = pd.DataFrame({"item": ITEMS, "slope": 1.0, "difficulty": 0.0})
    data = {"responses": make_students().assign(I1=1, I2=np.nan), "items": item_table, "country": "country"}
    choices = {"dif": ["fixed", "ignore"]}
    with pytest.raises(DataError, match=r"Fewer than two scores occur in I1\. `dif: fixed`"):
        multiverse.plan({"data": data, "choices": choices})
    data["items"] = item_table.assign(scaled=["no"] + ["yes"] * 5)
    assert list(multiverse.plan({"data": data, "choices": choices}).study.items.names) == ITEMS[2:]
