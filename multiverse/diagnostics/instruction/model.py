"""The two-group generalised partial credit model behind BDIFF (Muraki, 1999).

Each group has a normal ability distribution of its own. An item has one slope a. An anchor also has the same
steps in both groups, while step k of a split item has log odds higher by delta_k for the taught, so that
BDIFF_k = b_k(untaught) - b_k(taught) = delta_k / a, on the scale where the taught have mean 0 and SD 1.
"""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray, concatenate_ranges
from multiverse.diagnostics.instruction.variance_design import VarianceDesign
from multiverse.irt.estimation.em import TOLERANCE, Fit, fit_model
from multiverse.irt.estimation.information import Linearization
from multiverse.irt.irf.response_functions import ItemResponseFunction, PartialCredit, Shape
from multiverse.irt.model import (
    Model,
    Problem,
    index_parameters_by_scale,
    is_group_at_bound,
    is_slope_at_bound,
)
from multiverse.irt.patterns import ScoredResponses, compress_responses

UNTAUGHT, TAUGHT = 0, 1


@dataclass(frozen=True)
class SplitPartialCredit(ItemResponseFunction):
    """A partial credit item whose last parameters are the delta_k, with normal priors of SD `prior_sd`.

    The categories are the scores of the untaught, followed by those of the taught.
    """

    prior_sd: float = np.inf

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(Shape(f"shift_{step + 1}", sd=self.prior_sd) for step in range(self.max_score))

    @property
    def condition_count(self) -> int:
        return 2

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        by_group = PartialCredit(self.max_score).compute_probabilities(
            self._compute_group_parameters(parameters), nodes
        )
        return by_group.reshape(*parameters.shape[:-1], self.category_count, -1)

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        # A partial credit item has as many parameters as categories.
        batch_shape, base_size = parameters.shape[:-1], 1 + self.max_score
        base_gradients = PartialCredit(self.max_score).compute_log_gradients(
            self._compute_group_parameters(parameters),
            nodes,
            probabilities.reshape(*batch_shape, 2, base_size, -1),
        )
        gradients = np.zeros((*batch_shape, self.parameter_count, 2, base_size, len(nodes)))
        gradients[..., :base_size, :, :, :] = base_gradients.swapaxes(-4, -3)
        # A step's shift raises the intercepts of its category and of all higher ones.
        shift_gradients = base_gradients[..., TAUGHT, :0:-1, :, :].cumsum(axis=-3)
        gradients[..., : base_size - 1 : -1, TAUGHT, :, :] = shift_gradients
        return gradients.reshape(*batch_shape, self.parameter_count, self.category_count, -1)

    def _compute_group_parameters(self, parameters: FloatArray) -> FloatArray:
        """Return the partial credit parameters as [..., group, parameter]."""
        base_size = 1 + self.max_score
        by_group = np.repeat(parameters[..., None, :base_size], 2, axis=-2)
        by_group[..., TAUGHT, 1:] += parameters[..., base_size : self.parameter_count].cumsum(axis=-1)
        return by_group


@dataclass(frozen=True)
class BdiffEstimates:
    """Estimates whose row r is step `steps[r]`, counted from 1, of the split item `items[r]`.

    `bdiff`, `slopes` and `untaught_difficulties` are [sample, row], and `covariance` is that of `bdiff`.
    `untaught_mean` and `untaught_sd` are [sample]. `is_valid[sample]` means that the fit converged with both
    ability distributions inside their bounds. `is_slope_at_bound` is [sample, row].
    """

    items: IntArray
    steps: IntArray
    bdiff: FloatArray
    covariance: FloatArray
    slopes: FloatArray
    untaught_difficulties: FloatArray
    untaught_mean: FloatArray
    untaught_sd: FloatArray
    is_valid: BoolArray
    is_slope_at_bound: BoolArray

    @property
    def standard_errors(self) -> FloatArray:
        return np.sqrt(np.einsum("srr->sr", self.covariance))


def estimate_bdiff(
    scored: ScoredResponses,
    is_taught: BoolArray,
    is_split: BoolArray,
    design: VarianceDesign,
    *,
    samples: IntArray | None = None,
    prior_sd: float = np.inf,
    tolerance: float = TOLERANCE,
) -> BdiffEstimates:
    """Estimate BDIFF of the items in `is_split`, with the other items as anchors.

    Every category of a split item must occur in both groups. `samples[student]` indexes independent data
    sets, which are fitted in one batch.
    """
    samples = np.zeros(len(is_taught), int) if samples is None else samples
    model_fit = fit_model(
        _build_problem(scored, is_taught, is_split, design, samples, prior_sd), tolerance=tolerance
    )
    sample_count, step_counts = len(model_fit.is_converged), scored.max_scores[is_split]
    items = np.repeat(np.flatnonzero(is_split), step_counts)
    steps = concatenate_ranges(np.ones_like(step_counts), step_counts)
    shift_indices, rows = scored.max_scores[items] + steps, np.arange(len(items))
    item_parameters = model_fit.parameters.items.reshape(sample_count, len(is_split), -1)
    group_parameters = model_fit.parameters.groups.reshape(sample_count, 2, -1)
    means, sds = group_parameters[..., 0], np.exp(group_parameters[..., 1])
    taught_mean, taught_sd = means[:, TAUGHT, None], sds[:, TAUGHT, None]
    slopes = item_parameters[:, items, 0]
    bdiff = item_parameters[:, items, shift_indices] / (slopes * taught_sd)
    previous_intercepts = np.where(steps > 1, item_parameters[:, items, steps - 1], 0)
    difficulties = (previous_intercepts - item_parameters[:, items, steps]) / slopes

    item_jacobian = np.zeros((len(rows), *item_parameters.shape))
    item_jacobian[rows, :, items, shift_indices] = (1 / (slopes * taught_sd)).T
    item_jacobian[rows, :, items, 0] = (-bdiff / slopes).T
    group_jacobian = np.zeros((len(rows), *group_parameters.shape))
    group_jacobian[:, :, TAUGHT, 1] = -bdiff.T
    jacobian = np.c_[item_jacobian.reshape(len(rows), -1), group_jacobian.reshape(len(rows), -1)]
    is_at_bound = is_group_at_bound(model_fit.parameters.groups).reshape(sample_count, -1)
    return BdiffEstimates(
        items=items,
        steps=steps,
        bdiff=bdiff,
        covariance=_compute_covariance(model_fit, jacobian, design),
        slopes=slopes * taught_sd,
        untaught_difficulties=(difficulties - taught_mean) / taught_sd,
        untaught_mean=(means[:, UNTAUGHT] - taught_mean[:, 0]) / taught_sd[:, 0],
        untaught_sd=sds[:, UNTAUGHT] / taught_sd[:, 0],
        is_valid=model_fit.is_converged & ~is_at_bound.any(axis=1),
        is_slope_at_bound=is_slope_at_bound(item_parameters)[:, items],
    )


def _build_problem(
    scored: ScoredResponses,
    is_taught: BoolArray,
    is_split: BoolArray,
    design: VarianceDesign,
    samples: IntArray,
    prior_sd: float,
) -> Problem:
    irfs = tuple(
        SplitPartialCredit(max_score, prior_sd=prior_sd) if is_split[item] else PartialCredit(max_score)
        for item, max_score in enumerate(scored.max_scores.tolist())
    )
    codes = scored.codes.copy()
    for item in np.flatnonzero(is_split):
        score_count = int(scored.max_scores[item]) + 1
        # For each group, the new codes of no response, of each score, and of fractional credit.
        code_map = np.array(
            [
                np.r_[0, group * score_count + 1 + np.arange(score_count), 2 * score_count + 1 + group]
                for group in range(2)
            ]
        )
        codes[item] = code_map[is_taught.view(np.uint8), codes[item]]
    category_counts = np.array([irf.category_count for irf in irfs])
    patterns = compress_responses(
        replace(scored, codes=codes, categories=category_counts, condition_count=2),
        2 * samples + is_taught,
        has_group_parameters=True,
    )
    weights = patterns.sum_row_weights(design.reweighting.weights)
    scales = np.arange(patterns.group_count) // 2
    parameter_sets = scales[:, None] * len(irfs) + np.arange(len(irfs))
    model = Model(irfs, parameter_sets, scales, scales, np.ones(len(irfs), bool))
    return Problem(model, patterns, weights, patterns.compute_code_totals(weights))


def _compute_covariance(model_fit: Fit, jacobian: FloatArray, design: VarianceDesign) -> FloatArray:
    """Return the delta-method covariance [sample, row, row]. `jacobian[row]` spans all samples."""
    indices = index_parameters_by_scale(model_fit.problem.model)
    sample_jacobians = jacobian[:, indices].swapaxes(0, 1)
    if not design.reweighting.replicate_count:
        return sample_jacobians @ Linearization(model_fit, None).solve_newton_step(jacobian)[
            :, indices
        ].transpose(1, 2, 0)
    replicate_parameters = Linearization(model_fit, design.reweighting).solve_replicates()[0]
    parameter_deviations = replicate_parameters.to_vector() - model_fit.parameters.to_vector()
    deviations = sample_jacobians @ parameter_deviations[:, indices].transpose(1, 2, 0)
    return design.multiplier * deviations @ deviations.swapaxes(1, 2)
