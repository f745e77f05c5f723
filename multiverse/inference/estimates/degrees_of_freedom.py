"""Degrees of freedom of the sampling and linking errors."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.data.study import Cycle, Study
from multiverse.scaling.study_design import StudyDesign


def compute_degrees_of_freedom(study: Study, design: StudyDesign, item_mask: BoolArray) -> FloatArray:
    """Return [sampling, linking or contrast, row] for the rows of `Layout`: groups, and then trends.

    Only the units of `item_mask[item]`, the items that some universe selects, count.
    """
    design = replace(design, is_administered=design.is_administered & item_mask)
    sampling_df = [
        dict(zip(cycle.countries, _compute_sampling_df(cycle), strict=True)) for cycle in study.cycles
    ]
    rows = []
    for cycle, countries in enumerate(design.countries):
        linking_df = _compute_linking_df(design, 0, cycle)
        contrast_df = _compute_jackknife_df(design, design.is_administered[cycle])
        rows += [(sampling_df[cycle][country], linking_df, contrast_df) for country in countries]
    for (earlier, later), countries in design.cycle_pairs.items():
        linking_df = _compute_linking_df(design, earlier, later)
        rows += [
            (sampling_df[earlier][country] + sampling_df[later][country], linking_df, linking_df)
            for country in countries
        ]
    return np.array(rows, float).T


def list_link_units(design: StudyDesign) -> tuple[tuple[str, str, tuple[str, ...]], ...]:
    """Return `Layout.link_units`."""
    return tuple(
        (design.cycles[earlier], design.cycles[later], design.get_units(link_mask))
        for earlier, later in combinations_with_replacement(range(len(design.cycles)), 2)
        for link_mask in _list_link_masks(design, earlier, later)
    )


def _list_link_masks(design: StudyDesign, earlier: int, later: int) -> list[BoolArray]:
    """Return the mask [item] of each link on the path between two cycles."""
    path = design.find_cycle_path(earlier, later, np.ones(len(design.items.names), bool))
    return [
        design.is_administered[start] & design.is_administered[end]
        for start, end in zip([earlier, *path], path, strict=False)
    ]


def _compute_jackknife_df(design: StudyDesign, item_mask: BoolArray) -> int:
    return max(len(design.get_units(item_mask)) - 1, 1)


def _compute_linking_df(design: StudyDesign, earlier: int, later: int) -> int:
    """Return the df of the link with the fewest units on the path between two cycles."""
    link_dfs = [_compute_jackknife_df(design, mask) for mask in _list_link_masks(design, earlier, later)]
    # Without a path, no universe can link the two cycles.
    return min(link_dfs, default=1)


def _compute_sampling_df(cycle: Cycle) -> FloatArray:
    """Return each country's df, in proportion to the replicates (jackknife zones) that perturb it."""
    if cycle.replicates is None:
        return np.ones(len(cycle.countries))
    factors = cycle.replicates.factors
    perturbed_shares = [
        (factors[cycle.country == country] != 1).any(axis=0).mean() for country in range(len(cycle.countries))
    ]
    return np.maximum(np.round(np.array(perturbed_shares) * cycle.replicates.degrees_of_freedom), 1)
