"""A run's item effects and closed-form linking errors."""

from dataclasses import replace

from multiverse.arrays import FloatArray
from multiverse.data.study import Cycle
from multiverse.inference.estimates.closed_forms import compute_group_errors, compute_trend_errors
from multiverse.inference.estimates.item_effects import build_cycle_items, build_effect_records, compute_drift
from multiverse.inference.estimates.recalibration import compute_recalibration_error
from multiverse.inference.universe_result import ClosedFormLinkingError, ClosedFormResult, ItemEffect
from multiverse.scaling.linking.methods import LinkingOption, MeanMeanLinking
from multiverse.scaling.options.dif import SeparateCalibration
from multiverse.scaling.options.trend import OriginalTrend
from multiverse.scaling.scale_linker import ScaleLinker
from multiverse.scaling.universe import RequiredCalibrations, ScaledUniverse
from multiverse.scaling.universe_config import UniverseConfig


def build_closed_form_config(reference: UniverseConfig) -> UniverseConfig | None:
    """Return `reference` with separate calibrations and mean-mean linking, as the formulas assume.

    The result is None if its items have no difficulty parameter.
    """
    if reference.irf.requires_curve_linking:
        return None
    linking = MeanMeanLinking(reference.linking.min_slope, reference.linking.max_slope)
    return replace(reference, dif=SeparateCalibration(), linking=linking, trend=OriginalTrend())


def compute_closed_forms(
    linker: ScaleLinker,
    linking: LinkingOption,
    required: RequiredCalibrations,
    scaled: ScaledUniverse,
    replicate_multipliers: FloatArray,
    rescored_cycles: tuple[Cycle, ...],
) -> ClosedFormResult:
    """Compute the item effects of a `scaled` universe, and the linking errors that they imply.

    `rescored_cycles` are all cycles but the last, whose students the recalibration error fits again.
    """
    design = linker.design
    cycles = [
        build_cycle_items(design, scaled_groups, scaled.unusable_items, replicate_multipliers)
        for scaled_groups in scaled.estimates
    ]
    effects: list[ItemEffect] = []
    errors: list[ClosedFormLinkingError] = []
    for cycle in cycles:
        errors += compute_group_errors(design.items, cycle)
        for country_index, country in enumerate(cycle.countries):
            item_indices, dif_effects = cycle.compute_dif(country_index)
            effects += build_effect_records(design, country, (cycle.cycle,), item_indices, dif_effects)

    for earlier_index, later_index in design.cycle_pairs:
        earlier, later = cycles[earlier_index], cycles[later_index]
        link_mask = earlier.is_linkable & later.is_linkable
        if not link_mask.any():
            continue
        link_items, drifts = compute_drift(earlier, later, design.items.max_scores)
        effects += build_effect_records(design, "", (earlier.cycle, later.cycle), link_items, drifts)

        linked_earlier = linker.link_countries(required.estimates[earlier_index], earlier_index, linking)
        linked_later = linker.link_countries(required.estimates[later_index], later_index, linking)
        reporting_scale = scaled.estimates[earlier_index].scale[0, 0]
        points_per_logit = float(reporting_scale / linked_earlier.scaled_groups.scale[0, 0])
        recalibration_error = compute_recalibration_error(
            linker, rescored_cycles[earlier_index], linked_earlier, linked_later, link_mask, linking
        )
        errors += compute_trend_errors(design.items, earlier, later, points_per_logit * recalibration_error)
    return ClosedFormResult(tuple(effects), tuple(errors))
