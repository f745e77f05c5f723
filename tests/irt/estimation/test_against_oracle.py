"""The estimator against the reference likelihood."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.irt.internals import evaluate_kernel, get_distributions, pack_calibration, run_calibration
from tests.irt.oracle import Oracle, build_credit, compute_jacobian
from tests.scaling.studies import simulate_gpcm_study

MAX_SCORES = np.array([1, 1, 1, 1, 2, 3])
IS_MULTIPLE_CHOICE = np.array([True, True, False, False, False, False])
OMITTED_CREDIT = {
    "wrong": 0.0 * IS_MULTIPLE_CHOICE,
    "ignored": None,
    "fractional": IS_MULTIPLE_CHOICE / np.array([4, 3, 1, 1, 1, 1]),
}
MODELS = [("1pl", "wrong"), ("2pl", "ignored"), ("2pl", "fractional"), ("3pl", "fractional")]


@pytest.fixture(scope="module")
def data():
    """Mixed items, unequal weights, omissions, gaps, and an item that the last country never got."""
    steps = [[0.6], [0.2], [-0.8], [0.0], [-0.5, 0.6], [-0.7, 0.3, 0.5]]
    study = simulate_gpcm_study(
        [1.8, 1.5, 1.2, 1.5, 1.0, 0.8], steps, [0, 0.6, -0.4], [1, 0.9, 1.2], 120, seed=3
    )
    generator, responses, names = np.random.default_rng(4), study["responses"], list(study["items"]["item"])
    scores = responses[names].to_numpy(float, copy=True)
    scores[IS_MULTIPLE_CHOICE & (generator.random(scores.shape) < 0.2)] = 1
    scores[generator.random(scores.shape) < 0.08] = 9
    scores[:, 1:][generator.random(scores[:, 1:].shape) < 0.1] = np.nan
    scores[240:, 3] = np.nan
    scores[(np.isnan(scores) | (scores == 9)).all(axis=1), 0] = 0
    responses[names], responses["weight"] = scores, generator.lognormal(2, 0.4, len(scores))
    items = study["items"].assign(
        format=np.where(IS_MULTIPLE_CHOICE, "mc", "cr"),
        options=pd.array([4, 3, None, None, None, None], "Int64"),
    )
    return study | {"items": items, "codes": {"omitted": [9]}}


def build_oracle(data, irf, omitted, weight="weight") -> Oracle:
    responses = data["responses"]
    senate_weights = 5000 * responses[weight] / responses.groupby("country")[weight].transform("sum")
    return Oracle(
        credit=build_credit(responses[data["items"]["item"]].to_numpy(), MAX_SCORES, OMITTED_CREDIT[omitted]),
        max_scores=MAX_SCORES,
        sizes=MAX_SCORES + 1 + IS_MULTIPLE_CHOICE * (irf == "3pl"),
        group=pd.factorize(responses["country"])[0],
        weights=senate_weights.to_numpy(),
        nodes=np.linspace(-9, 9, 55),
    )


def _compute_moments(abilities, shares):
    means = (abilities * shares).sum(axis=1)
    return np.r_[means, np.sqrt((abilities**2 * shares).sum(axis=1) - means**2)]


@pytest.mark.parametrize(("irf", "omitted"), MODELS)
def test_likelihood_and_gradient_away_from_the_solution(data, irf, omitted):
    oracle = build_oracle(data, irf, omitted)
    vector = np.random.default_rng(5).normal(0.2, 0.4, oracle.sizes.sum() + 6)
    objective, gradient, posterior_sums = evaluate_kernel(oracle, vector)
    assert objective == pytest.approx(
        oracle.compute_objective(vector), rel=1e-12
    )  # the same sum in another order
    assert_allclose(gradient, oracle.compute_gradient(vector), atol=1e-4)  # differences of a sum near 1e5
    assert_allclose(posterior_sums / 5000, oracle.compute_distributions(vector), atol=1e-12)


@pytest.mark.parametrize(("irf", "omitted"), MODELS)
def test_solution_and_item_fit(data, irf, omitted):
    oracle, fitted = build_oracle(data, irf, omitted), run_calibration(data, {"irf": irf, "omitted": omitted})
    actual, reference = (
        pack_calibration(oracle, fitted),
        oracle.standardize_scale(oracle.maximize_objective(irf == "1pl"), irf == "1pl"),
    )
    # Other nodes, and BFGS on numerical derivatives, leave this much; sampling errors are 100 times larger.
    assert_allclose(actual, reference, atol=2e-3)
    statistics = fitted.fit_statistics
    assert statistics.log_likelihoods.sum() == pytest.approx(
        oracle.compute_log_likelihood(reference), rel=1e-6
    )
    expected = _compute_moments(oracle.nodes, oracle.compute_distributions(reference))
    assert_allclose(_compute_moments(*get_distributions(fitted)), expected, atol=2e-4)  # 0.02 points
    assert_allclose(
        [statistics.rmsd, statistics.md], oracle.compute_item_fit(actual), atol=1e-4
    )  # other nodes
    assert np.isnan(statistics.rmsd[2, 3])


@pytest.mark.parametrize(("irf", "omitted"), [MODELS[0], MODELS[3]])
def test_replicates_are_a_newton_step_with_the_observed_information(data, irf, omitted):
    responses = data["responses"]
    factors = 1 + 1e-3 * np.random.default_rng(6).choice([-1, 1], (2, len(responses)))
    columns = {f"replicate{index}": responses["weight"] * row for index, row in enumerate(factors)}
    design = {"method": "fay", "columns": "replicate*", "factor": 0.999}
    data = data | {"responses": responses.assign(**columns), "replicates": design}
    oracle = build_oracle(data, irf, omitted)
    fitted = run_calibration(data, {"irf": irf, "omitted": omitted}, ["sampling"])
    full, is_free = pack_calibration(oracle, fitted), oracle.find_free_parameters(irf == "1pl")
    information = -compute_jacobian(oracle.compute_gradient, full, 1e-3)[np.ix_(is_free, is_free)]

    for resample, column in enumerate(columns, 1):
        reweighted, stepped = build_oracle(data, irf, omitted, column), full.copy()
        stepped[is_free] += np.linalg.solve(
            information, (reweighted.compute_gradient(full) - oracle.compute_gradient(full))[is_free]
        )
        stepped = oracle.standardize_scale(stepped, irf == "1pl")
        moments = [
            _compute_moments(oracle.nodes, distribution)
            for distribution in (
                oracle.compute_distributions(full),
                reweighted.compute_distributions(stepped),
            )
        ]
        for actual, expected in (
            (pack_calibration(oracle, fitted, resample) - full, stepped - full),
            (
                _compute_moments(*get_distributions(fitted, resample))
                - _compute_moments(*get_distributions(fitted)),
                moments[1] - moments[0],
            ),
        ):
            # Second-order terms are of the size of the perturbation, 1e-3, and the nodes differ.
            assert np.abs(actual - expected).max() < 5e-3 * np.abs(expected).max()


def test_a_long_test_does_not_underflow():
    generator = np.random.default_rng(7)
    slopes, steps = generator.uniform(1.2, 2.5, 300), generator.normal(0, 0.8, (300, 3))
    study = simulate_gpcm_study(slopes, np.sort(steps), [0, 0.5], [1, 1], 60)
    scores, max_scores = (
        study["responses"][study["items"]["item"]].to_numpy(float, copy=True),
        np.full(300, 3),
    )
    scores[0] = generator.integers(0, 4, 300)
    scores[1] = np.repeat([0, 3], 150)  # no ability explains both halves
    oracle = Oracle(
        build_credit(scores, max_scores),
        max_scores,
        max_scores + 1,
        np.repeat([0, 1], 60),
        np.ones(120),
        np.linspace(-6, 6, 200),
    )
    vector = oracle.pack_parameters(
        np.c_[slopes, -slopes[:, None] * np.sort(steps).cumsum(axis=1)], np.zeros((2, 2))
    )
    assert replace(oracle, weights=np.eye(120)[1]).compute_log_likelihood(vector) < np.log(
        np.finfo(float).tiny
    )
    objective, gradient, posterior_sums = evaluate_kernel(oracle, vector)
    assert objective == pytest.approx(oracle.compute_objective(vector), rel=1e-10)  # rounding
    assert np.isfinite(gradient).all()
    assert_allclose(posterior_sums / 60, oracle.compute_distributions(vector), atol=1e-9)
