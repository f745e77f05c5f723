"""The normal ability distribution of a group, on equally spaced nodes.

A group's parameters begin with its mean and the logarithm of its SD.
"""

import numpy as np

from multiverse.arrays import FloatArray

MEAN_BOUND = 12.0
SD_BOUNDS = (0.05, 8.0)
LOWER_BOUNDS = np.array([-MEAN_BOUND, np.log(SD_BOUNDS[0])])
UPPER_BOUNDS = np.array([MEAN_BOUND, np.log(SD_BOUNDS[1])])


def compute_prior_weights(groups: FloatArray, nodes: FloatArray) -> FloatArray:
    """Return the quadrature weights [..., node], which sum to 1."""
    exponents = -0.5 * standardize_nodes(groups, nodes) ** 2
    weights = np.exp(exponents - exponents.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def compute_log_prior_gradients(groups: FloatArray, nodes: FloatArray) -> FloatArray:
    """Return the derivatives of the log prior weights, as [..., parameter, node]."""
    z_scores = standardize_nodes(groups, nodes)
    gradients = np.stack([z_scores * np.exp(-groups[..., 1:2]), z_scores**2], axis=-2)
    return gradients - gradients @ compute_prior_weights(groups, nodes)[..., None]


def compute_moments(weights: FloatArray, nodes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of unnormalized distributions `weights[..., node]`."""
    totals = weights.sum(axis=-1)
    means = weights @ nodes / totals
    return means, weights @ nodes**2 / totals - means**2


def update_moments(groups: FloatArray, posterior_sums: FloatArray, nodes: FloatArray) -> FloatArray:
    """Run the M-step, whose fixed point gives the discrete prior the moments of the posterior sums."""
    prior_means, prior_variances = compute_moments(compute_prior_weights(groups, nodes), nodes)
    means, variances = compute_moments(posterior_sums, nodes)
    min_variance = 1e-12
    log_sd_change = 0.5 * np.log(
        np.maximum(variances, min_variance) / np.maximum(prior_variances, min_variance)
    )
    return np.clip(
        groups + np.stack([means - prior_means, log_sd_change], axis=-1), LOWER_BOUNDS, UPPER_BOUNDS
    )


def compute_mixture_moments(
    means: FloatArray, variances: FloatArray, shares: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and SD of mixtures of groups [..., group], where each column of `shares` sums to 1."""
    mixture_means = means @ shares
    return mixture_means, np.sqrt((variances + means**2) @ shares - mixture_means**2)


def standardize_nodes(groups: FloatArray, nodes: FloatArray) -> FloatArray:
    return (nodes - groups[..., :1]) * np.exp(-groups[..., 1:2])
