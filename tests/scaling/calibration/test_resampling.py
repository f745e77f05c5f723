"""Each resample equals a separate run under its replicate weights or without its unit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from multiverse import simulate
from tests.scaling.studies import LINKING_OPTIONS, TREND_OPTIONS, edit_data, index_results, run_spec

SETTINGS = {"statistics": ["mean", "sd", "p10", {"below": 450}], "scale": {"mean": 500, "sd": 100}}
# No slope is near a limit of usability, which a separate run would re-evaluate.
WIDE_SLOPE_LIMITS = {"min_slope": 0.01, "max_slope": 20}
GRIDS = {
    "shared": {
        "dif": ["ignore", "anchored"],
        "not_reached": "two-step",
        "trend": TREND_OPTIONS,
        "linking": {"haberman": WIDE_SLOPE_LIMITS},
    },
    "separate": {
        "dif": "separate",
        "linking": [{name: WIDE_SLOPE_LIMITS} for name in LINKING_OPTIONS if name != "alignment"]
        + [{"alignment": WIDE_SLOPE_LIMITS | {"power": 2}}],
        "trend": ["original", "concurrent"],
    },
    "1pl and 3pl": {
        "irf": ["1pl", "3pl"],
        "omitted": "fractional",
        "student_weights": "population",
        "linking": {"haebara": WIDE_SLOPE_LIMITS | {"power": 1}},
    },
}


@pytest.fixture(scope="module")
def simulation():
    return simulate(
        countries=3,
        cycles=2,
        students=1000,
        link_units=4,
        unique_units=1,
        booklets=1,
        dif_sd=0.25,
        drift_sd=0.1,
    )


def _concatenate_column(results, column="estimate"):
    tables = ["estimates"] if results.trends.empty else ["estimates", "trends"]
    return np.concatenate([index_results(results, table, column) for table in tables])


@pytest.mark.parametrize("grid", GRIDS)
def test_a_replicate_equals_a_run_with_its_weights(simulation, grid):
    responses = simulation.responses
    # A mild perturbation, of one cycle's schools in each replicate.
    factors = 1 + 0.02 * np.random.default_rng(1).choice([-1, 1], (2, 40))
    replicate_weights = [
        responses["weight"] * np.where(responses["cycle"] == cycle, row[responses["school"] - 1], 1)
        for cycle, row in zip("12", factors, strict=True)
    ]
    with_replicates = responses.assign(replicate1=replicate_weights[0], replicate2=replicate_weights[1])
    design = {"method": "fay", "columns": "replicate*", "factor": 0.5}
    results = run_spec(
        edit_data(simulation, with_replicates, replicates=design),
        GRIDS[grid],
        errors=["sampling"],
        **SETTINGS,
    )
    separate_runs = [
        _concatenate_column(
            run_spec(edit_data(simulation, responses.assign(weight=weights)), GRIDS[grid], **SETTINGS)
        )
        for weights in replicate_weights
    ]
    expected = np.linalg.norm(separate_runs - _concatenate_column(results), axis=0) / np.sqrt(
        2 * (1 - 0.5) ** 2
    )
    # One Newton step misses terms of second order, which are of the size of the perturbation: 2%.
    assert_allclose(_concatenate_column(results, "se"), expected, rtol=0.02, atol=0.02 * np.median(expected))


@pytest.mark.parametrize("grid", GRIDS)
def test_a_unit_left_out_equals_a_run_without_it(simulation, grid):
    links = simulation.items.query("link == 'yes'")
    data, choices = edit_data(simulation, items=links), GRIDS[grid]
    results = run_spec(data, choices, errors=["linking"], **SETTINGS)
    without_items = [
        _concatenate_column(
            run_spec(edit_data(simulation, items=links[links["unit"] != unit]), choices, **SETTINGS)
        )
        for unit in links["unit"].unique()
    ]
    expected = np.sqrt(3 / 4) * np.linalg.norm(without_items - _concatenate_column(results), axis=0)
    # Resamples stop once a step is a few per cent of their deviation, and that step is still taken.
    assert_allclose(_concatenate_column(results, "le"), expected, rtol=0.02, atol=0.01 * np.median(expected))


def test_item_decisions_are_fixed_across_resamples():
    simulation = simulate(
        countries=3, students=800, schools=10, link_units=4, unique_units=0, booklets=1, dif_sd=0.5
    )
    errors = ["sampling", "linking"]
    purified = run_spec(simulation.data(), {"dif": {"purify": {"cutoff": 0.09}}}, errors=errors)
    dropped = sorted(set(purified.items.query("dropped")["item"]))
    assert dropped
    without_items = run_spec(simulation.data(), {"item_set": {"without": {"item": dropped}}}, errors=errors)
    # Both solve their resamples to a loose tolerance, from slightly different starting values.
    assert_allclose(
        _concatenate_column(purified, ["se", "le"]),
        _concatenate_column(without_items, ["se", "le"]),
        rtol=0.01,
    )


def test_newton_steps_agree_with_refits():
    simulation = simulate(
        countries=3, cycles=2, students=1200, schools=16, link_units=3, booklets=1, dif_sd=0.4
    )
    choices = {
        "dif": {"partial": {"cutoff": 0.07}},
        "not_reached": "two-step",
        "trend": ["original", "concurrent"],
    }
    linearized, refitted = (
        run_spec(simulation.data(), choices, errors=["sampling", "linking"], refit=refit)
        for refit in (False, True)
    )
    assert linearized.items["freed"].any()
    # A replicate here changes an eighth of the sample, so second-order terms are larger than in a real study.
    assert_allclose(
        _concatenate_column(linearized, ["se", "le"]), _concatenate_column(refitted, ["se", "le"]), rtol=0.05
    )


def test_equal_estimators_have_equal_errors():
    """With one country, a national trend is the original one."""
    simulation = simulate(
        countries=1, cycles=2, students=1000, schools=10, link_units=3, unique_units=4, drift_sd=0.2
    )
    results = run_spec(simulation.data(), {"trend": ["original", "national"]}, errors=["sampling", "linking"])
    trends = index_results(results, "trends", ["estimate", "se", "le"])
    assert_allclose(trends.loc["national"], trends.loc["original"], rtol=1e-3)  # convergence
