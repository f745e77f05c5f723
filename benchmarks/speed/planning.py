"""Measure time and peak memory of `multiverse.plan`, at 10% and 100% of PISA size and on large grids.

    python -m benchmarks.speed.planning DIRECTORY

The study has two cycles of 80 countries and 250 items, and 80 Fay replicate weights. Its files are written
to DIRECTORY, unless they exist. Each measurement is a new process, imports included.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import multiverse
from benchmarks.speed.measurement import get_peak_memory

STUDY: dict[str, Any] = {
    "countries": 80,
    "cycles": 2,
    "schools": 150,
    "link_units": 35,
    "unique_units": 15,
    "items_per_unit": 5,
    "booklets": 10,
    "replicates": "fay",
}
DESIGNS: dict[str, dict[str, int]] = {
    "simulate": {},
    "polytomous": {"multiple_choice": 0, "polytomous": 1},
    "adaptive": {"stages": 3},
}
CASES = ["draw only", *DESIGNS, "DataFrame", "one file", "file per cycle"]
STUDENT_COUNTS = [60_000, 600_000]
UNIVERSE_COUNTS = [2_000, 20_000, 100_000, 200_000]


def write_study_files(directory: Path, student_count: int) -> None:
    simulated = multiverse.simulate(**STUDY, students=student_count // 80)
    simulated.items.to_csv(directory / "items.csv", index=False)
    for cycle, rows in simulated.responses.groupby("cycle"):
        rows.dropna(axis="columns", how="all").to_parquet(
            directory / f"{student_count}-{cycle}.parquet", index=False
        )
    simulated.responses.to_parquet(directory / f"{student_count}.parquet", index=False)


def build_data_spec(case: str, directory: Path, student_count: int) -> dict[str, Any]:
    settings: dict[str, Any] = STUDY | {"students": student_count // 80}
    if case in DESIGNS:
        return {"simulate": settings | DESIGNS[case]}
    if case == "DataFrame":
        return multiverse.simulate(**settings).data()
    data_spec = multiverse.simulate(cycles=2, students=40, replicates="fay").data()
    data_spec |= {"folder": directory, "items": "items.csv", "responses": f"{student_count}.parquet"}
    if case == "one file":
        return data_spec
    return data_spec | {
        "cycle": None,
        "cycles": {cycle: {"responses": f"{student_count}-{cycle}.parquet"} for cycle in "12"},
    }


def build_grid_spec(universe_count: int) -> dict[str, Any]:
    choices = {
        "irf": ["2pl", "1pl"],
        "omitted": ["wrong", "ignored"],
        "dif": {"partial": {"cutoff": [(100 + step) / 2000 for step in range(universe_count // 400)]}},
        "linking": ["mean-mean", "mean-sigma", "haberman", "haebara", "stocking-lord"],
        "trend": ["original", "marginal"],
        "item_set": {"each_without": "unit"},
    }
    return {"data": {"simulate": {"cycles": 2, "students": 100}}, "choices": choices}


def measure_case(directory: Path, case: str, size: int) -> None:
    suffix = ""
    if case == "write":
        write_study_files(directory, size)
    elif case == "draw only":
        multiverse.simulate(**STUDY, students=size // 80)
    elif case == "grid":
        try:
            multiverse.plan(build_grid_spec(size))
        except multiverse.SpecError:
            suffix = ", rejected"
    else:
        multiverse.plan({"data": build_data_spec(case, directory, size)})
    print(f"{time.process_time():.1f} s, {get_peak_memory() / 1e9:.2f} GB{suffix}")


def measure_in_subprocess(directory: Path, case: str, size: int) -> str:
    command = [sys.executable, "-m", __spec__.name, str(directory), "--measure", case, str(size)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    if arguments.measure:
        measure_case(directory, arguments.measure[0], int(arguments.measure[1]))
        return

    directory.mkdir(parents=True, exist_ok=True)
    for student_count in STUDENT_COUNTS:
        if not (directory / f"{student_count}.parquet").exists():
            measure_in_subprocess(directory, "write", student_count)
    print("| Students in a cycle |", *(f"{size:,} |" for size in STUDENT_COUNTS), "\n|---|---|---|")
    for case in CASES:
        measurements = [measure_in_subprocess(directory, case, size) for size in STUDENT_COUNTS]
        print(f"| {case} | {' | '.join(measurements)} |", flush=True)
    print("\n| Universes | Plan |\n|---|---|")
    for universe_count in UNIVERSE_COUNTS:
        measurement = measure_in_subprocess(directory, "grid", universe_count)
        print(f"| {universe_count:,} | {measurement} |", flush=True)


if __name__ == "__main__":
    main()
