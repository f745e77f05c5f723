"""The resample axis: the full sample, each replicate, and each unit left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.study import Cycle
from multiverse.irt.estimation.warm_start import WarmStartSolution
from multiverse.irt.model import Parameters
from multiverse.spec.requests import ErrorRequest


@dataclass(frozen=True)
class Resamples:
    """The layout of the resample axis.

    Resample 0 is the full sample. Then come the replicates, each perturbing the cycle that `replicate_cycles`
    names, then each of `units` left out, and then, if `crossed`, each replicate without each unit.
    """

    replicate_cycles: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    crossed: bool = False
    # [replicate]: the variance multiplier of its design. Only links need it.
    replicate_multipliers: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self._units_and_replicates[0])

    @property
    def replicate_count(self) -> int:
        return len(self.replicate_cycles)

    @property
    def unit_indices(self) -> IntArray:
        """The unit that each resample leaves out, or -1."""
        return self._units_and_replicates[0]

    @property
    def replicate_indices(self) -> IntArray:
        """The replicate whose weights each resample uses, or -1."""
        return self._units_and_replicates[1]

    @cached_property
    def parents(self) -> IntArray:
        """The index of the resample that each one perturbs: the full sample, or that without its unit."""
        return self.get_index(
            np.where(self.replicate_indices >= 0, self.unit_indices, -1), np.full(len(self), -1)
        )

    @cached_property
    def replicate_expansions(self) -> FloatArray:
        """[replicate]: the ratio of a sampling error to the root mean square deviation of a replicate.

        It is sqrt(c R) in a cycle with R replicates and the multiplier c: 2 for PISA, and sqrt(R) for JK2.
        """
        replicate_counts = [self.replicate_cycles.count(cycle) for cycle in self.replicate_cycles]
        return np.sqrt(np.multiply(self.replicate_multipliers, replicate_counts))

    def get_index(self, unit: IntArray, replicate: IntArray) -> IntArray:
        """Return the resample index of each (`unit`, `replicate`) pair, where -1 means none."""
        crossed_index = 1 + self.replicate_count + len(self.units) + unit * self.replicate_count + replicate
        return np.select(
            [unit < 0, replicate < 0], [1 + replicate, 1 + self.replicate_count + unit], crossed_index
        )

    def get_indices_in(self, subset: Resamples) -> IntArray:
        """Return the index of each resample on the axis of `subset`, which covers a subset of the data.

        A replicate or unit that is absent from `subset` has no effect on it.
        """
        units = [subset.units.index(unit) if unit in subset.units else -1 for unit in self.units]
        replicates = np.full(self.replicate_count + 1, -1)
        source_cycles, subset_cycles = (
            np.array(self.replicate_cycles, str),
            np.array(subset.replicate_cycles, str),
        )
        for cycle in set(subset.replicate_cycles):
            replicates[np.flatnonzero(source_cycles == cycle)] = np.flatnonzero(subset_cycles == cycle)
        return subset.get_index(np.array([*units, -1])[self.unit_indices], replicates[self.replicate_indices])

    def build_item_mask(self, item_units: tuple[str, ...]) -> BoolArray:
        """Return [resample, item]: whether the item's unit is retained."""
        unit_indices = {unit: index for index, unit in enumerate(self.units)}
        return self.unit_indices[:, None] != np.array([unit_indices.get(unit, -2) for unit in item_units])

    @cached_property
    def _units_and_replicates(self) -> tuple[IntArray, IntArray]:
        units, replicates = np.arange(len(self.units)), np.arange(self.replicate_count)
        crossed_units = units if self.crossed else units[:0]
        return (
            np.r_[-1, np.full(len(replicates), -1), units, np.repeat(crossed_units, len(replicates))],
            np.r_[-1, replicates, np.full(len(units), -1), np.tile(replicates, len(crossed_units))],
        )


@dataclass(frozen=True)
class ResampledFits:
    """One solution for each fit, with a leading resample axis. Invalid resamples repeat the full sample.

    A resample that unlinks a unit has other parameter sets than the full sample. `unlinked_parameters` has
    the last fit's parameters on that set axis, by resample index.
    """

    resamples: Resamples
    solutions: tuple[WarmStartSolution, ...]
    is_valid: BoolArray
    unlinked_parameters: Mapping[int, Parameters] = frozendict()

    def get_last_parameters(self, resample: int) -> Parameters:
        """Return the parameters of the last fit under `resample`, on the set axis of its problem."""
        stacked = self.solutions[-1].parameters
        return self.unlinked_parameters.get(resample) or Parameters(
            stacked.items[resample], stacked.groups[resample]
        )


def build_resamples(cycles: list[Cycle], item_units: tuple[str, ...], errors: ErrorRequest) -> Resamples:
    """Return the resample axis for the replicates of `cycles` and the requested `errors`."""
    replicates = [
        (cycle.name, cycle.replicates.multiplier)
        for cycle in cycles
        if cycle.replicates
        for _ in range(cycle.replicates.factors.shape[1])
    ]
    return Resamples(
        tuple(name for name, _ in replicates),
        tuple(sorted(set(item_units))) if errors.linking else (),
        errors.corrected_linking,
        tuple(multiplier for _, multiplier in replicates),
    )
