"""Selection of the anchor items, which are assumed free of DIF between the taught and the untaught."""

import numpy as np
from scipy.stats import norm

from multiverse.arrays import BoolArray, FloatArray
from multiverse.diagnostics.instruction.model import BdiffEstimates

# ETS's limits of 1 and 1.5 on the delta scale, as differences in log odds (Roussos et al., 1999).
MODERATE_EFFECT, LARGE_EFFECT = 0.25, 0.375
SIGNIFICANCE_LEVEL = 0.05
_MAX_ITERATIONS = 20


def purify_anchors(screening: BdiffEstimates, candidate_mask: BoolArray) -> BoolArray:
    """Return the mask of the candidates with no step whose BDIFF is both significant and at least moderate.

    Every item is split in `screening`, so its BDIFFs are identified only up to a constant. That constant
    starts at the candidates' weighted median, which is robust to a minority of sensitive items, and is then
    the weighted mean of the anchors, until the anchors no longer change.
    """
    row_mask, bdiff = candidate_mask[screening.items], screening.bdiff[0]
    precisions = _compute_precisions(screening, candidate_mask)
    center = np.quantile(bdiff[row_mask], 0.5, weights=precisions[row_mask], method="inverted_cdf")
    anchor_mask = candidate_mask
    for _ in range(_MAX_ITERATIONS):
        standard_errors = np.sqrt(
            _compute_centered_variances(screening, precisions * anchor_mask[screening.items])
        )
        critical_values = norm.isf(SIGNIFICANCE_LEVEL / 2) * standard_errors
        limits = np.maximum(critical_values, MODERATE_EFFECT / np.abs(screening.slopes[0]))
        next_mask = candidate_mask.copy()
        next_mask[screening.items[np.abs(bdiff - center) > limits]] = False
        if not next_mask.any() or (next_mask == anchor_mask).all():
            return next_mask
        anchor_mask = next_mask
        center = np.average(bdiff, weights=precisions * anchor_mask[screening.items])
    return anchor_mask


def select_single_anchor(screening: BdiffEstimates, anchor_mask: BoolArray) -> BoolArray:
    """Return a mask of the anchor whose worst step has the least mean squared error about the anchors' mean.

    Including the variance keeps an uninformative item from being selected by chance.
    """
    weights = _compute_precisions(screening, anchor_mask) * anchor_mask[screening.items]
    squared_biases = (screening.bdiff[0] - np.average(screening.bdiff[0], weights=weights)) ** 2
    max_errors = np.where(anchor_mask, 0, np.inf)
    np.maximum.at(
        max_errors, screening.items, squared_biases + _compute_centered_variances(screening, weights)
    )
    return np.asarray(np.arange(len(anchor_mask)) == max_errors.argmin())


def _compute_precisions(screening: BdiffEstimates, item_mask: BoolArray) -> FloatArray:
    """Return inverse variances [row], centering with squared slopes as a proxy for the information."""
    return 1 / _compute_centered_variances(screening, screening.slopes[0] ** 2 * item_mask[screening.items])


def _compute_centered_variances(screening: BdiffEstimates, weights: FloatArray) -> FloatArray:
    """Return the variance [row] of each BDIFF minus the mean BDIFF under `weights`."""
    weights, covariance = weights / weights.sum(), screening.covariance[0]
    covariance_with_mean = covariance @ weights
    variances = covariance.diagonal() - 2 * covariance_with_mean + weights @ covariance_with_mean
    # A single row equals its mean, and would have variance 0.
    return np.asarray(np.maximum(variances, 1e-12))
