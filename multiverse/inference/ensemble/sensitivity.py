"""Variance-based sensitivity indices of the choices."""

from math import prod

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiverse.arrays import FloatArray, IntArray
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.factors import assign_strata, find_first_cells, index_factor_options
from multiverse.inference.ensemble.summaries import NEGLIGIBLE_ERROR, compute_weighted_moments
from multiverse.inference.ensemble.weights import CellWeights
from multiverse.inference.layout import build_row_table, build_string_array

SAMPLED_GRID_NOTE = "total effects need the whole grid, and only a part of it was run"
MAX_BLOCK_VALUES = 2_000_000
"""The number of values, cells times estimates, that are processed at once."""


def build_sensitivity_table(ensemble: Ensemble, cell_weights: CellWeights) -> pd.DataFrame:
    """Decompose the variance of each estimate over the weighted cells, by factor.

    share = E[Var(estimate | all other factors)] / Var(estimate), the total effect;
    main_effect = Var(E[estimate | the factor]) / Var(estimate), if the factors are independent;
    interaction = share - main_effect.

    A share that the cells do not identify is NaN, and `note` gives the reason. A random sample has too few
    cells that differ in one factor alone, so it gives main effects only.
    """
    cells, factors = ensemble.cells, ensemble.factors
    option_indices = index_factor_options(cells, factors)
    weights = _compute_independent_weights(option_indices, cell_weights)
    universe_weights = np.bincount(cells.universe_indices, weights, len(ensemble.universe_ids))
    spread = compute_weighted_moments(ensemble.estimates, universe_weights)[1]
    has_weight = weights > 0
    option_indices, weights = option_indices[has_weight], weights[has_weight]
    universe_indices = cells.universe_indices[has_weight]

    estimates = ensemble.estimates.reshape(len(ensemble.universe_ids), -1)
    total_variances = np.full((estimates.shape[1], len(factors)), np.nan)
    main_variances = total_variances.copy()
    is_independent = _has_independent_factors(ensemble, option_indices, weights, cell_weights.is_fit_based)
    notes = []
    for index, factor in enumerate(factors):
        strata = assign_strata(np.delete(option_indices, index, axis=1))
        note = _explain_missing_share(ensemble, factor.name, strata, universe_indices)
        if not note:
            total_variances[:, index] = _compute_within_variance(estimates, universe_indices, weights, strata)
        if is_independent and note in ("", SAMPLED_GRID_NOTE) and np.ptp(option_indices[:, index]):
            option_strata = assign_strata(option_indices[:, [index]])
            within_variance = _compute_within_variance(estimates, universe_indices, weights, option_strata)
            between_variance = np.maximum(spread.ravel() ** 2 - within_variance, 0)
            main_variances[:, index] = np.fmin(between_variance, total_variances[:, index])
        notes.append(note)

    # For a constant estimate, the infinite denominator gives every factor the share 0.
    model_variance = np.where(spread > NEGLIGIBLE_ERROR, spread**2, np.inf)[..., None]
    column_shape = (*spread.shape, len(factors))
    share = total_variances.reshape(column_shape) / model_variance
    main_effect = main_variances.reshape(column_shape) / model_variance
    columns = {"share": share, "main_effect": main_effect, "interaction": share - main_effect}
    inner_keys = {
        "choice": build_string_array(factor.name for factor in factors),
        "note": build_string_array(notes),
    }
    table = build_row_table(ensemble.layout, columns, inner_keys)
    return table.assign(note=table.pop("note"))


def _compute_independent_weights(option_indices: IntArray, cell_weights: CellWeights) -> FloatArray:
    """Return cell weights that are products of the options' total weights under the scheme.

    Weights by fit select another model in each comparable set, so that few weighted cells differ in one
    factor alone, and the total effects miss most of the variance. Each base weight is therefore multiplied,
    for each of its options `option_indices[cell, factor]`, by that option's total over its base total.
    """
    if not cell_weights.is_fit_based:
        return cell_weights.values
    weights = cell_weights.base_values.copy()
    for column in option_indices.T:
        base_totals = np.bincount(column, cell_weights.base_values)
        weights *= (np.bincount(column, cell_weights.values) / np.where(base_totals > 0, base_totals, 1))[
            column
        ]
    return weights / (weights.sum() or 1.0)


def _compute_within_variance(
    values: FloatArray, universe_indices: IntArray, weights: FloatArray, strata: IntArray
) -> FloatArray:
    """Compute E[Var(value | stratum)] for each column of `values[universe, column]`, over weighted cells."""
    stratum_weights = np.bincount(strata, weights)
    averaging_matrix = csr_array((weights / stratum_weights[strata], (strata, np.arange(len(strata)))))
    first_universes = universe_indices[find_first_cells(strata)]
    block_width = max(1, MAX_BLOCK_VALUES // len(strata))
    block_variances = []
    for start in range(0, values.shape[1], block_width):
        block = values[:, start : start + block_width]
        # Centering on the stratum's first cell gives exactly 0 for a choice without effect.
        offsets = block[universe_indices] - block[first_universes]
        block_variances.append(weights @ offsets**2 - stratum_weights @ (averaging_matrix @ offsets) ** 2)
    return np.maximum(np.concatenate(block_variances), 0)


def _has_independent_factors(
    ensemble: Ensemble, option_indices: IntArray, weights: FloatArray, is_fit_based: bool
) -> bool:
    """Return whether the factors are independent under `weights`; if not, main effects are confounded.

    They are if each cell's weight is the product of its options' marginal weights, as in a complete grid,
    and asymptotically in a random sample from such a grid.
    """
    cells = ensemble.cells
    if not len(weights):
        return False
    if cells.sampling_frame_size is not None:
        return (
            cells.sampling_frame_size == prod(map(len, cells.grid_options.values()))
            and bool(ensemble.is_finished[cells.universe_indices].all())
            and cells.expansion_factors is not None
            and not is_fit_based
        )
    marginal_weights = [np.bincount(column, weights)[column] for column in option_indices.T]
    return bool(np.allclose(np.prod(marginal_weights, axis=0), weights, rtol=1e-9, atol=1e-15))


def _explain_missing_share(
    ensemble: Ensemble, choice: str, strata: IntArray, universe_indices: IntArray
) -> str:
    """Return why `choice` has no total effect, or the empty string if it has one."""
    untested_options = [entry for entry in ensemble.untested if entry.choice == choice]
    for entry in untested_options:
        if entry.option is None:
            return f"untested: {entry.reason}"
    options = ensemble.cells.grid_options.get(choice, ())  # Empty for tied choices.
    if len(options) == 1:
        if any(entry.option != options[0].label for entry in untested_options):
            return f"untested: on these data every option is identical to {options[0].label}"
        return "untested: it has only one option"
    if ensemble.cells.sampling_frame_size is not None:
        return SAMPLED_GRID_NOTE
    if np.array_equal(universe_indices, universe_indices[find_first_cells(strata)]):
        return "untested: no two finished universes with weight differ in this choice alone"
    return ""
