import pytest
from jsonschema import Draft202012Validator

from multiverse.spec.schema.json_schema import build_json_schema
from tests.spec.toy_catalog import TOY_CATALOG

VALID_SPEC = {
    "data": {"cycles": {"2013": {"responses": "a.csv"}}, "items": {"columns": "R*"}, "country": "c"},
    "choices": {
        "irf": "1pl",
        "dif": ["ignore", {"partial": {"cutoff": [0.12, 0.08]}}],
        "item_set": [{"where": {"unit": [1, "A"]}}, {"each_without": "unit"}],
        "calibrate_on": [{"countries": ["NO", 40]}],
    },
    "exclude": [{"dif": "partial(cutoff=0.08)", "item_set": "each_without"}],
    "statistics": ["mean", "p10", {"below": 407}],
    "scale": {"plausible_values": "PV*"},
    "weighting": {"declared": {"irf": {"1pl": 2}}},
}


@pytest.fixture(scope="module")
def validator():
    schema = build_json_schema(TOY_CATALOG)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_valid_specs_are_accepted(validator):
    assert validator.is_valid(VALID_SPEC)
    assert validator.is_valid(VALID_SPEC | {"weighting": "stacking", "errors": []})


@pytest.mark.parametrize(
    "overrides",
    [
        {"statistic": ["mean"]},
        {"data": {"respones": "a.csv"}},
        {"choices": {"irf": ["2lp"]}},
        {"choices": {"dif": [{"partial": {"cutoff": 2}}]}},
        {"choices": {"item_set": ["where"]}},
        {"weighting": "aicc"},
    ],
)
def test_invalid_specs_are_rejected(validator, overrides):
    assert not validator.is_valid(VALID_SPEC | overrides)
