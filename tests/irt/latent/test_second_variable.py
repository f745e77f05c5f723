"""The models with a skew or a second latent variable, against their likelihoods written out in full."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from scipy.stats import multivariate_normal, norm

import multiverse
from multiverse.irt.estimation.e_step import (
    build_likelihood_table,
    compute_ability_likelihoods,
    compute_gradient,
    run_e_step,
)
from multiverse.irt.model import (
    Parameters,
    Problem,
    complete_parameters,
    compute_starting_values,
    standardize_scales,
)
from multiverse.scaling.calibration.scoring import prepare_sample
from tests.scaling.options.latent_simulation import (
    CLUSTERS,
    ITEM_NAMES,
    MAX_SCORES,
    OPTIONS,
    UNITS,
    simulate_latent_study,
)

NODES = np.linspace(-7, 7, 57)
MIN_SDS = {"propensity": 0.4, "decline": 0.25, "log_alpha": 0.1}


def build_problem(model, **choices) -> tuple[pd.DataFrame, Problem, Parameters]:
    """Return data, a problem, and parameters that are far from its solution."""
    data = simulate_latent_study(model, 40, omitted=0.05, not_reached=0.2)
    option_lists = {name: [option] for name, option in (choices | OPTIONS[model]).items()}
    plan = multiverse.plan({"data": data, "choices": option_lists, "errors": []})
    (request,) = plan.calibrations.values()
    sample = prepare_sample(request.spec, plan.study.items, list(plan.study.cycles))
    problem = sample.build_problem(sample.shared_scales)
    start = compute_starting_values(problem)
    perturbed = start.unpack_vector(
        start.to_vector() + np.random.default_rng(1).normal(0, 0.15, start.to_vector().size)
    )
    return data["responses"], problem, complete_parameters(problem, perturbed)


def compute_ability_prior(group, skewed):
    z_scores = (NODES - group[0]) / np.exp(group[1])
    if not skewed:
        return softmax(norm.logpdf(z_scores)), z_scores
    skew, normal = np.tanh(group[2]), np.linspace(-12, 12, 2001)
    raw, weights = np.sinh(np.arcsinh(normal) + skew), softmax(norm.logpdf(normal))
    raw_nodes = raw @ weights + np.sqrt(np.cov(raw, aweights=weights, ddof=0)) * z_scores
    angle = np.arcsinh(raw_nodes) - skew
    return softmax(norm.logpdf(np.sinh(angle)) + np.log(np.cosh(angle) / np.hypot(1, raw_nodes))), z_scores


def compute_item_curve(model, item, response, position, parameters, values):
    """Return [second, node]. Not reached is wrong, and without a model for them omissions earn 1/4 or
    nothing.
    """
    max_score, values = MAX_SCORES[item], values[:, None]
    shifts = {
        "decline": position / 2 * values,
        "testlet": parameters[min(max_score + 1, len(parameters) - 1)] * values,
    }
    step = parameters[0] * NODES + shifts.get(model, 0 * values)
    logits = np.array(
        [score * step + intercept for score, intercept in enumerate([0, *parameters[1 : max_score + 1]])]
    )
    curves = softmax(logits * (np.exp(values) if model == "person-fit" else 1), axis=0)
    if response == 7:
        return curves[0]
    if model not in ("propensity", "mislevy-wu", "speed-omission"):
        share = 0.25 * (item % 3 == 0)
        return curves[0] ** (1 - share) * curves[1] ** share if response == 9 else curves[response]
    delta = parameters[max_score + 2] if model == "mislevy-wu" else 0
    response_probabilities = np.array(
        [
            expit(values + parameters[max_score + 1] - delta * score / max_score)
            for score in range(max_score + 1)
        ]
    )
    return (
        (curves * (1 - response_probabilities)).sum(axis=0)
        if response == 9
        else (curves * response_probabilities)[response]
    )


def compute_time_density(student, parameters, speed_parameters, z_scores, values):
    """Return [second, node]: given ability and propensity, all of a student's log times are jointly
    normal.
    """
    items = [
        item for item, name in enumerate(ITEM_NAMES) if student[name] != 7 and student[f"{name}_time"] > 0
    ]
    kinds = np.array([int(student[ITEM_NAMES[item]] == 9) for item in items])
    columns = MAX_SCORES[items] + 2 + 2 * kinds
    loadings = np.array(
        [[np.exp(speed_parameters[6]), 0], [speed_parameters[7], np.exp(speed_parameters[8])]]
    )[kinds]
    covariance = loadings @ loadings.T + np.diag(np.exp(-2 * parameters.items[items, columns + 1]))
    constant, on_ability, on_propensity = speed_parameters[:6].reshape(2, 3)[kinds].T
    speeds = constant + on_ability * z_scores[:, None] + on_propensity * values[:, None, None]
    log_times = np.log(np.float32([max(student[f"{ITEM_NAMES[item]}_time"], 1) for item in items]))
    return multivariate_normal(cov=covariance).pdf(log_times - parameters.items[items, columns] + speeds)


def compute_student_likelihood(model, student, problem: Problem, parameters, z_scores):
    """Return a student's likelihood [node]."""
    second, second_parameters = (
        problem.model.population.second_variable,
        parameters.groups[int(student.country[1]), 3:],
    )
    values = (
        np.linspace(-4.2, 4.2, 13) if model == "testlet" else np.array(second.values if second else [0.0])
    )
    curves = np.array(
        [
            compute_item_curve(
                model,
                item,
                student[name],
                (CLUSTERS[item] - student.booklet) % 3,
                parameters.items[item],
                values,
            )
            for item, name in enumerate(ITEM_NAMES)
        ]
    )
    if model == "testlet":
        return np.prod(
            [softmax(norm.logpdf(values)) @ curves[unit == UNITS].prod(axis=0) for unit in range(5)], axis=0
        )
    if second is None:
        return curves.prod(axis=0)[0]
    mean = second_parameters[1] + second_parameters[2] * z_scores if len(second_parameters) > 1 else 0
    weights = softmax(
        norm.logpdf(values[:, None], mean, np.hypot(MIN_SDS[second.name], np.exp(second_parameters[0]))),
        axis=0,
    )
    if model == "speed-omission":
        weights = weights * compute_time_density(student, parameters, second_parameters[3:], z_scores, values)
    return (weights * curves.prod(axis=0)).sum(axis=0)


@pytest.mark.parametrize("model", OPTIONS)
def test_likelihoods_and_posteriors(model):
    responses, problem, parameters = build_problem(
        model, population="skewed", omitted="fractional", not_reached="wrong"
    )
    expectation, table = (
        run_e_step(problem, parameters, NODES),
        build_likelihood_table(problem, parameters, NODES),
    )
    for group in range(3):
        prior, z_scores = compute_ability_prior(parameters.groups[group], skewed=True)
        students = responses[responses["country"] == f"C{group}"]
        likelihoods = np.array(
            [
                compute_student_likelihood(model, row, problem, parameters, z_scores)
                for _, row in students.iterrows()
            ]
        )
        rows, (start, stop) = (
            problem.patterns.student_rows[students.index],
            problem.patterns.group_starts[group : group + 2],
        )
        assert_allclose(expectation.log_likelihoods[rows], np.log(likelihoods @ prior), rtol=1e-10)
        posteriors = likelihoods * prior / (likelihoods @ prior)[:, None]
        assert_allclose(expectation.posterior_sums[group] / 5000, posteriors.mean(axis=0), atol=1e-10)
        scaled, log_scales = compute_ability_likelihoods(problem, table, group, start, stop)
        assert_allclose(log_scales[rows - start], logsumexp(np.log(likelihoods), axis=1), rtol=1e-10)
        assert_allclose(
            scaled[rows - start], likelihoods / likelihoods.sum(axis=1, keepdims=True), atol=1e-10
        )


@pytest.mark.parametrize("model", OPTIONS)
@pytest.mark.parametrize(
    "choices", [{"irf": "3pl", "omitted": "fractional"}, {"population": "skewed", "not_reached": "wrong"}]
)
def test_gradient(model, choices):
    _, problem, parameters = build_problem(model, **choices)
    analytic = compute_gradient(parameters, NODES, run_e_step(problem, parameters, NODES)).to_vector()
    for direction in np.random.default_rng(2).normal(size=(6, len(analytic))):
        up, down = (
            run_e_step(
                problem, parameters.unpack_vector(parameters.to_vector() + step * direction), NODES
            ).objective.sum()
            for step in (1e-5, -1e-5)
        )
        assert analytic @ direction == pytest.approx((up - down) / 2e-5, abs=1e-3)  # of sums near 1e5


@pytest.mark.parametrize("model", OPTIONS)
@pytest.mark.parametrize(
    "irf", ["4pl", "cloglog", "generalized-logistic", "heteroscedastic", "quadratic", "monotone"]
)
def test_rescaling_preserves_the_likelihood(model, irf):
    if model == "person-fit" and irf in ("quadratic", "monotone"):
        with pytest.raises(multiverse.SpecError, match="no slope"):
            build_problem(model, irf=irf)
        return
    _, problem, parameters = build_problem(model, irf=irf)
    parameters = Parameters(parameters.items, parameters.groups + 0.3)
    standardized, shift, factor = standardize_scales(problem.model, parameters)
    before, after = (
        run_e_step(problem, parameters, NODES),
        run_e_step(problem, standardized, (NODES - shift) / factor),
    )
    assert_allclose(after.log_likelihoods, before.log_likelihoods, rtol=1e-9)
