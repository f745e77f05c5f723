"""Measure the wall time of every command and public function, on a small study and three large designs.

Usage: python -m benchmarks.speed.interfaces [STUDY ...]

A command is a new process, with a worker for each core. Functions are called in this process, on threads,
after their imports. `run` scales 14 universes with both errors, and `scores` finds its fit in the cache.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

import multiverse
from benchmarks.speed.measurement import measure_command

LARGE_STUDY = {"cycles": 2, "countries": 40, "students": 2500, "schools": 100}
STUDIES: dict[str, dict[str, Any]] = {
    "small": {"cycles": 2},
    "booklets": LARGE_STUDY | {"link_units": 60, "unique_units": 40, "items_per_unit": 2, "booklets": 14},
    "polytomous": LARGE_STUDY | {"link_units": 14, "unique_units": 6, "multiple_choice": 0, "polytomous": 1},
    "adaptive": LARGE_STUDY | {"link_units": 40, "unique_units": 10, "items_per_unit": 5, "stages": 3},
}
CHOICES = {
    "dif": ["ignore", "partial", "separate"],
    "linking": ["mean-mean", "haberman", "haebara"],
    "trend": ["original", "concurrent"],
}


def time_commands(directory: Path, settings: dict[str, Any]) -> Iterator[tuple[str, float]]:
    spec_path, output_directory = directory / "spec.yaml", directory / "out"

    def time_command(*arguments: object) -> float:
        return measure_command(*arguments, cache_directory=directory / "cache").wall_seconds

    yield "--help", time_command("--help")
    yield "choices", time_command("choices")
    yield (
        "simulate",
        time_command("simulate", "--out", directory, *(f"--set={key}={settings[key]}" for key in settings)),
    )
    yield "init", time_command("init", directory / "responses.csv", "--out", directory / "draft.yaml")
    data = YAML(typ="safe").load(spec_path)["data"]
    spec_path.write_text(json.dumps({"data": data, "choices": CHOICES, "diagnostics": ["invariance"]}))
    yield "plan", time_command("plan", spec_path)
    yield "run", time_command("run", spec_path, "--out", output_directory)
    yield "run, again", time_command("run", spec_path, "--out", output_directory)
    yield "report", time_command("report", output_directory)
    yield "figure", time_command("figure", output_directory, "league", "--out", directory / "figure.svg")
    yield "scores", time_command("scores", spec_path, "--out", directory / "scores.parquet")
    yield "diagnose", time_command("diagnose", spec_path, "--out", output_directory)
    yield "cache", time_command("cache")


def time_functions(directory: Path, settings: dict[str, Any]) -> Iterator[tuple[str, float]]:
    os.environ["MULTIVERSE_CACHE"] = str(directory / "function cache")
    return_values: dict[str, Any] = {}

    def load_all_tables() -> list[pd.DataFrame]:
        results = multiverse.load(directory / "out")
        return [results.table(name) for name in results.tables]

    def build_spec() -> dict[str, Any]:
        return {"data": return_values["simulate"].data(), "choices": CHOICES, "diagnostics": ["invariance"]}

    for name, function in {
        "simulate": lambda: multiverse.simulate(**settings),
        "plan": lambda: multiverse.plan(build_spec()),
        "run": lambda: multiverse.run(build_spec(), out=directory / "out"),
        "run, again": lambda: multiverse.run(build_spec(), out=directory / "out"),
        "load, all tables": load_all_tables,
        "scores": lambda: multiverse.scores(build_spec()),
        "diagnose": lambda: multiverse.diagnose(build_spec()),
    }.items():
        start_time = time.perf_counter()
        return_values[name] = function()
        yield f"multiverse.{name}", time.perf_counter() - start_time


def main() -> None:
    with TemporaryDirectory() as temporary_path:
        list(time_functions(Path(temporary_path), STUDIES["small"]))
    seconds_by_study = {}
    for study in sys.argv[1:] or STUDIES:
        with TemporaryDirectory() as temporary_path:
            seconds_by_study[study] = dict(
                [
                    *time_commands(Path(temporary_path), STUDIES[study]),
                    *time_functions(Path(temporary_path), STUDIES[study]),
                ]
            )
    print(pd.DataFrame(seconds_by_study).round(2).to_string())


if __name__ == "__main__":
    main()
