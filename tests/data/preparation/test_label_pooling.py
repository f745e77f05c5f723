"""Value labels that only some of the files have."""

import numpy as np
import pyreadstat
import pytest

from tests.data.formats.r_writer import make_factor, make_frame, write_rds
from tests.data.study_factory import get_item_responses, get_load_error, load_responses, make_students

CREDITS = ["No credit", "Partial credit", "Full credit"]


def write_factor_file(path, country, scores):
    frame = make_frame(
        country=[country] * 4,
        weight=np.ones(4),
        I1=make_factor([CREDITS[score] for score in scores]),
        I2=np.array([0.0, 1, 1, 0]),
    )
    return write_rds(path, frame)


def test_factor_levels_are_pooled_over_countries(tmp_path):
    paths = [
        write_factor_file(tmp_path / "a.rds", "AAA", [0, 2, 2, 0]),
        write_factor_file(tmp_path / "b.rds", "BBB", [0, 1, 2, 1]),
        write_factor_file(tmp_path / "c.rds", "CCC", [2, 2, 2, 2]),
    ]
    assert get_item_responses(load_responses(paths), "I1") == [0, 2, 2, 0, 0, 1, 2, 1, 2, 2, 2, 2]


def test_factor_levels_are_pooled_over_cycles(tmp_path):
    cycles = {
        "2009": {"responses": write_factor_file(tmp_path / "a.rds", "AAA", [0, 2, 2, 0])},
        "2012": {"responses": write_factor_file(tmp_path / "b.rds", "AAA", [0, 1, 2, 1])},
    }
    assert get_item_responses(load_responses(None, cycles=cycles), "I1") == [0, 2, 2, 0]


@pytest.mark.parametrize("full_credit_code", [1, 2])
def test_numeric_codes_are_pooled_unless_they_conflict(tmp_path, full_credit_code):
    label_sets = {"AAA": {0: CREDITS[0], full_credit_code: CREDITS[2]}, "BBB": dict(enumerate(CREDITS))}
    for country, labels in label_sets.items():
        frame = make_students([country], 6).assign(I1=np.resize(list(labels), 6))
        pyreadstat.write_sav(frame, tmp_path / f"{country}.sav", variable_value_labels={"I1": labels})
    if full_credit_code == 1:
        assert "different highest scores" in get_load_error(tmp_path / "*.sav")
    else:
        assert get_item_responses(load_responses(tmp_path / "*.sav"), "I1") == [0, 2] * 3 + [0, 1, 2] * 2
