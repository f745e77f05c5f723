"""The scored and weighted students of one calibration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.study import Cycle, Items
from multiverse.errors import ScalingError, format_list
from multiverse.irt.irf.response_functions import ItemResponseFunction
from multiverse.irt.latent.distribution import LatentDistribution
from multiverse.irt.model import Model, Problem, assign_parameter_sets
from multiverse.irt.patterns import ScoredResponses, compress_responses
from multiverse.irt.replicate_weights import ReplicateWeighting
from multiverse.irt.unlinked_items import assign_linked_sets
from multiverse.scaling.study_design import find_connected_components


@dataclass(frozen=True)
class Sample:
    """The input of a calibration. `countries[group]` and `cycles[group]` are zero-based indices.

    `group_names` are for messages. With `concurrent`, the cycles share one scale. The students are those of
    `sources`, concatenated, and `item_indices` index the study's `items`. Each of `merged_items` names items
    that are scored as one. The selected items are followed by `unlinked_item_count` items that are unlinked
    in the `adaptive_cycles` and ignored in the others, and then by any response indicators.
    """

    scored: ScoredResponses
    reweighting: ReplicateWeighting
    irfs: tuple[ItemResponseFunction, ...]
    group_names: tuple[str, ...]
    countries: IntArray
    cycles: IntArray
    concurrent: bool
    sources: tuple[Cycle, ...]
    items: Items
    item_indices: IntArray
    merged_items: tuple[tuple[str, ...], ...]
    population: LatentDistribution = field(default_factory=LatentDistribution)
    adaptive_cycles: tuple[str, ...] = ()
    unlinked_item_count: int = 0

    @property
    def selected_item_indices(self) -> IntArray:
        return self.item_indices[self.is_selected]

    @property
    def is_indicator(self) -> BoolArray:
        """The mask [item] of the response indicators."""
        return self.item_indices >= len(self.items.names) - self.items.indicator_count

    @property
    def is_selected(self) -> BoolArray:
        """The mask [item] of the items that are reported, and that count toward a minimum."""
        selected_count = np.count_nonzero(~self.is_indicator) - self.unlinked_item_count
        return np.arange(len(self.item_indices)) < selected_count

    @property
    def is_adaptive(self) -> BoolArray:
        """[group]: whether the group's cycle is adaptive."""
        return np.array([cycle.name in self.adaptive_cycles for cycle in self.sources])[self.cycles]

    @property
    def shared_scales(self) -> IntArray:
        """Each group's scale where countries share their items."""
        return np.zeros_like(self.cycles) if self.concurrent else self.cycles

    @property
    def parent_country_indices(self) -> IntArray:
        """Each group's index among the unsplit countries of the concatenated cycles."""
        is_first_part = [np.diff(cycle.parent_country_indices, prepend=-1) for cycle in self.sources]
        return np.concatenate(is_first_part).cumsum() - 1

    def get_group_names(self, group_mask: BoolArray) -> tuple[str, ...]:
        return tuple(self.group_names[group] for group in np.flatnonzero(group_mask))

    def get_item_names(self, item_mask: BoolArray) -> tuple[str, ...]:
        return tuple(self.items.names[item] for item in self.item_indices[item_mask])

    def gather_item_values(self, get_values: Callable[[Cycle], Any], fill_value: float) -> Any:
        """Return [item, student] for this sample from `get_values(cycle)`, shaped like its responses.

        Items absent from a cycle, and cycles for which `get_values` returns None, get `fill_value`.
        """
        blocks = []
        for cycle in self.sources:
            is_administered, values = np.isin(self.item_indices, cycle.items), get_values(cycle)
            rows = np.searchsorted(cycle.items, self.item_indices[is_administered])
            dtype = None if values is None else values.dtype
            block = np.full((len(is_administered), len(cycle.weights)), fill_value, dtype)
            if values is not None:
                block[is_administered] = values[rows]
            blocks.append(block)
        return np.concatenate(blocks, axis=1)

    def build_problem(self, scales: IntArray, *, has_group_parameters: bool = False) -> Problem:
        """Return the problem in which the groups of each scale share all item parameters."""
        return self._build_problem(np.arange(len(scales)), scales, self.countries, has_group_parameters)

    def build_pooled_problem(self, pools: IntArray) -> Problem:
        """Return the problem with shared items in which groups with equal `pools[group]` are one."""
        first_groups = np.unique(pools, return_index=True)[1]
        return self._build_problem(
            pools, self.shared_scales[first_groups], self.countries[first_groups], False
        )

    def _build_problem(
        self, pools: IntArray, scales: IntArray, countries: IntArray, has_group_parameters: bool
    ) -> Problem:
        """Return the problem with one distribution for each value of `pools[group]`."""
        patterns = compress_responses(
            self.scored,
            pools[self.reweighting.groups],
            has_group_parameters=has_group_parameters or self.unlinked_item_count > 0,
        )
        weights = patterns.sum_row_weights(self.reweighting.weights)
        totals = patterns.compute_code_totals(weights)
        item_count = len(self.irfs)
        is_linked = totals.any(axis=2) & (self.is_selected | self.is_indicator)
        set_indices = assign_parameter_sets(np.repeat(scales[:, None], item_count, axis=1), is_linked)
        empty_groups = np.flatnonzero(~(is_linked & self.is_selected).any(axis=1))
        if patterns.group_count == len(self.group_names) and empty_groups.size:
            names = format_list(self.group_names[group] for group in empty_groups)
            raise ScalingError(f"No response is left to scale in {names}.")
        model = Model(
            self.irfs,
            set_indices,
            scales,
            countries,
            np.ones(item_count, bool),
            population=self.population,
            adaptive_groups=tuple(np.unique(pools[self.is_adaptive]).tolist()),
        )
        return assign_linked_sets(Problem(model, patterns, weights, totals), set_indices)


def find_identification_failure(model: Model, is_administered: BoolArray) -> tuple[str, BoolArray] | None:
    """Return the reason and group mask if `is_administered[group, item]` does not identify `model`.

    A scale needs three items for their slopes, and a group needs two for its SD. Unlinked items do not count.
    """
    is_administered = is_administered & (model.linked_sets >= 0)
    min_item_count = 2 if model.has_fixed_slopes else 3
    has_too_few_items = is_administered.sum(axis=1) < 2
    if has_too_few_items.any():
        return "fewer than 2 items are left", has_too_few_items
    if model.has_fixed_items:
        return None
    for scale in range(model.scales.max() + 1):
        group_mask = model.scales == scale
        if is_administered[group_mask].any(axis=0).sum() < min_item_count:
            return f"fewer than {min_item_count} items are left", group_mask
        if group_mask.sum() == 1:
            continue
        uses_set = np.zeros((group_mask.sum(), len(model.set_items)), bool)
        uses_set[
            np.nonzero(is_administered[group_mask])[0],
            model.parameter_sets[group_mask][is_administered[group_mask]],
        ] = True
        components = find_connected_components(uses_set)
        if components.any():
            group_mask[group_mask] = components != np.bincount(components).argmax()
            return "no item is shared with the other groups", group_mask
    return None


def require_identified(sample: Sample, problem: Problem) -> Problem:
    """Return `problem`, or raise `ScalingError` if its model is not identified."""
    failure = find_identification_failure(problem.model, problem.is_administered & ~sample.is_indicator)
    if failure:
        reason, groups = failure
        names = format_list(sample.group_names[group] for group in np.flatnonzero(groups))
        raise ScalingError(f"The model cannot be estimated: {reason} in {names}.")
    return problem
