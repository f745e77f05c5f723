"""Item response functions against their formulas, and their derivatives against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from multiverse.irt.irf.response_functions import ItemResponseFunction, PartialCredit, ThreeParameterLogistic
from tests.irt.oracle import compute_jacobian, compute_log_curves

NODES = np.linspace(-5, 5, 21)
IRFS = [
    PartialCredit(1),
    PartialCredit(1, has_fixed_slope=True),
    PartialCredit(2),
    PartialCredit(5),
    ThreeParameterLogistic(),
]


def _draw_items(irf: ItemResponseFunction):
    """Return ordinary, flat, reversed and steep items."""
    return np.c_[[1.1, 0.0, -0.8, 2.5], np.random.default_rng(1).normal(0, 1, (4, irf.parameter_count - 1))]


@pytest.mark.parametrize("irf", IRFS, ids=repr)
def test_probabilities_follow_the_formula(irf: ItemResponseFunction):
    expected = np.exp([compute_log_curves(item, irf.max_score, NODES) for item in _draw_items(irf)])
    assert_allclose(irf.compute_probabilities(_draw_items(irf), NODES), expected, atol=1e-14)  # rounding


@pytest.mark.parametrize("irf", IRFS, ids=repr)
def test_log_gradients_match_differences(irf: ItemResponseFunction):
    items = _draw_items(irf)
    expected = [
        compute_jacobian(lambda point: compute_log_curves(point, irf.max_score, NODES), item)
        for item in items
    ]
    actual = irf.compute_log_gradients(items, NODES, irf.compute_probabilities(items, NODES))
    assert_allclose(actual, expected, atol=1e-6)  # the error of central differences


@pytest.mark.parametrize("irf", IRFS, ids=repr)
def test_extreme_parameters_give_finite_values(irf: ItemResponseFunction):
    items = np.array(
        [[slope, *[rest] * (irf.parameter_count - 1)] for slope in (-20, 20) for rest in (-100, 100.0)]
    )
    nodes = np.linspace(-40, 40, 9)
    probabilities = irf.compute_probabilities(items, nodes)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.isfinite(irf.compute_log_gradients(items, nodes, probabilities)).all()
