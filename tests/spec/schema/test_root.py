"""The top-level keys, and the request that they define."""

from multiverse.spec.requests import ErrorRequest, EstimationRequest, ScaleRequest
from tests.spec.sample_specs import FULL_SPEC
from tests.spec.toy_catalog import load_toy_spec


def test_top_level_keys_define_the_request(tmp_path):
    spec = load_toy_spec(tmp_path, FULL_SPEC, data_section="")
    statistics = [(statistic.name, statistic.value) for statistic in spec.request.statistics]
    assert statistics == [("mean", 0), ("p2.5", 2.5), ("below_407", 407), ("below_480.5", 480.5)]
    assert spec.request.scale == ScaleRequest(0, 1, None, ("040", "NO"))
    assert spec.request.errors == ErrorRequest(True, True, True, True)
    assert (spec.weighting, spec.request.needs_held_out, spec.request.seed) == ("aic", True, 0)
    assert spec.claims == ("NO above 040",)
    assert spec.resolved["choices"]["linking"][0]["parameters"] == {"power": 2, "form": "difficulties"}


def test_top_level_defaults(tmp_path):
    spec = load_toy_spec(tmp_path, "exclude:\n")
    expected_request = EstimationRequest(min_reported_size=10)
    assert (spec.request, spec.weighting, spec.title) == (expected_request, "equal", "study")
    assert load_toy_spec(tmp_path, "errors: []").request.errors == ErrorRequest(False, False)
    assert load_toy_spec(tmp_path, "weighting: stacking").request.needs_held_out
    assert load_toy_spec(tmp_path, "weighting: {declared: {irf: {2pl: 1}}}").weighting == "declared"
