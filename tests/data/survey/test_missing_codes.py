"""Undeclared missing codes in the variable of a slope or of quantile groups."""

import numpy as np
import pytest

import multiverse
from tests.scaling.conditioning.school_study import simulate_schools

SLOPE, QUANTILES = {"statistics": [{"slope": "ses"}]}, {"by": {"column": "ses", "quantiles": 2}}


def list_code_notices(values, spec_keys, **data_keys):
    data = simulate_schools(np.full(10, 20), 0.5, seed=8) | data_keys
    data["responses"]["ses"] = np.resize(values, 200)
    notices = multiverse.plan({"data": data, "errors": [], **spec_keys}).notices
    return [notice.text for notice in notices if "missing codes" in notice.text]


@pytest.mark.parametrize("spec_keys", [SLOPE, QUANTILES])
def test_outlying_code_is_rejected_until_declared(spec_keys):
    values = [*np.linspace(-2, 2, 19), 9997]
    with pytest.raises(multiverse.DataError, match=r"`missing: \{ses: \[9997\]\}`"):
        list_code_notices(values, spec_keys)
    assert not list_code_notices(values, spec_keys, missing={"ses": 9997})


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(16, 91), 97, 99], "[97, 99]"),
        ([1, 2, 3, 4, 7, 8, 9], "[7, 8, 9]"),
        ([1, 2, 3, 4, 5, 6, 7, 9], "[9]"),
        ([-9, 0, 1, 2, 3], "[-9]"),
    ],
)
def test_separated_code_gets_one_warning(values, codes):
    (text,) = list_code_notices(values, SLOPE | QUANTILES)
    assert f"{{ses: {codes}}}" in text


@pytest.mark.parametrize("values", [range(10), range(1, 100), [7, 8, 9], [7, 9, 10, 11], [3, 6, 9, 12, 16]])
def test_regular_values_get_no_warning(values):
    assert not list_code_notices(list(values), SLOPE)
