"""The weighted empirical distribution against NumPy, which sorts and sums each set of weights alone."""

import numpy as np
import pytest

from multiverse.statistics.weighted_values import WeightedValues


@pytest.mark.parametrize("student_count", [1, 2, 7, 100, 101, 530])
@pytest.mark.parametrize("probability", [0.001, 0.1, 0.5, 0.999])
def test_quantiles_equal_the_inverted_distribution_function(student_count, probability):
    generator = np.random.default_rng(student_count)
    values = generator.normal(500, 100, (student_count, 3)).round(-1)
    weights = generator.lognormal(size=(student_count, 6)) * (generator.random((student_count, 6)) < 0.6)
    weights[0] += 0.1
    expected = [
        np.quantile(values, probability, axis=0, weights=column, method="inverted_cdf")
        for column in weights.T
    ]
    np.testing.assert_array_equal(WeightedValues(values, weights).compute_quantile(probability), expected)


@pytest.mark.parametrize("weight", [1.0, 0.1, 17.3])
def test_quantile_under_equal_weights_does_not_depend_on_their_size(weight):
    distribution = WeightedValues(np.arange(1.0, 101)[:, None], np.full((100, 1), weight))
    assert [distribution.compute_quantile(rank / 100).item() for rank in range(1, 100)] == list(range(1, 100))


def test_cut_score_is_not_below_itself():
    distribution = WeightedValues(np.array([[399.0], [400.0], [401.0]]), np.array([[1.0], [2.0], [1.0]]))
    assert distribution.compute_share_below(400).item() == 0.25


def test_weights_that_sum_to_zero_give_nan():
    distribution = WeightedValues(np.array([[1.0], [3.0]]), np.array([[1.0, 0.0], [1.0, 0.0]]))
    np.testing.assert_array_equal(distribution.compute_mean(), [[2], [np.nan]])
    np.testing.assert_array_equal(distribution.compute_sd(), [[1], [np.nan]])
    np.testing.assert_array_equal(distribution.compute_quantile(0.9), [[3], [np.nan]])
