"""Adjacent-category item response functions with a nonlinear link, for dichotomous and polytomous items.

Of the students with score k - 1 or k, the share with k has the logit h(z_k), where z_k = a (theta - b_k).
With h(z) = z this is the generalised partial credit model. The shapes of h are measured in z, which a change
of scale leaves alone, so every such IRF is closed under rescaling and its priors do not depend on a scale.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.irf.response_functions import DIFFERENCE_STEP, ItemResponseFunction, Shape, apply_softmax

# A starting log odds below -_UNOBSERVED_THRESHOLD marks an unobserved score, fixed at -_UNOBSERVED_LOGIT.
_UNOBSERVED_THRESHOLD, _UNOBSERVED_LOGIT = 25.0, 400.0
_MAX_EXPONENT = 15.0  # a logit of exp(15) already makes a response certain
_START_GRID = np.linspace(-3, 3, 61)


@dataclass(frozen=True)
class AdjacentCategoryFunction(ItemResponseFunction, ABC):
    """Base class whose subclasses define h. The arguments of h broadcast against each other."""

    @abstractmethod
    def compute_logit(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Return h(z)."""

    def differentiate_logit(self, z: FloatArray, *shapes: FloatArray) -> Sequence[FloatArray]:
        """Return the derivatives of h in z and in each shape. The default uses central differences."""

        def evaluate_perturbed(perturbations: FloatArray) -> FloatArray:
            return self.compute_logit(
                *(
                    value + perturbation
                    for value, perturbation in zip((z, *shapes), perturbations, strict=True)
                )
            )

        return [
            (evaluate_perturbed(row) - evaluate_perturbed(-row)) / (2 * DIFFERENCE_STEP)
            for row in DIFFERENCE_STEP * np.eye(1 + len(shapes))
        ]

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        z, shapes, is_degenerate = self._compute_step_terms(parameters, nodes)
        logits = np.zeros((*z.shape[:-2], self.max_score + 1, len(nodes)))
        logits[..., 1:, :] = self.compute_logit(z, *shapes)
        if self.max_score > 1:
            np.copyto(logits[..., 1:, :], z, where=is_degenerate)
            for score in range(1, self.max_score):
                logits[..., score + 1, :] += logits[..., score, :]
        return apply_softmax(logits)

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        z, shapes, is_degenerate = self._compute_step_terms(parameters, nodes)
        z_derivative, *shape_derivatives = self.differentiate_logit(z, *shapes)
        max_score = self.max_score
        if max_score > 1:
            z_derivative, shape_derivatives = (
                np.where(is_degenerate, 1, z_derivative),
                [np.where(is_degenerate, 0, derivative) for derivative in shape_derivatives],
            )
        # The derivatives of each score's log odds against 0, which are then centred.
        gradients = np.zeros((*z.shape[:-2], self.parameter_count, max_score + 1, len(nodes)))
        for step in range(max_score):
            slope, above = z_derivative[..., step, None, :], slice(step + 1, None)
            gradients[..., 0, above, :] += slope * nodes
            gradients[..., step + 1, above, :] += slope
            if step:
                gradients[..., step, above, :] -= slope
            for position, shape_derivative in enumerate(shape_derivatives, 1 + max_score):
                gradients[..., position, above, :] += shape_derivative[..., step, None, :]
        gradients -= np.einsum("...pkq,...kq->...pq", gradients, probabilities)[..., None, :]
        return gradients

    def compute_starting_values(self, logits: FloatArray) -> FloatArray:
        """Invert h. The steps adjacent to an unobserved score get intercepts far from any estimable one."""
        is_unobserved, scores = logits < -_UNOBSERVED_THRESHOLD, np.arange(1, self.max_score + 1)
        is_zero_unobserved = logits.max(axis=1, keepdims=True) > _UNOBSERVED_THRESHOLD
        steps = np.diff(
            np.where(
                is_unobserved, -_UNOBSERVED_LOGIT * scores, logits + _UNOBSERVED_LOGIT * is_zero_unobserved
            ),
            prepend=0,
        )
        curve = self.compute_logit(_START_GRID, *(np.array([shape.mean]) for shape in self.shapes))
        return super().compute_starting_values(
            np.where(_is_degenerate(steps), steps, np.interp(steps, curve, _START_GRID)).cumsum(1)
        )

    def _compute_step_terms(
        self, parameters: FloatArray, nodes: FloatArray
    ) -> tuple[FloatArray, list[FloatArray], BoolArray]:
        """Return z [..., step, node], each shape [..., 1, 1], and the degenerate mask [..., step, 1]."""
        intercepts = np.diff(parameters[..., 1 : 1 + self.max_score], prepend=0)[..., None]
        shapes = [
            parameters[..., position, None, None]
            for position in range(1 + self.max_score, self.parameter_count)
        ]
        return parameters[..., 0, None, None] * nodes + intercepts, shapes, _is_degenerate(intercepts)


def _is_degenerate(step_intercepts: FloatArray) -> BoolArray:
    """Flag steps to or from an unobserved score, which have no finite difficulty and stay logistic."""
    return np.abs(step_intercepts) > _UNOBSERVED_LOGIT / 2


@dataclass(frozen=True)
class ComplementaryLogLog(AdjacentCategoryFunction):
    """P = 1 - exp(-exp(z)), so h = log(exp(exp(z)) - 1)."""

    has_fixed_slope: bool = True

    def compute_logit(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        hazard = np.exp(np.clip(z, -700, _MAX_EXPONENT))
        return hazard + np.log(-np.expm1(-hazard))

    def differentiate_logit(self, z: FloatArray, *shapes: FloatArray) -> Sequence[FloatArray]:
        hazard = np.exp(np.clip(z, -700, _MAX_EXPONENT))
        return [-hazard / np.expm1(-hazard)]


@dataclass(frozen=True)
class LogLog(ComplementaryLogLog):
    """P = exp(-exp(-z)), the mirror image."""

    def compute_logit(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        return -super().compute_logit(-z)

    def differentiate_logit(self, z: FloatArray, *shapes: FloatArray) -> Sequence[FloatArray]:
        return super().differentiate_logit(-z)


@dataclass(frozen=True)
class GeneralizedLogistic(AdjacentCategoryFunction):
    """Stukel's h: for z > 0, (exp(alpha z) - 1) / alpha if alpha > 0, and else -log(1 - alpha z) / alpha.

    For z < 0 it is the mirror image, with an alpha of its own. A positive alpha makes that tail shorter.
    """

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return Shape("upper_tail", sd=0.5), Shape("lower_tail", sd=0.5)

    def compute_logit(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        return z * self._compute_tail_terms(z, *shapes)[1]

    def differentiate_logit(self, z: FloatArray, *shapes: FloatArray) -> Sequence[FloatArray]:
        u, ratio = self._compute_tail_terms(z, *shapes)
        z_derivative = np.where(u > 0, 1 + u * ratio, 1 / (1 + np.abs(u)))
        is_near_zero = np.abs(u) < 1e-6  # where the difference below cancels
        alpha_derivative = (
            z * np.abs(z) * np.where(is_near_zero, 0.5, (z_derivative - ratio) / (u + is_near_zero))
        )
        return z_derivative, alpha_derivative * (z > 0), alpha_derivative * (z < 0)

    def _compute_tail_terms(self, z: FloatArray, *shapes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return u = alpha |z|, and h / z."""
        u = np.minimum(np.where(z > 0, shapes[0], -shapes[1]) * z, _MAX_EXPONENT)
        magnitude = np.maximum(np.abs(u), 1e-300)
        return u, np.where(
            u > 0, np.expm1(np.minimum(magnitude, _MAX_EXPONENT)), np.log1p(magnitude)
        ) / magnitude


@dataclass(frozen=True)
class Heteroscedastic(AdjacentCategoryFunction):
    """h = z sqrt((1 + exp(-delta z)) / 2): a residual whose variance rises with ability if delta > 0.

    The published form has theta in the exponent, and so is another model for each origin of the scale. Here
    the variance is measured from the item's own difficulty. The curve rises whatever delta is.
    """

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return (Shape("heteroscedasticity"),)

    def compute_logit(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        return z * np.sqrt((1 + self._compute_variance_term(z, shapes[0])) / 2)

    def differentiate_logit(self, z: FloatArray, *shapes: FloatArray) -> Sequence[FloatArray]:
        variance_term = self._compute_variance_term(z, shapes[0])
        root = np.sqrt((1 + variance_term) / 2)
        exponent_derivative = -z * variance_term / (4 * root)
        return root + shapes[0] * exponent_derivative, z * exponent_derivative

    def _compute_variance_term(self, z: FloatArray, delta: FloatArray) -> FloatArray:
        return np.exp(np.minimum(-delta * z, 2 * _MAX_EXPONENT))


@dataclass(frozen=True)
class MonotonePolynomial(AdjacentCategoryFunction):
    """h(0) = 0, and h' is the product of `factor_count` terms (1 + alpha z)^2 + exp(tau) z^2.

    These are all the rising polynomials of degree 2 * `factor_count` + 1, written about the point where they
    cross 0. Each later factor's prior is nearer to 1, so that the factors cannot change places.
    """

    factor_count: int = 1

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(
            shape
            for index in range(1, self.factor_count + 1)
            for shape in (Shape(f"alpha_{index}", sd=0.5 / index), Shape(f"tau_{index}", -3 - index, 1))
        )

    def compute_logit(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        return _integrate_product(self._build_factors(shapes), z)

    def differentiate_logit(self, z: FloatArray, *shapes: FloatArray) -> Sequence[FloatArray]:
        factors, z_derivative, shape_derivatives = self._build_factors(shapes), np.ones(1), []
        for index, (_, linear, square) in enumerate(factors):
            z_derivative = z_derivative * (1 + z * (linear + z * square))
            others = factors[:index] + factors[index + 1 :]
            for change in ((0, 2, linear), (0, 0, square - linear**2 / 4)):
                shape_derivatives.append(_integrate_product([*others, change], z))
        return z_derivative, *shape_derivatives

    def _build_factors(self, shapes: tuple[FloatArray, ...]) -> list[_QuadraticCoefficients]:
        pairs = zip(shapes[::2], shapes[1::2], strict=True)
        return [(1, 2 * alpha, alpha**2 + np.exp(np.minimum(tau, _MAX_EXPONENT))) for alpha, tau in pairs]


_QuadraticCoefficients = tuple[FloatArray | float, FloatArray | float, FloatArray | float]


def _integrate_product(factors: list[_QuadraticCoefficients], z: FloatArray) -> FloatArray:
    """Integrate from 0 to z a product of quadratics whose coefficients are arrays, lowest power first."""
    product: list[FloatArray | float] = [1.0]
    for factor in factors:
        terms, product = product, [0.0] * (len(product) + 2)
        for power, term in enumerate(terms):
            for factor_power, coefficient in enumerate(factor):
                product[power + factor_power] = product[power + factor_power] + term * coefficient
    total = np.zeros(1)
    for power in range(len(product), 0, -1):
        total = (total + product[power - 1] / power) * z
    return total
