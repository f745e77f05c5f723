"""Compare the `se` of robust links with the SD of their estimates over simulated samples of students.

    python -m benchmarks.validation.robust_link_coverage [--studies 40]

The items, the countries and any DIF are fixed. The target of an interval is the mean estimate over the
samples, since DIF moves a link by an amount that `le` describes, and `se` does not.
"""

import argparse
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import multiverse

SCHOOL_COUNT = 40
STUDY: dict[str, Any] = {
    "countries": 5,
    "students": 600,
    "schools": SCHOOL_COUNT,
    # Without clustering, the item parameters' errors are a large part of `se`, so a wrong one would show.
    "intraclass_correlation": 0,
    "link_units": 4,
    "unique_units": 0,
    "booklets": 1,
    "omitted": 0,
    "not_reached": 0,
    "drift_sd": 0,
    "cycle_dif_sd": 0,
    "dif_pattern": "sparse",
}
CHOICES = {"dif": ["separate"], "linking": ["haebara", "alignment", {"haberman": {"power": [1, 0.5]}}]}


def measure_coverage(replicates: str, dif_sd: float, study_count: int) -> pd.DataFrame:
    """Return, by link, the root mean square `se` over the true SD, and the coverage in per cent."""
    tables = []
    for seed in range(study_count):
        settings = STUDY | {"replicates": replicates, "dif_sd": dif_sd, "student_seed": seed}
        spec = {"data": {"simulate": settings}, "choices": CHOICES, "errors": ["sampling"]}
        tables.append(multiverse.run(spec, workers=1, cache=False).estimates)
    table = pd.concat(tables, ignore_index=True)
    mean_estimates = table.groupby(["linking", "country", "statistic"])["estimate"].transform("mean")
    errors = (table["estimate"] - mean_estimates) * np.sqrt(study_count / (study_count - 1))
    critical_value = stats.t.ppf(0.975, SCHOOL_COUNT // 2)
    means = table.assign(
        squared_se=table["se"] ** 2,
        squared_error=errors**2,
        coverage=100.0 * (errors.abs() <= critical_value * table["se"]),
    ).pivot_table(["squared_se", "squared_error", "coverage"], "linking")
    return means.assign(ratio=np.sqrt(means["squared_se"] / means["squared_error"]))[["ratio", "coverage"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=40)
    study_count = parser.parse_args().studies
    for replicates, dif_sd in product(("jk2", "fay"), (0, 0.6)):
        table = measure_coverage(replicates, dif_sd, study_count)
        print(f"\n{replicates}, sparse DIF of {dif_sd}\n{table.to_string(float_format='%.2f')}", flush=True)


if __name__ == "__main__":
    main()
