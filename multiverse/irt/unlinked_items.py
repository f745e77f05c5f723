"""Exclude items from the links between groups, without making adaptive routing non-ignorable.

Routing is ignorable only while the responses that drove it stay in the likelihood. So in an adaptive group,
an item that has no linked parameter set is unlinked: it gets a set that no other group uses, and which is
estimated even if the other items are fixed. In any other group, its responses are ignored.
"""

from dataclasses import replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.model import Model, Problem, compute_starting_values


def assign_linked_sets(problem: Problem, linked_sets: IntArray) -> Problem:
    """Return `problem` with `linked_sets[group, item]`, which run from 0 without gaps, with -1 for none.

    Unlinked sets are appended, by group and item, so problems with equal linked sets index those equally.
    """
    is_unlinked = (linked_sets < 0) & problem.model.is_adaptive[:, None] & problem.code_totals.any(axis=2)
    unlinked_set_count = int(is_unlinked.sum())
    parameter_sets = linked_sets.copy()
    parameter_sets[is_unlinked] = linked_sets.max() + 1 + np.arange(unlinked_set_count)
    return problem.replace_model(
        replace(problem.model, parameter_sets=parameter_sets, unlinked_set_count=unlinked_set_count)
    )


def exclude_from_links(problem: Problem, item_mask: BoolArray) -> Problem:
    """Return `problem` without the linked sets of `item_mask[item]`. If adaptive, the sets are renumbered."""
    model = problem.model
    if not model.adaptive_groups:
        return problem.exclude_items(item_mask)
    is_retained = ~item_mask[model.set_items[: model.linked_set_count]]
    # The set index -1 selects the appended -1.
    new_indices = np.r_[np.where(is_retained, is_retained.cumsum() - 1, -1), -1]
    return assign_linked_sets(problem, new_indices[model.linked_sets])


def replace_linked_items(model: Model, items: FloatArray, linked_items: FloatArray) -> FloatArray:
    """Return the linked sets of `linked_items[..., set, parameter]`, and the unlinked ones of `items`."""
    unlinked_items = items[model.linked_set_count :]
    return np.concatenate(
        [
            linked_items[..., : model.linked_set_count, :],
            np.broadcast_to(unlinked_items, linked_items.shape[:-2] + unlinked_items.shape),
        ],
        axis=-2,
    )


def transfer_items(
    source: Problem, items: FloatArray, target: Problem, source_sets: IntArray | None = None
) -> FloatArray:
    """Return starting values [set, parameter] for `target`, from the `items` that solve `source`.

    `source_sets[target group, item]` defaults to the map of `source`. An unlinked set starts from its score
    frequencies if it has no source, or if other scores were observed there.
    """
    model = target.model
    source_sets = source.model.parameter_sets if source_sets is None else source_sets
    set_indices = source_sets[model.set_groups_and_items]
    is_unlinked = np.arange(len(set_indices)) >= model.linked_set_count
    has_other_scores = ((source.score_totals[set_indices] > 0) != (target.score_totals > 0)).any(axis=1)
    is_base_parameter = np.arange(model.max_parameter_count) < model.base_parameter_counts[:, None]
    is_reset = (set_indices < 0)[:, None] | ((is_unlinked & has_other_scores)[:, None] & is_base_parameter)
    return np.where(is_reset, compute_starting_values(target).items, items[set_indices])
