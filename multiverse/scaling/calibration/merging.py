"""Merge a calibration of the parts of countries into a calibration of whole countries."""

from dataclasses import replace

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.latent.normal import compute_mixture_moments
from multiverse.scaling.calibration.result import Calibration, FitStatistics, GroupPosteriors, ItemParameters


def merge_parts(
    parts: Calibration, country_indices: IntArray, groups: tuple[tuple[str, str], ...]
) -> Calibration:
    """Merge each part p into the country `groups[country_indices[p]]`; `country_indices` must be ascending.

    A country's distribution is the sum of its parts'. Its parameters for an item are the shared ones if any
    part shares them. RMSD is the weighted root mean square over the parts; MD and the parameters of a skew or
    a second latent variable are weighted means.
    """
    first_parts = np.flatnonzero(np.diff(country_indices, prepend=-1))
    part_weights = parts.fit_statistics.weight_sums
    country_weights = np.add.reduceat(part_weights, first_parts)
    weight_shares = (
        (country_indices[:, None] == np.arange(len(groups))) * part_weights[:, None] / country_weights
    )
    return replace(
        parts,
        groups=groups,
        item_parameters=_merge_item_parameters(parts, country_indices, first_parts),
        posteriors=_merge_posteriors(parts.posteriors, first_parts, weight_shares),
        fit_statistics=_merge_fit_statistics(parts.fit_statistics, first_parts),
    )


def _merge_item_parameters(
    parts: Calibration, country_indices: IntArray, first_parts: IntArray
) -> ItemParameters:
    parameters = parts.item_parameters
    shared_sets = np.maximum.reduceat(np.where(parameters.is_freed, -1, parameters.set_indices), first_parts)
    any_sets = np.maximum.reduceat(parameters.set_indices, first_parts)
    set_indices = np.where(shared_sets >= 0, shared_sets, any_sets)
    return replace(
        parameters,
        scales=parameters.scales[first_parts],
        set_indices=set_indices,
        is_freed=shared_sets != set_indices,
        freed_parts=tuple(
            (int(country_indices[part]), int(item), parts.groups[part][0])
            for part, item in np.argwhere(parameters.is_freed)
        ),
    )


def _merge_posteriors(
    parts: GroupPosteriors, first_parts: IntArray, weight_shares: FloatArray
) -> GroupPosteriors:
    prior_means, prior_sds = compute_mixture_moments(parts.prior_means, parts.prior_sds**2, weight_shares)
    subgroup_sums = parts.subgroup_sums
    return replace(
        parts,
        sums=np.add.reduceat(parts.sums, first_parts, 1),
        node_shift=parts.node_shift[:, first_parts],
        node_scale=parts.node_scale[:, first_parts],
        subgroup_sums=np.add.reduceat(subgroup_sums, first_parts, 1) if parts.subgroups else subgroup_sums,
        prior_means=prior_means,
        prior_sds=prior_sds,
        extra_parameters=tuple((name, values @ weight_shares) for name, values in parts.extra_parameters),
    )


def _merge_fit_statistics(parts: FitStatistics, first_parts: IntArray) -> FitStatistics:
    def sum_parts(values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, first_parts)

    def average_parts(values: FloatArray) -> FloatArray:
        weights = parts.weight_sums[:, None] * ~np.isnan(values)
        return sum_parts(weights * np.nan_to_num(values)) / sum_parts(weights)

    return replace(
        parts,
        rmsd=np.sqrt(average_parts(parts.rmsd**2)),
        md=average_parts(parts.md),
        log_likelihoods=sum_parts(parts.log_likelihoods),
        weight_sums=sum_parts(parts.weight_sums),
        response_counts=sum_parts(parts.response_counts),
    )
