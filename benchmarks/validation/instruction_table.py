"""Repeat the simulation of BDIFF in Table 1 of the paper on instructional sensitivity, on a Dask cluster.

    python -m benchmarks.validation.instruction_table [--replications 1500] [--workers 2] [--out table.csv]

Both groups are standard normal. The first item has slope 1, and all its steps are easier for the taught by
the true BDIFF. The others are the anchors. Every item parameter, and the untaught group's mean and SD, is
estimated. Exits with status 1 if a coverage lies outside .93 to .98.
"""

import argparse
import itertools
import sys
import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.stats import norm

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.diagnostics.instruction.model import estimate_bdiff
from multiverse.diagnostics.instruction.variance_design import build_independent_design
from multiverse.irt.patterns import ScoredResponses

REPLICATIONS_PER_TASK = 100
TOLERANCE = 1e-4  # under a hundredth of the smallest standard error
COVERAGE_RANGE = (0.93, 0.98)

# The paper took its items from NAEP and does not print them. These are synthetic. A step's difficulty is the
# location less the threshold. As there, three categories keep the first threshold and its negative.
SLOPES = np.array([1.0, 1.2, 0.9, 1.4, 1.1, 0.8, 1.3, 1.0, 1.5, 0.9])
LOCATIONS = np.array([0.2, -0.6, 0.7, 0.0, -0.3, 1.0, -0.9, 0.4, -0.1, 0.6])
THRESHOLDS = np.outer([1.0, 0.8, 1.1, 0.9, 1.2, 1.1, 0.9, 1.3, 0.7, 1.2], [0.9, 0.3, -0.3, -0.9])

GROUP_SIZES = ((300, 300), (500, 500), (300, 500))
# Keyed by (BDIFF, items, categories). For each of `GROUP_SIZES`:
# bias in per cent, coverage, and minimum and maximum power.
PUBLISHED_RESULTS = {
    (0.3, 5, 2): [(2.3, 0.97, 0.21, 0.21), (2.0, 0.96, 0.38, 0.38), (3.3, 0.97, 0.23, 0.23)],
    (0.3, 5, 3): [(3.3, 0.97, 0.11, 0.21), (3.7, 0.96, 0.19, 0.33), (3.7, 0.96, 0.10, 0.22)],
    (0.3, 5, 5): [(2.0, 0.95, 0.07, 0.18), (5.3, 0.95, 0.09, 0.29), (4.3, 0.96, 0.08, 0.19)],
    (0.3, 10, 2): [(2.7, 0.97, 0.26, 0.26), (1.0, 0.96, 0.43, 0.43), (4.0, 0.97, 0.30, 0.30)],
    (0.3, 10, 3): [(3.3, 0.96, 0.12, 0.23), (2.3, 0.95, 0.20, 0.35), (6.3, 0.95, 0.13, 0.26)],
    (0.3, 10, 5): [(10.0, 0.95, 0.09, 0.19), (7.3, 0.95, 0.12, 0.29), (11.7, 0.95, 0.08, 0.24)],
    (0.6, 5, 2): [(1.7, 0.97, 0.71, 0.71), (2.0, 0.96, 0.92, 0.92), (2.5, 0.96, 0.81, 0.81)],
    (0.6, 5, 3): [(1.8, 0.97, 0.34, 0.66), (2.2, 0.96, 0.58, 0.88), (2.7, 0.96, 0.37, 0.77)],
    (0.6, 5, 5): [(3.0, 0.94, 0.13, 0.60), (3.3, 0.96, 0.33, 0.77), (5.8, 0.95, 0.20, 0.64)],
    (0.6, 10, 2): [(2.0, 0.97, 0.79, 0.79), (0.8, 0.96, 0.95, 0.95), (2.8, 0.96, 0.88, 0.88)],
    (0.6, 10, 3): [(2.2, 0.96, 0.39, 0.71), (1.7, 0.95, 0.63, 0.90), (4.2, 0.95, 0.44, 0.79)],
    (0.6, 10, 5): [(3.2, 0.95, 0.33, 0.78), (6.2, 0.96, 0.19, 0.57), (5.8, 0.94, 0.21, 0.65)],
}


@dataclass(frozen=True)
class Condition:
    bdiff: float
    item_count: int
    category_count: int
    untaught_count: int
    taught_count: int


def simulate_scores(
    condition: Condition, replication_count: int, generator: np.random.Generator
) -> tuple[IntArray, BoolArray]:
    """Return the scores [item, student] of all replications concatenated, and `is_taught` [student]."""
    is_taught = np.tile(
        np.repeat([False, True], [condition.untaught_count, condition.taught_count]), replication_count
    )
    ability = generator.standard_normal(len(is_taught), np.float32)
    thresholds = {2: np.zeros((10, 1)), 3: THRESHOLDS[:, :1] * [1, -1], 5: THRESHOLDS}[
        condition.category_count
    ]
    scores = np.empty((condition.item_count, len(is_taught)), np.uint8)
    for item in range(condition.item_count):
        centered_ability = (
            ability - LOCATIONS[item] + (condition.bdiff * (is_taught - 0.5) if item == 0 else 0)
        )
        steps = np.arange(condition.category_count)[:, None]
        odds = np.exp(
            SLOPES[item] * (steps * centered_ability + np.r_[0, thresholds[item].cumsum()][:, None])
        )
        cumulative_odds = odds.cumsum(axis=0)
        scores[item] = (cumulative_odds[:-1] < generator.random(len(is_taught)) * cumulative_odds[-1]).sum(
            axis=0
        )
    return scores, is_taught


def run_replications(
    condition: Condition, replication_count: int, seed: tuple[int, int]
) -> tuple[FloatArray, FloatArray, float]:
    """Return BDIFF and its standard error [replication, step] of the converged fits, and CPU seconds."""
    start_time = time.process_time()
    scores, is_taught = simulate_scores(condition, replication_count, np.random.default_rng(seed))
    fit = estimate_bdiff(
        ScoredResponses(
            scores + 1,
            np.full(condition.item_count, condition.category_count - 1),
            np.zeros(condition.item_count),
        ),
        is_taught,
        np.arange(condition.item_count) == 0,
        build_independent_design(len(is_taught)),
        samples=np.repeat(np.arange(replication_count), condition.untaught_count + condition.taught_count),
        tolerance=TOLERANCE,
    )
    return fit.bdiff[fit.is_valid], fit.standard_errors[fit.is_valid], time.process_time() - start_time


def summarize_condition(
    condition: Condition, results: list[tuple[FloatArray, FloatArray, float]]
) -> dict[str, Any]:
    """Return one row of the table. As in the paper, bias and coverage are those of the worst step."""
    estimate_batches, error_batches, seconds = zip(*results, strict=True)
    estimates, margins = np.concatenate(estimate_batches), norm.ppf(0.975) * np.concatenate(error_batches)
    coverage = (np.abs(estimates - condition.bdiff) <= margins).mean(axis=0)
    power = (np.abs(estimates) > margins).mean(axis=0)
    published_rows = PUBLISHED_RESULTS[condition.bdiff, condition.item_count, condition.category_count]
    paper_bias, paper_coverage, paper_min_power, paper_max_power = published_rows[
        GROUP_SIZES.index((condition.untaught_count, condition.taught_count))
    ]
    return asdict(condition) | {
        "converged": len(estimates),
        "bias": 100 * np.abs(estimates.mean(axis=0) / condition.bdiff - 1).max(),
        "paper_bias": paper_bias,
        "coverage": coverage.min(),
        "max_coverage": coverage.max(),
        "paper_coverage": paper_coverage,
        "min_power": power.min(),
        "max_power": power.max(),
        "paper_min_power": paper_min_power,
        "paper_max_power": paper_max_power,
        "cpu_seconds": sum(seconds),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=1500)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", help="a CSV file for the table")
    arguments = parser.parse_args()
    conditions = [
        Condition(*design, *sizes) for design, sizes in itertools.product(PUBLISHED_RESULTS, GROUP_SIZES)
    ]
    batch_sizes = np.diff(
        [*range(0, arguments.replications, REPLICATIONS_PER_TASK), arguments.replications]
    ).tolist()
    with (
        LocalCluster(n_workers=arguments.workers, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        futures = [
            [
                client.submit(run_replications, condition, size, (condition_index, batch_index))
                for batch_index, size in enumerate(batch_sizes)
            ]
            for condition_index, condition in enumerate(conditions)
        ]
        table = pd.DataFrame(map(summarize_condition, conditions, client.gather(futures), strict=False))
    if arguments.out:
        table.to_csv(arguments.out, index=False)
    print(table.round(3).to_string(index=False))
    min_coverage, max_coverage = table.coverage.min(), table.max_coverage.max()
    cpu_seconds = table.cpu_seconds.sum()
    print(f"Coverage of any step: {min_coverage:.3f} to {max_coverage:.3f}. {cpu_seconds:.0f} CPU seconds.")
    return int(min_coverage < COVERAGE_RANGE[0] or max_coverage > COVERAGE_RANGE[1])


if __name__ == "__main__":
    sys.exit(main())
