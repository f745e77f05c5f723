"""Detection of fits that converged, but whose results are set by a bound or a prior and not by the data."""

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.errors import format_list
from multiverse.irt.irf.response_functions import SLOPE_PRIOR_LIMIT, SLOPE_PRIOR_TAIL_SD
from multiverse.irt.model import Parameters, Problem, is_group_at_bound, is_slope_at_bound
from multiverse.scaling.calibration.fitting import FullSampleFit

# A group is degenerate if at least this share of its items have a diverged slope.
_DEGENERATE_ITEM_SHARE = 0.2
# A slope this far into the tail of its prior is finite only because of the prior.
_DIVERGED_SLOPE_UNDER_PRIOR = SLOPE_PRIOR_LIMIT + 6 * SLOPE_PRIOR_TAIL_SD


def describe_degeneracy(full_fit: FullSampleFit) -> str | None:
    """Return why the results of some groups are arbitrary, in complete sentences, or None."""
    item_fit, last_fit = full_fit.dif_result.fits[-1], full_fit.fits[-1]
    masks_by_template = {
        f"At least {_DEGENERATE_ITEM_SHARE:.0%} of the items have a slope that diverges in {{}}.": (
            _find_groups_with_diverged_slopes(item_fit.problem, item_fit.parameters)
        ),
        "The mean or SD stopped at its bound in {}.": is_group_at_bound(last_fit.parameters.groups).any(
            axis=1
        ),
    }
    sentences = [
        template.format(format_list(full_fit.sample.get_group_names(group_mask)))
        for template, group_mask in masks_by_template.items()
        if group_mask.any()
    ]
    return " ".join(sentences) or None


def find_degenerate_groups(problem: Problem, parameters: Parameters) -> BoolArray:
    """Return [group]: whether the mean or SD is at its bound, or many slopes have diverged."""
    is_at_bound = is_group_at_bound(parameters.groups).any(axis=1)
    return is_at_bound | _find_groups_with_diverged_slopes(problem, parameters)


def _find_groups_with_diverged_slopes(problem: Problem, parameters: Parameters) -> BoolArray:
    model = problem.model
    has_prior = np.array([irf.has_slope_prior for irf in model.irfs])[model.set_items]
    has_diverged = is_slope_at_bound(parameters.items) | (
        has_prior & (np.abs(parameters.items[:, 0]) > _DIVERGED_SLOPE_UNDER_PRIOR)
    )
    diverged_counts = (has_diverged[model.parameter_sets] & problem.is_linked).sum(axis=1)
    return diverged_counts / np.maximum(problem.is_linked.sum(axis=1), 1) >= _DEGENERATE_ITEM_SHARE
