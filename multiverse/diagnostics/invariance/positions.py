"""Difficulties by cluster position, from a fit with one virtual item for each item and position."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.diagnostics.invariance.difficulties import (
    build_separate_problem,
    compute_standard_errors,
    estimate_cycle_thresholds,
)
from multiverse.errors import ScalingError
from multiverse.irt.patterns import ScoredResponses
from multiverse.scaling.sample import Sample

MIN_RESPONSES = 50
MAX_VIRTUAL_ITEMS = 1_500


@dataclass(frozen=True)
class PositionDifficulties:
    """`difficulties[resample, cycle, virtual item]`, for the study's `items` at their `positions`.

    The resamples are those of `CycleThresholds`. `is_estimable[cycle, virtual item]` requires `MIN_RESPONSES`
    responses, and every category.
    """

    items: IntArray
    positions: IntArray
    max_scores: IntArray
    difficulties: FloatArray
    is_estimable: BoolArray


def estimate_position_difficulties(sample: Sample) -> PositionDifficulties:
    codes = sample.scored.codes
    response_positions = sample.gather_item_values(lambda cycle: cycle.positions, 0) * (codes > 0)
    virtual_items = [
        (item, position)
        for item, row in enumerate(response_positions)
        for position in np.flatnonzero(np.bincount(row))
        if position
    ]
    if len(virtual_items) > MAX_VIRTUAL_ITEMS:
        raise ScalingError(
            f"There are {len(virtual_items):,} item-position pairs; the limit is {MAX_VIRTUAL_ITEMS:,}."
        )
    items, positions = np.array(virtual_items).T
    virtual_codes = np.stack(
        [codes[item] * (response_positions[item] == position) for item, position in virtual_items]
    )
    scored = ScoredResponses(virtual_codes, sample.scored.max_scores[items], sample.scored.fractions[items])
    is_selected = items < len(sample.selected_item_indices)
    sample = replace(
        sample,
        scored=scored,
        irfs=tuple(sample.irfs[item] for item in items),
        item_indices=sample.item_indices[items],
        unlinked_item_count=int((~is_selected).sum()),
    )
    thresholds = estimate_cycle_thresholds(sample, build_separate_problem(sample))
    cycle_stops = np.cumsum([len(cycle.weights) for cycle in sample.sources])
    codes_by_cycle = np.split(virtual_codes[is_selected], cycle_stops[:-1], axis=1)
    response_counts = np.array([np.count_nonzero(cycle_codes, axis=1) for cycle_codes in codes_by_cycle])
    is_estimable = thresholds.is_complete & (response_counts >= MIN_RESPONSES)
    return PositionDifficulties(
        sample.selected_item_indices,
        positions[is_selected],
        thresholds.max_scores,
        thresholds.locations,
        is_estimable,
    )


def compute_position_effects(estimates: PositionDifficulties) -> pd.DataFrame:
    """Return the increase in difficulty, in logits, from the first position to each, for a single cycle.

    Difficulty is modeled as an item effect plus a position effect, by least squares weighted by score points.
    An effect is NaN if no items connect its position to the first.
    """
    mask = estimates.is_estimable[0]
    items, positions = estimates.items[mask], estimates.positions[mask]
    levels, item_counts = np.unique(positions, return_counts=True)
    is_same_item, root_weights = items[:, None] == items, np.sqrt(estimates.max_scores[mask])[:, None]
    dummies = positions[:, None] == levels[1:]
    design = root_weights * (dummies - is_same_item / is_same_item.sum(axis=1, keepdims=True) @ dummies)
    pseudoinverse = np.linalg.pinv(design, rtol=1e-9)
    is_identified = np.isclose((pseudoinverse @ design).diagonal(), 1)
    effects = estimates.difficulties[:, 0, mask] @ (pseudoinverse.T * root_weights)
    effects = np.pad(np.where(is_identified, effects, np.nan), ((0, 0), (1, 0)))
    return pd.DataFrame(
        {
            "position": levels,
            "items": item_counts,
            "effect": effects[0],
            "se": compute_standard_errors(effects),
        }
    )


def compute_mean_positions(sample: Sample) -> FloatArray:
    """Return the weighted mean position [cycle, selected item] of the scored responses."""
    cycles = sample.cycles[sample.reweighting.groups]
    weights = (cycles[:, None] == np.unique(cycles)) * sample.reweighting.weights[:, None]
    selected_items = slice(len(sample.selected_item_indices))
    has_score = sample.scored.codes[selected_items] > 0
    positions = sample.gather_item_values(lambda cycle: cycle.positions, 0)[selected_items]
    means = [
        (item_positions * mask) @ weights / (mask @ weights)
        for item_positions, mask in zip(positions, has_score, strict=True)
    ]
    return np.array(means).T
