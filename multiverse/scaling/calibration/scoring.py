"""The first step of a calibration: score and weight the responses according to its spec."""

from dataclasses import replace

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.data.study import NOT_ADMINISTERED, Cycle, Items
from multiverse.errors import ScalingError, format_list
from multiverse.notices import format_group_name
from multiverse.scaling.calibration.indicators import (
    append_indicators,
    build_indicator_irf,
    select_one_indicator,
)
from multiverse.scaling.calibration.spec import CalibrationSpec
from multiverse.scaling.options.scoring import OmittedIndicator, score_responses
from multiverse.scaling.options.student_weights import build_weighting
from multiverse.scaling.sample import Sample


def prepare_sample(
    spec: CalibrationSpec, items: Items, cycles: list[Cycle], *, not_reached_wrong: bool = False
) -> Sample:
    """Withhold responses and split countries as `spec` requires, then build the sample of `cycles`."""
    for option in spec.model_options:
        cycles = [_withhold_responses(cycle, option.build_withheld_mask(cycle)) for cycle in cycles]
    items, cycles = append_indicators(spec, items, cycles)
    return build_sample(
        spec, items, list(map(spec.calibration_groups.split_countries, cycles)), not_reached_wrong
    )


def build_item_sample(spec: CalibrationSpec, sample: Sample) -> Sample:
    """Return the sample that estimates the items: `sample` itself, unless a cycle has several indicators."""
    indicator_indices = sample.item_indices[sample.is_indicator]
    if all(np.isin(cycle.items, indicator_indices).sum() < 2 for cycle in sample.sources):
        return sample
    cycles = [select_one_indicator(sample.items, cycle) for cycle in sample.sources]
    return build_sample(spec, sample.items, cycles, not_reached_wrong=False)


def build_sample(spec: CalibrationSpec, items: Items, cycles: list[Cycle], not_reached_wrong: bool) -> Sample:
    """Score and weight `cycles`, whose responses are already withheld and whose countries are split."""
    if not spec.items:
        raise ScalingError(f"No item is left to scale in {format_list(spec.cycles)}.")
    item_names = spec.items + spec.unlinked_items
    irfs = spec.build_irfs(items, item_names)
    if items.indicator_count and isinstance(spec.omitted, OmittedIndicator):
        item_names += items.names[-items.indicator_count :]
        irfs += (build_indicator_irf(spec.irf, items),) * items.indicator_count
    item_indices = np.array([items.names.index(name) for name in item_names])
    country_counts = [len(cycle.countries) for cycle in cycles]
    groups = np.concatenate(
        [cycle.country + sum(country_counts[:cycle_index]) for cycle_index, cycle in enumerate(cycles)]
    )
    not_reached_wrong |= spec.not_reached.wrong_for_items
    sample = Sample(
        scored=score_responses(
            items, cycles, item_indices, spec.omitted, not_reached_wrong=not_reached_wrong
        ),
        reweighting=build_weighting(spec.student_weights, cycles, groups),
        irfs=irfs,
        group_names=tuple(
            format_group_name(country, cycle.name) for cycle in cycles for country in cycle.countries
        ),
        countries=np.unique([name for cycle in cycles for name in cycle.countries], return_inverse=True)[1],
        cycles=np.repeat(np.arange(len(cycles)), country_counts),
        concurrent=spec.concurrent,
        sources=tuple(cycles),
        items=items,
        item_indices=item_indices,
        merged_items=spec.merged_items,
        adaptive_cycles=spec.adaptive_cycles,
        unlinked_item_count=len(spec.unlinked_items),
    )
    for option in spec.model_options:
        sample = option.transform_sample(sample)
    return sample


def _withhold_responses(cycle: Cycle, is_withheld: BoolArray | None) -> Cycle:
    if is_withheld is None:
        return cycle
    responses = np.where(is_withheld, np.int8(NOT_ADMINISTERED), cycle.responses)
    # The files' indicators also summarize the withheld responses.
    return replace(cycle, responses=responses, response_indicators={})
