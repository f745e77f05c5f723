"""Cluster positions within booklets."""

import pandas as pd
import pytest

from tests.data.study_factory import ITEMS, get_load_error, load_responses, make_students, repeat_values

CLUSTERED = pd.DataFrame({"item": ITEMS, "block": list("AAABBB")})

BY_CLUSTER = pd.DataFrame({"booklet": [1, 1, 2, 2], "cluster": list("ABBA"), "position": [1, 3, 1, 2]})

BY_ITEM = BY_CLUSTER.merge(CLUSTERED, left_on="cluster", right_on="block")[["booklet", "item", "position"]]


@pytest.mark.parametrize("clusters", [{1: ["A", "other", "B"], 2: ["b", "a"]}, BY_CLUSTER, BY_ITEM])
def test_positions_follow_student_booklet(clusters):
    table = make_students().assign(book=repeat_values([1, 2]))
    table.loc[0, "I1"] = None
    booklets = {"column": "book", "clusters": clusters, "cluster": "block"}
    positions = load_responses(table, items=CLUSTERED, booklets=booklets).cycles[0].positions
    assert positions[:, :2].T.tolist() == [[0, 1, 1, 3, 3, 3], [2, 2, 2, 1, 1, 1]]


@pytest.mark.parametrize(
    ("clusters", "cluster", "expected_message"),
    [
        ({1: ["A", "B"]}, "block", "lacks the booklet(s) 2"),
        ({1: ["A", "B"], 2: ["A"]}, "block", "does not put in booklet 2"),
        ({1: ["A", "B"], 2: ["A", "B", "A"]}, "block", "repeats a"),
        ({1: ["A", "B"], 2: ["A", "B"]}, "cluster", "no column 'cluster'"),
    ],
)
def test_design_inconsistent_with_data_is_rejected(clusters, cluster, expected_message):
    booklets = {"column": "book", "clusters": clusters, "cluster": cluster}
    assert expected_message in get_load_error(
        make_students().assign(book=repeat_values([1, 2])), items=CLUSTERED, booklets=booklets
    )
