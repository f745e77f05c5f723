"""Universe weights: by option, as declared, by information criteria and by stacking."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
lazy from scipy.optimize import minimize

from multiverse.arrays import BoolArray, FloatArray
from multiverse.errors import ResultsError, suggest_name
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.information_criteria import (
    compute_design_adjusted_criteria,
    compute_gilula_haberman_penalty,
)
from multiverse.inference.layout import build_string_array
from multiverse.inference.universe_result import HeldOutLikelihoods, UniverseLikelihood
from multiverse.spec.grid.universes import GridCells, GridOption, compute_weight_factors

DeclaredWeights = Mapping[str, Mapping[str, float]]
FIT_BASED_SCHEMES = ("aic", "bic", "stacking")
SCHEMES = ("equal", "declared", *FIT_BASED_SCHEMES)

_MIN_MIXTURE_WEIGHT = 1e-12
"""A positive lower bound, so that no student's mixture likelihood can vanish during the search."""


@dataclass(frozen=True)
class CellWeights:
    """Weights `values[cell]` that sum to 1. Unless `is_fit_based`, they are products of option shares.

    `base_values[cell]` are the weights by option from which they derive, and also sum to 1.
    """

    values: FloatArray
    base_values: FloatArray
    is_fit_based: bool


def build_fit_table(likelihoods: Sequence[UniverseLikelihood | None]) -> pd.DataFrame:
    """Build each universe's fit statistics, missing if it failed.

    Comparable sets are numbered from 1, in order of first occurrence.
    """
    values = np.full((len(likelihoods), 4), np.nan)
    for index, fit in enumerate(likelihoods):
        if fit is not None:
            values[index] = fit.log_likelihood, fit.parameter_count, fit.student_count, fit.response_count
    log_likelihoods, parameter_counts, student_counts, response_counts = np.ascontiguousarray(values.T)
    effective_counts = _choose_effective_parameter_counts(likelihoods)
    criteria = compute_design_adjusted_criteria(
        -2 * log_likelihoods, parameter_counts, effective_counts, student_counts
    )
    observation_hashes = build_string_array(
        None if fit is None else fit.observations_hash for fit in likelihoods
    )
    set_numbers = pd.factorize(observation_hashes)[0] + 1
    return pd.DataFrame(
        {
            "comparable_set": pd.arrays.IntegerArray(set_numbers, mask=set_numbers == 0),
            "model": build_string_array(None if fit is None else fit.model_id for fit in likelihoods),
            "log_likelihood": log_likelihoods,
            "parameters": pd.array(parameter_counts, dtype="Int64"),
            "effective_parameters": effective_counts,
            "aic": criteria.aic,
            "bic": criteria.bic,
            "gilula_haberman": compute_gilula_haberman_penalty(criteria.aic, response_counts),
        }
    )


def _choose_effective_parameter_counts(likelihoods: Sequence[UniverseLikelihood | None]) -> FloatArray:
    """Return each universe's effective number of parameters, NaN if it failed.

    Only the replicates reflect clustering, so a model without their trace would be favored over one with it.
    A comparable set therefore uses that trace only if all its universes have it.
    """
    kish_sets = {fit.observations_hash for fit in likelihoods if fit and fit.replicate_trace is None}
    counts = np.full(len(likelihoods), np.nan)
    for index, fit in enumerate(likelihoods):
        if fit is not None:
            trace = fit.kish_trace if fit.observations_hash in kish_sets else fit.replicate_trace
            counts[index] = fit.parameter_count if trace is None else trace
    return counts


def compute_option_weights(
    cells: GridCells, is_finished: BoolArray, declared: DeclaredWeights | None = None
) -> FloatArray:
    """Sum each universe's cell weights, normalized over the finished universes; all 0 if none has weight."""
    cell_weights = cells.compute_weights(declared)
    weights = np.bincount(cells.universe_indices, cell_weights, len(is_finished)) * is_finished
    return weights / (weights.sum() or 1.0)


def distribute_over_cells(
    ensemble: Ensemble, weights: FloatArray, scheme: str, declared: DeclaredWeights | None
) -> CellWeights:
    """Distribute universe `weights` over their cells, in proportion to the cells' weights by option."""
    cells = ensemble.cells
    base_weights = cells.compute_weights(declared) * ensemble.is_finished[cells.universe_indices]
    universe_totals = np.bincount(cells.universe_indices, base_weights, len(weights))[cells.universe_indices]
    shares = np.divide(
        base_weights, universe_totals, out=np.zeros_like(base_weights), where=universe_totals > 0
    )
    return CellWeights(
        weights[cells.universe_indices] * shares,
        base_weights / (base_weights.sum() or 1.0),
        is_fit_based=scheme in FIT_BASED_SCHEMES,
    )


def compute_criterion_weights(base_weights: FloatArray, fits: pd.DataFrame, criterion: str) -> FloatArray:
    """Compute base_weights * exp(-criterion / 2), rescaled so that each comparable set keeps its total."""
    weights = np.zeros_like(base_weights)
    for _, set_fits in fits[base_weights > 0].groupby("comparable_set"):
        criterion_values, prior = set_fits[criterion].to_numpy(), base_weights[set_fits.index]
        posterior = prior * np.exp((criterion_values.min() - criterion_values) / 2)
        weights[set_fits.index] = prior.sum() * posterior / posterior.sum()
    return weights


def compute_stacking_weights(
    base_weights: FloatArray,
    fits: pd.DataFrame,
    held_out_loaders: Mapping[str, Callable[[], HeldOutLikelihoods]],
) -> FloatArray:
    """Divide each comparable set's base weight among its models by their optimal held-out mixture.

    A model's universes share its weight in proportion to `base_weights`. A model without held-out
    likelihoods keeps its base weight.
    """
    weights = base_weights.copy()
    is_stacked = (base_weights > 0) & fits["model"].isin(list(held_out_loaders))
    for _, set_fits in fits[is_stacked].groupby("comparable_set"):
        model_indices, model_ids = pd.factorize(set_fits["model"])
        prior = base_weights[set_fits.index]
        mixture = fit_mixture_weights([held_out_loaders[model_id] for model_id in model_ids])
        model_totals = np.bincount(model_indices, prior)[model_indices]
        weights[set_fits.index] = prior.sum() * mixture[model_indices] * prior / model_totals
    return weights


def fit_mixture_weights(held_out_loaders: Sequence[Callable[[], HeldOutLikelihoods]]) -> FloatArray:
    """Return the weights x that maximize sum_i w_i log sum_m x_m L_im, over students i and models m.

    With w summing to 1, subtracting sum(x) gives the same optimum under the bounds x >= 0 alone.
    """
    model_count = len(held_out_loaders)
    first_held_out = held_out_loaders[0]()
    has_weight = first_held_out.weights > 0
    student_weights = first_held_out.weights[has_weight] / first_held_out.weights.sum()
    likelihoods = np.empty((model_count, len(student_weights)))
    for row, load_held_out in zip(likelihoods, held_out_loaders, strict=True):
        row[:] = load_held_out().log_likelihoods[has_weight]
    likelihoods -= likelihoods.max(axis=0)
    np.exp(likelihoods, out=likelihoods)

    def compute_loss_and_gradient(mixture: FloatArray) -> tuple[float, FloatArray]:
        mixture_likelihoods = mixture @ likelihoods
        loss = float(mixture.sum() - student_weights @ np.log(mixture_likelihoods))
        return loss, 1 - likelihoods @ (student_weights / mixture_likelihoods)

    mixture = minimize(
        compute_loss_and_gradient,
        np.full(model_count, 1 / model_count),
        jac=True,
        bounds=[(_MIN_MIXTURE_WEIGHT, None)] * model_count,
        options={"ftol": 1e-15, "gtol": 1e-10, "maxiter": 2000},
    ).x
    mixture[mixture <= _MIN_MIXTURE_WEIGHT] = 0
    return mixture / mixture.sum()


def compute_effective_universe_count(weights: FloatArray) -> float:
    """Return 1 / sum(w^2), the number of equally weighted universes with the same concentration."""
    return float(1 / (weights @ weights)) if weights.any() else 0.0


def resolve_declared_weights(cells: GridCells, declared: DeclaredWeights) -> DeclaredWeights:
    """Resolve weights keyed by option name or label, as in a spec, to weight factors by label.

    A label takes precedence over its option's name. Raises `ResultsError` with all invalid entries.
    """
    problems, factors_by_choice = [], {}
    for choice, weights in declared.items():
        if choice not in cells.grid_options:
            hint = suggest_name(str(choice), cells.grid_options)
            problems.append(f"The spec lists no choice '{choice}'. {hint}")
            continue
        if not isinstance(weights, Mapping):
            problems.append(f"The weights of '{choice}' must map its options to numbers.")
            continue
        options = cells.grid_options[choice]
        indices_by_key = _index_options_by_key(options)
        factors = {option.label: 1.0 for option in options}
        # Broader keys come first, so that narrower ones override them.
        for key in sorted(weights, key=lambda key: -len(indices_by_key.get(key, ()))):
            weight = weights[key]
            if key not in indices_by_key:
                hint = suggest_name(str(key), sorted(indices_by_key))
                problems.append(f"'{choice}' has no option '{key}'. {hint}")
            if isinstance(weight, Real) and 0 <= float(weight) < np.inf:
                factors |= compute_weight_factors(options, indices_by_key.get(key, ()), float(weight))
            else:
                problems.append(f"The weight of '{choice}: {key}' must be a number, 0 or more: {weight!r}.")
        if not any(factors.values()):
            problems.append(f"Every option of '{choice}' has weight 0. Give at least one a positive weight.")
        factors_by_choice[choice] = factors
    if problems:
        raise ResultsError(*problems)
    return factors_by_choice


def _index_options_by_key(options: Sequence[GridOption]) -> dict[str, list[int]]:
    """Map each key to the options it selects: as the name in the spec, else the option name, else a label."""
    indices_by_key: dict[str, list[int]] = {}
    for keys in (
        [option.label for option in options],
        [option.label.split("(")[0] for option in options],
        [option.name for option in options],
    ):
        indices_by_key |= {key: [index for index, other in enumerate(keys) if other == key] for key in keys}
    return indices_by_key
