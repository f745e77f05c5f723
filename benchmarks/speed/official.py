"""Time the official results of 600,000 students with 10 plausible values and 80 replicate weights.

Usage: python -m benchmarks.speed.official
"""

import numpy as np
import pandas as pd

from benchmarks.speed.measurement import get_peak_memory, measure_cpu_time
from multiverse.api.workspace import limit_native_threads
from multiverse.data.official_sample import load_official_sample
from multiverse.inference.official.estimates import build_official_table
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.loading import load_spec

STUDENT_COUNT, VALUE_COUNT, REPLICATE_COUNT = 600_000, 10, 80
STATISTICS = ["mean", "sd", "p5", "p10", "p25", "p50", "p75", "p90", "p95", {"below": [407, 626]}]


def draw_students(country_count: int) -> pd.DataFrame:
    generator = np.random.default_rng(1)
    weights, abilities = generator.lognormal(3, 0.5, STUDENT_COUNT), generator.normal(500, 90, STUDENT_COUNT)
    columns = {
        "country": generator.integers(country_count, size=STUDENT_COUNT),
        "sex": generator.integers(2, size=STUDENT_COUNT),
        "weight": weights,
        **{f"pv{index}": generator.normal(abilities, 30) for index in range(VALUE_COUNT)},
    }
    for index in range(REPLICATE_COUNT):
        columns[f"replicate{index}"] = weights * (0.5 + generator.integers(2, size=STUDENT_COUNT))
    return pd.DataFrame(columns, copy=False)


def measure_official_results(students: pd.DataFrame, subgroup_column: str | None) -> str:
    """Return the CPU seconds of loading `students` and of computing `STATISTICS`, as text."""
    replicates = {"method": "fay", "columns": "replicate*"}
    data = {"responses": students, "country": "country", "weight": "weight", "replicates": replicates}
    keys = {"official": {"plausible_values": "pv*"}, "statistics": STATISTICS, "by": subgroup_column}
    spec = load_spec({"data": data, **keys}, CHOICES, is_official_only=True)
    loading_seconds, sample = measure_cpu_time(lambda: load_official_sample(spec), 1)
    assert sample is not None
    computing_seconds, (table, _) = measure_cpu_time(lambda: build_official_table(sample, ()), 1)
    return f"{len(table):,} rows: {loading_seconds:.1f} CPU s to load, {computing_seconds:.1f} to compute"


def main() -> None:
    with limit_native_threads():
        for country_count in (80, 1):
            students = draw_students(country_count)
            for column in (None, "sex"):
                print(f"{country_count} countries, by {column}, {measure_official_results(students, column)}")
    print(f"Peak memory: {get_peak_memory() / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
