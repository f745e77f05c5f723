"""Adapters between the tests and the estimator's internal interfaces."""

import numpy as np

import multiverse
from multiverse.irt.estimation import e_step
from multiverse.irt.irf.response_functions import PartialCredit, ThreeParameterLogistic
from multiverse.irt.model import Model, Parameters, Problem, assign_parameter_sets
from multiverse.irt.patterns import ScoredResponses, compress_responses
from multiverse.scaling.calibration.pipeline import calibrate
from tests.irt.oracle import Oracle


def run_calibration(data, choices, errors=()):
    """Return the one calibration of a one-universe, one-cycle study."""
    option_lists = {name: [option] for name, option in choices.items()}
    plan = multiverse.plan({"data": data, "choices": option_lists, "errors": list(errors)})
    (request,) = plan.calibrations.values()
    return calibrate(request, plan.study.items, list(plan.study.cycles), plan.spec.request.errors)


def pack_calibration(oracle: Oracle, calibration, resample=0):
    """Return a calibration's parameters in the order of the oracle, where all groups share all items."""
    posteriors, items = calibration.posteriors, calibration.item_parameters
    groups = np.c_[posteriors.prior_means[resample], np.log(posteriors.prior_sds[resample])]
    return oracle.pack_parameters(items.values[resample, items.set_indices.max(axis=0)], groups)


def get_distributions(calibration, resample=0):
    """Return abilities and their shares, each [group, node], on the scale of the parameters."""
    posteriors = calibration.posteriors
    abilities = (
        posteriors.node_scale[resample, :, None] * posteriors.nodes + posteriors.node_shift[resample, :, None]
    )
    posterior_sums = posteriors.sums[resample]
    return abilities, posterior_sums / posterior_sums.sum(axis=1, keepdims=True)


def evaluate_kernel(oracle: Oracle, vector):
    """Return the kernel's objective, gradient and summed posteriors, for the oracle's data at any
    parameters.
    """
    credit, max_scores = oracle.credit, oracle.max_scores
    is_fractional = (credit[..., 1] > 0) & (credit[..., 1] < 1)
    codes = np.where(is_fractional, max_scores + 2, (credit.argmax(axis=2) + 1) * credit.any(axis=2))
    scored = ScoredResponses(
        codes.T.astype(np.uint8), max_scores, (credit[..., 1] * is_fractional).max(axis=0)
    )
    patterns = compress_responses(scored, oracle.group)
    weights = patterns.sum_row_weights(oracle.weights)
    totals = patterns.compute_code_totals(weights)
    irfs = tuple(
        ThreeParameterLogistic() if size > max_score + 1 else PartialCredit(int(max_score))
        for max_score, size in zip(max_scores, oracle.sizes, strict=True)
    )
    is_administered = totals.any(axis=2)
    sets, groups = (
        assign_parameter_sets(np.zeros(is_administered.shape, int), is_administered),
        np.arange(len(is_administered)),
    )
    model = Model(irfs, sets, 0 * groups, groups, np.ones(len(irfs), bool))

    items, populations = oracle.unpack_parameters(vector)
    parameters = Parameters(
        np.array([np.pad(item, (0, model.max_parameter_count - len(item))) for item in items]), populations
    )
    expectation = e_step.run_e_step(Problem(model, patterns, weights, totals), parameters, oracle.nodes)
    gradient = e_step.compute_gradient(parameters, oracle.nodes, expectation)
    return (
        expectation.objective.sum(),
        oracle.pack_parameters(gradient.items, gradient.groups),
        expectation.posterior_sums,
    )
