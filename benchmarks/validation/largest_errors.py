"""Check the largest sampling errors of any spec against full refits and independent runs.

    python -m benchmarks.validation.largest_errors SPEC [--sample N] [--count 20] [--references NAME ...]

It runs the spec, or a random sample of N universes, and selects the `--count` universes with the largest
`se`. For each it prints that `se`, its ratio to the reference, and the ratio farthest from 1 among all of the
universe's errors. The exit status is 1 if the largest `se` of one differs from its reference by over 25%.

`refits` is `refit: true`, which shares the links' treatment of replicates with the default. `independent`
shares no resampling code: each replicate is a run of its own, from a cold start, which also decides again
which items to free, drop or keep out. A replicate overstates the error of a robust link, so there the runs
use half samples. `student_weights: none` ignores the weights, and has no independent reference.
"""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.linalg import hadamard

import multiverse
from multiverse.arrays import FloatArray
from multiverse.engine.plan import Plan

MAX_RELATIVE_DIFFERENCE = 0.25
LARGE_ERROR = 25
# A plan's students are fixed, so a weight of 0 is replaced by this share of the student's weight.
MIN_REPLICATE_FACTOR = 1e-9
KEY_COLUMNS = ["universe", "country", "cycle", "statistic"]


def collect_estimates(results: multiverse.Results) -> pd.DataFrame:
    """Return `estimate` and `se` of the estimates and trends, indexed by `KEY_COLUMNS`."""
    trends = results.trends
    periods = trends["from_cycle"].astype(str) + " to " + trends["to_cycle"].astype(str)
    table = pd.concat([results.estimates, trends.assign(cycle=periods)])
    return table.astype(dict.fromkeys(KEY_COLUMNS, str)).set_index(KEY_COLUMNS)[["estimate", "se"]]


def select_universes(plan: Plan, universe_ids: Sequence[str]) -> Plan:
    """Return `plan` with only `universe_ids`, so that one run fits each of their calibrations once."""
    grid, cells = plan.grid, plan.grid.cells
    indices = [index for index, universe in enumerate(grid.universes) if universe.id in universe_ids]
    cell_mask = np.isin(cells.universe_indices, indices)
    selected_cells = replace(
        cells,
        option_indices=cells.option_indices[cell_mask],
        universe_indices=np.searchsorted(indices, cells.universe_indices[cell_mask]),
        sampling_frame_size=cells.sampling_frame_size or len(cell_mask),
        expansion_factors=None,
    )
    universes = tuple(grid.universes[index] for index in indices)
    return replace(plan, grid=replace(grid, cells=selected_cells, universes=universes))


def build_half_samples(factors: FloatArray, multiplier: float) -> FloatArray:
    """Return factors [student, half sample] whose mean squared deviation is the design's variance.

    Fay's replicates are expanded. Jackknife replicates are combined with the signs of a Hadamard matrix.
    """
    replicate_count = factors.shape[1]
    expanded = 1 + np.sqrt(multiplier * replicate_count) * (factors - 1)
    if expanded.min() > -0.01:
        return expanded
    signs = hadamard(2 ** replicate_count.bit_length())[1 : replicate_count + 1]
    return 1 + np.sqrt(multiplier) * (factors - 1) @ signs


def compute_refitted_errors(
    spec: dict[str, Any], universe_ids: Sequence[str], sample: int | None
) -> pd.Series:
    plan = select_universes(multiverse.plan(spec | {"refit": True}, sample=sample), universe_ids)
    return collect_estimates(multiverse.run(plan, workers=1))["se"]


def compute_independent_errors(
    spec: dict[str, Any], universe_ids: Sequence[str], sample: int | None
) -> pd.Series:
    """Return the errors from runs without errors: on half samples for robust links, else on replicates."""
    designs = [cycle.replicates for cycle in multiverse.plan(spec, smoke=True).study.cycles]
    plan = multiverse.plan(spec | {"errors": []}, sample=sample)
    ids_by_smoothness: dict[bool, list[str]] = {}
    for universe_id in universe_ids:
        config = plan.configs[universe_id]
        if config.student_weights.name != "none":
            ids_by_smoothness.setdefault(config.linking.is_smooth, []).append(universe_id)
    errors = []
    for is_smooth, selected_ids in ids_by_smoothness.items():
        selected_plan = select_universes(plan, selected_ids)
        full_estimates = collect_estimates(multiverse.run(selected_plan, workers=1))["estimate"]
        variances = 0 * full_estimates
        for cycle_index, design in enumerate(designs):
            assert design is not None
            factors = design.factors if is_smooth else build_half_samples(design.factors, design.multiplier)
            multiplier = design.multiplier if is_smooth else 1 / factors.shape[1]
            for column in factors.T:
                estimates = run_reweighted(selected_plan, cycle_index, column)
                variances += multiplier * (estimates - full_estimates) ** 2
        errors.append(variances**0.5)
    return pd.concat(errors)


def run_reweighted(plan: Plan, cycle_index: int, factors: FloatArray) -> pd.Series:
    """Return the estimates of `plan` with the weights of one cycle multiplied by `factors[student]`."""
    cycles = list(plan.study.cycles)
    weights = cycles[cycle_index].weights * np.maximum(factors, MIN_REPLICATE_FACTOR)
    cycles[cycle_index] = replace(cycles[cycle_index], weights=weights)
    reweighted_plan = replace(plan, study=replace(plan.study, cycles=tuple(cycles)))
    # The cache would identify the cycle by its unchanged fingerprint.
    return collect_estimates(multiverse.run(reweighted_plan, workers=1, cache=False))["estimate"]


REFERENCES = {"refits": compute_refitted_errors, "independent": compute_independent_errors}


def print_counts(results: multiverse.Results, errors: pd.Series) -> None:
    large_count = (errors.groupby("universe").max() > LARGE_ERROR).sum()
    empty_universe_count = errors.isna().groupby("universe").any().sum()
    print(
        f"{len(results.universes):,} universes: {len(results.failed):,} failed, {len(results.degenerate):,} "
        f"degenerate, {large_count:,} with an se above {LARGE_ERROR}. The median se is "
        f"{errors.median():.1f}.\n{errors.isna().sum():,} of {len(errors):,} errors are empty, in "
        f"{empty_universe_count:,} universes.",
        flush=True,
    )


def compare_errors(errors: pd.Series, reference: pd.Series, labels: pd.DataFrame) -> int:
    """Print the ratios, and return the number of universes whose largest error misses the limit."""
    ratios = errors / reference.reindex(errors.index)
    differences = (ratios - 1).abs()
    is_mismatch = differences > MAX_RELATIVE_DIFFERENCE
    largest_keys = errors.dropna().sort_values(ascending=False).groupby("universe").head(1).index
    for key in largest_keys:
        universe_id = key[0]
        worst_key = differences.loc[[universe_id]].fillna(-1).idxmax()
        print(
            f"{universe_id} {', '.join(filter(None, labels.loc[universe_id]))}: se {errors[key]:.1f} "
            f"({' '.join(key[1:])}), ratio {ratios[key]:.2f}; worst ratio {ratios[worst_key]:.2f} "
            f"({' '.join(worst_key[1:])}); {is_mismatch.loc[universe_id].sum()} beyond the limit"
        )
    mismatch_count = int(is_mismatch[largest_keys].sum())
    print(
        f"Beyond the limit: {mismatch_count} of the {ratios[largest_keys].count()} largest errors with a "
        f"reference, and {is_mismatch.sum():,} of all {ratios.count():,}.",
        flush=True,
    )
    return mismatch_count


def check_largest_errors(
    spec: dict[str, Any], sample: int | None, count: int, reference_names: Sequence[str]
) -> int:
    """Print the comparisons, and return the number of largest errors that miss the limit."""
    results = multiverse.run(spec, sample=sample, workers=1)
    errors = collect_estimates(results)["se"]
    print_counts(results, errors)
    labels = results.universes.set_index("universe")[list(results.levels)].astype(str)
    universe_ids = list(errors.groupby("universe").max().dropna().nlargest(count).index)
    mismatch_count = 0
    for name in reference_names:
        print(f"\nReference: {name}", flush=True)
        reference = REFERENCES[name](spec, universe_ids, sample)
        mismatch_count += compare_errors(errors.loc[universe_ids], reference, labels)
    return mismatch_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("spec", type=Path)
    parser.add_argument("--sample", type=int, help="run a random sample of this many universes")
    parser.add_argument("--count", type=int, default=20, help="the number of universes to check")
    parser.add_argument("--references", nargs="*", choices=list(REFERENCES), default=list(REFERENCES))
    arguments = parser.parse_args()
    spec = yaml.safe_load(arguments.spec.read_text()) | {"errors": ["sampling"], "claims": [], "bundles": []}
    # The paths in a mapping are relative to the working directory.
    with contextlib.chdir(arguments.spec.parent):
        mismatch_count = check_largest_errors(spec, arguments.sample, arguments.count, arguments.references)
    sys.exit(1 if mismatch_count else 0)


if __name__ == "__main__":
    main()
