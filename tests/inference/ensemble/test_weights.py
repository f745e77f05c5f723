import numpy as np
import pytest
from scipy import stats

from multiverse.inference.ensemble.weights import (
    build_fit_table,
    compute_criterion_weights,
    compute_effective_universe_count,
    compute_stacking_weights,
    fit_mixture_weights,
)
from multiverse.inference.universe_result import HeldOutLikelihoods, UniverseLikelihood


def make_likelihood(observations, model, log_likelihood=-100.0, parameters=5):
    return UniverseLikelihood(
        observations, model, log_likelihood, parameters, student_count=50, response_count=400.0
    )


def make_held_out_loader(log_likelihoods, weights):
    return lambda: HeldOutLikelihoods("", np.array(log_likelihoods), np.array(weights, dtype=float))


def test_fit_statistics():
    table = build_fit_table(
        [make_likelihood("b", "m"), None, make_likelihood("a", "n"), make_likelihood("b", "o")]
    )
    assert table.loc[0, ["aic", "bic", "gilula_haberman"]].tolist() == pytest.approx(
        [210, 200 + 5 * np.log(50), 210 / 800]
    )
    assert table["comparable_set"].fillna(0).tolist() == [1, 0, 2, 1]
    assert table.loc[1].isna().all()


def test_criteria_act_within_a_comparable_set_which_keeps_its_weight():
    table = build_fit_table(
        [
            make_likelihood("a", "m"),
            make_likelihood("a", "m"),
            make_likelihood("a", "n", -100 + np.log(3)),
            make_likelihood("b", "o", -1e6),
            None,
        ]
    )
    weights = compute_criterion_weights(np.array([0.1, 0.3, 0.4, 0.2, 0]), table, "aic")
    np.testing.assert_allclose(weights, [0.05, 0.15, 0.6, 0.2, 0])
    assert compute_effective_universe_count(weights) == pytest.approx(1 / 0.425)


def test_a_model_with_declared_weight_0_gets_no_weight_from_its_fit():
    table = build_fit_table([make_likelihood("a", "m", -1e6), make_likelihood("a", "n")])
    assert compute_criterion_weights(np.array([1.0, 0.0]), table, "bic").tolist() == [1, 0]


def test_stacking_recovers_a_known_mixture():
    # Weighted by the true density, a fine grid stands for an infinite sample, so recovery is exact.
    points = np.linspace(-9, 9, 721)
    true_density = 0.3 * stats.norm.pdf(points, -1) + 0.7 * stats.norm.pdf(points, 1)
    models = [
        make_held_out_loader(stats.norm.logpdf(points, mean) - 2000, true_density) for mean in (-1, 1, 4)
    ]
    np.testing.assert_allclose(fit_mixture_weights(models), [0.3, 0.7, 0], atol=1e-4)


def test_stacking_splits_a_models_weight_by_base_weight_within_its_comparable_set():
    table = build_fit_table(
        [
            make_likelihood("a", "m"),
            make_likelihood("a", "m"),
            make_likelihood("a", "n"),
            make_likelihood("a", "unvalidated"),
            make_likelihood("b", "o"),
        ]
    )
    models = {
        "m": make_held_out_loader([0, -900.0], [1, 3]),
        "n": make_held_out_loader([-900.0, 0], [1, 3]),
        "o": make_held_out_loader([-5.0, -5], [1, 1]),
    }
    weights = compute_stacking_weights(np.array([0.1, 0.3, 0.4, 0.05, 0.15]), table, models)
    np.testing.assert_allclose(weights, [0.05, 0.15, 0.6, 0.05, 0.15], atol=1e-6)
