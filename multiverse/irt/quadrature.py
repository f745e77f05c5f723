"""Equally spaced quadrature nodes that span every group's distribution and resolve every posterior.

The rectangle rule has an error of about exp(-2 pi^2 s^2 / h^2) for a posterior of SD s at spacing h, so the
spacing follows the test information. Limits and spacings are rounded, so that equivalent data get the same
nodes.
"""

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.irt.irf.nuisance_models import get_base_irf
from multiverse.irt.kernels.simd import LANES
from multiverse.irt.model import Parameters, Problem

INITIAL_NODES = np.linspace(-6, 6, 40)
MAX_NODES = 400
_MIN_RANGE_IN_SDS, _NEW_RANGE_IN_SDS = 4.7, 5.2
_SPACING_PER_POSTERIOR_SD = 1.15
_SPACING_PER_GROUP_SD = 0.45


def refine_nodes(problem: Problem, parameters: Parameters, nodes: FloatArray) -> FloatArray | None:
    """Return nodes that are adequate for `parameters`, or None if `nodes` already are."""
    population, groups = problem.model.population, parameters.groups
    # A skewed distribution is as steep as a narrower normal one on its short side.
    medians = population.compute_quantile(groups, 0)
    sds = (
        np.minimum(
            population.compute_quantile(groups, 2) - medians,
            medians - population.compute_quantile(groups, -2),
        )
        / 2
    )
    posterior_sds = (_compute_test_information(problem, parameters, nodes) + sds**-2) ** -0.5
    spacing = min(_SPACING_PER_POSTERIOR_SD * posterior_sds.min(), _SPACING_PER_GROUP_SD * sds.min())
    is_covered = (
        nodes[0] <= population.compute_quantile(groups, -_MIN_RANGE_IN_SDS).min()
        and nodes[-1] >= population.compute_quantile(groups, _MIN_RANGE_IN_SDS).max()
    )
    if is_covered and (nodes[1] - nodes[0] <= spacing or len(nodes) >= MAX_NODES):
        return None
    low = np.floor(2 * population.compute_quantile(groups, -_NEW_RANGE_IN_SDS).min()) / 2
    high = np.ceil(2 * population.compute_quantile(groups, _NEW_RANGE_IN_SDS).max()) / 2
    node_count = LANES * np.ceil(((high - low) / (0.92 * spacing) + 1) / LANES)
    return np.linspace(low, high, int(np.clip(node_count, len(INITIAL_NODES), MAX_NODES)))


def _compute_test_information(problem: Problem, parameters: Parameters, nodes: FloatArray) -> FloatArray:
    """Return each group's peak test information, at the response-weighted mean test length."""
    model, patterns = problem.model, problem.patterns
    set_information = np.zeros((len(parameters.items), len(nodes) - 1))
    for irf, sets in model.sets_by_irf.items():
        base = get_base_irf(irf)
        sqrt_probabilities = np.sqrt(
            base.compute_probabilities(parameters.items[sets, : base.parameter_count], nodes)
        )
        set_information[sets] = (
            4 * (np.diff(sqrt_probabilities) ** 2).sum(axis=1) / (nodes[1] - nodes[0]) ** 2
        )
    response_totals = problem.code_totals.sum(axis=2)
    squared_lengths = patterns.sum_by_group(problem.weights * patterns.response_counts**2)
    mean_length = squared_lengths / np.maximum(response_totals.sum(axis=1), 1e-300)
    shares = (
        response_totals
        * problem.is_administered
        / np.maximum(response_totals.sum(axis=1, keepdims=True), 1e-300)
    )
    return mean_length * np.einsum("gi,giq->gq", shares, set_information[model.parameter_sets]).max(axis=1)
