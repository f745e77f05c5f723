"""Invariance of the estimates and their errors under equivalent representations of the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from multiverse import simulate
from tests.scaling.studies import LINKING_OPTIONS, edit_data, index_results, run_spec

ROBUST_LINKING = [{"haberman": {"power": 0.5}}, {"haebara": {"power": 1}}]
ITERATIVE_DIF = [{"partial": {"cutoff": 0.05}}, {"purify": {"cutoff": 0.05}}]
GRIDS = {
    "dif": {"dif": ["ignore", "anchored", *ITERATIVE_DIF], "trend": ["original", "concurrent"]},
    "linking": {
        "dif": "separate",
        "linking": LINKING_OPTIONS + ROBUST_LINKING,
        "trend": ["national", "concurrent"],
    },
    "3pl": {"irf": "3pl", "omitted": "fractional", "not_reached": "two-step", "trend": "marginal"},
}
RENAMED_COUNTRIES = {"C01": "ZW", "C02": "NA", "C03": "040", "C04": "NO"}


@pytest.fixture(scope="module")
def simulation():
    return simulate(
        countries=4,
        cycles=2,
        students=400,
        schools=8,
        link_units=4,
        unique_units=1,
        items_per_unit=3,
        booklets=3,
        dif_sd=0.35,
    )


def _compute_estimates(data, grid, names=None):
    results = run_spec(data, GRIDS[grid], errors=["sampling", "linking"], statistics=["mean", "sd", "p10"])
    tables = [index_results(results, table, ["estimate", "se", "le"]) for table in ("estimates", "trends")]
    return pd.concat(
        [
            table.rename(index=names or {}, level="country").sort_index().reset_index(drop=True)
            for table in tables
        ]
    )


@pytest.fixture(scope="module", params=GRIDS)
def baseline(request, simulation):
    return request.param, _compute_estimates(simulation.data(), request.param)


def _assert_estimates_match(actual, expected):
    assert np.isfinite(expected).all(axis=None)
    # Fits converge to about 1e-3 points. Resamples stop once a step is a few per cent of their deviation.
    assert_allclose(actual["estimate"], expected["estimate"], rtol=0, atol=0.01)
    assert_allclose(actual[["se", "le"]], expected[["se", "le"]], rtol=0.005, atol=0.01)


def test_estimates_are_invariant_to_order_and_names(simulation, baseline):
    grid, expected = baseline
    responses = simulation.responses.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    responses["country"] = responses["country"].map(RENAMED_COUNTRIES)
    names = {item: f"X{99 - index}" for index, item in enumerate(simulation.items["item"])}
    items = simulation.items.sample(frac=1, random_state=3)
    items = items.assign(
        item=items["item"].map(names), unit=items["unit"].map(lambda unit: f"V{99 - int(unit[1:])}")
    )
    data = edit_data(simulation, responses.rename(columns=names), items)
    _assert_estimates_match(
        _compute_estimates(data, grid, {new: old for old, new in RENAMED_COUNTRIES.items()}), expected
    )


def test_estimates_are_invariant_to_split_rows_and_zero_weight_rows(simulation, baseline):
    grid, expected = baseline
    responses = simulation.responses
    halved = responses[::3].assign(weight=responses["weight"][::3] / 2)
    zero_weight_rows = responses[::5].assign(weight=0.0, country=responses["country"][::5].to_numpy()[::-1])
    table = pd.concat([responses.drop(halved.index), halved, zero_weight_rows, halved])
    _assert_estimates_match(_compute_estimates(edit_data(simulation, table), grid), expected)
