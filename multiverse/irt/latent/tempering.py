"""A jackknife of each student's ability over units, and the power of the likelihood that matches it.

Let e and v be a student's posterior mean and variance, and e_u and v_u the same without unit u. Posterior
means are a martingale, so under the model  E (e - e_u)^2 = E (v_u - v),  however short the test. The ratio of
the two sums over units is therefore 1 on average where responses are independent given ability, and otherwise
the factor by which the model understates the student's error variance.
"""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray

_MIN_POSTERIOR_CHANGE = 1e-10  # a unit that changes the posterior by less was not administered
_RATIO_BOUNDS = (0.25, 10.0)


def compute_posterior_moments(likelihoods: FloatArray, prior: FloatArray, nodes: FloatArray) -> FloatArray:
    """Return the posterior moments as [mean or variance, row]."""
    totals, first_moments, second_moments = (np.vander(nodes, 3, increasing=True).T * prior) @ likelihoods.T
    return np.stack([first_moments / totals, second_moments / totals - (first_moments / totals) ** 2])


@dataclass(frozen=True)
class UnitJackknife:
    """`terms[unit, 3, row]` are (e - e_u)^2, v_u - v, and 1 where the row has the unit."""

    terms: dict[str, FloatArray]
    sums: FloatArray

    @staticmethod
    def from_moments(full_moments: FloatArray, moments_without_unit: dict[str, FloatArray]) -> UnitJackknife:
        """Build the jackknife from the posterior moments with all units, and without each unit."""
        terms = {}
        for unit, moments in moments_without_unit.items():
            shifts, variance_changes = moments - full_moments
            terms[unit] = np.array(
                [
                    shifts**2,
                    variance_changes,
                    np.abs(shifts) + np.abs(variance_changes) > _MIN_POSTERIOR_CHANGE,
                ],
                np.float32,
            )
        return UnitJackknife(terms, sum(terms.values(), np.zeros((3, full_moments.shape[1]))))

    def compute_ratios(
        self, weights: FloatArray, prior_units: float, left_out: str | None = None
    ) -> FloatArray:
        """Return each row's ratio, shrunk to the group's as if the row had `prior_units` more units of that
        ratio.

        One unit cannot be compared with another, so a row that has only one gets the group's ratio.
        """
        sums = self.sums - self.terms[left_out] if left_out in self.terms else self.sums
        sums = sums * (sums[2] > 1)
        observed, expected, unit_count = sums @ weights
        if expected <= 0:
            return np.ones(len(weights))
        prior_weight = prior_units / unit_count
        return np.clip(
            (sums[0] + prior_weight * observed) / (np.maximum(sums[1], 0) + prior_weight * expected),
            *_RATIO_BOUNDS,
        )


def temper_likelihoods(likelihoods: FloatArray, ratios: FloatArray) -> FloatArray:
    """Raise each row to the power 1 / ratio, which multiplies a normal likelihood's variance by the ratio."""
    log_likelihoods = np.log(np.maximum(likelihoods, 1e-60))
    log_likelihoods /= ratios[:, None]
    return np.exp(log_likelihoods, out=log_likelihoods)
