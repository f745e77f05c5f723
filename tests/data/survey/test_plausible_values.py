"""Plausible values that define the reporting scale."""

from dataclasses import replace

import numpy as np

from multiverse.spec.requests import ScaleRequest
from tests.data.study_factory import NO_ERRORS, get_load_error, load_responses, make_students


def test_plausible_values_are_read_for_first_cycle_and_validated():
    frame = make_students().assign(PV2=2.0, PV1=np.arange(40.0))
    request = replace(NO_ERRORS, scale=ScaleRequest(plausible_values="PV*"))
    study = load_responses(None, request, cycles={1: {"responses": frame}, 2: {"responses": make_students()}})
    assert study.cycles[0].plausible_values.tolist() == frame[["PV1", "PV2"]].to_numpy().tolist()
    assert study.cycles[1].plausible_values is None
    assert "`scale.plausible_values`" in get_load_error(make_students(), request)
    assert "missing for 20 student(s): BBB" in get_load_error(
        frame.assign(PV2=[1] * 20 + [None] * 20), request
    )
    assert "Did you mean 'AAA'" in get_load_error(
        frame, replace(NO_ERRORS, scale=ScaleRequest(countries=("AAB",)))
    )
