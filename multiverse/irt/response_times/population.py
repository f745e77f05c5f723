"""The distribution of the answering and omitting speeds, given ability and the response propensity."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.irt.latent import normal
from multiverse.irt.latent.distribution import LatentDistribution, SecondVariable

_SPEED_PRIORS = [(0.0, 1.0)] * 6 + [(-1.0, 1.0), (0.0, 1.0), (-1.0, 1.0)]
SPEED_PARAMETER_COUNT = len(_SPEED_PRIORS)


@dataclass(frozen=True)
class SpeedPopulation(LatentDistribution):
    """A population whose last parameters are those of `unpack_speed_regression`."""

    @property
    def centered_columns(self) -> list[int]:
        first_speed_index = self.parameter_count - SPEED_PARAMETER_COUNT
        return [*super().centered_columns, first_speed_index, first_speed_index + 3]

    def describe_parameters(self, groups: FloatArray, nodes: FloatArray) -> dict[str, FloatArray]:
        """Add each speed's mean, SD and correlation with ability to the population's statistics."""
        statistics = super().describe_parameters(groups, nodes)
        terms = compute_term_products(self.second_variable, groups, nodes)
        slopes, roots = unpack_speed_regression(groups)
        products = (terms @ self.compute_joint_weights(groups, nodes).reshape(len(groups), -1, 1)).reshape(
            -1, 3, 3
        )
        covariances = products - products[:, :1] * products[:, :, :1]
        variances = np.einsum("gki,gij,gkj->kg", slopes, covariances, slopes) + (roots**2).sum(axis=2).T
        for kind, name in enumerate(("answering_speed", "omitting_speed")):
            statistics[f"{name}_mean"] = (slopes[:, kind] * products[:, 0]).sum(axis=1)
            statistics[f"{name}_sd"] = sds = np.sqrt(variances[kind])
            statistics[f"{name}_correlation"] = (slopes[:, kind] * covariances[:, 1]).sum(axis=1) / sds
        return statistics

    def _list_priors(self) -> list[tuple[float, float]]:
        return super()._list_priors() + _SPEED_PRIORS


def compute_term_products(second: SecondVariable | None, groups: FloatArray, nodes: FloatArray) -> FloatArray:
    """Return x x' as [group, 9, joint node], where x is (1, standardized ability, the second variable)."""
    values = np.array(second.values if second else [0.0])[:, None]
    terms = np.stack(np.broadcast_arrays(1.0, normal.standardize_nodes(groups, nodes)[:, None], values), 1)
    return (terms[:, :, None] * terms[:, None]).reshape(len(groups), 9, -1)


def unpack_speed_regression(groups: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the slopes [..., kind, 3] of the two speeds on (1, standardised ability, the second variable),
    and the Cholesky root [..., 2, 2] of their residual covariance, whose diagonal is estimated as its
    logarithm.
    """
    leading_shape, (first_log_sd, off_diagonal, second_log_sd) = (
        groups.shape[:-1],
        np.moveaxis(groups[..., -3:], -1, 0),
    )
    root = np.stack(
        [np.exp(first_log_sd), np.zeros(leading_shape), off_diagonal, np.exp(second_log_sd)], axis=-1
    )
    return groups[..., -SPEED_PARAMETER_COUNT:-3].reshape(*leading_shape, 2, 3), root.reshape(
        *leading_shape, 2, 2
    )
