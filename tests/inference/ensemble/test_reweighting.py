import numpy as np
import pytest

import multiverse

SPEC = {"data": {"simulate": {"countries": 2, "students": 150}}, "errors": []}
ITEM_SETS = ["all", {"without": {"format": "mc"}}, {"each_without": "unit"}]


@pytest.mark.parametrize("selector", ["each_without", "without", "without(unit=U01)"])
def test_reweighting_matches_weights_declared_in_the_spec(selector):
    spec, declared = SPEC | {"choices": {"item_set": ITEM_SETS}}, {"item_set": {selector: 3}}
    fresh = multiverse.run(spec | {"weighting": {"declared": declared}}, workers=1)
    reweighted = fresh.reweight(declared)
    np.testing.assert_allclose(reweighted.universes["weight"], fresh.universes["weight"])
    assert fresh.universes["weight"].iloc[0] < 1 / 3


def test_a_choice_with_identical_options_is_noted_as_untested():
    results = multiverse.run(SPEC | {"choices": {"calibrate_on": ["all", "common"]}}, workers=1)
    assert set(results.sensitivity["note"]) == {"untested: on these data every option is identical to all"}
