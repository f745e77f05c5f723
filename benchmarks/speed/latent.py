"""Time the options with a skew or a second latent variable, against the 2PL on the same data.

Usage: python -m benchmarks.speed.latent DIRECTORY [--peers]

DIRECTORY holds icils2023.parquet, icils2023_timed.parquet and icils_items.csv. Times are CPU seconds on one
core, for the point estimate from validated data. With `--peers` and `Rscript` on the PATH, one country is
timed instead, against TAM, sirt and mirt. Each of those is stopped after a few iterations.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

import multiverse
from multiverse.data.examples import build_example_spec, load_pisa2006_reading
from multiverse.scaling.calibration.pipeline import calibrate

# The booklets of PISA 2006 that have reading clusters, less the one-hour booklet. X is another domain.
BOOKLETS = {
    2: "X X X R1",
    6: "X R2 R1 X",
    7: "X R1 X X",
    9: "X X X R2",
    11: "X X R2 X",
    12: "R1 X X X",
    13: "R2 X X X",
}
SKEWED, TESTLET = {"population": "skewed"}, {"dependence": "testlet"}
PROPENSITY, MISLEVY_WU = {"omitted": "propensity"}, {"omitted": "mislevy-wu"}


def build_pisa_spec() -> dict[str, Any]:
    example = build_example_spec(replicates=False)
    design = [
        (booklet, cluster, position)
        for booklet, clusters in BOOKLETS.items()
        for position, cluster in enumerate(clusters.split(), 1)
        if cluster != "X"
    ]
    students = load_pisa2006_reading(replicates=False)
    return {
        "responses": students[students["BOOKID"].astype(int).isin(BOOKLETS)],
        "items": pd.read_csv(example.items),
        "country": "cnt",
        "weight": "wgt",
        "booklets": {
            "column": "BOOKID",
            "clusters": pd.DataFrame(design, columns=["booklet", "cluster", "position"]),
        },
    }


def build_icils_spec(directory: Path, file_stem: str) -> dict[str, Any]:
    return {
        "responses": pd.read_parquet(directory / f"{file_stem}.parquet"),
        "items": pd.read_csv(directory / "icils_items.csv"),
        "country": "CNTRY",
        "weight": "TOTWGTS",
        "codes": {"omitted": [9], "not_reached": [7], "not_administered": [8]},
    }


def time_calibration(data: dict[str, Any], choices: dict[str, str]) -> tuple[float, int]:
    """Return CPU seconds and iteration count. Short fits are repeated: the first loads compiled code."""
    grid = {name: [option] for name, option in choices.items()}
    plan = multiverse.plan({"data": data, "choices": grid, "errors": []})
    (planned_calibration,) = plan.calibrations.values()
    durations: list[float] = []
    while len(durations) < 3 and sum(durations) < 4:
        start_time = time.process_time()
        calibration = calibrate(
            planned_calibration, plan.study.items, list(plan.study.cycles), plan.spec.request.errors
        )
        durations.append(time.process_time() - start_time)
    return min(durations), calibration.fit_statistics.iteration_count


def compare_with_2pl(title: str, data: dict[str, Any], cases: list[dict[str, str]]) -> None:
    baseline_seconds = time_calibration(data, {"irf": "2pl"})[0]
    print(f"{title}, 2pl: {baseline_seconds:.2f} s", flush=True)
    for choices in cases:
        seconds, iteration_count = time_calibration(data, choices)
        ratio = seconds / baseline_seconds
        print(f"  {choices}: {seconds:.2f} s, {ratio:.0f} times, {iteration_count} iterations", flush=True)


def compare_with_peer(model: str, data: dict[str, Any], country: str, choices: dict[str, str]) -> None:
    """Time an unweighted fit of one country's dichotomous items, here and in R."""
    students = data["responses"][data["responses"][data["country"]] == country]
    items = data["items"].query("max_score == 1")
    items = items[[name in students and students[name].isin([1]).any() for name in items["item"]]]
    seconds = time_calibration(
        data | {"responses": students, "items": items}, choices | {"student_weights": "none"}
    )[0]
    print(f"{model}, {country}, {len(students)} students, {len(items)} items: {seconds:.2f} s", flush=True)
    with TemporaryDirectory() as directory:
        students[items["item"]].to_csv(Path(directory, "responses.csv"), index=False)
        items.to_csv(Path(directory, "items.csv"), index=False)
        subprocess.run(
            ["Rscript", Path(__file__).with_suffix(".R").resolve(), model], cwd=directory, check=True
        )


def main() -> None:
    directory = Path(sys.argv[1])
    timed_data: dict[str, Any] = build_icils_spec(directory, "icils2023_timed") | {"times": "{item}_time"}
    with threadpool_limits(1):
        if "--peers" in sys.argv:
            first_country = timed_data["responses"]["CNTRY"].min()
            compare_with_peer("propensity", timed_data, first_country, PROPENSITY | {"irf": "1pl"})
            compare_with_peer("testlet", build_pisa_spec(), "AUT", TESTLET)
            compare_with_peer("mislevy-wu", timed_data, first_country, MISLEVY_WU | {"irf": "1pl"})
        else:
            behavior_cases = [{"behaviour": name} for name in ("decline", "person-fit")]
            compare_with_2pl("PISA 2006", build_pisa_spec(), [SKEWED, TESTLET, *behavior_cases])
            compare_with_2pl(
                "ICILS 2023", build_icils_spec(directory, "icils2023"), [SKEWED, PROPENSITY, MISLEVY_WU]
            )
            compare_with_2pl("ICILS 2023 with times", timed_data, [{"omitted": "speed-omission"}])


if __name__ == "__main__":
    main()
