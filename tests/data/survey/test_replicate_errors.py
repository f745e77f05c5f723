"""Errors in replicate weights name the column and the value."""

import numpy as np
import pytest

from multiverse.spec.requests import EstimationRequest
from tests.data.study_factory import get_load_error, make_students


@pytest.mark.parametrize(
    ("value", "expected_message"), [(0, "the column(s) rw10 hold only zeros"), (-2, "in rw10, such as -2.")]
)
def test_invalid_replicate_column_is_named(value, expected_message):
    frame = make_students()
    replicate_weights = {f"rw{number}": frame["weight"] for number in range(12, 0, -1)} | {"rw10": value}
    design = {"method": "fay", "columns": "rw*"}
    assert expected_message in get_load_error(
        frame.assign(**replicate_weights), EstimationRequest(), replicates=design
    )


def test_invalid_jackknife_indicator_is_shown():
    frame = make_students().assign(zone=np.arange(40) % 5, half=np.arange(40) % 2 + 1)
    design = {"method": "jk2", "zone": "zone", "indicator": "half"}
    assert "is not 0 or 1, but 2," in get_load_error(frame, EstimationRequest(), replicates=design)
