"""The mean and SD of the first cycle's mixture on the reporting scale, under each resample."""

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.data.study import Cycle
from multiverse.scaling.options.student_weights import compute_replicate_totals
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.scaled_groups import compute_equal_mixture_moments
from multiverse.spec.requests import ScaleRequest


def compute_reporting_moments(
    scale: ScaleRequest, first_cycle: Cycle, resamples: Resamples
) -> tuple[FloatArray, FloatArray]:
    """Return the target mean and SD, each [resample, 1].

    If `first_cycle` has plausible values, the moments are computed for each of them and then averaged.
    """
    if first_cycle.plausible_values is None:
        return np.full((len(resamples), 1), scale.mean), np.full((len(resamples), 1), scale.sd)
    is_reference = np.isin(first_cycle.countries, scale.countries or first_cycle.countries)
    weight_totals = compute_replicate_totals(first_cycle, first_cycle.weights)
    mixtures = []
    for values in first_cycle.plausible_values.T.astype(float):
        means, mean_squares = (
            compute_replicate_totals(first_cycle, first_cycle.weights * values**power) / weight_totals
            for power in (1, 2)
        )
        mixtures.append(
            compute_equal_mixture_moments(
                means[is_reference].T, np.sqrt(mean_squares - means**2)[is_reference].T
            )
        )
    mixture_means, mixture_sds = np.mean(mixtures, axis=0)
    resample_indices = resamples.get_indices_in(Resamples((first_cycle.name,) * (weight_totals.shape[1] - 1)))
    return mixture_means[resample_indices], mixture_sds[resample_indices]
