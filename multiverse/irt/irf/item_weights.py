"""The weight of an item's score in the ability estimate (Robitzsch and Lüdtke 2022, equation 18)."""

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.irt.irf.response_functions import DIFFERENCE_STEP, ItemResponseFunction


def compute_local_weights(
    irf: ItemResponseFunction, parameters: FloatArray, abilities: FloatArray
) -> FloatArray:
    """Return the derivative of the expected score over the score variance, as [item, ability].

    `parameters` is [item, parameter]. For a dichotomous item this is P' / (P (1 - P)), and under partial
    credit it is the slope.
    """
    return np.divide(*compute_score_moments(irf, parameters, abilities))


def compute_score_moments(
    irf: ItemResponseFunction, parameters: FloatArray, abilities: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the derivative of the expected score, and the variance of the score.

    Both are sums over pairs of scores, which keep their ratio where one score is all but certain.
    """
    probabilities = irf.compute_probabilities(parameters, abilities)
    # A shift of the scale moves the parameters just as a rise in ability moves the curves.
    shifted_up, shifted_down = (
        irf.rescale_parameters(parameters, np.full(len(parameters), shift), np.ones(len(parameters)))
        for shift in (DIFFERENCE_STEP, -DIFFERENCE_STEP)
    )
    log_gradients = irf.compute_log_gradients(parameters, abilities, probabilities)
    ability_gradients = np.einsum(
        "ip,ipkq->ikq", (shifted_up - shifted_down) / (2 * DIFFERENCE_STEP), log_gradients
    )
    floored = np.maximum(probabilities, 1e-100)
    lower, higher = np.triu_indices(irf.max_score + 1, 1)
    score_differences = (higher - lower)[:, None]
    pairs = floored[:, lower] * floored[:, higher] * score_differences
    return (pairs * (ability_gradients[:, higher] - ability_gradients[:, lower])).sum(axis=1), (
        pairs * score_differences
    ).sum(axis=1)
