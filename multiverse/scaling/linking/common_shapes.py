"""Make slopes and difficulties comparable between scales by holding each item's shape parameters equal.

A steep curve with long tails is close to a flat one with short tails, so the data determine a curve far
better than its slope. A link on the fitted slopes would attribute that trade-off to a difference in SD.
"""

import numpy as np
from scipy.special import roots_hermitenorm

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.irf.adjacent_category import AdjacentCategoryFunction
from multiverse.irt.irf.response_functions import ItemResponseFunction, group_by_irf

_NODES, _WEIGHTS = roots_hermitenorm(7)
_TOLERANCE, _MAX_ITERATIONS = 1e-7, 50


def equalize_shapes(
    parameters: FloatArray, is_usable: BoolArray, irfs: tuple[ItemResponseFunction, ...]
) -> FloatArray:
    """Refit `parameters[resample, scale, item, parameter]` with each item's shapes fixed at their mean.

    Only the entries `is_usable[scale, item]` are averaged and changed. Items with equal shapes are unchanged.
    """
    equalized = parameters.copy()
    for irf, items in group_by_irf(irfs).items():
        if isinstance(irf, AdjacentCategoryFunction) and irf.shapes:
            scale_indices, item_indices = np.nonzero(is_usable[:, items])
            usable_entries = scale_indices, items[item_indices], slice(irf.parameter_count)
            shape_columns = slice(1 + irf.max_score, None)
            shares = is_usable[:, items] / np.maximum(is_usable[:, items].sum(axis=0), 1)
            for resample_parameters in equalized:
                means = np.einsum("gi,gip->ip", shares, resample_parameters[:, items, : irf.parameter_count])
                start = resample_parameters[usable_entries]
                start[:, shape_columns] = means[item_indices, shape_columns]
                resample_parameters[usable_entries] = _fit_closest_curves(
                    irf, resample_parameters[usable_entries], start
                )
    return equalized


def _fit_closest_curves(irf: ItemResponseFunction, target: FloatArray, start: FloatArray) -> FloatArray:
    """Fit slopes and intercepts by maximum expected likelihood, for N(0, 1) students who follow `target`.

    `target` and `start` are [curve, parameter]. The shape parameters are fixed at `start`.
    """
    expected_counts, parameters = irf.compute_probabilities(target, _NODES) * _WEIGHTS, start.copy()
    free_columns = slice(int(irf.has_fixed_slope), 1 + irf.max_score)
    active_indices = np.arange(len(target))
    for _ in range(_MAX_ITERATIONS):
        curves = irf.compute_probabilities(parameters[active_indices], _NODES)
        log_gradients = irf.compute_log_gradients(parameters[active_indices], _NODES, curves)[:, free_columns]
        information = np.einsum("cpkq,crkq->cpr", log_gradients * (curves * _WEIGHTS)[:, None], log_gradients)
        gradient = np.einsum("cpkq,ckq->cp", log_gradients, expected_counts[active_indices])
        steps = np.linalg.solve(information + 1e-9 * np.eye(log_gradients.shape[1]), gradient[..., None])[
            ..., 0
        ]
        step_sizes = np.abs(steps).max(axis=1, keepdims=True)
        parameters[active_indices, free_columns] += steps / np.maximum(step_sizes, 1)
        active_indices = active_indices[step_sizes[:, 0] > _TOLERANCE]
        if not len(active_indices):
            break
    return parameters
