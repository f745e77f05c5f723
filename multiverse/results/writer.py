"""Stage the results of a run as universes finish, and publish them atomically."""

import gc
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from multiverse.errors import ResultsError, format_list
from multiverse.files.atomic import PRIVATE_DIRECTORY_MODE, translate_write_errors
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.weighted_tables import WEIGHTED_TABLES, WeightedTables
from multiverse.inference.layout import Layout, get_estimate_shape
from multiverse.inference.universe_result import (
    HeldOutLikelihoods,
    ItemReport,
    UniverseFailure,
    UniverseResult,
)
from multiverse.notices import Notice
from multiverse.results.deviation_chunks import ChunkWriter, read_chunk, write_estimates
from multiverse.results.integrity import build_file_entries
from multiverse.results.manifest import build_run_entries, write_manifest
from multiverse.results.output_directory import (
    open_staging_directory,
    publish_staged_files,
    require_no_input_replaced,
)
from multiverse.results.store import StoredResults
from multiverse.results.tables.estimates import write_estimate_tables
from multiverse.results.tables.io import write_table
from multiverse.results.tables.items import ItemWriter
from multiverse.results.tables.notices import write_notice_table
from multiverse.results.tables.universes import UniverseRecords, build_cell_table
from multiverse.spec.grid.universes import Grid


class ResultsWriter:
    """A context manager that locks `directory`. Existing results are unmodified until `publish`."""

    def __init__(self, directory: str | Path, grid: Grid, layout: Layout) -> None:
        self._directory, self.grid, self._layout = Path(directory).resolve(), grid, layout
        self._universe_indices = {
            universe.id: universe_index for universe_index, universe in enumerate(grid.universes)
        }
        self._records = UniverseRecords(grid, layout)
        self.held_out_loaders: dict[str, Callable[[], HeldOutLikelihoods]] = {}

    def __enter__(self) -> Self:
        self._estimates = np.full((len(self._universe_indices), *get_estimate_shape(self._layout)), np.nan)
        with ExitStack() as stack:
            self._staging_directory = stack.enter_context(open_staging_directory(self._directory))
            self._scratch_directory = self._staging_directory / "scratch"
            with translate_write_errors(self._directory):
                require_no_input_replaced(self._directory)
                # Held-out likelihoods are student-level data.
                self._scratch_directory.mkdir(PRIVATE_DIRECTORY_MODE)
                self._chunk_writer = ChunkWriter(
                    self._staging_directory, self._layout, len(self._universe_indices)
                )
            self._item_writer = ItemWriter(self._scratch_directory, self._layout)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def add_outcome(self, outcome: UniverseResult | UniverseFailure) -> None:
        """Record one universe. Each universe of the grid must be added exactly once, in any order."""
        if outcome.universe_id in self._records:
            raise ValueError(f"Universe {outcome.universe_id} was added twice.")
        universe_index = self._universe_indices[outcome.universe_id]
        if isinstance(outcome, UniverseResult):
            if (
                outcome.estimates.shape != get_estimate_shape(self._layout)
                or (np.isfinite(outcome.estimates) == self._layout.is_suppressed).any()
            ):
                raise ValueError(
                    f"The estimates of universe {outcome.universe_id} must be finite unless suppressed, "
                    f"and have shape {get_estimate_shape(self._layout)}."
                )
            self._estimates[universe_index] = outcome.estimates
        with translate_write_errors(self._directory):
            self._chunk_writer.write_deviations(
                universe_index, outcome.deviations if isinstance(outcome, UniverseResult) else None
            )
        self._records.add_outcome(outcome)

    def add_items(self, report: ItemReport) -> None:
        with translate_write_errors(self._directory):
            self._item_writer.add_report(report)

    def add_held_out(self, held_out: HeldOutLikelihoods) -> None:
        """Write a model's held-out log-likelihoods to a scratch file, and register a loader for them."""
        if held_out.model_id not in self.held_out_loaders:
            path = self._scratch_directory / f"held_out{len(self.held_out_loaders)}.npy"
            with translate_write_errors(self._directory):
                np.save(path, [held_out.log_likelihoods, held_out.weights])
            model = held_out.model_id
            self.held_out_loaders[model] = lambda: HeldOutLikelihoods(model, *np.load(path))

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        """Store an additional table, which becomes the attribute `name` of the results."""
        if not name.isidentifier() or hasattr(StoredResults, name):
            raise ValueError(f"Table name '{name}' is not an identifier, or is an attribute of the results.")
        with translate_write_errors(self._directory):
            write_table(self._staging_directory, name, table)

    def stage(
        self,
        weighted: WeightedTables,
        effects: pd.DataFrame,
        notices: list[Notice],
        manifest: Mapping[str, Any],
    ) -> Path:
        """Write the remaining tables and the manifest. Return the staging directory, which then loads."""
        with translate_write_errors(self._directory):
            self._write_tables(weighted, effects, notices)
            summary_entries = {
                "notices": [notice.text for notice in notices],
                "weighting": weighted.scheme,
                "claims": list(weighted.claim_texts),
                "seed": weighted.seed,
                "chunk_size": self._chunk_writer.chunk_size,
            }
            run_entries = build_run_entries(self.grid, self._layout)
            write_manifest(
                self._staging_directory,
                {**manifest, **run_entries, **summary_entries, **build_file_entries(self._staging_directory)},
            )
        del self._estimates  # Free the memory before the report loads the estimates from disk.
        return self._staging_directory

    def publish(self) -> StoredResults:
        """Replace any earlier results with the staged ones, and with the report if one is staged."""
        if sys.platform == "win32":
            gc.collect()  # Windows cannot move a chunk that an unreachable array still maps.
        with translate_write_errors(self._directory):
            publish_staged_files(self._staging_directory)
        return StoredResults(self._directory)

    def build_universe_table(self) -> pd.DataFrame:
        return self._records.build_universe_table()

    def build_ensemble(self) -> Ensemble:
        """Return the stored estimates and deviations, or raise `ResultsError` if a universe is missing."""
        missing_ids = [universe for universe in self._universe_indices if universe not in self._records]
        if missing_ids:
            raise ResultsError(f"The run ended without results for universes {format_list(missing_ids)}.")
        grid = self.grid
        return Ensemble(
            layout=self._layout,
            cells=grid.cells,
            untested=grid.untested,
            universe_ids=tuple(self._universe_indices),
            reference_id=grid.reference_id,
            estimates=self._estimates,
            is_degenerate=np.array(self._records.list_statuses()) == "degenerate",
            chunk_size=self._chunk_writer.chunk_size,
            read_chunk=partial(read_chunk, self._staging_directory),
        )

    def _write_tables(self, weighted: WeightedTables, effects: pd.DataFrame, notices: list[Notice]) -> None:
        directory, records, ensemble = self._staging_directory, self._records, weighted.ensemble
        write_estimates(directory, ensemble.estimates)
        write_estimate_tables(directory, ensemble, records.build_label_table())
        self._item_writer.write_tables(directory, records.link_exclusion_counts)
        write_table(directory, "cells", build_cell_table(self.grid), export_csv=False)
        write_table(directory, "calibrations", records.build_calibration_table(), export_csv=False)
        write_table(directory, "bundles", records.build_bundle_table())
        write_table(directory, "kept_out", records.build_kept_out_table())
        write_notice_table(directory, records.notices.build_table(notices))
        write_table(directory, "effects", effects)
        for name in WEIGHTED_TABLES:
            write_table(directory, name, getattr(weighted, name))
