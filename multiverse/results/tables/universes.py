"""Collect each universe's status, fit and notices, and build the tables that list them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import astuple, fields
from typing import Any

import numpy as np
import pandas as pd

from multiverse.inference.ensemble.weights import build_fit_table
from multiverse.inference.layout import Layout, build_string_array
from multiverse.inference.universe_result import (
    CalibrationUse,
    LinkExclusion,
    UniverseFailure,
    UniverseLikelihood,
    UniverseResult,
)
from multiverse.notices import Notice
from multiverse.results.manifest import read_grid_options
from multiverse.results.tables.notices import NoticeRecords
from multiverse.spec.grid.universes import BundleMatch, Grid, GridCells

UNKNOWN_ERROR_NOTICE = Notice(
    "An error is unknown for some estimates. The summaries take it from the universes that have it, "
    "and count no result as significant without it.",
    "warning",
    "Some errors in the summaries rest on fewer universes than their estimates do.",
)


class UniverseRecords:
    """The metadata of all universes. Outcomes are added in any order; tables are in grid order."""

    def __init__(self, grid: Grid, layout: Layout) -> None:
        self._grid, self._layout = grid, layout
        self._likelihoods: dict[str, UniverseLikelihood] = {}
        self._failure_messages: dict[str, str] = {}
        self._degeneracies: dict[str, str] = {}
        self._calibration_uses: dict[str, tuple[CalibrationUse, ...]] = {}
        self.notices = NoticeRecords([universe.id for universe in grid.universes])
        self.link_exclusion_counts: Counter[LinkExclusion] = Counter()

    def __contains__(self, universe_id: str) -> bool:
        return universe_id in self._likelihoods or universe_id in self._failure_messages

    def add_outcome(self, outcome: UniverseResult | UniverseFailure) -> None:
        if isinstance(outcome, UniverseFailure):
            self._failure_messages[outcome.universe_id] = outcome.message
            return
        self._likelihoods[outcome.universe_id] = outcome.likelihood
        if outcome.degeneracy is not None:
            self._degeneracies[outcome.universe_id] = outcome.degeneracy
        self._calibration_uses[outcome.universe_id] = outcome.calibration_uses
        self.notices.add_notices(outcome.universe_id, outcome.notices)
        self.link_exclusion_counts.update(set(outcome.link_exclusions))
        if np.isnan(outcome.deviations[~self._layout.is_suppressed]).any():
            self.notices.add_notices(outcome.universe_id, [UNKNOWN_ERROR_NOTICE])

    def list_statuses(self) -> list[str]:
        """Return `ok`, `degenerate` or `failed` for each universe."""
        statuses = dict.fromkeys(self._degeneracies, "degenerate") | dict.fromkeys(
            self._failure_messages, "failed"
        )
        return [statuses.get(universe.id, "ok") for universe in self._grid.universes]

    def build_label_table(self) -> pd.DataFrame:
        """Return the id of each universe and its label for each listed choice.

        A universe added for a bundle may differ in unlisted choices, so `bundle` is included if there is one.
        Likewise `status` is included if a universe is degenerate.
        """
        universes = self._grid.universes
        labels = {
            choice: build_string_array(entry.labels[choice] for entry in universes)
            for choice in self._grid.cells.grid_options
        }
        if any(entry.added for entry in self._grid.bundles):
            labels["bundle"] = self._build_bundle_column()
        if self._degeneracies:
            labels["status"] = build_string_array(self.list_statuses())
        return pd.DataFrame({"universe": build_string_array(entry.id for entry in universes), **labels})

    def _build_bundle_column(self) -> Any:
        bundles_by_universe: dict[str, list[str]] = {}
        for entry in self._grid.bundles:
            bundles_by_universe.setdefault(entry.universe, []).append(entry.bundle)
        return build_string_array(
            ", ".join(bundles_by_universe.get(universe.id, ())) for universe in self._grid.universes
        )

    def build_bundle_table(self) -> pd.DataFrame:
        dtypes = {field.name: "str" for field in fields(BundleMatch)} | {"added": "bool"}
        return pd.DataFrame(map(astuple, self._grid.bundles), columns=list(dtypes)).astype(dtypes)

    def build_universe_table(self) -> pd.DataFrame:
        """Return the table `universes`, with `weight` set to 0 until the weights are computed."""
        universe_ids = [universe.id for universe in self._grid.universes]
        messages = self._failure_messages | self._degeneracies
        table = self.build_label_table().assign(
            status=self.list_statuses(),
            message=[messages.get(universe_id, "") for universe_id in universe_ids],
            weight=0.0,
            is_reference=[universe_id == self._grid.reference_id for universe_id in universe_ids],
            bundle=self._build_bundle_column(),
            added=np.bincount(self._grid.cells.universe_indices, minlength=len(universe_ids)) == 0,
        )
        return table.join(
            build_fit_table([self._likelihoods.get(universe_id) for universe_id in universe_ids])
        )

    def build_calibration_table(self) -> pd.DataFrame:
        dtypes = dict.fromkeys(("universe", "cycle", "role", "calibration"), "str")
        dtypes |= {"log_likelihood": "float64", "iterations": "int64", "converged": "bool"}
        rows = [
            {"universe": entry.id, **vars(use)}
            for entry in self._grid.universes
            for use in self._calibration_uses.get(entry.id, ())
        ]
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)

    def build_kept_out_table(self) -> pd.DataFrame:
        dtypes = {field.name: "str" for field in fields(LinkExclusion)} | {"universes": "int64"}
        rows = sorted((*vars(entry).values(), count) for entry, count in self.link_exclusion_counts.items())
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)


def build_cell_table(grid: Grid) -> pd.DataFrame:
    """Return one row per cell that was run: its universe id and its options, including inactive ones."""
    cells = grid.cells
    labels = {
        choice: build_string_array(option.label for option in options).take(option_indices)
        for (choice, options), option_indices in zip(
            cells.grid_options.items(), cells.option_indices.T, strict=True
        )
    }
    universe_ids = build_string_array(entry.id for entry in grid.universes).take(cells.universe_indices)
    table = pd.DataFrame({"universe": universe_ids, **labels})
    return table if cells.expansion_factors is None else table.assign(expansion=cells.expansion_factors)


def parse_cell_table(
    table: pd.DataFrame, universe_ids: Iterable[str], manifest: Mapping[str, Any]
) -> GridCells:
    """Reconstruct the grid cells from the output of `build_cell_table`."""
    grid_options = read_grid_options(manifest)
    option_indices = np.empty((len(table), len(grid_options)), dtype=np.int64)
    for choice_index, (choice, options) in enumerate(grid_options.items()):
        option_indices[:, choice_index] = pd.Index([option.label for option in options]).get_indexer(
            table[choice]
        )
    universe_indices = pd.Index(list(universe_ids)).get_indexer(table["universe"])
    reference_cell = np.array(manifest["reference_cell"], dtype=np.int64)
    expansion_factors = table["expansion"].to_numpy() if "expansion" in table else None
    return GridCells(
        grid_options,
        option_indices,
        universe_indices,
        reference_cell,
        manifest["sampled_from"],
        expansion_factors,
    )
