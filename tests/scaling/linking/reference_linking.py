"""Reference implementations of the linking criteria, on general solvers, sharing no code with the package.

Items are `slopes[group, item]` and `steps[group, item, step]`, with NaN for missing entries. Every `link_`
function returns (mu, sigma), with mean(mu) = 0 and mean(log sigma) = 0.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import least_squares, minimize, root
from scipy.special import softmax

SMOOTHING = 1e-3
NODES = np.linspace(-4, 4, 61)
ROOT_WEIGHTS = np.exp(-(NODES**2) / 4)


def _expand_zero_sum(free):
    return null_space(np.ones((1, len(free) + 1))) @ free


def _unpack_link(free, group_count, shifts_only):
    """Return (mu, sigma) from the first 2 (group_count - 1) entries of `free`."""
    log_sigma = _expand_zero_sum(free[group_count - 1 : 2 * group_count - 2])
    return _expand_zero_sum(free[: group_count - 1]), np.exp(log_sigma * (not shifts_only))


def _minimize_loss(compute_residuals, start, power, weights=1.0):
    """Minimize sum weights * (e^2 + smoothing)^(power / 2), starting from least squares."""
    solution = least_squares(
        lambda x: np.nan_to_num(compute_residuals(x) * weights**0.5).ravel(), start, gtol=1e-12, ftol=1e-14
    ).x
    for smoothing in () if power == 2 else (0.1, 0.01, SMOOTHING):

        def compute_loss(x, smoothing=smoothing):
            return np.nansum(weights * (compute_residuals(x) ** 2 + smoothing) ** (power / 2))

        solution = minimize(compute_loss, solution, method="BFGS").x
    return solution


def compute_international(slopes, steps, mu, sigma):
    is_administered = ~np.isnan(steps)
    common = np.nansum(sigma[:, None, None] * steps + mu[:, None, None], axis=0) / np.maximum(
        is_administered.sum(axis=0), 1
    )
    return np.exp(np.nanmean(np.log(slopes / sigma[:, None]), axis=0)), np.where(
        is_administered.any(axis=0), common, np.nan
    )


def link_moments(slopes, steps, name, shifts_only=False):
    """Solve for the link that matching each group to the international parameters reproduces."""
    group_count = len(slopes)

    def compute_change(free):
        mu, sigma = _unpack_link(free, group_count, shifts_only)
        a, b = compute_international(slopes, steps, mu, sigma)
        new_mu, new_sigma = np.zeros(group_count), np.ones(group_count)
        for group in range(group_count):
            item_mask, step_mask = ~np.isnan(slopes[group]), ~np.isnan(steps[group])
            if not shifts_only:
                new_sigma[group] = {
                    "mean-mean": slopes[group, item_mask].mean() / a[item_mask].mean(),
                    "mean-geometric-mean": np.exp(np.log(slopes[group, item_mask] / a[item_mask]).mean()),
                    "mean-sigma": b[step_mask].std() / steps[group, step_mask].std(),
                }[name]
            new_mu[group] = b[step_mask].mean() - new_sigma[group] * steps[group, step_mask].mean()
        basis = null_space(np.ones((1, group_count)))
        return np.r_[new_mu @ basis / np.exp(np.log(new_sigma).mean()), np.log(new_sigma) @ basis] - free

    return _unpack_link(
        root(compute_change, np.zeros(2 * group_count - 2), tol=1e-12).x, group_count, shifts_only
    )


def link_haberman(slopes, steps, power=2, form="difficulties", shifts_only=False):
    group_count = len(slopes)

    def fit_regression(outcomes, predictors):
        outcomes, predictors = (
            np.reshape(x, (group_count, -1)) for x in np.broadcast_arrays(outcomes, predictors)
        )
        is_present = ~np.isnan(outcomes).all(axis=0)
        outcomes, predictors = outcomes[:, is_present], predictors[:, is_present]

        def compute_residuals(x):
            return (
                outcomes - x[group_count - 1 :] - predictors * _expand_zero_sum(x[: group_count - 1])[:, None]
            )

        return _expand_zero_sum(
            _minimize_loss(compute_residuals, np.zeros(group_count - 1 + is_present.sum()), power)[
                : group_count - 1
            ]
        )

    sigma = np.ones(group_count) if shifts_only else np.exp(fit_regression(np.log(slopes), 1))
    if form == "intercepts":
        return fit_regression(-slopes[..., None] * steps, (slopes / sigma[:, None])[..., None]), sigma
    return fit_regression(sigma[:, None, None] * steps, -1), sigma


def link_alignment(slopes, steps, power=0.5, shifts_only=False):
    group_count = len(slopes)
    first, second = np.array(list(combinations(range(group_count), 2))).T
    group_counts = (~np.isnan(slopes)).sum(axis=0)[:, None]

    def compute_residuals(free):
        mu, sigma = _unpack_link(free, group_count, shifts_only)
        aligned = (slopes / sigma[:, None])[..., None]
        values = np.concatenate([aligned, -slopes[..., None] * steps - aligned * mu[:, None, None]], axis=2)
        return values[first] - values[second]

    return _unpack_link(
        _minimize_loss(compute_residuals, np.zeros(2 * group_count - 2), power, 1 / group_counts**2),
        group_count,
        shifts_only,
    )


def _compute_category_curves(slopes, steps, abilities):
    """Return [group, item, score, node] at `abilities[group, node]`, with NaN for nonexistent scores."""
    logits = np.cumsum(slopes[..., None, None] * (abilities[:, None, None] - steps[..., None]), axis=2)
    logits = np.concatenate([np.where(np.isnan(logits[:, :, :1]), np.nan, 0), logits], axis=2)
    return np.where(np.isnan(logits), np.nan, softmax(np.nan_to_num(logits, nan=-1e3), axis=2))


def _build_curve_residuals(slopes, steps, shifts_only):
    """Return the function from links and joint parameters to curve residuals, and its starting values."""
    group_count, item_count = slopes.shape
    target_curves = _compute_category_curves(slopes, steps, np.tile(NODES, (group_count, 1)))
    a, b = compute_international(slopes, steps, np.zeros(group_count), np.ones(group_count))
    is_present = ~np.isnan(b)

    def compute_residuals(x):
        mu, sigma = _unpack_link(x, group_count, shifts_only)
        joint = b.copy()
        joint[is_present] = x[2 * group_count - 2 + item_count :]
        joint_slopes = a if shifts_only else x[2 * group_count - 2 :][:item_count]
        return (
            _compute_category_curves(joint_slopes[None], joint[None], sigma[:, None] * NODES + mu[:, None])
            - target_curves
        )

    return compute_residuals, np.r_[np.zeros(2 * group_count - 2), a, b[is_present]]


def _sum_test_residuals(curve_residuals):
    return np.nansum(curve_residuals * np.arange(curve_residuals.shape[2])[:, None], axis=(1, 2))


def link_haebara(slopes, steps, power=2, shifts_only=False):
    """Minimize Haebara's criterion, with each item's weight divided among its groups, as in sirt."""
    curve_residuals, start = _build_curve_residuals(slopes, steps, shifts_only)
    weights = ROOT_WEIGHTS**2 / (~np.isnan(slopes)).sum(axis=0)[:, None, None]
    return _unpack_link(_minimize_loss(curve_residuals, start, power, weights), len(slopes), shifts_only)


def link_stocking_lord(slopes, steps, shifts_only=False):
    """Alternately fit the links to the test curves, and the joint parameters to the category curves."""
    curve_residuals, x = _build_curve_residuals(slopes, steps, shifts_only)
    link_size = 2 * len(slopes) - 2
    for _ in range(50):
        previous = x.copy()
        x[link_size:] = _minimize_loss(
            lambda joint: curve_residuals(np.r_[x[:link_size], joint]), x[link_size:], 2, ROOT_WEIGHTS**2
        )
        x[:link_size] = _minimize_loss(
            lambda link: _sum_test_residuals(curve_residuals(np.r_[link, x[link_size:]])),
            x[:link_size],
            2,
            ROOT_WEIGHTS**2,
        )
        if np.abs(x - previous).max() < 1e-6:
            break
    return _unpack_link(x, len(slopes), shifts_only)


def link_free_stocking_lord(slopes, steps, max_evaluations=60):
    """Fit both the links and the joint parameters to the test curves."""
    curve_residuals, start = _build_curve_residuals(slopes, steps, False)
    solution = least_squares(
        lambda x: (_sum_test_residuals(curve_residuals(x)) * ROOT_WEIGHTS).ravel(),
        start,
        max_nfev=max_evaluations,
        gtol=1e-14,
        ftol=1e-14,
    )
    return _unpack_link(solution.x, len(slopes), False)
