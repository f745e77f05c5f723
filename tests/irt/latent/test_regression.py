"""The latent regression, Warm's estimate, person fit and the jackknife over units, on plain arrays."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from multiverse.irt.fit_statistics.person_statistics import (
    compute_person_fit,
    compute_person_fit_terms,
    compute_person_fit_weights,
    compute_wle,
)
from multiverse.irt.kernels.regression import integrate_likelihoods
from multiverse.irt.latent.regression import (
    LinearizedRegression,
    RegressionDesign,
    RegressionState,
    StudentLikelihoods,
    fit_latent_regression,
)
from multiverse.irt.latent.tempering import UnitJackknife, compute_posterior_moments, temper_likelihoods

PEERS = Path(__file__).parents[2] / "peers"
NODES = np.linspace(-6, 6, 61)
STANDARD_NORMAL_WEIGHTS = softmax(-(NODES**2) / 2)


@pytest.fixture(scope="module")
def tam():
    return pd.read_csv(PEERS / "tam_regression.csv")


def load_tam_curves(nodes):
    items = pd.read_csv(PEERS / "tam_regression_items.csv")
    steps = np.c_[np.zeros(len(items)), items["first"], items["first"] + items["second"]]
    logits = items["slope"].to_numpy()[:, None, None] * (np.outer(range(3), nodes) - steps[..., None])
    return softmax(np.nan_to_num(logits, nan=-np.inf), axis=1)


def compute_likelihoods(scores, curves):
    """Return likelihoods [student, node]. `scores[student, item]` is NaN where an item was not
    administered.
    """
    chosen = curves[np.arange(len(curves)), np.nan_to_num(scores).astype(int)]
    return np.where(np.isnan(scores)[..., None], 1, chosen).prod(axis=1)


def build_tam_problem(tam):
    likelihoods = compute_likelihoods(tam.filter(like="Q").to_numpy(), load_tam_curves(NODES))
    weights, ones = tam["weight"].to_numpy(), np.ones((len(tam), 1))
    location = np.c_[ones, tam["measure"], tam["kind"] == "b", tam["kind"] == "c"]
    students = StudentLikelihoods(
        likelihoods, np.arange(len(tam)), weights, weights, NODES, 0.0, 1.0, np.ones((1, 61))
    )
    return RegressionDesign(location, ones, np.zeros(len(tam), int), 1), students


def test_the_regression_and_its_posteriors_agree_with_tam(tam):
    state = fit_latent_regression(*build_tam_problem(tam))
    posteriors = state.compute_posteriors()
    # Our ridge shrinks a coefficient by about 0.1%, and TAM has none.
    assert state.means == pytest.approx(tam["fitted"], abs=1e-3)
    assert state.sds == pytest.approx(tam["residual_sd"], abs=1e-3)
    assert posteriors @ NODES == pytest.approx(tam["eap"], abs=1e-3)
    assert np.sqrt(posteriors @ NODES**2 - (posteriors @ NODES) ** 2) == pytest.approx(
        tam["eap_sd"], abs=1e-3
    )


def test_warms_estimate_agrees_with_tam(tam):
    nodes, scores = np.linspace(-8, 8, 321), tam.filter(like="Q").to_numpy()
    curves = load_tam_curves(nodes)
    estimates, errors = compute_wle(compute_likelihoods(scores, curves), ~np.isnan(scores), curves, nodes)
    # Derivatives are differences over nodes 0.05 apart.
    assert estimates == pytest.approx(tam["wle"], abs=2e-3)
    assert errors == pytest.approx(tam["wle_se"], rel=2e-3)


def test_derivatives_match_differences_under_a_skewed_shape_and_unequal_spreads(tam):
    design, students = build_tam_problem(tam)
    levels = (tam["kind"] == "a").to_numpy().astype(int)
    design = RegressionDesign(design.location, np.c_[design.spread, levels], levels, 2)
    students = replace(
        students,
        shapes=expit(np.outer([1, -1], NODES)),
        summing_weights=students.weights**2,
        mean=0.2,
        sd=0.6,
    )
    coefficients = np.array([0.1, 0.4, 0.2, -0.3, -0.8, 0.5])
    central_state = RegressionState(design, students, coefficients)
    pairs = [
        [RegressionState(design, students, coefficients + sign * perturbation) for sign in (1, -1)]
        for perturbation in 1e-5 * np.eye(6)
    ]

    def differentiate_field(get_field):
        return np.stack([(get_field(up) - get_field(down)) / 2e-5 for up, down in pairs], axis=-1)

    assert central_state.gradient == pytest.approx(
        differentiate_field(lambda state: state.objective), abs=1e-8
    )
    assert central_state.compute_information() == pytest.approx(
        -differentiate_field(lambda state: state.gradient), abs=1e-8
    )
    assert central_state.compute_posterior_jacobian() == pytest.approx(
        differentiate_field(lambda state: state.posterior_sums), abs=1e-5
    )


def test_one_step_reaches_a_reweighted_fit_to_first_order(tam):
    design, students = build_tam_problem(tam)
    state = fit_latent_regression(design, students)
    weights = students.weights * np.random.default_rng(0).uniform(0.9, 1.1, len(tam))
    reweighted = replace(students, weights=weights, summing_weights=weights)
    coefficients, posterior_sums = LinearizedRegression.from_state(state).solve_perturbed(
        reweighted, state.coefficients, np.inf
    )
    exact = fit_latent_regression(design, reweighted)
    assert (
        np.abs(posterior_sums - exact.posterior_sums).max()
        < 0.01 * np.abs(state.posterior_sums - exact.posterior_sums).max()
    )
    assert coefficients == pytest.approx(exact.coefficients, abs=1e-4)


def test_a_category_with_only_wrong_answers_stays_finite(tam):
    design, students = build_tam_problem(tam)
    likelihoods, is_all_wrong = students.likelihoods.copy(), np.arange(len(tam)) < 3
    likelihoods[is_all_wrong] = load_tam_curves(NODES)[:, 0].prod(axis=0)
    design = replace(
        design, location=np.c_[design.location, is_all_wrong], spread=np.c_[design.spread, is_all_wrong]
    )
    state = fit_latent_regression(design, replace(students, likelihoods=likelihoods))
    assert (state.means[is_all_wrong] > -6).all() and (state.means[is_all_wrong] < -2).all()


def simulate_dichotomous_test(unit_sd, student_count=4000, unit_count=6, unit_length=4):
    """Return the curves, scores and abilities of a test whose units each add their own normal effect."""
    generator = np.random.default_rng(3)
    slopes, difficulties = (
        generator.uniform(0.8, 1.8, unit_count * unit_length),
        generator.normal(size=unit_count * unit_length),
    )
    abilities = generator.normal(size=student_count)
    effects = np.repeat(generator.normal(0, unit_sd, (student_count, unit_count)), unit_length, axis=1)
    probabilities = expit(slopes * (abilities[:, None] + effects - difficulties))
    # The curves that a calibration would find: those with the unit's effect integrated out.
    curves = expit(slopes[:, None, None] * (NODES[:, None] + unit_sd * NODES - difficulties[:, None, None]))
    curves = curves @ STANDARD_NORMAL_WEIGHTS
    return (
        np.stack([1 - curves, curves], axis=1),
        (generator.random(probabilities.shape) < probabilities) * 1.0,
        abilities,
    )


def compute_jackknife_ratios(curves, scores):
    units = np.arange(scores.shape[1]) // 4
    moments_without_unit = {
        unit: compute_posterior_moments(
            compute_likelihoods(np.where(units == unit, np.nan, scores), curves),
            STANDARD_NORMAL_WEIGHTS,
            NODES,
        )
        for unit in set(units)
    }
    full = compute_posterior_moments(compute_likelihoods(scores, curves), STANDARD_NORMAL_WEIGHTS, NODES)
    return UnitJackknife.from_moments(full, moments_without_unit).compute_ratios(np.ones(len(scores)), 20)


def test_the_jackknife_ratio_is_one_for_independent_responses():
    assert compute_jackknife_ratios(*simulate_dichotomous_test(0)[:2]).mean() == pytest.approx(1, abs=0.03)


def test_tempering_calibrates_posterior_variances_under_dependence():
    curves, scores, abilities = simulate_dichotomous_test(0.8)
    likelihoods = compute_likelihoods(scores, curves)

    def compute_variance_ratio(candidate_likelihoods):
        means, variances = compute_posterior_moments(candidate_likelihoods, STANDARD_NORMAL_WEIGHTS, NODES)
        return np.mean((means - abilities) ** 2) / variances.mean()

    assert compute_variance_ratio(likelihoods) > 1.25
    assert compute_variance_ratio(
        temper_likelihoods(likelihoods, compute_jackknife_ratios(curves, scores))
    ) == pytest.approx(1, abs=0.08)


def test_person_fit_is_standard_for_fitting_students_and_flags_random_ones():
    curves, scores, _ = simulate_dichotomous_test(0)
    scores[:200] = np.random.default_rng(1).integers(2, size=(200, scores.shape[1]))
    abilities = compute_posterior_moments(
        compute_likelihoods(scores, curves), STANDARD_NORMAL_WEIGHTS, NODES
    )[0]
    codes, sets = (scores + 1).astype(np.uint8), np.arange(len(curves))
    fit = compute_person_fit(codes, sets, compute_person_fit_terms(curves, NODES), NODES, abilities)
    # The statistic is standard only in the limit: its mean is off by a term in 1 / sqrt(items).
    assert abs(fit[200:].mean()) < 0.5 / np.sqrt(len(curves))
    assert fit[200:].std() == pytest.approx(1, abs=0.06)
    weights = compute_person_fit_weights(fit, 1.645)
    assert weights[200:].mean() > 0.97 and weights[:200].mean() < 0.4


@pytest.mark.parametrize("count", [5, 40, 400])
def test_kernel_priors_are_normal_at_extreme_means_and_sds(count):
    nodes, ones = np.linspace(-6, 6, count), np.ones(count)
    means, sds = (grid.ravel() for grid in np.meshgrid([-6.2, -5.9, 0.13, 4, 6.1], [0.3, 0.5, 1, 7, 500]))
    sds, zeros = sds * (nodes[1] - nodes[0]) + 0.01, np.zeros(len(means), int)
    priors = np.empty((len(means), count))
    integrate_likelihoods(
        ones[None], zeros, means, sds, nodes, ones[None], zeros, sds, np.zeros((1, count)), priors
    )
    assert priors == pytest.approx(softmax(-(((nodes - means[:, None]) / sds[:, None]) ** 2) / 2, axis=1))
