"""Effects of choices against the mean over explicitly enumerated orders."""

from itertools import pairwise, permutations

import numpy as np
import pytest

from multiverse.inference.official.shapley import compute_choice_effects, iter_paths, list_coalitions

CHOICES = list("abcd")


def draw_values(*missing):
    generator = np.random.default_rng(1)
    values = {coalition: generator.normal(size=2) for coalition in list_coalitions(CHOICES)}
    return {key: value for key, value in values.items() if key not in map(frozenset, missing)}


@pytest.mark.parametrize("missing", [(), ("a",), ("ab", "c", "bcd")])
def test_effects_are_the_mean_steps_over_the_available_orders(missing):
    values, steps = draw_values(*missing), {choice: [] for choice in CHOICES}
    for order in permutations(CHOICES):
        path = [frozenset(order[:size]) for size in range(5)]
        if all(coalition in values for coalition in path):
            for choice, (before, after) in zip(order, pairwise(path), strict=True):
                steps[choice].append(values[after] - values[before])
    result = compute_choice_effects(CHOICES, values)
    assert result.order_share == len(steps["a"]) / 24
    for choice in CHOICES:
        np.testing.assert_allclose(result.effects[choice,], np.mean(steps[choice], axis=0))


def test_choices_without_any_available_order_have_one_joint_effect():
    values = draw_values(*CHOICES)
    ((choices, effect),) = compute_choice_effects(CHOICES, values).effects.items()
    assert choices == tuple(CHOICES)
    np.testing.assert_allclose(effect, values[frozenset(CHOICES)] - values[frozenset()])
    assert list(iter_paths(CHOICES, values)) == []


def test_paths_avoid_unavailable_coalitions():
    values = draw_values("ab", "ac", "ad")
    paths = list(iter_paths(CHOICES, values))
    assert len(paths) == 8
    assert all(list(map(len, path)) == [0, 1, 2, 3, 4] and set(path) <= set(values) for path in paths)
    assert not any(frozenset("a") in path for path in paths)
