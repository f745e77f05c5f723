"""Estimate the coverage of the 95% intervals in simulated studies of 20 countries and two cycles.

    python -m benchmarks.validation.interval_coverage [--parts PART ...] [--studies 50]

Each study gives 20 intervals of each kind, which are the `lower` and `upper` of the summaries.
`sampling` keeps the items fixed and free of DIF, and redraws the students. `linking-20` and `linking-8`
also redraw DIF and drift, with that many link units, and use the corrected linking error. `precision`
compares original and marginal trends where most items are unique to a cycle.

Countries of one study share errors, so the Monte Carlo error of a coverage is estimated between studies.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import multiverse
from multiverse.data.simulation import simulate

STUDY: dict[str, Any] = {
    "countries": 20,
    "cycles": 2,
    "students": 300,
    "schools": 30,
    "link_units": 20,
    "unique_units": 2,
    "items_per_unit": 2,
    "booklets": 1,
    "polytomous": 0,
    "omitted": 0,
    "not_reached": 0,
}
NO_EFFECTS = {"dif_sd": 0, "drift_sd": 0, "cycle_dif_sd": 0}
# Little clustering keeps se near the size of le, so that a wrong le would show.
EFFECTS = {"dif_sd": 0.45, "drift_sd": 0.2, "cycle_dif_sd": 0.2, "intraclass_correlation": 0.02}


def run_studies(
    study_count: int, settings: dict[str, Any], choice: str, options: list[str], errors: list[str]
) -> Iterator[tuple[multiverse.Results, pd.DataFrame]]:
    """Yield each study's results, and its estimates and trends under each option with the true values."""
    for seed in range(study_count):
        simulated = simulate(**STUDY | settings, dif_seed=seed, student_seed=seed)
        choices = {"irf": [simulated.settings.irf], "linking": ["mean-mean"], choice: options}
        results = multiverse.run(
            {"data": simulated.data(), "choices": choices, "errors": errors}, workers=1, cache=False
        )
        assert results.failed.empty, results.failed["message"].tolist()
        groups, trends = (
            table.melt(["country", *period], ["mean", "sd"], "statistic", "truth")
            for table, period in (
                (simulated.groups, ["cycle"]),
                (simulated.trends, ["from_cycle", "to_cycle"]),
            )
        )
        tables = []
        for option in options:
            option_results = results.reweight({choice: {other: float(other == option) for other in options}})
            tables += [
                option_results.summary.merge(groups).assign(
                    option=option, quantity=lambda table: "cycle " + table["cycle"]
                ),
                option_results.trend_summary.merge(trends).assign(option=option, quantity="trend"),
            ]
        table = pd.concat(tables, ignore_index=True)
        yield results, table.assign(study=seed, error=table["estimate"] - table["truth"])


def compute_rms(values: pd.Series) -> float:
    return np.sqrt(np.mean(values**2))


def print_coverage(title: str, table: pd.DataFrame) -> None:
    table = table.assign(
        covered=100.0 * table["truth"].between(table["lower"], table["upper"]),
        reported=np.hypot(table["se"], table["le"].fillna(0)),
    )
    group_columns = ["option", "statistic", "quantity"]
    summary = table.groupby(group_columns).agg(
        intervals=("covered", "size"),
        coverage=("covered", "mean"),
        actual_error=("error", compute_rms),
        reported_error=("reported", compute_rms),
        se=("se", compute_rms),
        le=("le", compute_rms),
    )
    summary.insert(
        2,
        "monte_carlo",
        table.groupby([*group_columns, "study"])["covered"].mean().groupby(group_columns).sem(),
    )
    print(f"\n{title}\n{summary.dropna(axis='columns').to_string(float_format='%.1f')}")


def measure_sampling_coverage(study_count: int) -> None:
    study_results = run_studies(study_count, NO_EFFECTS, "dif", ["ignore", "separate"], ["sampling"])
    print_coverage("Fixed items, 2PL: se alone", pd.concat([table for _, table in study_results]))


def measure_linking_coverage(study_count: int, link_unit_count: int) -> None:
    settings = EFFECTS | {"irf": "1pl", "link_units": link_unit_count}
    tables, formula_tables = [], []
    for results, table in run_studies(
        study_count, settings, "dif", ["separate", "ignore"], ["corrected-linking"]
    ):
        tables.append(table)
        formula_tables.append(results.linking_errors)
    title = f"DIF and drift redrawn, 1PL, {link_unit_count} link units"
    print_coverage(f"{title}: se and corrected le", pd.concat(tables))

    errors = pd.concat(formula_tables)
    # The error of a mean in the second cycle also includes that of the link, which equation 40 leaves out.
    errors = errors[errors["corrected"] & (errors["cycle"] != "2")]
    comparison = errors.groupby("formula")[["le", "reference_le"]].agg(compute_rms)
    comparison["ratio"] = comparison["reference_le"] / comparison["le"]
    print(f"\n{title}: formulas and jackknife, both corrected")
    print(comparison.to_string(float_format="%.3f"))


def compare_trend_precision(study_count: int) -> None:
    settings = EFFECTS | {
        "irf": "1pl",
        "link_units": 8,
        "unique_units": 12,
        "dif_sd": 0.5,
        "cycle_dif_sd": 0.05,
    }
    study_results = run_studies(
        study_count, settings, "trend", ["original", "marginal"], ["sampling", "linking"]
    )
    table = pd.concat([table for _, table in study_results])
    table = table[(table["quantity"] == "trend") & (table["statistic"] == "mean")]
    print_coverage("8 link units and 12 unique units a cycle, 1PL: se and uncorrected le", table)


PARTS: dict[str, Callable[[int], None]] = {
    "sampling": measure_sampling_coverage,
    "linking-20": lambda study_count: measure_linking_coverage(study_count, 20),
    "linking-8": lambda study_count: measure_linking_coverage(study_count, 8),
    "precision": compare_trend_precision,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--studies", type=int, default=50)
    arguments = parser.parse_args()
    for part in arguments.parts:
        start_time = time.process_time()
        PARTS[part](arguments.studies)
        print(f"{part} took {time.process_time() - start_time:.0f} s of CPU time.", flush=True)


if __name__ == "__main__":
    main()
