"""Notices of very unequal weights, against Kish's formula."""

import pytest

from tests.data.study_factory import load_responses, make_students


@pytest.mark.parametrize(
    ("weight", "count", "severity", "effective_size"),
    [(1000, 1, "serious", 4), (100, 1, "warning", 110), (100, 80, "warning", 99), (5, 100, None, None)],
)
def test_unequal_weights_are_graded_by_effective_size(weight, count, severity, effective_size):
    frame = make_students(group_size=1000).assign(weight=1.0)
    frame.loc[: count - 1, "weight"] = weight
    notices = load_responses(frame).notices
    assert [(notice.severity, notice.groups) for notice in notices] == (
        [(severity, ("AAA",))] if severity else []
    )
    assert all(f"1,000 students count as {effective_size}," in notice.text for notice in notices)
