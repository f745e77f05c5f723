"""Bias and coverage of each statistic on a 12-item test, and Türkiye's science against the official values.

    python -m benchmarks.validation.statistics coverage [SAMPLE_COUNT]
    python -m benchmarks.validation.statistics turkey DIR

Each sample has four countries of 120 schools. DIR has the OECD's files, in `pisa_turkey/`.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import t

import multiverse
from tests.scaling.conditioning.school_study import compute_true_statistics, simulate_schools

STATISTICS = ["p90-p10", {"above": 600}, {"slope": "ses"}, {"r_squared": "ses"}, "between_school"]
COUNTRIES = tuple("ABCD")
SCHOOL_SIZES = np.resize([8, 15, 25, 32], 120)
SCHOOL_SD = 0.45


def run_spec(spec: dict) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `estimates` and `summary`."""
    with TemporaryDirectory() as directory:
        results = multiverse.run(spec, out=directory, workers=1, cache=False, report=False)
        return results.estimates, results.summary


def measure_coverage(sample_count: int) -> pd.DataFrame:
    population = simulate_schools(np.tile(SCHOOL_SIZES, 400), SCHOOL_SD, seed=0)["responses"]
    truth = compute_true_statistics(population)
    tables = []
    for seed in range(1, sample_count + 1):
        data = simulate_schools(SCHOOL_SIZES, SCHOOL_SD, seed, COUNTRIES)
        spec = {
            "data": data,
            "statistics": STATISTICS,
            "errors": ["sampling"],
            "scale": {"mean": 500, "sd": 100},
        }
        tables.append(run_spec(spec)[0])
    table = pd.concat(tables, ignore_index=True)
    table["error"] = table["estimate"] - table["statistic"].map(truth)
    table["is_covered"] = table["error"].abs() < t.ppf(0.975, 60) * table["se"]
    measures = {"bias": ("error", "mean"), "sd": ("error", "std"), "se": ("se", "mean")}
    summary = table.groupby("statistic").agg(
        **measures, coverage=("is_covered", "mean"), count=("se", "size")
    )
    return summary.assign(truth=truth)


def compare_turkey(directory: Path) -> pd.DataFrame:
    tables = []
    for year, preset, name in [
        (2009, "pisa2000", "S_2009"),
        (2012, "pisa2000", "S_2012"),
        (2015, "pisa2015", "2015"),
    ]:
        data = {
            "preset": preset,
            "domain": "science",
            "responses": directory / f"pisa_turkey/PISA_COG_{name}.rda",
            "join": {"file": directory / f"pisa_turkey/PISA_STU_{year}.rda"},
        }
        statistics = [{"slope": "ESCS"}, {"r_squared": "ESCS"}, "between_school"]
        spec = {"data": data, "statistics": statistics, "choices": {"irf": ["1pl", "2pl"]}}
        tables.append(run_spec(spec)[1].assign(cycle=year))
    return pd.concat(tables)[
        ["cycle", "statistic", "minimum", "maximum", "se", "le", "official", "official_se"]
    ]


if __name__ == "__main__":
    if sys.argv[1] == "turkey":
        print(compare_turkey(Path(sys.argv[2])).round(2).to_string(index=False))
    else:
        print(measure_coverage(int(sys.argv[2]) if sys.argv[2:] else 100).round(3).to_string())
