"""Percentile ranges, cut scores and named levels, from the spec to the stored results."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import multiverse
from multiverse.data.presets.definitions import PRESETS
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.loading import load_spec
from multiverse.statistics.catalog import create_statistic, serialize_statistic
from multiverse.statistics.proficiency_levels import PROFICIENCY_LEVELS


def parse_statistics(statistics, **data):
    spec = {"data": {"responses": "x.csv", **data}, "statistics": statistics}
    return load_spec(spec, CHOICES, is_official_only=True).request.statistics


def test_every_preset_domain_has_levels():
    assert {name: set(preset.domains) for name, preset in PRESETS.items()} == {
        name: set(domains) for name, domains in PROFICIENCY_LEVELS.items()
    }


@pytest.mark.parametrize(
    ("data", "level", "label"),
    [
        ({"preset": "pisa2015", "domain": "science"}, "level-2", "level 2 (409.54)"),
        ({"domain": "reading", "cycles": {"2009": {"preset": "pisa2000"}}}, "level-1a", "level 1a (334.75)"),
        ({"preset": "pirls"}, "low", "the low benchmark (400)"),
    ],
)
def test_level_follows_the_preset_and_domain(data, level, label):
    (statistic,) = parse_statistics([{"below": level}], **data)
    assert (statistic.name, statistic.definition.label) == (f"below_{level}", f"per cent below {label}")
    kind, arguments = json.loads(json.dumps(serialize_statistic(statistic.definition)))
    assert create_statistic(kind, *arguments) == statistic.definition


@pytest.mark.parametrize(
    ("statistic", "data", "message"),
    [
        ("p10-p90", {"preset": "pirls"}, "the higher first, but found 'p10-p90'"),
        ("p100-p10", {"preset": "pirls"}, "strictly between 0 and 100"),
        ("above", {"preset": "pirls"}, "{above: 625}"),
        ({"above": []}, {"preset": "pirls"}, "expected a statistic"),
        ({"below": "level-7"}, {"preset": "icils"}, "unknown level 'level-7'"),
        ({"below": "level-2"}, {"preset": "pisa2015"}, "needs a `domain`"),
        ({"below": "level-2"}, {"country": "c"}, "one of the presets"),
    ],
)
def test_invalid_statistic_is_rejected(statistic, data, message):
    with pytest.raises(multiverse.SpecError) as raised:
        parse_statistics([statistic], **data)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scale": {"mean": 500, "sd": 100}}, "needs the official scale"),
        ({"scale": {"plausible_values": "PV?CT"}}, "needs `domain`"),
        ({"official": {"plausible_values": "PV?CT"}}, "needs `domain`"),
    ],
)
def test_level_is_rejected_on_another_scale(keys, message):
    spec = {"data": {"responses": "x.csv", "preset": "icils"}, **keys}
    with pytest.raises(multiverse.SpecError, match=message):
        load_spec(spec | {"statistics": [{"below": "level-2"}]}, CHOICES)
    assert load_spec(spec | {"statistics": [{"below": 492}]}, CHOICES).request.statistics[0].value == 492


@pytest.mark.parametrize("load_data", [multiverse.plan, multiverse.official])
def test_level_is_rejected_before_its_scale_existed(load_data):
    cycles = {"2003": {"responses": pd.DataFrame({"CNT": ["A"], "PV1SCIE": [500.0]})}}
    data = {"preset": "pisa2000", "domain": "science", "cycles": cycles}
    with pytest.raises(multiverse.DataError, match="science scale of 2006 and later"):
        load_data({"data": data, "statistics": [{"below": "level-2"}]})


def test_range_and_cut_scores_recover_the_truth_on_twelve_items(tmp_path):
    generator = np.random.default_rng(1)
    countries = np.repeat(["A", "B"], 6000)
    ability = np.where(countries == "A", 1.2, 0.8) * generator.standard_normal(len(countries))
    probabilities = expit(1.2 * (ability[:, None] - np.linspace(-1.5, 1.5, 12)))
    students = pd.DataFrame((generator.random(probabilities.shape) < probabilities) * 1).add_prefix("I")
    students = students.assign(country=countries, PV1=500 + 100 * ability, PV2=500 + 100 * ability)
    spec = {
        "data": {"responses": students, "items": {"columns": "I*"}, "country": "country"},
        "scale": {"plausible_values": "PV*"},
        "statistics": ["p90-p10", {"above": 600}, {"below": 600}],
        "claims": ["A significantly above B on p90-p10", "A above B on above_600"],
    }
    multiverse.run(spec, out=tmp_path, workers=1, cache=False)
    results = multiverse.load(tmp_path)
    summary = results.summary.set_index(["statistic", "country"]).sort_index()
    scores = students.groupby("country")["PV1"]
    expected_ranges = scores.quantile(0.9) - scores.quantile(0.1)
    np.testing.assert_allclose(summary.loc["p90-p10", "official"], expected_ranges, atol=0.5)
    np.testing.assert_allclose(
        summary.loc["above_600", "official"], scores.agg(lambda x: 100 * (x >= 600).mean())
    )
    populations = norm(500, [120, 80])
    truth = np.r_[
        100 * populations.sf(600), 100 * populations.cdf(600), populations.ppf(0.9) - populations.ppf(0.1)
    ]
    assert (abs(summary["estimate"] - truth) < 2.5 * summary["se"]).all()
    assert (summary["le"] > 0).all()
    np.testing.assert_allclose(
        summary.loc["above_600", "estimate"] + summary.loc["below_600", "estimate"], 100
    )
    assert results.claims["share"].tolist() == [1, 1]
