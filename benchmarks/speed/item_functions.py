"""Time each item response function on PISA 2006 reading, against the 2PL and against R packages.

python -m benchmarks.speed.item_functions                  all 26 countries
python -m benchmarks.speed.item_functions --peer RSCRIPT   two countries, against mirt or TAM
python -m benchmarks.speed.item_functions --errors         three countries: sampling errors against refits
"""

import argparse
import subprocess
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import multiverse
from benchmarks.speed.measurement import measure_cpu_time
from multiverse.data.examples import load_pisa2006_reading
from multiverse.scaling.calibration.pipeline import calibrate

IRF_OPTIONS = [
    *("2pl", "4pl", "weighted", "cloglog", "loglog", "generalized-logistic", "heteroscedastic"),
    *("quadratic", "monotone", {"monotone": {"degree": 5}}),
]
MAX_PEER_SECONDS = 60
PEER_SCRIPT = """
suppressMessages({library(mirt); library(TAM)})
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1]); items <- read.csv(arguments[2]); scores <- data[items$item]
fit_groups <- function(types, model = 1, ...) multipleGroup(
  scores, model, data$country, itemtype = types, survey.weights = data$weight, verbose = FALSE,
  invariance = c(names(scores), "free_means", "free_var"), ...)
is_binary <- items$max_score == 1
slopes <- array(0, c(nrow(items), max(items$max_score) + 1, 1))
for (score in seq_len(max(items$max_score)))
  slopes[, score + 1, 1] <- score * items$weight * (items$max_score >= score)
start_time <- proc.time()[[1]]
fit <- switch(arguments[3],
  "4pl" = fit_groups(ifelse(is_binary, ifelse(items$format == "mc", "4PL", "2PL"), "gpcm")),
  weighted = tam.mml(scores, B = slopes, group = data$country, pweights = data$weight, verbose = FALSE),
  monotone = fit_groups("monopoly", monopoly.k = 1))
cat(proc.time()[[1]] - start_time)
"""


def build_data_spec(country_count: int | None) -> dict[str, Any]:
    """Return the example data, with an item weight of 1.5 for constructed responses."""
    responses = load_pisa2006_reading()
    items = pd.read_csv(files("multiverse.data.examples") / "pisa2006_reading_items.csv")
    is_selected = responses["cnt"].isin(sorted(responses["cnt"].unique())[:country_count])
    items["weight"] = 1 + (items["format"] == "cr") / 2
    replicate_design = {"method": "fay", "columns": "wgt_rw*", "factor": 0.5}
    return {
        "responses": responses[is_selected],
        "items": items,
        "country": "cnt",
        "weight": "wgt",
        "replicates": replicate_design,
    }


def time_calibration(data: dict[str, Any], irf: object) -> tuple[float, int]:
    """Return the minimum CPU seconds of three calibrations, and the iteration count."""
    plan = multiverse.plan({"data": data, "choices": {"irf": [irf]}, "errors": []})
    (planned_calibration,) = plan.calibrations.values()
    seconds, calibration = measure_cpu_time(
        lambda: calibrate(
            planned_calibration, plan.study.items, list(plan.study.cycles), plan.spec.request.errors
        )
    )
    return seconds, calibration.fit_statistics.iteration_count


def compare_with_2pl() -> None:
    data = build_data_spec(None)
    baseline_seconds = time_calibration(data, "2pl")[0]
    for irf in IRF_OPTIONS:
        seconds, iteration_count = time_calibration(data, irf)
        ratio = seconds / baseline_seconds
        print(f"{irf!s:30} {seconds:6.2f} s {ratio:5.1f} x 2pl {iteration_count:4} iterations", flush=True)


def compare_with_peers(rscript: str) -> None:
    data = build_data_spec(2)
    (cycle,) = multiverse.plan({"data": data, "errors": []}).study.cycles
    with TemporaryDirectory() as directory:
        script_path, responses_path, items_path = (
            Path(directory) / file_name for file_name in ("peer.R", "responses.csv", "items.csv")
        )
        script_path.write_text(PEER_SCRIPT)
        scores = pd.DataFrame(cycle.responses.T, columns=data["items"]["item"]).where(
            lambda table: table >= 0
        )
        scores.assign(
            country=[cycle.countries[index] for index in cycle.country], weight=cycle.weights
        ).to_csv(responses_path)
        data["items"].to_csv(items_path)
        for irf in ("weighted", "4pl", "monotone"):
            command: list[str | Path] = [
                "prlimit",
                f"--cpu={MAX_PEER_SECONDS}",
                rscript,
                script_path,
                responses_path,
                items_path,
                irf,
            ]
            process = subprocess.run(command, stdout=subprocess.PIPE, text=True)
            # An R error gives a positive exit status, and the CPU limit gives SIGKILL.
            peer_timing = {0: f"{process.stdout.strip()} s", -9: f"over {MAX_PEER_SECONDS} s"}.get(
                process.returncode, "failed"
            )
            print(f"{irf:10} multiverse {time_calibration(data, irf)[0]:.3f} s, R {peer_timing}", flush=True)


def compare_with_refits() -> None:
    data = build_data_spec(3)
    for irf in ("4pl", "generalized-logistic", "heteroscedastic", "quadratic", "monotone"):
        spec = {
            "data": data,
            "choices": {"irf": [irf], "dif": ["ignore", "separate"], "linking": ["haebara"]},
        }
        one_step, refitted = (
            multiverse.run(spec | {"errors": ["sampling"], "refit": refit}, workers=1, cache=False).estimates
            for refit in (False, True)
        )
        ratios = (one_step["se"] / refitted["se"]).groupby([one_step["dif"], one_step["statistic"]])
        ranges = ratios.agg(lambda values: f"{values.min():.2f}-{values.max():.2f}")
        print(irf, ranges.to_dict(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", metavar="RSCRIPT")
    parser.add_argument("--errors", action="store_true")
    arguments = parser.parse_args()
    if arguments.peer:
        compare_with_peers(arguments.peer)
    elif arguments.errors:
        compare_with_refits()
    else:
        compare_with_2pl()


if __name__ == "__main__":
    main()
