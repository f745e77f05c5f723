"""Time one fit, and whole multiverses, against one fit of the PISA 2006 data by other programs.

Usage: python -m benchmarks.speed.against_peers [SPEC ...]

Without a SPEC, one fit is timed against R mirt, TAM and the Python package mirt, each on one core. A SPEC is
timed against R mirt's fit: as a command with an empty cache, on two workers and on one, and then unchanged.
Requires `Rscript` on the PATH, those packages, and an idle machine.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

import multiverse
from benchmarks.speed.measurement import measure_command
from multiverse.data.loading import load_study
from multiverse.scaling.calibration.pipeline import calibrate
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.catalog import CHOICES, build_default_config
from multiverse.scaling.study_design import build_study_design
from multiverse.scaling.universe import plan_required_calibrations
from multiverse.spec.loading import load_spec

REPEAT_COUNT = 15
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"], "1"
)
PYTHON_MIRT_SCRIPT = """
import sys, time, mirt, pandas
table = pandas.read_csv(sys.argv[1])
started = time.perf_counter()
fit = mirt.multigroup.fit_multigroup(
    table.iloc[:, 2:].fillna(-1).to_numpy(int), table["country"].to_numpy(str), "2PL", "scalar", n_quadpts=41
)
print(time.perf_counter() - started, fit.log_likelihood, fit.n_iterations, mirt.__version__)
"""
R_SCRIPT = Path(__file__).with_name("peer_fit.R")
PEER_COMMANDS: dict[str, list[str | Path]] = {
    "TAM": ["Rscript", R_SCRIPT, "TAM"],
    "Python mirt (takes no weights)": [sys.executable, "-c", PYTHON_MIRT_SCRIPT],
    "R mirt": ["Rscript", R_SCRIPT, "mirt"],
}


def load_pisa_responses() -> pd.DataFrame:
    """Return the PISA 2006 responses, with senate weights that sum to 5,000 in each country."""
    responses = pd.read_parquet(files("multiverse.data") / "examples" / "pisa2006_reading.parquet")
    weights = responses["wgt"] * 5000 / responses.groupby("cnt")["wgt"].transform("sum")
    return pd.concat(
        [responses["cnt"].rename("country"), weights.rename("weight"), responses.filter(regex=r"^R\d")],
        axis=1,
    )


def time_peer(name: str, responses: pd.DataFrame) -> float:
    with TemporaryDirectory() as directory:
        path = Path(directory) / "responses.csv"
        responses.to_csv(path, index=False)
        output = subprocess.check_output(
            [*PEER_COMMANDS[name], path], env=os.environ | SINGLE_THREAD_ENVIRONMENT, text=True
        )
    seconds, log_likelihood, iterations, version = output.split()[-4:]
    print(
        f"{name} {version}: {float(seconds):.1f} s, {iterations} iterations, log-likelihood {log_likelihood}"
    )
    return float(seconds)


def fit_from_spec(spec_mapping: dict[str, Any]) -> Calibration:
    """Validate the in-memory data and fit it to convergence, including the item statistics."""
    spec = load_spec(spec_mapping, CHOICES)
    study = load_study(spec.data, spec.directory, spec.request)
    (planned_calibration,) = plan_required_calibrations(
        build_study_design(study), build_default_config()
    ).calibrations
    return calibrate(planned_calibration, study.items, list(study.cycles), spec.request.errors)


def measure_median_seconds(function: Callable[[], object]) -> float:
    function()  # loads the compiled code
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def time_one_fit(responses: pd.DataFrame, seconds_by_peer: dict[str, float]) -> None:
    data = {"responses": responses, "items": {"columns": ["R*"]}, "country": "country", "weight": "weight"}
    spec_mapping = {"data": data, "choices": {"irf": ["2pl"]}, "errors": []}
    with threadpool_limits(1):
        calibration = fit_from_spec(spec_mapping)
        fit_statistics = calibration.fit_statistics
        log_likelihood = fit_statistics.log_likelihoods.sum()
        print(f"multiverse: {fit_statistics.iteration_count} iterations, log-likelihood {log_likelihood:.3f}")
        for title, function in {
            "The fit": lambda: fit_from_spec(spec_mapping),
            "Through multiverse.run": lambda: multiverse.run(spec_mapping, workers=1, cache=False),
        }.items():
            seconds = measure_median_seconds(function)
            speedups = (f"{peer / seconds:.0f} x {name};" for name, peer in seconds_by_peer.items())
            print(f"{title}: {seconds:.4f} s;", *speedups)


def time_spec(spec_path: str, peer_seconds: float) -> None:
    with TemporaryDirectory() as directory:
        parallel, cached, serial = (
            measure_command(
                "run",
                spec_path,
                "--workers",
                workers,
                "--out",
                f"{directory}/out",
                cache_directory=f"{directory}/{workers}",
            )
            for workers in (2, 2, 1)
        )
        print(f"{Path(spec_path).name}: {len(multiverse.load(f'{directory}/out').universes)} universes")
    baseline = parallel.wall_seconds
    print(f"  two workers: {parallel}, {baseline / peer_seconds:.2f} of R mirt's one fit")
    print(f"  one worker: {serial}, {serial.wall_seconds / baseline:.2f} times as long")
    print(f"  cached: {cached}, {cached.wall_seconds / baseline:.3f} of the first run")


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    responses = load_pisa_responses()
    spec_paths = sys.argv[1:]
    if spec_paths:
        peer_seconds = time_peer("R mirt", responses)
        for spec_path in spec_paths:
            time_spec(spec_path, peer_seconds)
    else:
        time_one_fit(responses, {name: time_peer(name, responses) for name in PEER_COMMANDS})


if __name__ == "__main__":
    main()
