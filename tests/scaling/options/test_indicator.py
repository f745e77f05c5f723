"""`omitted: indicator` against simulated truth, and in combination with the other choices."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import multiverse
from multiverse.errors import SpecError
from multiverse.scaling.calibration.indicators import build_indicators
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.spec.grid.bundles import BUNDLES

ITEM_NAMES = [f"Q{index:02}" for index in range(12)]
MEANS = {"A": -0.6, "B": 0.0, "C": 0.6}
OMITTED_CODE, NOT_REACHED_CODE = 9, 6
ITEMS = pd.DataFrame(
    {"item": ITEM_NAMES, "unit": np.repeat(list("uvwxyz"), 2), "domain": ["number", "data"] * 6}
)


def simulate_cycle(seed, student_count, trend=0.0, completion_logit=0.5):
    """Return responses in which completing a domain follows a 2PL, and the weights are equal."""
    generator = np.random.default_rng(seed)
    country = np.repeat(list(MEANS), student_count)
    standardized = generator.normal(size=(len(MEANS), student_count))
    standardized = (standardized - standardized.mean(axis=1, keepdims=True)) / standardized.std(axis=1)[
        :, None
    ]
    ability = standardized.ravel() + np.repeat(list(MEANS.values()), student_count) + trend
    probabilities = expit(1.3 * (ability[:, None] - np.linspace(-1.2, 1.2, 12)))
    responses = (generator.random(probabilities.shape) < probabilities).astype(int)
    for domain_index, code in enumerate((OMITTED_CODE, NOT_REACHED_CODE)):
        is_incomplete = generator.random(len(ability)) > expit(1.5 * ability + completion_logit)
        for _ in range(3):
            item_indices = domain_index + 2 * generator.integers(6, size=is_incomplete.sum())
            responses[is_incomplete, item_indices] = code
    return pd.DataFrame(responses, columns=ITEM_NAMES).assign(
        country=country, school=np.arange(len(country)) % 10
    )


def build_spec(cycles, choices, **data):
    return {
        "data": {
            "cycles": {str(index): {"responses": table} for index, table in enumerate(cycles, 1)},
            "items": ITEMS,
            "country": "country",
            "school": "school",
            "codes": {"omitted": [OMITTED_CODE], "not_reached": [NOT_REACHED_CODE]},
        }
        | data,
        "choices": {"omitted": {"indicator": {"by": "domain"}}} | choices,
        "errors": [],
    }


def run_spec(spec):
    return multiverse.run(spec, workers=1, cache=False, report=False)


def test_means_and_trends_are_recovered_although_omissions_become_rarer():
    cycles = [simulate_cycle(1, 4000), simulate_cycle(2, 4000, trend=0.2, completion_logit=2.5)]
    results = run_spec(build_spec(cycles, {"trend": ["original", "concurrent"]}))
    points_per_logit = 100 / np.sqrt(1 + np.var(list(MEANS.values())))
    means = results.estimates.query("statistic == 'mean' and cycle == '1'")
    expected_means = 500 + points_per_logit * means["country"].map(MEANS).astype(float)
    np.testing.assert_allclose(means["estimate"], expected_means, atol=2.5)
    trends = results.trends.query("statistic == 'mean'")
    assert len(trends) == 6
    np.testing.assert_allclose(trends["estimate"], 0.2 * points_per_logit, atol=3.5)


def test_locally_dependent_indicators_do_not_dominate_the_scale():
    """Students who stop early miss all three domains. That depends on the country, and not on ability."""
    table = simulate_cycle(9, 2000, completion_logit=20)
    stop_probabilities = table["country"].map({"A": 0.2, "B": 0.6, "C": 0.2})
    table.loc[np.random.default_rng(9).random(len(table)) < stop_probabilities, ITEM_NAMES[-3:]] = (
        OMITTED_CODE
    )
    items = ITEMS.assign(domain=["number", "data", "geometry"] * 4)
    means = run_spec(build_spec([table], {}, items=items)).estimates.query("statistic == 'mean'")
    expected_means = 500 + 100 * np.array(list(MEANS.values())) / np.sqrt(1 + np.var(list(MEANS.values())))
    np.testing.assert_allclose(means["estimate"], expected_means, atol=3)


def test_results_do_not_depend_on_the_order_of_the_rows():
    table = simulate_cycle(10, 300)
    original, shuffled = (
        run_spec(build_spec([rows], {})).estimates for rows in (table, table.sample(frac=1, random_state=1))
    )
    np.testing.assert_allclose(shuffled["estimate"], original["estimate"], atol=1e-4)


def test_sampling_errors_of_both_steps_equal_those_of_refits():
    spec = build_spec([simulate_cycle(11, 1000)], {}) | {"errors": ["sampling"]}
    linearized, refitted = (run_spec(spec | {"refit": refit}).estimates for refit in (False, True))
    np.testing.assert_allclose(linearized["se"], refitted["se"], rtol=0.05)


def test_one_indicator_gives_the_estimates_and_sampling_errors_of_an_explicit_item():
    table = simulate_cycle(3, 400)
    table = table.assign(zone=table["school"] // 2 + 1, half=table["school"] % 2)
    replicates = {"method": "jk2", "zone": "zone", "indicator": "half"}
    errors = {"errors": ["sampling", "linking"]}
    results = run_spec(build_spec([table], {"omitted": "indicator"}, replicates=replicates) | errors)
    explicit_table = table.assign(complete=(table[ITEM_NAMES] <= 1).all(axis=1) * 1)
    explicit_items = pd.concat([ITEMS, pd.DataFrame({"item": ["complete"]})])
    explicit_spec = build_spec(
        [explicit_table], {"omitted": "ignored"}, items=explicit_items, replicates=replicates
    )
    expected = run_spec(explicit_spec | {"errors": ["sampling"]})
    columns = ["estimate", "se"]
    np.testing.assert_allclose(results.estimates[columns], expected.estimates[columns], atol=0.02)
    assert (results.estimates["le"] > 0).all()
    assert set(results.items["item"]) == set(ITEM_NAMES)


@pytest.mark.parametrize(
    ("choices", "data"),
    [
        ({"dif": ["anchored", {"partial": {"cutoff": 0.02}}, {"purify": {"cutoff": 0.01}}, "separate"]}, {}),
        ({"trend": ["marginal", "national"], "item_set": {"without": {"unit": "u"}}}, {"adaptive": True}),
        ({"irf": "1pl", "calibrate_on": {"countries": {"countries": ["A", "B"]}}}, {}),
        ({"dependence": ["resampled"], "population": "skewed"}, {}),
    ],
)
def test_other_choices_combine_with_both_errors(choices, data):
    cycles = [simulate_cycle(4, 400), simulate_cycle(5, 400)]
    results = run_spec(build_spec(cycles, choices, **data) | {"errors": ["sampling", "linking"]})
    assert (results.universes["status"] == "ok").all()
    trends = results.trends.query("statistic == 'mean'")
    assert np.isfinite(trends[["se", "le"]]).all(axis=None)
    assert trends["estimate"].abs().max() < 20
    assert set(results.items["item"]) <= set(ITEM_NAMES)


def test_not_reached_is_inactive_and_fixed_parameters_are_incompatible():
    table = simulate_cycle(6, 100)
    plan = multiverse.plan(build_spec([table], {"not_reached": ["wrong", "two-step"]}))
    (planned,) = plan.calibrations.values()
    assert planned.spec.not_reached.name == "ignored"
    items = ITEMS.assign(slope=1, difficulty=0)
    with pytest.raises(SpecError, match="response indicators need estimated item parameters"):
        multiverse.plan(build_spec([table], {"dif": "fixed"}, items=items))
    with pytest.raises(SpecError, match="no column 'topic'"):
        multiverse.plan(build_spec([table], {"omitted": {"indicator": {"by": "topic"}}}))


def test_indicators_do_not_identify_a_scale():
    results = run_spec(build_spec([simulate_cycle(7, 200)], {"item_set": ["all", {"where": {"unit": "u"}}]}))
    assert results.universes["status"].tolist() == ["ok", "failed"]


def test_indicators_cover_only_scaled_items_and_countries_with_missing_codes():
    table = simulate_cycle(8, 100)
    table.loc[table["country"] == "C", ITEM_NAMES] %= 3
    study = multiverse.plan(build_spec([table], {})).study
    item_mask = np.array(study.items.columns["domain"]) == "number"
    indicators = build_indicators("none", study.items, study.cycles[0], item_mask)
    expected = np.where(table["country"] == "C", -1, (table[ITEM_NAMES[::2]] <= 1).all(axis=1))
    assert list(indicators) == ["all"]
    np.testing.assert_array_equal(indicators["all"], expected)


@pytest.mark.parametrize(("domain", "max_distance"), [("mathematics", 1.5), ("science", 3.5)])
def test_timss_2023_is_near_the_official_grade_4_means(shared, domain, max_distance):
    responses = shared / "data/official/timss2023_grade4/*.rdata"
    data = {"preset": "timss", "domain": domain, "responses": str(responses)}
    results = multiverse.run(
        {"data": data, "choices": BUNDLES["timss-2023"].options, "errors": []}, workers=1, report=False
    )
    assert results.universes["official_distance"].item() < max_distance


def test_timss_2023_uses_the_content_indicators_of_its_files(shared):
    responses = shared / "data/official/timss2023_grade4/asaarmm8.rdata"
    data = {"preset": "timss", "domain": "mathematics", "responses": str(responses)}
    plan = multiverse.plan({"data": data, "choices": {"omitted": "indicator"}, "bundles": "timss"})
    assert "omitted: indicator" in plan.grid.bundles[0].options
    spec = plan.required_calibrations[plan.grid.reference_id].estimates[0].spec
    sample = prepare_sample(spec, plan.study.items, list(plan.study.cycles))
    names = sample.get_item_names(sample.is_indicator)
    assert [name.split("'")[1] for name in names] == ["ME81DAT", "ME81GEO", "ME81NUM"]
    assert np.bincount(sample.scored.codes[-1])[1:].tolist() == [2673, 2178]
