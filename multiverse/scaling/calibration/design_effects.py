"""The effective number of parameters of a fit under the sampling design.

A weighted log-likelihood overfits by tr(I^-1 V), not by the number of parameters: I is its information
matrix, and V the design variance of its gradient (Lumley and Scott, 2015). Both functions return values on
the scale of the calibration's student weights, so they are proportional to those weights.
"""

from collections.abc import Sequence

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.data.study import Cycle
from multiverse.irt.estimation.em import Fit
from multiverse.irt.replicate_weights import ReplicateWeighting


def compute_kish_design_effect(fit: Fit, reweighting: ReplicateWeighting) -> float:
    """Return the mean design effect of the parameters of `fit` if students are independent.

    A group has the design effect sum(w^2) / sum(w). That of a parameter set is the mean over its groups,
    weighted by their responses to its item.
    """
    problem, model = fit.problem, fit.problem.model
    weights, groups = reweighting.weights, reweighting.groups
    group_effects = np.bincount(groups, weights**2) / np.bincount(groups, weights)
    group_indices, item_indices = np.nonzero(problem.is_administered)
    set_indices = model.parameter_sets[group_indices, item_indices]
    responses = problem.code_totals[group_indices, item_indices].sum(axis=1)
    response_shares = responses / np.bincount(set_indices, responses)[set_indices]
    # Each group's part of the parameters: of every set that it uses, and those of its distribution.
    item_parameter_counts = np.bincount(
        group_indices, response_shares * problem.is_estimable.sum(axis=1)[set_indices], len(group_effects)
    )
    return float(np.average(group_effects, weights=item_parameter_counts + fit.parameters.groups.shape[1]))


def compute_replicate_trace(
    fits: Sequence[Fit], contributions: Sequence[FloatArray], cycles: Sequence[Cycle]
) -> float | None:
    """Return tr(I^-1 V) with V from the replicates of `cycles`, or None if they do not provide it.

    `contributions[fit][replicate, parameter]` are the terms of g' I^-1 g, for each replicate's gradient g. If
    later fits hold the items fixed, the items count in the first fit, and the groups in the last.
    """
    designs = [cycle.replicates for cycle in cycles if cycle.replicates]
    if not contributions or len(designs) < len(cycles):
        return None
    multipliers = np.concatenate([np.full(design.factors.shape[1], design.multiplier) for design in designs])
    replicate_totals = contributions[-1].sum(axis=1)
    if len(fits) > 1:
        # Unlinked parameter sets are estimated again in the last fit, and count there.
        linked_items = fits[0].parameters.items[: fits[0].problem.model.linked_set_count]
        replicate_totals += contributions[0][:, : linked_items.size].sum(axis=1)
    trace = float(multipliers @ replicate_totals)
    return trace if 0 < trace < np.inf else None
