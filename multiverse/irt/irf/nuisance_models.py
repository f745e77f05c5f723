"""Item response functions in which a second latent variable modifies a `base` function of ability.

The parameters are those of the base function, followed by the `nuisance_shapes`. The node axis is joint, as
in `distribution`: it runs over the `second_nodes`, and within each over ability.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.irf.response_functions import ItemResponseFunction, Shape


@dataclass(frozen=True, kw_only=True)
class NuisanceModel(ItemResponseFunction):
    base: ItemResponseFunction
    second_nodes: tuple[float, ...]

    @classmethod
    def wrap_irf(cls, base: ItemResponseFunction, second_nodes: tuple[float, ...], **fields: Any) -> Self:
        return cls(base.max_score, base.has_fixed_slope, base=base, second_nodes=second_nodes, **fields)

    @property
    def nuisance_shapes(self) -> tuple[Shape, ...]:
        return ()

    @property
    def has_slope_prior(self) -> bool:
        return self.base.has_slope_prior

    @property
    def parameter_count(self) -> int:
        return self.base.parameter_count + len(self.nuisance_shapes)

    def rescale_parameters(self, parameters: FloatArray, shift: FloatArray, scale: FloatArray) -> FloatArray:
        base, nuisance = np.split(parameters, [self.base.parameter_count], axis=-1)
        return np.concatenate([self.base.rescale_parameters(base, shift, scale), nuisance], axis=-1)

    def compute_starting_values(self, logits: FloatArray) -> FloatArray:
        return np.c_[
            self.base.compute_starting_values(logits),
            np.tile([shape.mean for shape in self.nuisance_shapes], (len(logits), 1)),
        ]

    def get_prior(self) -> tuple[FloatArray, FloatArray]:
        means, precisions = self.base.get_prior()
        extra_means = [shape.mean for shape in self.nuisance_shapes]
        extra_precisions = [shape.sd**-2 for shape in self.nuisance_shapes]
        return np.r_[means, extra_means], np.r_[precisions, extra_precisions]

    def is_nonmonotonic(self, parameters: FloatArray) -> BoolArray:
        return self.base.is_nonmonotonic(parameters)

    def describe_parameters(self, parameters: FloatArray) -> dict[str, FloatArray]:
        """Return the nuisance parameters by name."""
        return {
            shape.name: parameters[..., index]
            for index, shape in enumerate(self.nuisance_shapes, self.base.parameter_count)
        }


def get_base_irf(irf: ItemResponseFunction) -> ItemResponseFunction:
    return irf.base if isinstance(irf, NuisanceModel) else irf


@dataclass(frozen=True, kw_only=True)
class _VaryingParameterModel(NuisanceModel):
    """The base function, at parameters that depend on the second variable."""

    def compute_base_parameters(self, parameters: FloatArray) -> FloatArray:
        """Return the base IRF's parameters, as [..., condition, second, parameter]."""
        raise NotImplementedError

    def apply_chain_rule(self, gradients: FloatArray) -> FloatArray:
        """Convert the base function's derivatives [..., parameter, condition, score, second, node] to this
        one's.
        """
        return gradients

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        probabilities = self.base.compute_probabilities(
            self.compute_base_parameters(parameters), nodes
        ).swapaxes(-2, -3)
        return probabilities.reshape(*parameters.shape[:-1], self.category_count, -1)

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        base_parameters = self.compute_base_parameters(parameters)
        gradients = self.base.compute_log_gradients(
            base_parameters, nodes, self.base.compute_probabilities(base_parameters, nodes)
        )
        gradients = self.apply_chain_rule(np.einsum("...cspkq->...pcksq", gradients))
        return gradients.reshape(*parameters.shape[:-1], self.parameter_count, self.category_count, -1)

    def _shift_intercepts(self, parameters: FloatArray, shifts: FloatArray) -> FloatArray:
        """Add `shifts[..., condition, second]` to the log odds of each step."""
        return parameters[..., None, None, : self.base.parameter_count] + shifts[..., None] * self._multiples

    @property
    def _multiples(self) -> FloatArray:
        positions = np.arange(float(self.base.parameter_count))
        return positions * (positions <= self.max_score)


@dataclass(frozen=True, kw_only=True)
class PerformanceDecline(_VaryingParameterModel):
    """At position p of P, from 0, each step's log odds change by p / (P - 1) times the second variable.

    Category p * (max_score + 1) + k is score k at position p.
    """

    positions: int

    @property
    def condition_count(self) -> int:
        return self.positions

    def compute_base_parameters(self, parameters: FloatArray) -> FloatArray:
        return self._shift_intercepts(
            parameters, np.outer(np.linspace(0, 1, self.positions), self.second_nodes)
        )


@dataclass(frozen=True, kw_only=True)
class PersonDiscrimination(_VaryingParameterModel):
    """Slope and intercepts are multiplied by alpha, whose logarithm is the second variable."""

    def compute_base_parameters(self, parameters: FloatArray) -> FloatArray:
        return parameters[..., None, None, :] * self._factors

    def apply_chain_rule(self, gradients: FloatArray) -> FloatArray:
        return gradients * self._factors.T[:, None, None, :, None]

    @property
    def _factors(self) -> FloatArray:
        """[second, parameter]."""
        return np.exp(np.outer(self.second_nodes, np.arange(self.parameter_count) <= self.max_score))


@dataclass(frozen=True, kw_only=True)
class TestletModel(_VaryingParameterModel):
    """Each step's log odds change by the last parameter times the unit's own standard normal variable."""

    __test__ = False  # pytest would collect the class by its name

    @property
    def nuisance_shapes(self) -> tuple[Shape, ...]:
        return (Shape("testlet_sd", 0.7, np.inf),)

    @property
    def weights(self) -> FloatArray:
        density = np.exp(-0.5 * np.array(self.second_nodes) ** 2)
        return density / density.sum()

    def describe_parameters(self, parameters: FloatArray) -> dict[str, FloatArray]:
        return {name: np.abs(values) for name, values in super().describe_parameters(parameters).items()}

    def compute_base_parameters(self, parameters: FloatArray) -> FloatArray:
        return self._shift_intercepts(
            parameters, parameters[..., -1, None, None] * np.array(self.second_nodes)
        )

    def apply_chain_rule(self, gradients: FloatArray) -> FloatArray:
        sd_gradients = (
            np.einsum("...pcksq,p->...cksq", gradients, self._multiples)
            * np.array(self.second_nodes)[:, None]
        )
        return np.concatenate([gradients, sd_gradients[..., None, :, :, :, :]], axis=-5)


@dataclass(frozen=True, kw_only=True)
class OmissionModel(NuisanceModel):
    """A student who would score k responds with the log odds xi + r - delta * k / max_score.

    The second variable is the propensity xi, and r is the item's response intercept. A `delta` of None is
    estimated. After the scores come two categories: an omission, and a score of 0 that says nothing about
    responding, which is what an item counts as when it was not reached and is scored as wrong.
    """

    delta: float | None = 0.0

    @property
    def nuisance_shapes(self) -> tuple[Shape, ...]:
        return (Shape("response_intercept", 3.0, 3.0), *[Shape("delta", 0.0, 10.0)] * (self.delta is None))

    @property
    def category_count(self) -> int:
        return self.max_score + 3

    @property
    def omitted_category(self) -> int:
        return self.max_score + 1

    def compute_starting_intercepts(self, totals: FloatArray) -> FloatArray:
        """Return response intercepts from the weights `totals[set, category]`.

        The factor 1.4 offsets the attenuation of the marginal log odds by the propensity.
        """
        return 1.4 * np.log(
            (totals[:, : self.omitted_category].sum(axis=1) + 1) / (totals[:, self.omitted_category] + 1)
        )

    def build_score_matrix(self) -> FloatArray:
        credit = np.eye(self.category_count, self.max_score + 1)
        credit[-1, 0] = 1
        return credit

    def predict_counts(self, counts: FloatArray, probabilities: FloatArray) -> FloatArray:
        expected = probabilities * counts[:, :-1].sum(axis=1, keepdims=True)
        expected[:, -1] = counts[:, -1]
        return expected

    def compute_probabilities(self, parameters: FloatArray, nodes: FloatArray) -> FloatArray:
        curves, logits = self._compute_components(parameters, nodes)
        probabilities = np.empty(
            (*parameters.shape[:-1], self.category_count, len(self.second_nodes), len(nodes))
        )
        np.multiply(expit(logits)[..., None], curves[..., None, :], out=probabilities[..., :-2, :, :])
        probabilities[..., -2, :, :] = expit(-logits).swapaxes(-1, -2) @ curves
        probabilities[..., -1, :, :] = curves[..., :1, :]
        return probabilities.reshape(*probabilities.shape[:-2], -1)

    def compute_log_gradients(
        self, parameters: FloatArray, nodes: FloatArray, probabilities: FloatArray
    ) -> FloatArray:
        curves, logits = self._compute_components(parameters, nodes)
        base_size, omission_probabilities = self.base.parameter_count, expit(-logits)
        base_gradients = self.base.compute_log_gradients(parameters[..., :base_size], nodes, curves)
        gradients = np.zeros(
            (
                *parameters.shape[:-1],
                self.parameter_count,
                self.category_count,
                len(self.second_nodes),
                len(nodes),
            )
        )
        gradients[..., :base_size, :-2, :, :] = base_gradients[..., None, :]
        gradients[..., :base_size, -1, :, :] = base_gradients[..., :1, :]
        gradients[..., :base_size, -2, :, :] = omission_probabilities.swapaxes(-1, -2)[..., None, :, :] @ (
            base_gradients * curves[..., None, :, :]
        )
        for parameter, loadings in enumerate(
            [1, -self._relative_scores][: 1 + (self.delta is None)], base_size
        ):
            gradients[..., parameter, :-2, :, :] = (omission_probabilities * loadings)[..., None]
            gradients[..., parameter, -2, :, :] = (
                omission_probabilities * (omission_probabilities - 1) * loadings
            ).swapaxes(-1, -2) @ curves
        gradients = gradients.reshape(*gradients.shape[:-2], -1)
        gradients[..., -2, :] /= probabilities[..., None, -2, :]
        return gradients

    def compute_residuals(self, parameters: FloatArray, nodes: FloatArray, counts: FloatArray) -> FloatArray:
        """Return observed minus expected counts [set, score, node], with omissions allocated to latent
        scores.
        """
        curves, logits = self._compute_components(parameters, nodes)
        counts, omission_probabilities = counts.reshape(*counts.shape[:2], -1, len(nodes)), expit(-logits)
        imputed = curves * (
            omission_probabilities @ (counts[:, -2] / (omission_probabilities.swapaxes(1, 2) @ curves))
        )
        completed = self.build_score_matrix().T @ counts.sum(axis=2) + imputed
        return completed - curves * completed.sum(axis=1, keepdims=True)

    @property
    def _relative_scores(self) -> FloatArray:
        return np.linspace(0, 1, self.max_score + 1)[:, None]

    def _compute_components(self, parameters: FloatArray, nodes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return P(score | ability) [..., score, node], and the log odds of responding [..., score,
        second].
        """
        base_size = self.base.parameter_count
        delta = parameters[..., base_size + 1, None, None] if self.delta is None else self.delta
        logits = (
            parameters[..., base_size, None, None]
            + np.array(self.second_nodes)
            - delta * self._relative_scores
        )
        return self.base.compute_probabilities(parameters[..., :base_size], nodes), logits
