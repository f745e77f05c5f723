"""Excluded items on adaptive tests, against the truth, independent runs and full refits."""

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.errors import SpecError
from tests.null_multiverse.designs import simulate_design
from tests.null_multiverse.population import replace_sample_by_population
from tests.scaling.studies import NO_MISSING, compare_with_truth, edit_data, index_results, run_spec

SUBSET = {"where": {"domain": ["A", "B"]}}
FIXED = {"fixed": {"step_form": "absolute"}}
CALIBRATION_SUBSET = {"countries": ["C01", "C02"]}
SAMPLE_SETTINGS = {"countries": 3, "students": 1200, "schools": 16, "items_per_unit": 3, "dif_sd": 0.2}


@pytest.fixture(scope="module")
def population():
    """Return a linear and then a three-stage cycle, without sampling error and with true trends of 0."""
    return replace_sample_by_population(
        simulate_design("design-change", 0, countries=3, trend_sd=0, common_trend=0)
    )


@pytest.fixture(scope="module")
def sample():
    return multiverse.simulate(**SAMPLE_SETTINGS, stages=2, link_units=6, unique_units=0, not_reached=0.3)


def compute_max_bias(population, choices, **overrides):
    results = run_spec(edit_data(population, **overrides), choices)
    return compare_with_truth(results.trends, population.trends)["gap"].abs().max()


@pytest.mark.parametrize(
    "choices",
    [
        {"trend": "marginal"},
        {"trend": "marginal", "dif": FIXED},
        {"trend": "marginal", "dif": "separate"},
        {"trend": "marginal", "dif": {"partial": {"cutoff": 1e-9}}, "calibrate_on": CALIBRATION_SUBSET},
        {"trend": "concurrent", "dif": {"purify": {"cutoff": 1e-9}}},
        {"trend": ["national", "concurrent"], "item_set": {"where": {"link": "yes"}}},
    ],
    ids=str,
)
def test_excluding_items_is_biased_only_if_they_are_deleted(population, choices):
    assert compute_max_bias(population, choices) < 0.1
    assert compute_max_bias(population, choices, adaptive=False) > 1.5


def test_linking_error_is_zero_without_dif_or_sampling_error(population):
    """Every unit gives the true value, so any `le` is an artifact of deleting the unit's responses."""
    unlinked, deleted = (
        run_spec(data, {"trend": "marginal"}, errors=["linking"], statistics=["mean"]).trends["le"]
        for data in (population.data(), edit_data(population, adaptive=False))
    )
    assert unlinked.max() < 0.1
    assert deleted.min() > 2


def test_dif_in_an_excluded_item_does_not_move_the_estimates(population):
    """Reversing the item's scores in one country only changes that country's parameters of it."""
    responses = population.responses.copy()
    item = population.items.query("domain == 'C' and max_score == 1 and link == 'yes'")["item"].iloc[0]
    is_reversed = responses["country"] == "C01"
    responses.loc[is_reversed, item] = 1 - responses.loc[is_reversed, item]
    assert compute_max_bias(population, {"item_set": SUBSET}, responses=responses) < 0.1


def test_unlinked_items_are_counted_as_parameters_but_not_reported(population):
    results = run_spec(population.data(), {"item_set": SUBSET})
    deleted = run_spec(edit_data(population, adaptive=False), {"item_set": SUBSET})
    assert set(results.items["item"]) == set(population.items.query("domain != 'C'")["item"])
    assert set(results.items["status"]) == {"shared"}
    second_cycle_items = population.effects.query("cycle == '2'")["item"]
    unlinked_items = population.items[population.items["item"].isin(second_cycle_items)].query(
        "domain == 'C'"
    )
    added_count = results.universes["parameters"].item() - deleted.universes["parameters"].item()
    assert added_count == 3 * (unlinked_items["max_score"] + 1).sum()


def test_purify_reports_unlinked_items_as_dropped(sample):
    items = run_spec(sample.data(), {"dif": {"purify": {"cutoff": 0.03}}}).items
    dropped = items[items["status"] == "dropped"]
    assert len(dropped)
    assert dropped["slope"].isna().all()
    assert dropped["rmsd"].notna().all()


@pytest.mark.parametrize(
    "choices",
    [
        {"dif": ["ignore", "separate"]},
        {"calibrate_on": CALIBRATION_SUBSET, "not_reached": "two-step"},
        {"not_reached": "covariate"},
    ],
    ids=str,
)
def test_le_is_the_jackknife_of_independent_runs_without_each_unit(sample, choices):
    default = run_spec(sample.data(), choices, errors=["linking"]).estimates
    without_units = run_spec(sample.data(), choices | {"item_set": {"each_without": "unit"}}).estimates
    keys = [*choices, "country", "statistic"]
    deviations = without_units.merge(default, on=keys).eval("square = (estimate_x - estimate_y) ** 2")
    expected = np.sqrt(5 / 6 * deviations.groupby(keys)["square"].sum())
    np.testing.assert_allclose(default.set_index(keys)["le"][expected.index], expected, rtol=0.03)


def test_errors_with_unlinked_and_fixed_items_match_refits(sample):
    choices = {"item_set": {"without": {"unit": ["U01", "U04"]}}, "calibrate_on": CALIBRATION_SUBSET}
    default, refitted = (
        index_results(
            run_spec(sample.data(), choices, errors=["corrected-linking"], refit=refit),
            columns=["se", "le_uncorrected", "le"],
        )
        for refit in (False, True)
    )
    pd.testing.assert_frame_equal(
        default[["se", "le_uncorrected"]], refitted[["se", "le_uncorrected"]], rtol=0.05
    )
    assert (default["le"] ** 2 - refitted["le"] ** 2).abs().lt(0.1 * refitted["le_uncorrected"] ** 2).all()


def test_student_scores_reproduce_the_means_of_an_item_subset(sample):
    spec = {"data": sample.data(), "choices": {"item_set": [{"without": {"unit": "U01"}}]}, "errors": []}
    scores = multiverse.scores(spec, cache=False)
    means = scores.groupby("country").apply(lambda group: np.average(group["eap"], weights=group["weight"]))
    expected = run_spec(spec["data"], spec["choices"], statistics=["mean"]).estimates["estimate"]
    np.testing.assert_allclose(means, expected, atol=0.01)


def test_closed_forms_omit_unlinked_items():
    simulated = multiverse.simulate(**SAMPLE_SETTINGS, **NO_MISSING, cycles=2, stages=2, unique_units=0)
    results = run_spec(simulated.data(), {"item_set": {"without": {"unit": "U01"}}}, errors=["linking"])
    assert set(results.item_effects["unit"]) == set(simulated.items["unit"]) - {"U01"}
    assert results.linking_errors.query("formula == 'recalibration'")["le"].gt(0).tolist() == [True] * 3


def test_position_must_retain_the_routing_stages():
    data = edit_data(multiverse.simulate(countries=2, students=300, positions=True), adaptive=True)
    run_spec(data, {"item_set": {"position": {"clusters": [1]}}})
    with pytest.raises(SpecError, match=r"clusters=\[2\] would delete responses that routed"):
        run_spec(data, {"item_set": {"position": {"clusters": [2]}}})
