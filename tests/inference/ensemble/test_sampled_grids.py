"""Summaries of the spec's own random samples, against those of the whole grid."""

import numpy as np

from multiverse.spec.requests import ErrorRequest
from tests.results.synthetic import make_layout, make_outcomes, make_weighted_tables, write_results
from tests.spec.toy_catalog import build_toy_grid

LAYOUT = make_layout(["A"], ["all"], ["mean"], ErrorRequest(False, False))
CHOICES = {
    "irf": ["2pl", "1pl", "3pl"],
    "omitted": ["wrong", "ignored"],
    "dif": ["ignore", {"partial": {"cutoff": [0.04, 0.06, 0.08, 0.1, 0.12]}}, "separate"],
    "linking": ["mean-mean", {"haebara": {"power": [0.5, 1, 1.5, 2]}}],
    "item_set": ["all", {"each_without": "unit"}],
}


def build_result_fields(labels):
    is_rasch, is_separate = labels["irf"] == "1pl", labels["dif"] == "separate"
    is_haebara = "haebara" in labels["linking"]
    return {"estimates": 500 + 6 * is_rasch + 3 * is_separate + 2 * is_haebara + 2 * is_rasch * is_separate}


def build_weighted_tables(cells):
    return make_weighted_tables(cells, LAYOUT, make_outcomes(cells, LAYOUT, build_result_fields))


def test_samples_estimate_the_whole_grid_within_their_monte_carlo_error():
    full_grid_tables = build_weighted_tables(build_toy_grid(CHOICES))
    samples = [build_weighted_tables(build_toy_grid(CHOICES, sample=80, seed=seed)) for seed in range(8)]
    for sample in samples:
        row = sample.summary.iloc[0]
        assert (
            abs(row["estimate"] - full_grid_tables.summary["estimate"][0])
            < 2 * row["monte_carlo_error"]
            < 1.5
        )
    main_effects = np.mean([sample.sensitivity["main_effect"] for sample in samples], axis=0)
    # Independent draws would raise a main effect by up to (7 options - 1) / 80.
    np.testing.assert_allclose(main_effects, full_grid_tables.sensitivity["main_effect"], atol=6 / 80)


def test_a_stored_sample_keeps_its_sampling_weights(tmp_path):
    sample = build_toy_grid(CHOICES, sample=20)
    results = write_results(tmp_path, sample, LAYOUT)
    np.testing.assert_allclose(results.reweight({}).universes["weight"], results.universes["weight"])
    np.testing.assert_array_equal(results.cells.expansion_factors, sample.cells.expansion_factors)


def test_a_smoke_run_claims_nothing_about_the_grid(tmp_path):
    results = write_results(tmp_path, build_toy_grid(CHOICES, smoke=True), LAYOUT)
    assert results.summary["monte_carlo_error"].isna().all()
    assert results.sensitivity[["share", "main_effect"]].isna().all(axis=None)
    assert results.notices["notice"].str.contains("not a random sample").any()
