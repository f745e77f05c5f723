"""The joint distribution of ability and at most one second latent variable, in each group.

A group's parameters begin with the mean and log SD of ability. Then comes its skew, if it has one, and then
the second variable's parameters. Those describe it given standardised ability, so that a change of scale
moves only the first two. Joint nodes run over the second variable first: node = second * nodes + ability.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.latent import normal

_MEAN_ROOT = 1.3545308064813153  # the mean of sqrt(1 + z^2) for a standard normal z


@dataclass(frozen=True)
class SecondVariable:
    """A latent variable on the equally spaced `values`, with normal weights given standardized ability z.

    Its parameters are (u, m, b): the weights have mean m + b z and SD sqrt(min_sd^2 + exp(2 u)), where
    `min_sd` keeps them smooth on the fixed grid. Without `has_location`, m and b are 0 and are omitted. With
    `is_centered`, the items do not identify the origin, and m sums to 0 over the groups of a scale.
    """

    name: str
    values: tuple[float, ...]
    typical_sd: float
    has_location: bool = True
    is_centered: bool = False

    @property
    def min_sd(self) -> float:
        return (self.values[1] - self.values[0]) * (0.5 if self.has_location else 0.25)

    def get_prior(self) -> list[tuple[float, float]]:
        """Return the mean and SD of each parameter's normal prior."""
        return [
            (float(np.log(self.typical_sd)), 1.0),
            *[(0.0, 2 * self.typical_sd)] * (2 * self.has_location),
        ]

    def compute_log_weights(
        self, second_parameters: FloatArray, z_scores: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return unnormalized log weights [group, second, node], and their derivatives in the parameters and
        in z.

        The derivatives in `second_parameters[group, parameter]` are [group, parameter, second, node]. z is
        `z_scores[group, node]`.
        """
        excess_variance = np.exp(2 * second_parameters[:, 0, None, None])
        variance, z_scores = self.min_sd**2 + excess_variance, z_scores[:, None]
        mean, slope = second_parameters.T[1:, :, None, None] if self.has_location else (0.0, 0.0)
        deviations = np.array(self.values)[:, None] - mean - slope * z_scores
        mean_gradient = deviations / variance
        derivatives = [
            mean_gradient**2 * excess_variance,
            *([mean_gradient, mean_gradient * z_scores] if self.has_location else []),
        ]
        return -0.5 * deviations * mean_gradient, np.stack(derivatives, axis=1), mean_gradient * slope


@dataclass(frozen=True)
class LatentDistribution:
    """Ability is normal or, if `is_skewed`, a standardized sinh(asinh(z) + e) of a standard normal z.

    The skew is e = tanh(parameter), under a standard normal prior for the parameter. Its limits, -1 and 1,
    are a skewness of about 1.2. A subclass may append parameters that do not enter the weights.
    """

    is_skewed: bool = False
    second_variable: SecondVariable | None = None

    @property
    def is_normal(self) -> bool:
        return not self.is_skewed and self.second_variable is None

    @property
    def parameter_count(self) -> int:
        return len(self.prior[0])

    @property
    def centered_columns(self) -> list[int]:
        """The parameters, beyond those of ability, that sum to 0 over the groups of a scale."""
        return [self._second_offset + 1] if self.second_variable and self.second_variable.is_centered else []

    @cached_property
    def prior(self) -> tuple[FloatArray, FloatArray]:
        """Mean and precision of each parameter's normal prior. Estimation starts from the means."""
        means, sds = np.array(self._list_priors()).T
        return means, sds**-2

    def build_starting_values(self, group_count: int) -> FloatArray:
        return np.tile(self.prior[0], (group_count, 1))

    def compute_log_prior(self, groups: FloatArray) -> FloatArray:
        return -0.5 * (groups - self.prior[0]) ** 2 @ self.prior[1]

    def compute_prior_gradient(self, groups: FloatArray) -> FloatArray:
        return (self.prior[0] - groups) * self.prior[1]

    def compute_joint_weights(self, groups: FloatArray, nodes: FloatArray) -> FloatArray:
        """Return the quadrature weights [group, joint node], which sum to 1."""
        joint = (
            self.compute_conditional_weights(groups, nodes)
            * self.compute_ability_weights(groups, nodes)[:, None]
        )
        return joint.reshape(len(groups), -1)

    def compute_ability_weights(self, groups: FloatArray, nodes: FloatArray) -> FloatArray:
        """Return the marginal weights of ability [group, node], which sum to 1."""
        if self.is_skewed:
            return softmax(_compute_skewed_log_density(groups, nodes)[0], axis=1)
        return normal.compute_prior_weights(groups, nodes)

    def compute_conditional_weights(self, groups: FloatArray, nodes: FloatArray) -> FloatArray:
        """Return the weights [group, second, node] of the second variable given ability, which sum to 1 at
        each node.
        """
        if self.second_variable is None:
            return np.ones((len(groups), 1, len(nodes)))
        return softmax(self._compute_second_log_weights(self.second_variable, groups, nodes)[0], axis=1)

    def compute_log_gradients(self, groups: FloatArray, nodes: FloatArray) -> FloatArray:
        """Return the derivatives of the log weights, as [group, parameter, joint node]."""
        ability_gradients = self._compute_ability_gradients(groups, nodes)
        if self.second_variable is None:
            return ability_gradients
        log_weights, second_gradients, z_gradients = self._compute_second_log_weights(
            self.second_variable, groups, nodes
        )
        second_offset = self._second_offset
        gradients = np.zeros((len(groups), self.parameter_count, *log_weights.shape[1:]))
        gradients[:, 0] = -z_gradients * np.exp(-groups[:, 1, None, None])
        gradients[:, 1] = -z_gradients * normal.standardize_nodes(groups, nodes)[:, None]
        gradients[:, second_offset : second_offset + second_gradients.shape[1]] = second_gradients
        gradients -= np.einsum("gpsq,gsq->gpq", gradients, softmax(log_weights, axis=1))[:, :, None]
        gradients[:, :second_offset] += ability_gradients[:, :, None]
        return gradients.reshape(len(groups), self.parameter_count, -1)

    def is_skew_at_limit(self, groups: FloatArray) -> BoolArray:
        return np.abs(np.tanh(groups[:, 2])) > 0.95 if self.is_skewed else np.zeros(len(groups), bool)

    def compute_quantile(self, groups: FloatArray, normal_score: float) -> FloatArray:
        """Return each group's ability at the quantile of a standard `normal_score`."""
        z_scores: FloatArray | float = normal_score
        if self.is_skewed:
            skew = np.tanh(groups[:, 2])
            mean, sd = _compute_skewed_moments(skew)
            z_scores = (np.sinh(np.arcsinh(normal_score) + skew) - mean) / sd
        return groups[:, 0] + np.exp(groups[:, 1]) * z_scores

    def describe_parameters(self, groups: FloatArray, nodes: FloatArray) -> dict[str, FloatArray]:
        """Return, by name, each group's skewness and the moments of its second variable."""
        joint = self.compute_joint_weights(groups, nodes).reshape(len(groups), -1, len(nodes))
        means, variances = normal.compute_moments(joint.sum(axis=1), nodes)
        z_scores = (nodes - means[:, None]) / np.sqrt(variances)[:, None]
        statistics = {"skewness": np.einsum("gsq,gq->g", joint, z_scores**3)} if self.is_skewed else {}
        if self.second_variable:
            name, values = self.second_variable.name, np.array(self.second_variable.values)
            means, variances = normal.compute_moments(joint.sum(axis=2), values)
            statistics[f"{name}_sd"] = sds = np.sqrt(variances)
            if self.second_variable.has_location:
                statistics[f"{name}_mean"] = means
                statistics[f"{name}_correlation"] = np.einsum("gsq,s,gq->g", joint, values, z_scores) / sds
        return statistics

    @property
    def _second_offset(self) -> int:
        return 2 + self.is_skewed

    def _list_priors(self) -> list[tuple[float, float]]:
        ability = [(0.0, np.inf)] * 2 + [(0.0, 1.0)] * self.is_skewed
        return ability + (self.second_variable.get_prior() if self.second_variable else [])

    def _compute_second_log_weights(
        self, second: SecondVariable, groups: FloatArray, nodes: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        second_parameters = groups[:, self._second_offset :][:, : len(second.get_prior())]
        return second.compute_log_weights(second_parameters, normal.standardize_nodes(groups, nodes))

    def _compute_ability_gradients(self, groups: FloatArray, nodes: FloatArray) -> FloatArray:
        if not self.is_skewed:
            return normal.compute_log_prior_gradients(groups, nodes)
        log_weights, gradients = _compute_skewed_log_density(groups, nodes)
        return gradients - gradients @ softmax(log_weights, axis=1)[..., None]


def marginalize_to_ability(values: FloatArray, node_count: int) -> FloatArray:
    """Sum values [..., joint node] over the second variable."""
    if values.shape[-1] == node_count:
        return values
    return values.reshape(*values.shape[:-1], values.shape[-1] // node_count, node_count).sum(axis=-2)


def _compute_skewed_moments(skew: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and SD of sinh(asinh(z) + skew) = z cosh(skew) + sqrt(1 + z^2) sinh(skew)."""
    return _MEAN_ROOT * np.sinh(skew), np.sqrt(1 + (3 - _MEAN_ROOT**2) * np.sinh(skew) ** 2)


def _compute_skewed_log_density(groups: FloatArray, nodes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log density [group, node] up to a constant, and its derivatives [group, parameter, node]."""
    z_scores, skew = normal.standardize_nodes(groups, nodes), np.tanh(groups[:, 2:3])
    mean, sd = _compute_skewed_moments(skew)
    raw = mean + sd * z_scores
    angle, root = np.arcsinh(raw) - skew, np.hypot(1, raw)
    angle_gradient = np.tanh(angle) - np.sinh(2 * angle) / 2
    raw_gradient = (angle_gradient - raw / root) / root
    raw_skew_derivative = np.cosh(skew) * (_MEAN_ROOT + (3 - _MEAN_ROOT**2) * np.sinh(skew) * z_scores / sd)
    derivatives = [
        -raw_gradient * sd * np.exp(-groups[:, 1:2]),
        -raw_gradient * sd * z_scores,
        (raw_gradient * raw_skew_derivative - angle_gradient) * (1 - skew**2),
    ]
    return np.log(np.cosh(angle) / root) - np.sinh(angle) ** 2 / 2, np.stack(derivatives, axis=1)
