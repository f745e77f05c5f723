"""Scores and missing codes inferred from value labels."""

import pytest

from multiverse.data.preparation.value_labels import find_missing_codes, infer_scores


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"1": "A", "2": "B*", "9": "Omitted or invalid"}, {"1": 0, "2": 1}),
        ({"10": "CORRECT RESPONSE", "79": "INCORRECT RESPONSE"}, {"10": 1, "79": 0}),
        (
            {"10": "Partially correct response", "20": "Correct response", "70": "Incorrect"},
            {"10": 1, "20": 2, "70": 0},
        ),
        ({"1": "0 - No credit", "2": "1 - Full credit", "6": "Not Reached"}, {"1": 0, "2": 1}),
        ({"0": "Incorrect", "1": "Correct with a weak reason", "2": "Correct"}, {}),
        ({"1": "Correct"}, {}),
    ],
)
def test_scores_are_inferred_from_labels(labels, expected):
    assert infer_scores(labels) == expected


def test_missing_label_means_omitted_only_with_not_administered_label():
    assert find_missing_codes({"7": "N/A", "9": "Missing"}) == {"7": "not_administered", "9": "omitted"}
    assert find_missing_codes({"9": "Missing"})["9"] != "omitted"


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        ("Not administered or missing by design", "not_administered"),
        ("9 - No data (CBA only)", "not_administered"),
        ("Not reached/Not attempted", "not_reached"),
    ],
)
def test_missing_labels_of_icils_pisa_and_piaac(label, kind):
    assert find_missing_codes({"0": "Incorrect", "8": label}) == {"8": kind}


@pytest.mark.parametrize(
    ("label", "expected_kind"),
    [
        ("omitted (blank only)", "omitted"),
        ("missing (blank only)", "omitted"),
        ("blank(omitted)", "omitted"),
        ("blank(missing)", "omitted"),
        ("BLANK(MISS)", "omitted"),
        ("uninterpretable", "invalid"),
        ("Not reached (default during data processing)", "not_reached"),
    ],
)
def test_iea_missing_label_adds_no_option(label, expected_kind):
    labels = {"1": "Yes*", "2": "No", "3": label}
    assert find_missing_codes(labels) == {"3": expected_kind}
    assert infer_scores(labels) == {"1": 1, "2": 0}


@pytest.mark.parametrize(
    "labels", [{"1": "A", "2": "B*", "3": "Skipped"}, {"1": "No", "2": "Yes*", "9": "Skipped"}]
)
def test_unknown_label_is_not_an_option(labels):
    assert infer_scores(labels) == {"1": 0, "2": 1}


@pytest.mark.parametrize(
    ("codes", "labels", "max_score", "expected_scores"),
    [
        ("0 1 2 3", "Incorrect/Partially correct/Almost correct/Correct", 0, [0, 1, 2, 3]),
        ("0 1 2 3", "Incorrect/Partially correct/Partially correct/Correct", 0, [0, 1, 2, 3]),
        (
            "0 1 2 3",
            "No comprehension/Minimal comprehension/Partial comprehension/Extensive comprehension",
            0,
            [0, 1, 2, 3],
        ),
        (
            "70 10 11 20 30",
            "Incorrect/Partial credit/Partial credit/Partial credit/Correct",
            0,
            [0, 1, 1, 2, 3],
        ),
        (
            "0 1 2 3 4",
            "No credit/Partial credit/Partial credit/Partial credit/Full credit",
            4,
            [0, 1, 2, 3, 4],
        ),
        ("0 1 2 3", "No credit/Partial credit/Partial credit/Full credit", 0, [0, 1, 1, 2]),
        ("0 11 12 13", "No credit/Partial credit/Partial credit/Full credit", 0, [0, 1, 1, 2]),
    ],
)
def test_more_than_three_credit_levels(codes, labels, max_score, expected_scores):
    scores = infer_scores(dict(zip(codes.split(), labels.split("/"), strict=True)), max_score)
    assert [scores[code] for code in codes.split()] == expected_scores
