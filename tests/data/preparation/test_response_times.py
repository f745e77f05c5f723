"""Response times."""

import numpy as np

from tests.data.study_factory import (
    ITEMS,
    get_load_error,
    has_notice,
    load_fingerprints,
    load_responses,
    make_students,
    repeat_values,
)


def test_times_are_converted_to_seconds_and_excluded_from_items():
    table = make_students().assign(I2_time=repeat_values([1500, -9, None]))
    keys = {"times": "{item}_time", "time_unit": "milliseconds", "missing": {"*_time": -9}}
    study = load_responses(table, **keys)
    assert study.items.names == tuple(ITEMS)
    np.testing.assert_array_equal(study.cycles[0].times[1], repeat_values([1.5, np.nan, np.nan]))
    assert np.isnan(study.cycles[0].times[0]).all() and has_notice(study, "5 item(s) have no response times")
    assert load_fingerprints(table, **keys) != load_fingerprints(table.assign(I2_time=2000), **keys)
    assert "-9, which is no response time" in get_load_error(table, times="{item}_time")
    assert "such as 'I1_t'" in get_load_error(make_students(), times="{item}_t")
    assert has_notice(load_responses(table.assign(I2_time=40_000), times="{item}_time"), "Check `time_unit`")
