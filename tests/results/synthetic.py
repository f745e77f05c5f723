"""Synthetic grids and outcomes, for testing results without fitting a model."""

from itertools import combinations, product

import numpy as np
import pandas as pd

from multiverse.api.publishing import stage_results
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.weighted_tables import WeightedTables
from multiverse.inference.ensemble.weights import compute_option_weights
from multiverse.inference.layout import Layout
from multiverse.inference.official.comparison import align_official_values
from multiverse.inference.universe_result import (
    CalibrationUse,
    UniverseFailure,
    UniverseLikelihood,
    UniverseResult,
)
from multiverse.results.deviation_chunks import get_deviation_shape
from multiverse.results.writer import ResultsWriter
from multiverse.spec.grid.universes import Grid, GridCells, GridOption, Universe
from multiverse.spec.requests import ErrorRequest, StatisticRequest
from multiverse.statistics.catalog import create_statistic

BOTH_ERRORS = ErrorRequest()
CHOICES = {
    "irf": ["2pl", "1pl"],
    "dif": ["ignore", "separate"],
    "linking": ["mean-mean", "haberman", "haebara"],
}


def get_inactive_choices(cell):
    return ["linking"] if cell["dif"] != "separate" else []


def make_grid(
    choices=CHOICES,
    find_inactive=lambda cell: [],
    keep=lambda cell: True,
    sampled=False,
    declared=None,
    untested=(),
):
    """Build a grid whose reference is each choice's first option. Universe ids are labels joined by '|'."""
    all_cells = [dict(zip(choices, labels, strict=True)) for labels in product(*choices.values())]
    included_cells = [cell for cell in all_cells if keep(cell)]

    def get_labels(cell):
        return {choice: "" if choice in find_inactive(cell) else label for choice, label in cell.items()}

    def get_universe_id(cell):
        return "|".join(get_labels(cell).values())

    universes = {
        get_universe_id(cell): Universe(get_universe_id(cell), {}, get_labels(cell))
        for cell in included_cells
    }
    universe_indices = {universe: index for index, universe in enumerate(universes)}
    cells = GridCells(
        grid_options={
            choice: tuple(GridOption(label, label.split("(")[0]) for label in options)
            for choice, options in choices.items()
        },
        option_indices=np.array(
            [[choices[choice].index(label) for choice, label in cell.items()] for cell in included_cells],
            dtype=int,
        ),
        universe_indices=np.array([universe_indices[get_universe_id(cell)] for cell in included_cells]),
        reference_cell=np.zeros(len(choices), dtype=int),
        sampling_frame_size=len(all_cells) if sampled else None,
        expansion_factors=np.full(len(included_cells), len(all_cells) / len(included_cells))
        if sampled
        else None,
    )
    excluded_count = 0 if sampled else len(all_cells) - len(included_cells)
    return Grid(
        cells,
        tuple(universes.values()),
        get_universe_id(all_cells[0]),
        excluded_count,
        tuple(untested),
        declared,
    )


def make_layout(
    countries=("CAN", "DEU", "FIN"),
    cycles=("2013", "2023"),
    statistics=("mean", "sd"),
    errors=BOTH_ERRORS,
    replicates=6,
    units=4,
):
    groups = tuple((country, cycle) for cycle in cycles for country in countries)
    trends = tuple((country, *pair) for pair in combinations(cycles, 2) for country in countries)
    row_count = len(groups) + len(trends)
    return Layout(
        groups=groups,
        trends=trends,
        statistics=tuple(StatisticRequest(name, create_statistic("mean")) for name in statistics),
        errors=errors,
        replicate_cycles=(cycles[0],) * replicates * errors.sampling,
        units=tuple(f"U{unit}" for unit in range(units * errors.linking)),
        sampling_df=np.full(row_count, float(replicates)),
        linking_df=np.full(row_count, units - 1.0),
        contrast_df=np.full(row_count, units - 2.0),
    )


def make_outcome(universe, layout, rng, **overrides):
    """Build a random outcome with `overrides`; estimates and deviations are broadcast to their shapes."""
    array_shape = get_deviation_shape(layout)
    estimates = rng.normal(0, 8, array_shape[:2])
    estimates[: len(layout.groups)] += 500
    deviations = (
        overrides.pop("deviations")
        if "deviations" in overrides
        else rng.standard_normal(array_shape, dtype=np.float32)
    )
    defaults = {
        "likelihood": UniverseLikelihood("responses", universe.id, -1000 + rng.normal(), 10, 200, 4000.0),
        "calibration_uses": (CalibrationUse("fit", layout.groups[0][1], "estimates", -1000.0, 12, True),),
        "link_exclusions": (),
        "notices": (),
    }
    return UniverseResult(
        universe_id=universe.id,
        estimates=np.broadcast_to(overrides.pop("estimates", estimates), array_shape[:2]).astype(float),
        deviations=np.broadcast_to(deviations, array_shape).astype(np.float32),
        **defaults | overrides,
    )


def make_outcomes(grid, layout, get_overrides=lambda labels: {}, should_fail=lambda labels: False, seed=0):
    rng = np.random.default_rng(seed)
    return [
        UniverseFailure(universe.id, "The fit did not converge.")
        if should_fail(universe.labels)
        else make_outcome(universe, layout, rng, **get_overrides(universe.labels))
        for universe in grid.universes
    ]


def write_results(directory, grid=None, layout=None, outcomes=None, **publish_options):
    grid, layout = grid or make_grid(), layout or make_layout()
    with ResultsWriter(directory, grid, layout) as writer:
        for outcome in outcomes or make_outcomes(grid, layout):
            writer.add_outcome(outcome)
        return publish_results(writer, **publish_options)


def publish_results(writer, **options):
    stage_results(writer, **options)
    return writer.publish()


def make_ensemble(grid, layout, outcomes, chunk_size=5):
    """Build an in-memory ensemble, with small chunks so that every reduction crosses chunk boundaries."""
    array_shape = get_deviation_shape(layout)
    estimates = np.array(
        [getattr(outcome, "estimates", np.full(array_shape[:2], np.nan)) for outcome in outcomes]
    )
    deviations = np.array(
        [getattr(outcome, "deviations", np.full(array_shape, np.nan)) for outcome in outcomes], "f4"
    )
    return Ensemble(
        layout=layout,
        cells=grid.cells,
        untested=grid.untested,
        universe_ids=tuple(universe.id for universe in grid.universes),
        reference_id=grid.reference_id,
        estimates=estimates,
        is_degenerate=np.array([bool(getattr(outcome, "degeneracy", None)) for outcome in outcomes]),
        chunk_size=chunk_size,
        read_chunk=lambda chunk: deviations[chunk * chunk_size : (chunk + 1) * chunk_size],
    )


def make_weighted_tables(grid, layout, outcomes, declared=None, seed=1):
    """Build the weighted tables of `outcomes` in memory."""
    ensemble = make_ensemble(grid, layout, outcomes)
    weights = pd.DataFrame(
        {
            "universe": ensemble.universe_ids,
            "equal": compute_option_weights(grid.cells, ensemble.is_finished, declared),
        }
    )
    return WeightedTables(
        ensemble,
        weights[["universe"]],
        weights,
        "equal",
        declared,
        (),
        seed,
        align_official_values(ensemble.layout, None),
    )


def filter_rows(table, **keys):
    """Return the rows whose columns equal `keys`."""
    return table[(table[list(keys)] == pd.Series(keys, dtype=object)).all(axis="columns")]


def get_single_row(table, **keys):
    (row,) = filter_rows(table, **keys).itertuples()
    return row
