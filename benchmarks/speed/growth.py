"""Measure how a run scales with the student count, up to full PISA size, and with the universe count.

Usage: python -m benchmarks.speed.growth full | students | universes [SIZE ...]

Each run is the command on two workers, with an empty cache, both errors and the report. The study is
simulated, and read from a Parquet file. Its true means show whether the estimates are accurate at that size.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

import multiverse
from benchmarks.speed.measurement import measure_command

type Scenario = tuple[dict[str, Any], dict[str, Any]]
"""Simulation settings and choices."""

FULL_SIZE: dict[str, Any] = {
    "countries": 80,
    "cycles": 2,
    "schools": 150,
    "link_units": 30,
    "unique_units": 20,
    "items_per_unit": 5,
    "booklets": 8,
    "replicates": "fay",
    "dif_sd": 0.3,
}
LINKING_OPTIONS = [
    *("mean-mean", "mean-geometric-mean", "mean-sigma", "stocking-lord"),
    *(
        {"haberman": {"power": [2, 1, 0.5]}},
        {"haebara": {"power": [2, 1]}},
        {"alignment": {"power": [2, 0.5]}},
    ),
]


def build_full_scenario(student_count: int) -> Scenario:
    """Build a scenario of 224 universes."""
    return FULL_SIZE | {"students": student_count // FULL_SIZE["countries"]}, {
        "irf": ["2pl", "1pl"],
        "dif": ["ignore", "partial", "separate"],
        "linking": LINKING_OPTIONS,
        "trend": ["original", "marginal", "national", "concurrent"],
    }


def build_student_scenario(student_count: int) -> Scenario:
    """Build six universes with the cheapest link, whose cost is independent of `student_count`."""
    settings, choices = build_full_scenario(student_count)
    return settings, {"dif": choices["dif"], "trend": ["original", "concurrent"]}


def build_universe_scenario(universe_count: int) -> Scenario:
    """Build a grid in which each cutoff adds 40 universes and 16 fits, so that no cost is constant."""
    return {"cycles": 2, "students": 500, "dif_sd": 0.3}, {
        "irf": ["2pl", "1pl"],
        "omitted": ["wrong", "ignored"],
        "dif": {
            "partial": {
                "cutoff": [round(0.1 + 4 * step / universe_count, 6) for step in range(universe_count // 40)]
            }
        },
        "linking": ["mean-mean", "mean-geometric-mean", "mean-sigma", "haberman", "haebara"],
        "trend": ["original", "marginal"],
    }


def measure_run(settings: dict[str, Any], choices: dict[str, Any]) -> None:
    with TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        spec_path, cache_directory = directory / "spec.yaml", directory / "cache"
        options = [f"--set={key}={value}" for key, value in settings.items()]
        measure_command(
            "simulate", "--parquet", "--out", directory, *options, cache_directory=cache_directory
        )
        spec_path.write_text(
            json.dumps({"data": YAML(typ="safe").load(spec_path)["data"], "choices": choices})
        )
        first_run, cached_run = (
            measure_command(
                "run", spec_path, "--workers", 2, "--out", directory / "out", cache_directory=cache_directory
            )
            for _ in range(2)
        )
        results = multiverse.load(directory / "out")
        truth = pd.read_csv(directory / "true_groups.csv", dtype={"cycle": str})
        means = results.summary.query("statistic == 'mean'").merge(truth, on=["country", "cycle"])
        rmse = ((means["estimate"] - means["mean"]) ** 2).mean() ** 0.5
        print(f"{len(results.universes):,} universes: {first_run}; cached {cached_run}")
        total_error = (means["te"] ** 2).mean() ** 0.5
        print(f"  RMSE of the means: {rmse:.1f} points, with a total error of {total_error:.1f}")


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    build_scenario, sizes = {
        "full": (build_full_scenario, [600_000]),
        "students": (build_student_scenario, [60_000, 600_000]),
        "universes": (build_universe_scenario, [200, 2_000, 20_000]),
    }[sys.argv[1]]
    for size in map(int, sys.argv[2:] or sizes):
        print(f"{size:,} {sys.argv[1]}")
        measure_run(*build_scenario(size))


if __name__ == "__main__":
    main()
