"""The grid of a spec: its cells, their weights, and the universes that they merge into."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.notices import Notice
from multiverse.spec.options import Cell


@dataclass(frozen=True)
class GridOption:
    """One listed option of a choice. `name` is its keyword in the spec, or that of its shorthand."""

    label: str
    name: str


def compute_shares(options: Sequence[GridOption], factors: Mapping[str, float]) -> FloatArray:
    """Return the shares of one choice's options, which sum to 1.

    Each name has an equal share, split equally among its labels, then multiplied by `factors[label]`.
    """
    label_counts = Counter(option.name for option in options)
    weights = np.array([factors.get(option.label, 1.0) / label_counts[option.name] for option in options])
    return weights / weights.sum()


def compute_weight_factors(
    options: Sequence[GridOption], selected_indices: Sequence[int], weight: float
) -> dict[str, float]:
    """Return the factors by label that give the selected options `weight` times one name's share in total."""
    label_counts = Counter(option.name for option in options)
    selected_counts = Counter(options[index].name for index in selected_indices)
    selected_share = sum(count / label_counts[name] for name, count in selected_counts.items())
    return {options[index].label: weight / selected_share for index in selected_indices}


@dataclass(frozen=True)
class Universe:
    """A distinct analysis, shared by all cells that differ only in inactive choices.

    `options` covers every choice, with the default for one that is inactive or not listed.
    `labels` covers the listed choices, with an empty string for an inactive one.
    """

    id: str
    options: Cell
    labels: Mapping[str, str]


@dataclass(frozen=True)
class GridCells:
    """The cells that are run, which is all that the summaries need of the grid."""

    # The listed options of each choice.
    grid_options: Mapping[str, tuple[GridOption, ...]]
    # [cell, choice]: an index into the listed options of the choice.
    option_indices: IntArray
    # [cell]: an index into the universes.
    universe_indices: IntArray
    # [choice]: the option indices of the reference cell.
    reference_cell: IntArray
    # The number of cells that these were selected from, or None if all are run.
    sampling_frame_size: int | None = None
    # [cell], in a random sample only: the actual over the expected number of draws of the cell, so that
    # weighted sums over the sample estimate those over the full grid.
    expansion_factors: FloatArray | None = None

    def compute_weights(
        self, declared_weights: Mapping[str, Mapping[str, float]] | None = None
    ) -> FloatArray:
        """Return each cell's product of option shares, times any expansion factor. It is not normalized.

        `declared_weights[choice][label]` multiplies the share of a label, and defaults to 1.
        """
        cell_weights = (
            np.ones(len(self.option_indices))
            if self.expansion_factors is None
            else self.expansion_factors.astype(float)
        )
        for option_indices, (choice, options) in zip(
            self.option_indices.T, self.grid_options.items(), strict=True
        ):
            factors = (declared_weights or {}).get(choice, {})
            cell_weights *= compute_shares(options, factors)[option_indices]
        return cell_weights


@dataclass(frozen=True)
class UntestedOption:
    """A listed option that has no effect on these data, or an entire choice if `option` is None."""

    choice: str
    option: str | None
    reason: str


@dataclass(frozen=True)
class Incompatibility:
    """A reason why options are incompatible, with the number of cells that it excludes.

    In a large grid that is only sampled, that number is an estimate.
    """

    reason: str
    cell_count: int
    is_estimated: bool = False

    def __str__(self) -> str:
        qualifier = "About " if self.is_estimated else ""
        return f"{qualifier}{self.cell_count:,} cell(s) are excluded, because {self.reason}."


@dataclass(frozen=True)
class BundleMatch:
    """A bundle and the id of its `universe`, which is `added` if none of the cells that are run has it.

    The fields are the columns of the stored `bundles` table.
    """

    bundle: str
    title: str
    universe: str
    added: bool
    options: str
    caveat: str


@dataclass(frozen=True)
class Grid:
    """The cells and universes to run, and what was omitted from them."""

    cells: GridCells
    # Universes that were added for `bundles` come last, and have no cell.
    universes: tuple[Universe, ...]
    # The id of the reference universe.
    reference_id: str
    # Excluded by the spec's rules, or by an incompatibility.
    excluded_cell_count: int
    untested: tuple[UntestedOption, ...]
    # [choice][label]: the factors that implement the spec's declared weights.
    declared_weights: Mapping[str, Mapping[str, float]] | None
    incompatibilities: tuple[Incompatibility, ...] = ()
    notices: tuple[Notice, ...] = ()
    bundles: tuple[BundleMatch, ...] = ()
