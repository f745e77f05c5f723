"""The further item functions against their formulas, and their derivatives against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from multiverse.irt.irf import adjacent_category
from multiverse.irt.irf.item_weights import compute_local_weights
from multiverse.irt.irf.response_functions import (
    FixedSlopePartialCredit,
    FourParameterLogistic,
    ItemResponseFunction,
    PartialCredit,
    QuadraticPartialCredit,
    ThreeParameterLogistic,
)
from tests.irt.formulas import compute_curves

NODES = np.linspace(-3, 3, 13)
ADJACENT_CATEGORY_IRFS = [
    irf
    for max_score in (1, 3)
    for irf in (
        adjacent_category.ComplementaryLogLog(max_score),
        adjacent_category.LogLog(max_score),
        adjacent_category.GeneralizedLogistic(max_score),
        adjacent_category.Heteroscedastic(max_score),
        adjacent_category.MonotonePolynomial(max_score),
        adjacent_category.MonotonePolynomial(max_score, factor_count=2),
    )
]
NAMES = {
    FourParameterLogistic: "4pl",
    FixedSlopePartialCredit: "weighted",
    QuadraticPartialCredit: "quadratic",
    adjacent_category.ComplementaryLogLog: "cloglog",
    adjacent_category.LogLog: "loglog",
    adjacent_category.GeneralizedLogistic: "generalized-logistic",
    adjacent_category.Heteroscedastic: "heteroscedastic",
    adjacent_category.MonotonePolynomial: "monotone",
}
parametrize_irfs = pytest.mark.parametrize(
    "irf",
    [
        FourParameterLogistic(),
        FixedSlopePartialCredit(2),
        QuadraticPartialCredit(1),
        QuadraticPartialCredit(3),
        *ADJACENT_CATEGORY_IRFS,
    ],
    ids=repr,
)


def _draw_items(irf: ItemResponseFunction):
    """Draw items. The last has its shapes at the prior means, where Stukel's formula changes branch."""
    spread = np.r_[0, [0.4] * irf.max_score, [0.2] * len(irf.shapes)]
    items = irf.get_prior()[0] + spread * np.random.default_rng(2).normal(size=(4, irf.parameter_count))
    items[:, 0] = [0.7, 0.3, -0.6, 0.8]
    items[-1, 1 + irf.max_score :] = irf.get_prior()[0][1 + irf.max_score :]
    return items


@parametrize_irfs
def test_probabilities_follow_the_formula(irf: ItemResponseFunction):
    items, first_shape = _draw_items(irf), 1 + irf.max_score
    expected = [
        compute_curves(
            NAMES[type(irf)],
            item[0],
            -np.diff(item[1:first_shape], prepend=0) / item[0],
            item[first_shape:],
            NODES,
        )
        for item in items
    ]
    assert_allclose(
        irf.compute_probabilities(items, NODES), expected, atol=1e-11
    )  # 1 - P cancels in the formulas


@parametrize_irfs
def test_log_gradients_match_differences_with_any_leading_axes(irf: ItemResponseFunction):
    items = _draw_items(irf).reshape(2, 1, 2, -1)
    probabilities = irf.compute_probabilities(items, NODES)
    actual, differences = (
        irf_class.compute_log_gradients(irf, items, NODES, probabilities)
        for irf_class in (type(irf), ItemResponseFunction)
    )
    # Stukel's link is only once differentiable in alpha.
    assert_allclose(actual, differences, rtol=2e-3, atol=2e-4)
    assert np.median(np.abs(actual - differences)) < 1e-7


@parametrize_irfs
def test_rescaling_keeps_the_curves_and_the_prior(irf: ItemResponseFunction):
    items, (means, precisions) = _draw_items(irf), irf.get_prior()
    rescaled = irf.rescale_parameters(items, np.full(4, 0.7), np.full(4, 1.3))
    assert_allclose(
        irf.compute_probabilities(rescaled, NODES),
        irf.compute_probabilities(items, 1.3 * NODES + 0.7),
        atol=1e-12,
    )
    assert_allclose((rescaled - means) ** 2 @ precisions, (items - means) ** 2 @ precisions)


@parametrize_irfs
def test_extreme_parameters_give_finite_values(irf: ItemResponseFunction):
    items = np.array(
        [[slope, *[rest] * (irf.parameter_count - 1)] for slope in (-20, 20) for rest in (-100, 100.0)]
    )
    nodes = np.linspace(-40, 40, 9)
    probabilities = irf.compute_probabilities(items, nodes)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.isfinite(irf.compute_log_gradients(items, nodes, probabilities)).all()


@pytest.mark.parametrize(
    ("irf", "shapes", "simpler"),
    [
        (QuadraticPartialCredit(3), [0], PartialCredit(3)),
        (adjacent_category.GeneralizedLogistic(3), [0, 0], PartialCredit(3)),
        (adjacent_category.Heteroscedastic(3), [0], PartialCredit(3)),
        (adjacent_category.MonotonePolynomial(3, factor_count=2), [0, -40, 0, -40], PartialCredit(3)),
        (FourParameterLogistic(), [40], ThreeParameterLogistic()),
    ],
    ids=repr,
)
def test_neutral_shapes_reduce_to_the_nested_model(
    irf: ItemResponseFunction, shapes, simpler: ItemResponseFunction
):
    item = np.array([1.2, 0.4, -0.9, -1.5])[: simpler.parameter_count]
    # An asymptote stops 2e-9 short of 1.
    assert_allclose(
        irf.compute_probabilities(np.r_[item, shapes], NODES),
        simpler.compute_probabilities(item, NODES),
        atol=1e-8,
    )


@pytest.mark.parametrize("irf", [irf for irf in ADJACENT_CATEGORY_IRFS if irf.max_score == 1], ids=repr)
def test_curves_are_monotone_for_any_shapes(irf: ItemResponseFunction):
    items = np.c_[np.ones(200), np.random.default_rng(3).normal(0, 2, (200, irf.parameter_count - 1))]
    assert np.diff(irf.compute_probabilities(items, np.linspace(-6, 6, 200))[:, 1]).min() >= -1e-15


@pytest.mark.parametrize("irf", [irf for irf in ADJACENT_CATEGORY_IRFS if irf.max_score == 3], ids=repr)
@pytest.mark.parametrize("logits", [[-50, 0.3, 0.1], [0.2, 0.4, -50], [-50, -50, 0.2], [50, 50.3, 49.8]])
def test_only_unobserved_scores_start_with_zero_probability(irf: ItemResponseFunction, logits):
    is_observed = np.r_[0, logits] > max(logits) - 10
    probabilities = irf.compute_probabilities(irf.compute_starting_values(np.array([logits], float)), NODES)[
        0
    ]
    assert probabilities[~is_observed].max() < 1e-30
    assert probabilities[is_observed, len(NODES) // 2].min() > 0.1


@parametrize_irfs
def test_local_weights_equal_expected_score_derivative_over_variance(irf: ItemResponseFunction):
    items, scores, nodes = _draw_items(irf), np.arange(irf.max_score + 1), NODES / 2 + 0.01
    below, central, above = (
        irf.compute_probabilities(items, nodes + perturbation) for perturbation in (-1e-5, 0, 1e-5)
    )
    expected = scores @ (above - below) / 2e-5 / (scores**2 @ central - (scores @ central) ** 2)
    assert_allclose(compute_local_weights(irf, items, nodes), expected, atol=1e-6)  # central differences


def test_local_weights_have_the_closed_forms_of_the_paper():
    wide_nodes = np.linspace(-12, 12, 9)
    assert_allclose(compute_local_weights(PartialCredit(1), np.array([[15.0, 2]]), wide_nodes), 15)
    assert_allclose(compute_local_weights(PartialCredit(2), np.array([[9.0, 2, 1]]), wide_nodes), 9)
    # Equation 25, for g = 0.2.
    expected = 1.5 / (1 + 0.2 * np.exp(-1.5 * NODES - 0.3))
    assert_allclose(
        compute_local_weights(ThreeParameterLogistic(), np.array([[1.5, 0.3, np.log(0.25)]]), NODES)[0],
        expected,
    )
