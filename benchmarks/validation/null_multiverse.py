"""Measure bias or coverage in the null multiverse, whose data have no DIF, drift or missing responses.

    python -m benchmarks.validation.null_multiverse bias [--design NAME ...] [--grid reduced]
    python -m benchmarks.validation.null_multiverse coverage --replications 40 --only linking=alignment

`bias` scales each population's exact distribution of response patterns, so it gives the asymptotic bias
without Monte Carlo error. `coverage` draws samples, and `sample-bias` gives the bias in those same samples,
as the difference from the estimate under the true item parameters.

No universe may have a bias over 1.5 points in a mean, an SD or a trend. 95% intervals must cover 92 to 98%.
The exit status is 1 if a universe fails that, 3 if none fails but some are inconclusive, and 0 otherwise.
`tests/null_multiverse` defines the designs, the grids and the verdicts.

Each replication is stored in the output directory. A later call reuses it if the settings and the source code
are the same, so an interrupted study resumes, and a larger `--replications` adds only the new ones.
"""

import argparse
import hashlib
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd

import multiverse
from tests.null_multiverse import designs
from tests.null_multiverse.criteria import (
    stack_options,
    subtract_control_errors,
    summarize_bias,
    summarize_coverage,
)
from tests.null_multiverse.grid import CROSSED_PAIRS, OPTIONS, get_option_name
from tests.null_multiverse.replications import (
    BIAS_EXPERIMENT,
    COVERAGE_EXPERIMENT,
    Experiment,
    run_replication,
)

EXPERIMENTS = {"bias": BIAS_EXPERIMENT, "coverage": COVERAGE_EXPERIMENT, "sample-bias": COVERAGE_EXPERIMENT}
EXIT_STATUSES = {"pass": 0, "fail": 1, "inconclusive": 3}
MAX_PRINTED_UNIVERSES = 6


def parse_option_filter(text: str) -> tuple[str, list[str]]:
    choice, _, names = text.partition("=")
    if choice not in OPTIONS:
        raise argparse.ArgumentTypeError(f"the choice '{choice}' is not one of {list(OPTIONS)}")
    known_names = sorted({get_option_name(option) for option in OPTIONS[choice]})
    if not set(names.split(",")) <= set(known_names):
        raise argparse.ArgumentTypeError(f"'{names}' has a name that is not one of {known_names}")
    return choice, names.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=list(EXPERIMENTS))
    parser.add_argument("--design", nargs="+", choices=list(designs.DESIGNS), default=list(designs.DESIGNS))
    parser.add_argument(
        "--replications", type=int, default=20, help="per design; `bias` needs and runs only 1"
    )
    parser.add_argument("--students", type=int, help="per country and cycle")
    parser.add_argument(
        "--grid", choices=list(CROSSED_PAIRS), help="default: full (bias), covering (coverage)"
    )
    parser.add_argument(
        "--only",
        nargs="+",
        type=parse_option_filter,
        default=[],
        metavar="CHOICE=NAME,NAME",
        help="restrict these choices to the options with these names",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("build/null_multiverse"), help="the output directory"
    )
    return parser.parse_args()


def compute_experiment_digest(experiment: Experiment) -> str:
    """Hash `experiment` with the source code that determines its replications."""
    source_paths = sorted(Path(multiverse.__file__).parent.rglob("*.py"))
    source_paths += [
        Path(designs.__file__).with_stem(stem) for stem in ("designs", "grid", "population", "replications")
    ]
    source = b"".join(path.read_bytes() for path in source_paths)
    return hashlib.sha256(repr(experiment).encode() + source).hexdigest()[:12]


def collect_replications(
    experiment: Experiment, design: str, replication_count: int, directory: Path
) -> list[pd.DataFrame]:
    """Return the replications of `design`, running and storing those that `directory` lacks."""
    tables = []
    for replication in range(replication_count):
        path = directory / f"{design}-{replication}.parquet"
        if not path.exists():
            table = run_replication(experiment, design, replication)
            if table is None:
                return []
            table.to_parquet(path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        tables.append(pd.read_parquet(path))
    return tables


def print_option_table(title: str, table: pd.DataFrame, entries: pd.Series) -> None:
    """Print `entries` with one row per option and one column per design."""
    entry_table = table.assign(entry=entries).pivot(index="option", columns="design", values="entry")
    print(f"\n{title}\n{entry_table.fillna('').to_string()}")


def report_bias(errors: pd.DataFrame) -> pd.DataFrame:
    summary = summarize_bias(errors)
    # The summary is sorted with the worst universe first.
    worst = stack_options(summary).drop_duplicates(["design", "option"])
    marks = worst["verdict"].map({"pass": " ", "inconclusive": "?", "fail": "!"}).astype(str)
    entries = worst["bias"].map("{:.1f}".format) + worst["monte_carlo_error"].map(" ({:.1f})".format) + marks
    print_option_table("Worst bias (Monte Carlo error) in points; ! fails, ? is inconclusive", worst, entries)
    return summary


def report_coverage(errors: pd.DataFrame) -> pd.DataFrame:
    pooled = summarize_coverage(stack_options(errors), ["design", "option"])
    entries = pooled.apply(
        lambda row: f"{row['coverage']:.1f} ({row['monte_carlo_error']:.1f}) {row['se_ratio']:.2f}", axis=1
    )
    print_option_table("Coverage (Monte Carlo error) in per cent, and mean se over true SD", pooled, entries)
    summary = summarize_coverage(errors)
    return summary.sort_values(["verdict", "coverage"], ascending=[False, True])


def print_verdicts(summary: pd.DataFrame) -> None:
    print(f"\nUniverses by verdict\n{pd.crosstab(summary['design'], summary['verdict'], dropna=False)}")
    offenders = summary[summary["verdict"] != "pass"].groupby("design").head(MAX_PRINTED_UNIVERSES)
    if len(offenders):
        printed_table = offenders.sort_values("design", kind="stable").drop(
            columns=["has_failed", "universe"]
        )
        print(f"\nUp to {MAX_PRINTED_UNIVERSES} universes per design that do not pass")
        print(printed_table.to_string(index=False, float_format="%.2f", max_colwidth=60))


def main() -> int:
    arguments = parse_arguments()
    experiment = EXPERIMENTS[arguments.part]
    experiment = replace(
        experiment,
        settings=experiment.settings | ({"students": arguments.students} if arguments.students else {}),
        grid=arguments.grid or experiment.grid,
        option_filter=dict(arguments.only),
    )
    replication_count = 1 if experiment.is_exact else arguments.replications
    directory = arguments.out / compute_experiment_digest(experiment)
    directory.mkdir(parents=True, exist_ok=True)
    tables = []
    for design in arguments.design:
        start_time = time.process_time()
        tables += collect_replications(experiment, design, replication_count, directory)
        print(f"{design} took {time.process_time() - start_time:.0f} s of CPU time.", flush=True)
    if not tables:
        sys.exit("No option of --only applies to the designs of --design.")

    errors = pd.concat(tables, ignore_index=True)
    if arguments.part == "sample-bias":
        errors = subtract_control_errors(errors)
    summary = report_coverage(errors) if arguments.part == "coverage" else report_bias(errors)
    print_verdicts(summary)
    summary_path = arguments.out / f"{arguments.part}.csv"
    summary.to_csv(summary_path, index=False)
    print(f"\nWrote {summary_path}")
    return EXIT_STATUSES[summary["verdict"].max()]


if __name__ == "__main__":
    sys.exit(main())
