"""The weighted least squares regression on one variable, from sums over students."""

import numpy as np

from multiverse.arrays import FloatArray

_RELATIVE_TOLERANCE = 1e-10


def compute_slope_and_r_squared(
    total: FloatArray,
    x_sum: FloatArray,
    x_square_sum: FloatArray,
    y_sum: FloatArray,
    product_sum: FloatArray,
    y_square_sum: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the slope of y on x and R^2, from weighted sums. Both are NaN where x has no variance."""
    total = np.where(total > 0, total, np.nan)
    x_deviance, y_deviance = x_square_sum - x_sum**2 / total, y_square_sum - y_sum**2 / total
    cross_deviance = product_sum - x_sum * y_sum / total
    slope = cross_deviance / np.where(x_deviance > _RELATIVE_TOLERANCE * x_square_sum, x_deviance, np.nan)
    return slope, slope * cross_deviance / np.where(y_deviance > 0, y_deviance, np.nan)
