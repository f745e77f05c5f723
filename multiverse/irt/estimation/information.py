"""The observed information at a fit, and the first-order response of the fit to new student weights.

By Louis's identity, the observed information is the complete-data information minus the posterior covariance
of the complete-data gradients. Country-specific parameters are eliminated country by country (Schur
complements), which leaves a small dense system in the shared parameters.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.estimation.em import Fit
from multiverse.irt.estimation.missing_information import GroupDerivatives, RowAccumulator
from multiverse.irt.irf.item_batches import build_batch
from multiverse.irt.model import Parameters, Problem, is_group_at_bound, is_slope_at_bound
from multiverse.irt.replicate_weights import ReplicateWeighting
from multiverse.irt.unlinked_items import replace_linked_items

_DIFFERENCE_STEP = 1e-5
_PENALTY_WEIGHT = 1e4


@dataclass(frozen=True)
class _CountryBlock:
    """A country's `specific` parameters: their inverse information, and their `coupling` to `shared` ones."""

    specific: IntArray
    shared: IntArray
    inverse: FloatArray
    coupling: FloatArray


def can_linearize(problem: Problem) -> bool:
    """Return whether every latent variable is on the nodes, so that a row's posterior is all the missing
    data.
    """
    return not problem.patterns.has_testlets and problem.patterns.auxiliary is None


class Linearization:
    """The derivatives at a fit, from one pass over its rows. Vectors are laid out as `Parameters.vector`."""

    def __init__(self, fit: Fit, reweighting: ReplicateWeighting | None) -> None:
        model, is_free = fit.problem.model, _find_free_parameters(fit)
        self._fit = fit
        self._is_free_under_fixed_items = is_free & model.has_fixed_items
        self._gradients = np.zeros((reweighting.replicate_count if reweighting else 0, len(is_free)))
        self._groups: dict[int, GroupDerivatives] = {}
        self._country_blocks: list[_CountryBlock] = []

        is_specific = is_free & _find_country_specific_parameters(fit)
        self._shared = np.flatnonzero(is_free & ~is_specific)
        complete_information = _compute_complete_information(fit)
        self.metric = is_free * np.sqrt(
            np.maximum(complete_information.diagonal(), 0) / _sum_observation_weights(fit)
        )
        complete_information = complete_information + _build_tie_penalty(fit)
        shared_information = complete_information[self._shared][:, self._shared].toarray()
        accumulator = RowAccumulator(fit, reweighting)
        for country in np.unique(model.countries):
            groups = {
                group: accumulator.compute_derivatives(group)
                for group in np.flatnonzero(model.countries == country).tolist()
            }
            columns = np.unique(np.concatenate([group.columns for group in groups.values()]))
            missing = np.zeros((len(columns), len(columns)))
            for group_index, group in groups.items():
                positions = np.searchsorted(columns, group.columns)
                missing[np.ix_(positions, positions)] += group.missing_information
                self._gradients[:, group.columns] += group.gradients
                # Only the rows of the parameters that respond to changes in fixed items are needed again.
                self._groups[group_index] = GroupDerivatives(
                    group.columns,
                    group.missing_information[self._is_free_under_fixed_items[group.columns]],
                    group.posterior_jacobian,
                    np.empty(0),
                    group.posterior_changes,
                )
            self._eliminate_country(
                shared_information,
                complete_information,
                columns,
                missing,
                is_specific[columns],
                (is_free & ~is_specific)[columns],
            )
        self._inverse = _invert_information(
            shared_information + _build_identification_penalty(fit, self._shared, shared_information)
        )

    def solve_newton_step(self, gradients: FloatArray) -> FloatArray:
        """Return the Newton step [..., parameter] for `gradients`, subject to the identification
        constraints.
        """
        reduced = gradients[..., self._shared]
        for block in self._country_blocks:
            reduced[..., block.shared] -= gradients[..., block.specific] @ block.coupling
        steps = np.zeros_like(gradients)
        steps[..., self._shared] = shared_steps = reduced @ self._inverse
        for block in self._country_blocks:
            steps[..., block.specific] = (
                gradients[..., block.specific] @ block.inverse
                - shared_steps[..., block.shared] @ block.coupling.T
            )
        return steps

    def compute_trace_terms(self) -> FloatArray:
        """Return the terms [replicate, parameter] of g' I^-1 g, for each replicate's gradient g."""
        return self._gradients * self.solve_newton_step(self._gradients)

    def predict_posterior_changes(self, steps: FloatArray) -> FloatArray:
        """Return the first-order change [..., group, node] in the posterior sums for the parameter
        `steps`.
        """
        groups = (self._groups[index] for index in range(len(self._groups)))
        return np.stack([steps[..., group.columns] @ group.posterior_jacobian for group in groups], axis=-2)

    def solve_replicates(self, fixed_items: FloatArray | None = None) -> tuple[Parameters, FloatArray]:
        """Return the parameters and summed posteriors under each replicate, by one Newton step.

        Where the model fixes the items, `fixed_items[replicate, set, parameter]` are their values.
        """
        parameters, gradients = self._fit.parameters, self._gradients.copy()
        steps = np.zeros_like(gradients)
        if fixed_items is not None:
            items = replace_linked_items(self._fit.problem.model, parameters.items, fixed_items)
            steps[:, : parameters.items.size] = (items - parameters.items).reshape(len(steps), -1)
            for group in self._groups.values():
                free_columns = group.columns[self._is_free_under_fixed_items[group.columns]]
                gradients[:, free_columns] += steps[:, group.columns] @ group.missing_information.T
        steps += self.solve_newton_step(gradients)
        reweighting_effects = np.stack(
            [self._groups[index].posterior_changes for index in range(len(self._groups))], axis=1
        )
        posterior_sums = (
            self._fit.expectation.posterior_sums + reweighting_effects + self.predict_posterior_changes(steps)
        )
        return parameters.unpack_vector(parameters.to_vector() + steps), posterior_sums

    def _eliminate_country(
        self,
        shared_information: FloatArray,
        complete_information: sparse.csr_array,
        columns: IntArray,
        missing: FloatArray,
        is_specific: BoolArray,
        is_shared: BoolArray,
    ) -> None:
        """Add a country's Schur complement to `shared_information`, in place."""
        positions = np.searchsorted(self._shared, columns[is_shared])
        shared_information[np.ix_(positions, positions)] -= missing[np.ix_(is_shared, is_shared)]
        if is_specific.any():
            inverse = _invert_information(
                complete_information[columns[is_specific]][:, columns[is_specific]].toarray()
                - missing[np.ix_(is_specific, is_specific)]
            )
            cross = (
                complete_information[columns[is_specific]][:, columns[is_shared]].toarray()
                - missing[np.ix_(is_specific, is_shared)]
            )
            block = _CountryBlock(columns[is_specific], positions, inverse, inverse @ cross)
            self._country_blocks.append(block)
            shared_information[np.ix_(positions, positions)] -= cross.T @ block.coupling


def _compute_complete_information(fit: Fit) -> sparse.csr_array:
    """Return minus the Hessian of the expected complete log-likelihood, by differences of its analytic
    gradient.
    """
    items, groups, nodes = fit.parameters.items, fit.parameters.groups, fit.nodes
    population = fit.problem.model.population
    item_blocks, group_blocks = (np.zeros((*values.shape, values.shape[1])) for values in (items, groups))
    for sign in (-1, 1):
        for batch, counts in zip(fit.expectation.batches, fit.expectation.counts, strict=True):
            size = batch.irf.parameter_count
            for parameter, perturbation in enumerate(sign * _DIFFERENCE_STEP * np.eye(size)):
                perturbed = build_batch(
                    batch.irf, batch.parameter_sets, batch.parameters + perturbation, nodes
                )
                item_blocks[batch.parameter_sets, parameter, :size] -= sign * perturbed.compute_gradient(
                    counts
                )
        for parameter, perturbation in enumerate(
            sign * _DIFFERENCE_STEP * np.eye(population.parameter_count)
        ):
            group_gradient = (
                population.compute_log_gradients(groups + perturbation, nodes)
                @ fit.expectation.joint_posterior_sums[..., None]
            )
            group_blocks[:, parameter] -= sign * (
                group_gradient[..., 0] + population.compute_prior_gradient(groups + perturbation)
            )
    diagonals = [
        sparse.bsr_array(
            (blocks / (2 * _DIFFERENCE_STEP), np.arange(len(blocks)), np.arange(len(blocks) + 1))
        )
        for blocks in (item_blocks, group_blocks)
    ]
    return sparse.csr_array(sparse.block_diag(diagonals))


def _find_free_parameters(fit: Fit) -> BoolArray:
    is_free = fit.problem.is_estimated.copy()
    is_free[:, 0] &= ~is_slope_at_bound(fit.parameters.items)
    return np.r_[is_free.ravel(), ~is_group_at_bound(fit.parameters.groups).ravel()]


def _find_country_specific_parameters(fit: Fit) -> BoolArray:
    model, is_administered = fit.problem.model, fit.problem.is_administered
    is_used = np.zeros((len(model.set_items), model.countries.max() + 1), bool)
    is_used[model.parameter_sets[is_administered], model.countries[np.nonzero(is_administered)[0]]] = True
    is_specific = np.repeat(is_used.sum(axis=1, keepdims=True) == 1, model.max_parameter_count, axis=1)
    sets, ties = fit.problem.tied_sets
    for members in (sets[ties == tie] for tie in np.unique(ties)):
        is_specific[members, model.set_parameter_counts[members] - 1] = (
            is_used[members].any(axis=0).sum() == 1
        )
    return np.r_[is_specific.ravel(), np.zeros(fit.parameters.groups.size, bool)]


def _sum_observation_weights(fit: Fit) -> FloatArray:
    """Return the total weight of the responses, or students, that inform each parameter."""
    items = np.repeat(fit.problem.score_totals.sum(axis=1), fit.problem.model.max_parameter_count)
    return np.maximum(
        np.r_[items, np.repeat(fit.expectation.posterior_sums.sum(axis=1), fit.parameters.groups.shape[1])],
        1e-300,
    )


def _build_identification_penalty(fit: Fit, shared: IntArray, information: FloatArray) -> FloatArray:
    """Return a quadratic penalty on changes in a scale's mixture mean and variance, which are
    unidentified.
    """
    model, (means, log_sds) = fit.problem.model, fit.parameters.groups.T[:2]
    if model.has_fixed_items:
        return np.zeros_like(information)
    axes = np.eye(model.population.parameter_count)
    derivatives = [axes[[column] * len(means)] for column in (0, *model.population.centered_columns)]
    if not model.has_fixed_slopes:
        derivatives.append(np.c_[means, np.exp(2 * log_sds)] @ axes[:2])
    rows = np.concatenate([model.mixture_weights.T[:, :, None] * derivative for derivative in derivatives])
    rows = np.pad(rows.reshape(len(rows), -1), ((0, 0), (fit.parameters.items.size, 0)))[:, shared]
    return _PENALTY_WEIGHT * fit.expectation.posterior_sums.sum() * rows.T @ rows


def _build_tie_penalty(fit: Fit) -> sparse.csr_array:
    """Return a quadratic penalty on differences between tied parameters."""
    model, (sets, ties), size = fit.problem.model, fit.problem.tied_sets, len(fit.parameters.to_vector())
    order = np.argsort(ties)
    columns, is_same_tie = (
        (sets * model.max_parameter_count + model.set_parameter_counts[sets] - 1)[order],
        np.diff(ties[order]) == 0,
    )
    identity = sparse.eye_array(size, format="csr")
    differences = identity[columns[1:][is_same_tie]] - identity[columns[:-1][is_same_tie]]
    return sparse.csr_array(
        _PENALTY_WEIGHT * fit.expectation.posterior_sums.sum() * differences.T @ differences
    )


def _invert_information(information: FloatArray) -> FloatArray:
    """Invert `information`, dropping undetermined directions, such as that of a parameter nearing a bound."""
    try:
        return linalg.cho_solve(linalg.cho_factor(information), np.eye(len(information)))
    except linalg.LinAlgError:
        scale = np.maximum(np.abs(information.diagonal()), 1e-12) ** -0.5
        values, vectors = np.linalg.eigh(information * scale * scale[:, None])
        vectors, values = vectors[:, values > 1e-10] * scale[:, None], values[values > 1e-10]
        return vectors / values @ vectors.T
