"""Link a subset of the scales, and then each remaining scale to the subset's international parameters."""

from dataclasses import replace

import numpy as np

from multiverse.scaling.linking.link import LinkInput, LinkResult, link_scales
from multiverse.scaling.linking.methods import LinkingOption


def link_through_subset(
    method: LinkingOption, link_input: LinkInput, excluded_names: tuple[str, ...]
) -> LinkResult:
    """Link all scales. Those in `excluded_names` contribute no item to the international parameters."""
    if not excluded_names:
        return link_scales(method, link_input)
    is_excluded = np.isin(link_input.names, excluded_names)
    included_indices = np.flatnonzero(~is_excluded)
    subset_link = link_scales(
        method,
        replace(
            link_input,
            names=tuple(link_input.names[scale_index] for scale_index in included_indices),
            parameters=link_input.parameters[:, included_indices],
            is_administered=link_input.is_administered[included_indices],
            has_all_scores=link_input.has_all_scores[included_indices],
        ),
    )
    shift, scale = np.zeros((2, len(subset_link.shift), len(is_excluded)))
    shift[:, included_indices], scale[:, included_indices] = subset_link.shift, subset_link.scale
    is_usable, has_international = (
        np.zeros_like(link_input.is_administered),
        subset_link.is_usable.any(axis=0),
    )
    is_usable[included_indices] = subset_link.is_usable
    exclusions = [
        (int(included_indices[scale_index]), item, reason)
        for scale_index, item, reason in subset_link.exclusions
    ]
    for excluded_index in np.flatnonzero(is_excluded).tolist():
        pair = replace(
            link_input,
            names=("the calibrating countries", link_input.names[excluded_index]),
            parameters=np.stack(
                [subset_link.international_parameters, link_input.parameters[:, excluded_index]], axis=1
            ),
            is_administered=np.stack([has_international, link_input.is_administered[excluded_index]]),
            has_all_scores=np.stack([has_international, link_input.has_all_scores[excluded_index]]),
        )
        pair_link = link_scales(method, pair)
        scale[:, excluded_index] = pair_link.scale[:, 1] / pair_link.scale[:, 0]
        shift[:, excluded_index] = (pair_link.shift[:, 1] - pair_link.shift[:, 0]) / pair_link.scale[:, 0]
        exclusions += [
            (excluded_index, item, reason)
            for scale_index, item, reason in pair_link.exclusions
            if scale_index
        ]
    shift[np.isnan(subset_link.shift).any(axis=1)] = np.nan
    return LinkResult(shift, scale, subset_link.international_parameters, is_usable, tuple(exclusions))
