"""The result of a calibration: item parameters, posteriors and fit statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.latent import normal as population
from multiverse.notices import Notice
from multiverse.scaling.resamples import Resamples


@dataclass(frozen=True)
class ItemParameters:
    """The parameter sets `values[resample, set, parameter]`, on the standardized `scales[group]`.

    `set_indices[group, item]` is -1 where an item was not administered or was dropped.
    `is_freed[group, item]` marks a group's own parameters within a shared fit, and `is_complete[set]` says
    that every score has a response. `extra_parameters` are those of a second latent variable, by name, each
    [set]. Where countries were split, `freed_parts` lists (group, item, part) for the freed parts.
    """

    values: FloatArray
    scales: IntArray
    set_indices: IntArray
    is_freed: BoolArray
    is_complete: BoolArray
    extra_parameters: tuple[tuple[str, FloatArray], ...]
    freed_parts: tuple[tuple[int, int, str], ...] = ()


@dataclass(frozen=True)
class GroupPosteriors:
    """The groups' ability distributions, as summed posteriors `sums[resample, group, node]`.

    Ability is `node_scale` * node + `node_shift`, each [resample, group]; the shift is NaN in a resample that
    could not be estimated. `subgroup_sums[resample, group, level, node]` are the parts of the `subgroups`.
    `prior_means` and `prior_sds` [resample, group] are those with which the items were calibrated.
    `extra_parameters` describe a skew or a second latent variable, by name, each [group].
    """

    nodes: FloatArray
    sums: FloatArray
    node_shift: FloatArray
    node_scale: FloatArray
    subgroups: tuple[str, ...]
    subgroup_sums: FloatArray
    prior_means: FloatArray
    prior_sds: FloatArray
    extra_parameters: tuple[tuple[str, FloatArray], ...]

    @cached_property
    def node_moments(self) -> tuple[FloatArray, FloatArray]:
        """Mean and variance [resample, group], in the units of the nodes."""
        return population.compute_moments(self.sums, self.nodes)


@dataclass(frozen=True)
class FitStatistics:
    """The fit to the full sample: `rmsd` and `md` [group, item], and three weighted totals [group].

    `held_out` is [log-likelihood or weight, student], and empty unless cross-validation was requested.
    `kish_trace` and `replicate_trace` are the effective parameter counts of `design_effects`.
    """

    rmsd: FloatArray
    md: FloatArray
    log_likelihoods: FloatArray
    weight_sums: FloatArray
    response_counts: FloatArray
    parameter_count: int
    kish_trace: float
    replicate_trace: float | None
    iteration_count: int
    held_out: FloatArray


@dataclass(frozen=True)
class Associations:
    """The scale-free `values[resample, group, whole group or subgroup, value]` of `estimate_associations`.

    Each of `regressors` has two values: its slope over the SD of ability, and R^2. If `has_schools`, the last
    value is the between-school share.
    """

    regressors: tuple[str, ...]
    has_schools: bool
    values: FloatArray


@dataclass(frozen=True)
class Calibration:
    """A spec's fit under each of its `resamples`. Items are those of the spec, and groups are by cycle.

    `last_fit` has the set indices and the unstandardized item and group parameters that go with the nodes.
    `degeneracy` is the reason why the results of some groups are arbitrary, or None.
    """

    groups: tuple[tuple[str, str], ...]
    items: tuple[str, ...]
    resamples: Resamples
    item_parameters: ItemParameters
    posteriors: GroupPosteriors
    fit_statistics: FitStatistics
    last_fit: tuple[IntArray, FloatArray, FloatArray]
    notices: tuple[Notice, ...]
    degeneracy: str | None
    associations: Associations | None = None

    def get_cycle_groups(self, cycle: str) -> IntArray:
        """Return the indices of the groups of `cycle`."""
        return np.flatnonzero([name == cycle for _, name in self.groups])
