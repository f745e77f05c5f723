"""Link scales under every resample, on the items that are usable in the full sample."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.errors import ScalingError, format_list
from multiverse.irt.irf.response_functions import ItemResponseFunction, compute_effective_slopes
from multiverse.scaling.linking.common_shapes import equalize_shapes
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.linking.resampled_links import (
    clip_slopes,
    exclude_diverging_items,
    solve_resampled_links,
)
from multiverse.scaling.linking.scales import ScaleParameters
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.study_design import find_connected_components


@dataclass(frozen=True)
class LinkInput:
    """The separately fitted scales that are to be linked.

    Attributes:
        names: [scale], for error messages.
        parameters: [resample, scale, item, parameter].
        is_administered: [scale, item].
        has_all_scores: [scale, item], whether every score of the item is observed.
    """

    names: tuple[str, ...]
    parameters: FloatArray
    is_administered: BoolArray
    has_all_scores: BoolArray
    irfs: tuple[ItemResponseFunction, ...]
    item_units: tuple[str, ...]
    resamples: Resamples


@dataclass(frozen=True)
class LinkResult:
    """The linear maps to the common scale: common ability = `scale` * theta + `shift`.

    Attributes:
        shift, scale: [resample, scale]. The shift is NaN in a resample that has no link.
        international_parameters: [resample, item, parameter], valid for items that are usable in some scale.
        is_usable: [scale, item].
        exclusions: (scale index, item index, reason) for each administered item that is not usable.
    """

    shift: FloatArray
    scale: FloatArray
    international_parameters: FloatArray
    is_usable: BoolArray
    exclusions: tuple[tuple[int, int, str], ...]


def link_scales(method: LinkingOption, link_input: LinkInput) -> LinkResult:
    """Link the scales by `method`. Raise `ScalingError` if they are unconnected or no solution is found."""
    slopes = link_input.parameters[0, ..., 0]
    effective_slopes = compute_effective_slopes(link_input.parameters[0], link_input.irfs)
    is_checked = link_input.has_all_scores & np.array([not irf.has_fixed_slope for irf in link_input.irfs])
    is_in_range = (slopes >= method.min_slope) & (slopes <= method.max_slope)
    masks_by_reason = {
        "a score has no response": ~link_input.has_all_scores,
        f"slope below {method.min_slope:g}": is_checked & (slopes < method.min_slope),
        f"slope above {method.max_slope:g}": is_checked & (slopes > method.max_slope),
        f"effective slope below {method.min_slope:g}": is_checked
        & is_in_range
        & (effective_slopes < method.min_slope),
    }
    is_usable = link_input.is_administered & ~np.any(list(masks_by_reason.values()), axis=0)
    components = find_connected_components(is_usable)
    if components.any():
        names, is_largest = np.array(link_input.names), components == np.bincount(components).argmax()
        raise ScalingError(
            f"No usable item links {format_list(names[~is_largest])} to {format_list(names[is_largest])}."
        )

    parameters = link_input.parameters * is_usable[..., None]
    if not method.matches_curves:
        parameters = equalize_shapes(parameters, is_usable, link_input.irfs)
    resamples = link_input.resamples
    scales = ScaleParameters(
        parameters, is_usable & resamples.build_item_mask(link_input.item_units)[:, None], link_input.irfs
    )
    scales = clip_slopes(method, exclude_diverging_items(method, scales, resamples))
    links: FloatArray = np.zeros((len(parameters), 2))
    if len(is_usable) > 1:
        shared_scales = scales.select_items(is_usable.sum(axis=0) > 1)
        full_link, solver = method.solve_link(shared_scales.select_resamples(slice(1)))
        if not np.isfinite(full_link).all():
            raise ScalingError(f"{method.name} linking of {format_list(link_input.names)} found no solution.")
        links = solve_resampled_links(method, solver, shared_scales, full_link, resamples)
    finite_links = np.nan_to_num(links)
    shift, scale = (values[..., 0] for values in scales.unpack_links(finite_links))
    exclusions = tuple(
        (int(scale_index), int(item), reason)
        for reason, mask in masks_by_reason.items()
        for scale_index, item in np.argwhere(mask & link_input.is_administered)
    )
    return LinkResult(
        np.where(np.isnan(links).any(axis=1, keepdims=True), np.nan, shift),
        scale,
        scales.compute_international_parameters(finite_links),
        is_usable,
        exclusions,
    )
