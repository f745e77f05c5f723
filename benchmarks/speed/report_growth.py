"""Measure time and memory of writing, summarizing and reporting results.

    python -m benchmarks.speed.report_growth [UNIVERSES ...]

The outcomes are synthetic, in the shape of two PISA cycles: 80 countries, four statistics, 160 replicates and
60 units, and 100 calibrations of 250 items. Each size runs in a separate process, and takes 0.85 MB of
disk for each universe.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from io import BytesIO, StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console

from benchmarks.speed.measurement import get_peak_memory
from multiverse.api.publishing import stage_results
from multiverse.inference.layout import Layout
from multiverse.inference.universe_result import CalibrationUse, ItemReport, LinkExclusion
from multiverse.report.page import write_report
from multiverse.report.results_view import Results
from multiverse.report.terminal.summary import render_summary
from multiverse.results.writer import ResultsWriter
from tests.report import studies

COUNTRIES = tuple(f"C{index:02}" for index in range(1, 81))
CYCLES = ("2018", "2022")
ITEMS = tuple(f"R{index:03}Q01" for index in range(250))
CALIBRATION_COUNT = 100
EXCLUSION_COUNT = 200
"""The exclusions per cycle of a universe with `dif: separate`: 1% of a calibration's entries."""


def build_item_report(index: int, generator: np.random.Generator) -> ItemReport:
    entry_count = len(COUNTRIES) * len(ITEMS)
    return ItemReport(
        calibration_id=f"fit{index}",
        group_indices=np.arange(entry_count) // len(ITEMS) + index % 2 * len(COUNTRIES),
        item=ITEMS * len(COUNTRIES),
        status=tuple(
            np.where(generator.random(entry_count) < 0.1 * (index % 10 in (4, 5)), "freed", "shared").tolist()
        ),
        slope=generator.random(entry_count),
        step_difficulties=generator.random((entry_count, 2)),
        guessing=np.full(entry_count, np.nan),
        rmsd=generator.random(entry_count),
        md=generator.random(entry_count),
        shape_names=(),
        shapes=np.empty((entry_count, 0)),
        weights=generator.random((entry_count, 7)),
    )


def write_synthetic_results(directory: Path, universe_count: int, layout: Layout) -> None:
    choices = {
        "irf": ["2pl", "1pl", "3pl", "4pl", "cloglog"],
        "item_set": ["all", *(f"without(unit=U{unit})" for unit in range(1, universe_count // 200))],
        "trend": ["original", "marginal"],
        "linking": ["mean-mean", "haberman", "haebara", "alignment"],
        "dif": ["ignore", "anchored", "partial", "purify", "separate"],
    }
    grid, generator = (
        studies.make_grid(choices=choices, find_inactive=lambda cell: []),
        np.random.default_rng(0),
    )
    with ResultsWriter(directory, grid, layout) as writer:
        for universe_index, outcome in enumerate(studies.generate_outcomes(grid, layout)):
            fits = [
                (f"fit{(2 * universe_index + cycle_index) % CALIBRATION_COUNT}", cycle)
                for cycle_index, cycle in enumerate(CYCLES)
            ]
            exclusions = tuple(
                LinkExclusion(
                    calibration_id,
                    COUNTRIES[entry_index % len(COUNTRIES)],
                    cycle,
                    ITEMS[entry_index],
                    "slope above 4",
                )
                for calibration_id, cycle in fits
                for entry_index in range(EXCLUSION_COUNT * outcome.universe_id.endswith("separate"))
            )
            uses = tuple(
                CalibrationUse(calibration_id, cycle, "estimates", -1000.0, 12, True)
                for calibration_id, cycle in fits
            )
            writer.add_outcome(replace(outcome, calibration_uses=uses, link_exclusions=exclusions))
        for index in range(CALIBRATION_COUNT):
            writer.add_items(build_item_report(index, generator))
        writer.add_table("item_effects", studies.make_item_effects(layout, ITEMS))
        stage_results(writer, claims=["C01 above C02", "C03 significantly fell"])
        writer.publish()


def build_steps(directory: Path, universe_count: int) -> dict[str, Callable[[], object]]:
    layout = studies.make_layout(COUNTRIES, CYCLES, tuple(studies.STATISTICS), replicates=160, units=60)
    return {
        "write and summarise": lambda: write_synthetic_results(directory, universe_count, layout),
        "report": lambda: write_report(Results(directory), directory / "report.html"),
        "terminal summary": lambda: Console(file=StringIO()).print(render_summary(Results(directory))),
        "difference": lambda: Results(directory).difference("C01", "C02"),
        "curve": lambda: Results(directory).plot_curve("C01").savefig(BytesIO(), format="svg"),
        "reweighted summary": lambda: Results(directory).reweight("bic").summary,
    }


def measure_steps(directory: Path, universe_count: int) -> None:
    print(f"{universe_count:,} universes: CPU seconds, and cumulative peak memory")
    for name, step in build_steps(directory, universe_count).items():
        start_time = time.process_time()
        step()
        peak_megabytes = get_peak_memory() / 2**20
        print(f"{name:>22} {time.process_time() - start_time:7.2f} s {peak_megabytes:6.0f} MB", flush=True)
    print(f"{'report.html':>22} {(directory / 'report.html').stat().st_size / 1e6:16.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("universes", type=int, nargs="*", default=[200, 2000], help="multiples of 200")
    parser.add_argument("--directory", type=Path, help="keep the last results here")
    arguments = parser.parse_args()
    for universe_count in arguments.universes:
        with TemporaryDirectory() as temporary_path, ProcessPoolExecutor(1) as executor:
            executor.submit(
                measure_steps, arguments.directory or Path(temporary_path), universe_count
            ).result()


if __name__ == "__main__":
    main()
