"""Marginal maximum likelihood for one country's bivariate normal ability distribution, with fixed items.

Each item loads on one dimension, so a pattern's likelihood is L1' W L2: its two likelihood vectors over the
quadrature nodes, and the prior weights W[node, fine node]. At correlations near 1 the conditional SD of the
second ability is very small. Only that dimension needs a fine grid, since the outer integrand is smooth.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from multiverse.arrays import BoolArray, FloatArray
from multiverse.errors import ScalingError
from multiverse.irt.latent import normal as population

MAX_CORRELATION = 0.999
# The conditional SD is at least 0.045 SDs, for which this spacing has a quadrature error below 1e-4.
_SPACING_PER_SD = 0.06
_MAX_NODES = 400
_DIFFERENCE_STEP = 1e-4
_LOWER_BOUNDS = np.r_[population.LOWER_BOUNDS, population.LOWER_BOUNDS, -np.arctanh(MAX_CORRELATION)]
_UPPER_BOUNDS = np.r_[population.UPPER_BOUNDS, population.UPPER_BOUNDS, np.arctanh(MAX_CORRELATION)]


@dataclass(frozen=True)
class BivariateModel:
    """`first_likelihoods[row, node]` and `second_likelihoods[row, fine node]`, with `weights[row]` of sum 1.

    The five parameters are each dimension's mean and log SD, followed by Fisher's z of the correlation.
    """

    first_likelihoods: FloatArray
    second_likelihoods: FloatArray
    weights: FloatArray
    nodes: FloatArray
    fine_nodes: FloatArray

    def compute_prior(self, parameters: FloatArray) -> FloatArray:
        """Return the prior weights [..., node, fine node] for `parameters[..., 5]`."""
        marginal = parameters[..., :2]
        mean, log_sd, fisher_z = np.moveaxis(parameters[..., 2:, None], -2, 0)
        means = mean + np.exp(log_sd) * np.tanh(fisher_z) * population.standardize_nodes(marginal, self.nodes)
        conditional = np.stack(np.broadcast_arrays(means, log_sd - np.log(np.cosh(fisher_z))), axis=-1)
        weights = population.compute_prior_weights(marginal, self.nodes)[..., None]
        weights = weights * population.compute_prior_weights(conditional, self.fine_nodes)
        # Values near underflow make matrix products many times slower.
        return np.where(weights > 1e-100, weights, 0)

    def integrate_likelihoods(self, prior: FloatArray) -> FloatArray:
        """Return the marginal likelihood of each row under `prior[node, fine node]`."""
        return np.einsum("rn,rn->r", self.first_likelihoods, self.second_likelihoods @ prior.T)

    def evaluate_objective(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        """Return the negative mean log-likelihood and its gradient."""
        likelihoods = np.maximum(self.integrate_likelihoods(self.compute_prior(parameters)), 1e-100)
        prior_gradient = (
            self.first_likelihoods * (self.weights / likelihoods)[:, None]
        ).T @ self.second_likelihoods
        gradient = np.tensordot(self._differentiate_prior(parameters), prior_gradient)
        return -float(self.weights @ np.log(likelihoods)), -gradient

    def maximize_likelihood(self, start: FloatArray, country: str) -> FloatArray:
        """Return the estimates. `start` is the mean and log SD of the unidimensional model."""
        solution = optimize.minimize(
            self.evaluate_objective,
            np.r_[start, start, np.arctanh(0.9)],
            jac=True,
            method="SLSQP",
            bounds=optimize.Bounds(_LOWER_BOUNDS, _UPPER_BOUNDS),
            options={"ftol": 1e-11, "maxiter": 200},
        )
        if not solution.success:
            raise ScalingError(f"The two-dimensional model of {country} did not converge.")
        return solution.x

    def compute_influences(self, parameters: FloatArray) -> FloatArray:
        """Return the influence functions [row, parameter], with NaN for a parameter at its bound."""
        is_free = ~is_at_bound(parameters)
        prior_derivatives = self._differentiate_prior(parameters)[is_free]
        row_gradients = np.stack(
            [self.integrate_likelihoods(derivative) for derivative in prior_derivatives], axis=1
        )
        row_gradients /= self.integrate_likelihoods(self.compute_prior(parameters))[:, None]
        gradient = -self.weights @ row_gradients
        steps = _DIFFERENCE_STEP * np.eye(5)[is_free]
        perturbed_gradients = [self.evaluate_objective(parameters + step)[1][is_free] for step in steps]
        hessian = (np.array(perturbed_gradients) - gradient) / _DIFFERENCE_STEP
        influences = np.full((len(row_gradients), 5), np.nan)
        influences[:, is_free] = row_gradients @ np.linalg.inv(hessian)
        return influences

    def _differentiate_prior(self, parameters: FloatArray) -> FloatArray:
        """Return central differences [parameter, node, fine node], which are cheap as the prior is small."""
        steps = _DIFFERENCE_STEP * np.eye(5)
        return (self.compute_prior(parameters + steps) - self.compute_prior(parameters - steps)) / (
            2 * _DIFFERENCE_STEP
        )


def is_at_bound(parameters: FloatArray) -> BoolArray:
    return (parameters < _LOWER_BOUNDS + 1e-3) | (parameters > _UPPER_BOUNDS - 1e-3)


def build_fine_nodes(nodes: FloatArray, min_sd: float) -> FloatArray:
    node_count = (nodes[-1] - nodes[0]) / (_SPACING_PER_SD * min_sd) + 1
    return np.linspace(nodes[0], nodes[-1], int(np.clip(np.ceil(node_count), len(nodes), _MAX_NODES)))
