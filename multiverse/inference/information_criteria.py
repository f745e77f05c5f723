"""Information criteria of fitted models, element by element."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray


@dataclass(frozen=True)
class InformationCriteria:
    aic: FloatArray
    bic: FloatArray
    caic: FloatArray


def compute_information_criteria(
    deviance: FloatArray, parameter_count: FloatArray, student_count: FloatArray
) -> InformationCriteria:
    """Add the penalties 2 p (AIC), p log N (BIC) and p (log N + 1) (CAIC) to the deviance -2 log L."""
    bic = deviance + parameter_count * np.log(student_count)
    return InformationCriteria(aic=deviance + 2 * parameter_count, bic=bic, caic=bic + parameter_count)


def compute_design_adjusted_criteria(
    deviance: FloatArray, parameter_count: FloatArray, effective_count: FloatArray, student_count: FloatArray
) -> InformationCriteria:
    """Return the criteria of a weighted log-likelihood under a complex design (Lumley and Scott, 2015).

    With the effective number of parameters p* = tr(I^-1 V) and the mean design effect d = p* / p, the
    penalties are 2 p* (AIC) and p* log(N / d) (BIC). The latter is d times their BIC if all design effects
    equal d, so that it is on the scale of the deviance.
    """
    return compute_information_criteria(
        deviance, effective_count, student_count * parameter_count / effective_count
    )


def compute_gilula_haberman_penalty(aic: FloatArray, response_count: FloatArray | float) -> FloatArray:
    """Return AIC / (2 responses), the estimated log penalty per response (Gilula and Haberman, 1994)."""
    return aic / (2 * response_count)
