"""The Cartesian product of a spec's options on given data, represented without enumerating it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.notices import Notice
from multiverse.spec.grid.universe_ids import build_id_fragment, hash_id_fragments
from multiverse.spec.grid.universes import GridOption, Universe, UntestedOption, compute_shares
from multiverse.spec.options import GridRules, Option

# Searches and counts cover all cells of a grid up to this size, and this many random cells of a larger one.
MAX_SCANNED_CELLS = 20_000

# One option index per axis. A cell's *active indices* have INACTIVE for each choice that has no effect.
type OptionIndices = tuple[int, ...]
INACTIVE = -1


@dataclass(frozen=True)
class GridAxis:
    """A listed choice. `grid_options[i]` holds the label and the name of `options[i]`."""

    choice: str
    grid_options: tuple[GridOption, ...]
    options: tuple[Option, ...]


@dataclass(frozen=True)
class GridSpace:
    """The axes of a grid, with the rules that exclude and merge its cells."""

    axes: tuple[GridAxis, ...]
    defaults: Mapping[str, Option]
    id_baselines: Mapping[str, Option]
    rules: GridRules
    # [rule][axis][option]: whether the rule selects the option. All true on an axis that the rule omits.
    exclusion_masks: tuple[tuple[BoolArray, ...], ...]
    reference_cell: OptionIndices
    declared_weights: Mapping[str, Mapping[str, float]] | None
    # Listed options that are not on an axis, because the data make them identical to another.
    dropped_options: tuple[UntestedOption, ...]
    notices: tuple[Notice, ...] = ()
    _incompatibility_cache: dict[OptionIndices, str | None] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.options) for axis in self.axes)

    @property
    def size(self) -> int:
        """The number of cells, including the excluded ones."""
        return prod(self.shape)

    @cached_property
    def equal_shares(self) -> list[FloatArray]:
        """[axis][option]: the shares under equal weighting."""
        return [compute_shares(axis.grid_options, {}) for axis in self.axes]

    @cached_property
    def allowed_cell_count(self) -> int:
        """The number of cells that no rule excludes.

        Computed by dynamic programming over the axes: the state is the number of partial cells for each
        bitset of rules that still match them.
        """
        all_rules = (1 << len(self.exclusion_masks)) - 1
        cell_counts = Counter({all_rules: 1})
        for axis_index, axis_length in enumerate(self.shape):
            masks = [rule_masks[axis_index] for rule_masks in self.exclusion_masks]
            option_counts = Counter(
                sum(1 << bit for bit, mask in enumerate(masks) if mask[option_index])
                for option_index in range(axis_length)
            )
            previous_counts, cell_counts = cell_counts, Counter()
            for cell_rules, cell_count in previous_counts.items():
                for option_rules, option_count in option_counts.items():
                    cell_counts[cell_rules & option_rules] += cell_count * option_count
        return cell_counts[0]

    def compute_allowed_mask(self, cells: IntArray) -> BoolArray:
        """Return which rows of `cells[cell, axis]` no rule excludes."""
        is_allowed = np.ones(len(cells), dtype=bool)
        for rule_masks in self.exclusion_masks:
            matches_rule = np.ones(len(cells), dtype=bool)
            for mask, option_indices in zip(rule_masks, cells.T, strict=True):
                if not mask.all():
                    matches_rule &= mask[option_indices]
            is_allowed &= ~matches_rule
        return is_allowed

    def remove_excluded(self, cells: IntArray) -> IntArray:
        """Return the rows of `cells[cell, axis]` that no rule excludes."""
        return cells[self.compute_allowed_mask(cells)]

    def get_options(self, cell: Sequence[int]) -> dict[str, Option]:
        """Return an option for every choice of the catalog: the default if it is inactive or not listed."""
        options = dict(self.defaults)
        for axis, option_index in zip(self.axes, cell, strict=True):
            if option_index != INACTIVE:
                options[axis.choice] = axis.options[option_index]
        return options

    def mask_inactive(self, cell: Sequence[int]) -> OptionIndices:
        """Return the active indices of `cell`."""
        inactive_choices = self.rules.find_inactive_choices(self.get_options(cell))
        active_indices = [
            INACTIVE if axis.choice in inactive_choices else option_index
            for axis, option_index in zip(self.axes, cell, strict=True)
        ]
        return tuple(active_indices)

    def find_incompatibility(self, active_indices: OptionIndices) -> str | None:
        """Return why the active options are incompatible, or None. Inactive options are ignored."""
        cache = self._incompatibility_cache
        if active_indices not in cache:
            cache[active_indices] = self.rules.find_incompatibility(self.get_options(active_indices))
        return cache[active_indices]

    def draw_uniform_cells(self) -> IntArray:
        """Draw `MAX_SCANNED_CELLS` cells, including excluded ones, uniformly and with a fixed seed."""
        generator = np.random.default_rng(0)
        return generator.integers(self.shape, size=(MAX_SCANNED_CELLS, len(self.shape)), dtype=np.int32)

    def format_cell(self, cell: Sequence[int]) -> str:
        return ", ".join(
            f"{axis.choice}: {axis.grid_options[option_index].label}"
            for axis, option_index in zip(self.axes, cell, strict=True)
        )

    def compute_id(self, active_indices: OptionIndices) -> str:
        """Return the same id as `compute_universe_id`, from precomputed fragments."""
        fragments = [
            axis_fragments[index]
            for axis_fragments, index in zip(self._id_fragments, active_indices, strict=True)
        ]
        if self._unlisted_id_fragments:
            inactive_choices = self.rules.find_inactive_choices(self.get_options(active_indices))
            fragments += [
                fragment
                for choice, fragment in self._unlisted_id_fragments.items()
                if choice not in inactive_choices
            ]
        return hash_id_fragments(fragments)

    def build_universe(self, active_indices: OptionIndices, universe_id: str) -> Universe:
        labels = {
            axis.choice: "" if option_index == INACTIVE else axis.grid_options[option_index].label
            for axis, option_index in zip(self.axes, active_indices, strict=True)
        }
        return Universe(universe_id, self.get_options(active_indices), labels)

    @cached_property
    def _id_fragments(self) -> list[list[str]]:
        """[axis][option]: the fragments of the id. The extra last entry, indexed by INACTIVE, is empty."""
        return [
            [*(build_id_fragment(axis.choice, option, self.id_baselines) for option in axis.options), ""]
            for axis in self.axes
        ]

    @cached_property
    def _unlisted_id_fragments(self) -> dict[str, str]:
        """The id fragments of the choices that have no axis, and whose default is not their baseline."""
        listed_choices = {axis.choice for axis in self.axes}
        return {
            choice: build_id_fragment(choice, option, self.id_baselines)
            for choice, option in self.defaults.items()
            if choice not in listed_choices and option != self.id_baselines[choice]
        }
