"""Groups on a scale, and linear transforms between scales. Most arrays are [resample, group]."""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.latent import normal as population
from multiverse.scaling.calibration.result import Calibration


@dataclass(frozen=True)
class ScaledGroups:
    """A subset of a calibration's `groups`, all of one cycle. Ability is `scale` * node + `shift`.

    `resample_indices` maps each resample of the run to its index on the calibration's resample axis.
    """

    calibration: Calibration
    groups: IntArray
    resample_indices: IntArray
    shift: FloatArray
    scale: FloatArray

    @property
    def countries(self) -> tuple[str, ...]:
        return tuple(self.calibration.groups[group][0] for group in self.groups)

    def select_values(self, values: FloatArray) -> FloatArray:
        """Select these resamples and groups from the calibration's `values[resample, group]`."""
        return values[:, self.groups][self.resample_indices]

    def compute_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return each group's mean and SD, each [resample, group]."""
        means, variances = map(self.select_values, self.calibration.posteriors.node_moments)
        return self.shift + self.scale * means, self.scale * np.sqrt(variances)

    def compute_mixture_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and SD [resample, 1] of the equally weighted mixture of the groups."""
        return compute_equal_mixture_moments(*self.compute_moments())

    def select_countries(self, countries: tuple[str, ...]) -> ScaledGroups:
        indices = [self.countries.index(country) for country in countries]
        return replace(
            self, groups=self.groups[indices], shift=self.shift[:, indices], scale=self.scale[:, indices]
        )

    def apply_transform(self, shift: FloatArray, scale: FloatArray) -> ScaledGroups:
        """Return the groups with ability transformed to `scale` * ability + `shift`."""
        return replace(self, shift=scale * self.shift + shift, scale=scale * self.scale)


def compute_equal_mixture_moments(means: FloatArray, sds: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and SD [..., 1] of the equally weighted mixture over the last axis."""
    return population.compute_mixture_moments(
        means, sds**2, np.full((means.shape[-1], 1), 1 / means.shape[-1])
    )


def compute_linear_transform(
    source_moments: tuple[FloatArray, FloatArray], target_moments: tuple[FloatArray, FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Return (shift, scale) of the linear map from `source_moments` to `target_moments` (mean, SD)."""
    scale = target_moments[1] / source_moments[1]
    return target_moments[0] - scale * source_moments[0], scale
