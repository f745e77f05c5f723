"""The shape parameters and score weights of a calibration's items."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.inference.universe_result import LOCAL_WEIGHT_ABILITIES
from multiverse.irt.irf.item_weights import compute_local_weights, compute_score_moments
from multiverse.irt.irf.response_functions import ItemResponseFunction, group_by_irf
from multiverse.scaling.calibration.result import Calibration


@dataclass(frozen=True)
class ScoreMoments:
    """The `slopes` of the expected score, its `variances` and the group's `distributions`, as [entry, node].

    The `entries` share `irf`, and have the parameters `set_parameters[set_positions]`.
    """

    irf: ItemResponseFunction
    entries: IntArray
    set_parameters: FloatArray
    set_positions: IntArray
    slopes: FloatArray
    variances: FloatArray
    distributions: FloatArray

    @property
    def typical_weights(self) -> FloatArray:
        """The mean slope over the mean variance, [entry]."""
        return np.vecdot(self.slopes, self.distributions) / np.vecdot(self.variances, self.distributions)


def collect_item_shapes(
    irfs: tuple[ItemResponseFunction, ...], items: IntArray, parameters: FloatArray
) -> tuple[tuple[str, ...], FloatArray]:
    """Return the names of the shape parameters and their values [entry, shape], NaN where not applicable."""
    columns: dict[str, FloatArray] = defaultdict(lambda: np.full(len(items), np.nan))
    for irf, irf_items in group_by_irf(irfs).items():
        entry_mask = np.isin(items, irf_items)
        for name, values in irf.describe_shapes(parameters[entry_mask]).items():
            columns[name][entry_mask] = values
    return tuple(columns), np.reshape(list(columns.values()), (len(columns), len(items))).T


def compute_item_weights(
    calibration: Calibration, irfs: tuple[ItemResponseFunction, ...], groups: IntArray, items: IntArray
) -> FloatArray:
    """Compute [entry, weight]: the effective, the typical and the local weights; NaN for a dropped item.

    The effective weight is the mean of the local weight over the group's ability distribution. A tail in
    which all students give the same response can dominate it, so the typical weight is the mean that also
    weights each ability by the conditional variance of the item score.
    """
    abilities = np.array(LOCAL_WEIGHT_ABILITIES, float)
    weights = np.full((len(items), 2 + len(abilities)), np.nan)
    for moments in iter_score_moments(calibration, irfs, groups, items):
        local_weights = compute_local_weights(moments.irf, moments.set_parameters, abilities)
        weights[moments.entries, 0] = np.vecdot(moments.slopes / moments.variances, moments.distributions)
        weights[moments.entries, 1] = moments.typical_weights
        weights[moments.entries, 2:] = local_weights[moments.set_positions]
    return weights


def iter_score_moments(
    calibration: Calibration, irfs: tuple[ItemResponseFunction, ...], groups: IntArray, items: IntArray
) -> Iterator[ScoreMoments]:
    """Yield the moments of the entries (`groups`, `items`) with parameters, by item response function."""
    item_parameters, posteriors = calibration.item_parameters, calibration.posteriors
    set_indices, posterior_sums = item_parameters.set_indices[groups, items], posteriors.sums[0]
    group_distributions = posterior_sums / posterior_sums.sum(axis=1, keepdims=True)
    for irf, irf_items in group_by_irf(irfs).items():
        entries = np.flatnonzero(np.isin(items, irf_items) & (set_indices >= 0))
        if not len(entries):
            continue
        unique_sets, first_indices, inverse_indices = np.unique(
            set_indices[entries], return_index=True, return_inverse=True
        )
        parameters = item_parameters.values[0, unique_sets, : irf.parameter_count]
        set_groups = groups[entries[first_indices]]
        shift, scale = posteriors.node_shift[0, set_groups], posteriors.node_scale[0, set_groups]
        score_slopes, score_variances = compute_score_moments(
            irf, irf.rescale_parameters(parameters, shift, scale), posteriors.nodes
        )
        yield ScoreMoments(
            irf=irf,
            entries=entries,
            set_parameters=parameters,
            set_positions=inverse_indices,
            slopes=(score_slopes / scale[:, None])[inverse_indices],
            variances=score_variances[inverse_indices],
            distributions=group_distributions[groups[entries]],
        )
