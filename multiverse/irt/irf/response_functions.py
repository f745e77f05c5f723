"""Item response functions, with their analytic derivatives.

An item's parameters are a vector: its slope a, one intercept c_k for each score k above 0, and then any that
its IRF adds. Step k has difficulty (c_(k-1) - c_k) / a, with c_0 = 0. Arrays of parameters may be padded on
the right, so that items of different IRFs fit in one array, and may have leading axes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray

GUESSING_PRIOR_MEAN = -1.4  # on the logit scale: a lower asymptote of 0.2
GUESSING_PRIOR_SD = 1.0
CEILING_PRIOR_MEAN = 3.0  # on the logit scale: an upper asymptote of 0.95
CEILING_PRIOR_SD = 1.0
# The prior of a slope on the standardized scale is uniform for |a| up to the limit, and has normal tails.
SLOPE_PRIOR_LIMIT = 3.0
SLOPE_PRIOR_TAIL_SD = 0.5
DIFFERENCE_STEP = 1e-4  # large enough that a numerical derivative can be differenced once more
_NORMAL_NODES, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


@dataclass(frozen=True)
class Shape:
    """An item parameter beyond slope and difficulty, with the mean and SD of its normal prior.

    Estimation starts from the mean. An infinite SD is no prior, as it must be if rescaling moves the value.
    """

    name: str
    mean: float = 0.0
    sd: float = 1.0


@dataclass(frozen=True)
class ItemResponseFunction(ABC):
    """The response function of items that are scored from 0 to `max_score`."""

    max_score: int
    has_fixed_slope: bool = False

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """The parameters that follow the intercepts."""
        return ()

    @property
    def has_slope_prior(self) -> bool:
        """Whether the slope has the prior of `SLOPE_PRIOR_LIMIT`, in addition to those of `get_prior`.

        Asymptotes absorb the responses that contradict a step function, so the likelihood of an item that
        has one can increase without limit in the slope.
        """
        return False

    @property
    def parameter_count(self) -> int:
        """The number of parameters, a fixed slope included."""
        return 1 + self.max_score + len(self.shapes)

    @property
    def condition_count(self) -> int:
        """The number of conditions, such as booklet positions, that have separate curves."""
        return 1

    @property
    def category_count(self) -> int:
        """The number of curves: each score under each condition."""
        return self.condition_count * (self.max_score + 1)

    def build_score_matrix(self) -> FloatArray:
        """Return [category, score], with 1 where the category counts as that score."""
        return np.tile(np.eye(self.max_score + 1), (self.condition_count, 1))

    def predict_counts(self, counts: FloatArray, probabilities: FloatArray) -> FloatArray:
        """Return the counts that `probabilities` predict, given the totals of `counts[set,
        category, node]`.
        """
        shape = (len(counts), self.condition_count, self.max_score + 1, -1)
        node_totals = counts.reshape(shape).sum(axis=2, keepdims=True)
        return (probabilities.reshape(shape) * node_totals).reshape(counts.shape)

    @property
    def has_default_rescaling(self) -> bool:
        """Whether a change of scale moves slope and difficulties in the usual way, and nothing else."""
        return type(self).rescale_parameters is ItemResponseFunction.rescale_parameters

    @abstractmethod
    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        """Return P(score | ability) as [..., score, node], from parameters [..., size]."""

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        """Return the derivatives of log P(score | ability), as [..., parameter, score, node].

        The default uses central differences; subclasses override it with analytic derivatives.
        """
        perturbations = DIFFERENCE_STEP * np.eye(self.parameter_count)
        upper, lower = (
            self.compute_probabilities(parameters[..., None, :] + sign * perturbations, nodes)
            for sign in (1, -1)
        )
        return np.log(np.maximum(upper, 1e-300) / np.maximum(lower, 1e-300)) / (2 * DIFFERENCE_STEP)

    def rescale_parameters(self, parameters: FloatArray, shift: FloatArray, scale: FloatArray) -> FloatArray:
        """Return the parameters [..., size] of the same curves in t, where ability is `scale` * t +
        `shift`.
        """
        rescaled = parameters.copy()
        multiples = np.arange(1, 1 + self.max_score)
        rescaled[..., 1 : 1 + self.max_score] += (parameters[..., 0] * shift)[..., None] * multiples
        rescaled[..., 0] *= scale
        return rescaled

    def compute_starting_values(self, logits: FloatArray) -> FloatArray:
        """Return starting values [set, size], from the log odds [set, max_score] of each score against 0."""
        parameters = np.tile(self.get_prior()[0], (len(logits), 1))
        parameters[:, 0] = 1 if self.has_fixed_slope else self.max_score**-0.5
        parameters[:, 1 : 1 + self.max_score] = logits
        return parameters

    def get_prior(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and precision of each parameter's normal prior. Precision 0 is a flat prior."""
        means, precisions = np.zeros((2, self.parameter_count))
        for position, shape in enumerate(self.shapes, 1 + self.max_score):
            means[position], precisions[position] = shape.mean, shape.sd**-2
        return means, precisions

    def compute_lower_asymptote(self, parameters: FloatArray) -> FloatArray:
        """Return the lower asymptote, or NaN where the IRF has none."""
        return np.full(parameters.shape[:-1], np.nan)

    def is_nonmonotonic(self, parameters: FloatArray) -> BoolArray:
        """Return whether the curve both rises and falls between abilities -2 and 2."""
        return np.zeros(parameters.shape[:-1], bool)

    def describe_shapes(self, parameters: FloatArray) -> dict[str, FloatArray]:
        """Return the shape parameters by name, as reported in the `items` table."""
        return {
            shape.name: parameters[..., index] for index, shape in enumerate(self.shapes, 1 + self.max_score)
        }


@dataclass(frozen=True)
class PartialCredit(ItemResponseFunction):
    """P(k) is proportional to exp(k a theta + c_k): the generalised partial credit model, and the 2PL."""

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        if self.max_score == 1:
            return _stack_binary_probabilities(_compute_logistic(parameters, nodes))
        intercepts = np.zeros((*parameters.shape[:-1], self.max_score + 1, 1))
        intercepts[..., 1:, 0] = parameters[..., 1 : self.parameter_count]
        logits = parameters[..., 0, None, None] * np.outer(np.arange(self.max_score + 1), nodes) + intercepts
        return apply_softmax(logits)

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        category_count = self.max_score + 1
        gradients = np.empty((*parameters.shape[:-1], self.parameter_count, category_count, len(nodes)))
        np.subtract(
            np.eye(category_count)[1:, :, None], probabilities[..., 1:, None, :], out=gradients[..., 1:, :, :]
        )
        residuals = gradients[..., 1, :, :]
        for score in range(2, category_count):
            residuals = residuals + score * gradients[..., score, :, :]
        np.multiply(residuals, nodes, out=gradients[..., 0, :, :])
        return gradients


@dataclass(frozen=True)
class FixedSlopePartialCredit(PartialCredit):
    """Partial credit with the slope fixed at `slope`."""

    has_fixed_slope: bool = True
    slope: float = 1.0

    def compute_starting_values(self, logits: FloatArray) -> FloatArray:
        parameters = super().compute_starting_values(logits)
        parameters[:, 0] = self.slope
        return parameters


@dataclass(frozen=True)
class QuadraticPartialCredit(PartialCredit):
    """P(k) is proportional to exp(k (a theta + q theta^2) + c_k). The last parameter is q.

    q changes under rescaling, so `prior_sd` refers to the scale of the fit, where ability has SD 1, and is
    not part of the `Shape`. Each EM cycle applies the prior, and then restores that scale.
    """

    prior_sd: float = np.inf

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return (Shape("quadratic", sd=np.inf),)

    def get_prior(self) -> tuple[FloatArray, FloatArray]:
        means, precisions = super().get_prior()
        precisions[-1] = self.prior_sd**-2
        return means, precisions

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        curve = nodes * (parameters[..., :1] + parameters[..., self.parameter_count - 1, None] * nodes)
        logits = np.arange(self.max_score + 1)[:, None] * curve[..., None, :]
        logits[..., 1:, :] += parameters[..., 1 : 1 + self.max_score, None]
        return apply_softmax(logits)

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        linear = PartialCredit(self.max_score).compute_log_gradients(parameters, nodes, probabilities)
        return np.concatenate([linear, linear[..., :1, :, :] * nodes], axis=-3)

    def rescale_parameters(self, parameters: FloatArray, shift: FloatArray, scale: FloatArray) -> FloatArray:
        rescaled, quadratic = (
            super().rescale_parameters(parameters, shift, scale),
            parameters[..., self.parameter_count - 1],
        )
        rescaled[..., 0] += 2 * quadratic * shift * scale
        multiples = np.arange(1, 1 + self.max_score)
        rescaled[..., 1 : 1 + self.max_score] += (quadratic * shift**2)[..., None] * multiples
        rescaled[..., self.parameter_count - 1] *= scale**2
        return rescaled

    def is_nonmonotonic(self, parameters: FloatArray) -> BoolArray:
        return np.abs(parameters[..., 0]) < 4 * np.abs(parameters[..., self.parameter_count - 1])


@dataclass(frozen=True)
class ThreeParameterLogistic(ItemResponseFunction):
    """The 3PL: P(1) = g + (1 - g) / (1 + exp(-a theta - c)). The third parameter is the logit of g."""

    max_score: int = 1

    @property
    def has_slope_prior(self) -> bool:
        return True

    @property
    def parameter_count(self) -> int:
        return 3

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        guessing = self.compute_lower_asymptote(parameters)[..., None]
        return _stack_binary_probabilities(guessing + (1 - guessing) * _compute_logistic(parameters, nodes))

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        guessing = self.compute_lower_asymptote(parameters)[..., None]
        logistic = 1 - probabilities[..., 0, :] / (1 - guessing)
        odds_incorrect = probabilities[..., 0, :] / probabilities[..., 1, :]
        gradients = np.empty((*parameters.shape[:-1], 3, 2, len(nodes)))
        np.negative(logistic, out=gradients[..., 1, 0, :])
        np.multiply(logistic, odds_incorrect, out=gradients[..., 1, 1, :])
        np.multiply(gradients[..., 1, :, :], nodes, out=gradients[..., 0, :, :])
        gradients[..., 2, 0, :] = -guessing
        np.multiply(guessing, odds_incorrect, out=gradients[..., 2, 1, :])
        return gradients

    def get_prior(self) -> tuple[FloatArray, FloatArray]:
        return np.array([0, 0, GUESSING_PRIOR_MEAN]), np.array([0, 0, GUESSING_PRIOR_SD**-2])

    def compute_lower_asymptote(self, parameters: FloatArray) -> FloatArray:
        return _compute_asymptote(parameters[..., 2])


@dataclass(frozen=True)
class FourParameterLogistic(ItemResponseFunction):
    """The 4PL: P(1) = g + (u - g) / (1 + exp(-a theta - c)). It ends with the logits of g and u."""

    max_score: int = 1

    @property
    def has_slope_prior(self) -> bool:
        return True

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return (
            Shape("guessing", GUESSING_PRIOR_MEAN, GUESSING_PRIOR_SD),
            Shape("ceiling", CEILING_PRIOR_MEAN, CEILING_PRIOR_SD),
        )

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        lower, upper = _compute_asymptote(parameters[..., 2:3]), _compute_asymptote(parameters[..., 3:4])
        return _stack_binary_probabilities(lower + (upper - lower) * _compute_logistic(parameters, nodes))

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        lower, upper = _compute_asymptote(parameters[..., 2:3]), _compute_asymptote(parameters[..., 3:4])
        logistic = _compute_logistic(parameters, nodes)
        intercept_derivative = (upper - lower) * logistic * (1 - logistic)
        derivatives = [
            intercept_derivative * nodes,
            intercept_derivative,
            lower * (1 - lower) * (1 - logistic),
            upper * (1 - upper) * logistic,
        ]
        return (
            np.stack(derivatives, axis=-2)[..., None, :]
            * (np.array([[-1], [1]]) / probabilities)[..., None, :, :]
        )

    def compute_lower_asymptote(self, parameters: FloatArray) -> FloatArray:
        return _compute_asymptote(parameters[..., 2])

    def describe_shapes(self, parameters: FloatArray) -> dict[str, FloatArray]:
        return {"slipping": 1 - _compute_asymptote(parameters[..., 3])}


def apply_softmax(logits: FloatArray) -> FloatArray:
    """Overwrite `logits[..., score, node]` with their softmax over the scores, and return the array."""
    logits -= logits.max(axis=-2, keepdims=True)
    odds = np.exp(logits, out=logits)
    odds /= odds.sum(axis=-2, keepdims=True)
    return odds


def _compute_asymptote(logits: FloatArray) -> FloatArray:
    return 1 / (1 + np.exp(-np.clip(logits, -20, 20)))


def _compute_logistic(parameters: FloatArray, nodes: FloatArray) -> FloatArray:
    """Return 1 / (1 + exp(-a theta - c)). NumPy's vectorized `exp` is several times faster than `expit`."""
    odds = parameters[..., :2].reshape(-1, 2) @ -np.stack([nodes, np.ones_like(nodes)])
    np.exp(np.minimum(odds, 700, out=odds), out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds).reshape(*parameters.shape[:-1], len(nodes))


def _stack_binary_probabilities(correct: FloatArray) -> FloatArray:
    return np.stack([1 - correct, correct], axis=-2)


def mask_slopes_and_intercepts(max_scores: IntArray, width: int) -> BoolArray:
    """Return a mask [item, parameter] that excludes shape parameters and padding."""
    return np.arange(width) <= max_scores[:, None]


def cap_slopes(parameters: FloatArray, max_scores: IntArray, ceiling: FloatArray | float) -> FloatArray:
    """Limit absolute slopes to `ceiling`, a scalar or [item], preserving the step difficulties."""
    excess = np.maximum(np.abs(parameters[..., 0]) / ceiling, 1)[..., None]
    return parameters / np.where(mask_slopes_and_intercepts(max_scores, parameters.shape[-1]), excess, 1)


def compute_effective_slopes(parameters: FloatArray, irfs: tuple[ItemResponseFunction, ...]) -> FloatArray:
    """Return the slopes [..., item], replaced by the effective slope for items that have a slope prior.

    That is Cov(P, theta) / (p (1 - p)) for standard normal theta and p = E(P), which approximates the slope
    of a flat 2PL curve. An item that does not discriminate can have any slope under the 3PL, with a
    difficulty beyond all students, but has an effective slope near 0.
    """
    slopes = parameters[..., 0].copy()
    weights = _NORMAL_WEIGHTS / _NORMAL_WEIGHTS.sum()
    for irf, items in group_by_irf(irfs).items():
        if irf.has_slope_prior:
            curves = irf.compute_probabilities(parameters[..., items, : irf.parameter_count], _NORMAL_NODES)
            incorrect, correct = np.moveaxis(curves @ weights, -1, 0)
            covariances = curves[..., 1, :] @ (weights * _NORMAL_NODES)
            slopes[..., items] = covariances / np.maximum(correct * incorrect, 1e-300)
    return slopes


def build_score_multiples(max_scores: IntArray, width: int) -> IntArray:
    """Return [item, parameter], with k at the intercept c_k and 0 elsewhere."""
    return np.arange(width) * mask_slopes_and_intercepts(max_scores, width)


def rescale_items(
    parameters: FloatArray, irfs: tuple[ItemResponseFunction, ...], shift: FloatArray, scale: FloatArray
) -> FloatArray:
    """Return the parameters of the same curves in t, where ability is `scale` * t + `shift`.

    `parameters` is [..., item, parameter]; `shift` and `scale` broadcast against [..., item].
    """
    shape = np.broadcast_shapes(parameters.shape[:-1], np.shape(shift), np.shape(scale))
    rescaled = np.broadcast_to(parameters, (*shape, parameters.shape[-1])).copy()
    shift, scale = np.broadcast_to(shift, shape), np.broadcast_to(scale, shape)
    for irf, items in group_by_irf(irfs).items():
        index = (..., items, slice(irf.parameter_count))
        rescaled[index] = irf.rescale_parameters(rescaled[index], shift[..., items], scale[..., items])
    return rescaled


def compute_step_difficulties(parameters: FloatArray, max_scores: IntArray) -> FloatArray:
    """Return the step difficulties [..., item, step], with NaN beyond an item's last step."""
    step_count = int(max_scores.max())
    with np.errstate(divide="ignore", invalid="ignore"):
        difficulties = -np.diff(parameters[..., 1 : 1 + step_count], prepend=0) / parameters[..., :1]
    return np.where(np.arange(step_count) < max_scores[:, None], difficulties, np.nan)


def replace_slopes_and_difficulties(
    parameters: FloatArray, slopes: FloatArray, difficulties: FloatArray
) -> FloatArray:
    """Return `parameters` with new slopes and step difficulties, inverting `compute_step_difficulties`."""
    updated = parameters.copy()
    updated[..., 0] = slopes
    intercepts = -slopes[..., None] * np.cumsum(difficulties, axis=-1)
    np.copyto(updated[..., 1 : 1 + intercepts.shape[-1]], intercepts, where=~np.isnan(intercepts))
    return updated


@lru_cache(maxsize=64)
def group_by_irf(irfs: tuple[ItemResponseFunction, ...]) -> dict[ItemResponseFunction, IntArray]:
    """Return the indices at which each distinct item response function occurs in `irfs`."""
    positions: dict[ItemResponseFunction, list[int]] = {}
    for position, irf in enumerate(irfs):
        positions.setdefault(irf, []).append(position)
    return {irf: np.array(indices) for irf, indices in positions.items()}
