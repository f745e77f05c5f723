"""Compare the default errors with full refits and with independent runs, on PISA 2006 and ICILS.

    MULTIVERSE_SHARED=DIRECTORY python -m benchmarks.validation.errors_against_refits [--parts PART ...]

The parts are `pisa-se`, `pisa-independent`, `icils-se` and `icils-le`; by default, all run. Each prints the
ratio of default to reference error: its median over countries, and the ratio that is farthest from 1.

`refit: true` fits every resample in full, but still follows the full sample's link to it. `pisa-independent`
shares nothing with the default: each replicate is a run of its own, with that replicate as the weight. Such
a run also decides again which items are unusable for a link, which the default holds fixed.
It overstates the error of a robust link; see `robust_link_coverage`.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import multiverse

DIF_OPTIONS = ["ignore", "anchored", "partial", "purify", "separate"]
LINKING_OPTIONS = [
    "mean-mean",
    "mean-geometric-mean",
    "mean-sigma",
    {"haberman": {"power": [2, 1, 0.5]}},
    {"haebara": {"power": [2, 1, 0.5]}},
    "stocking-lord",
    {"alignment": {"power": [2, 1, 0.5]}},
]
TREND_OPTIONS = ["original", "marginal", "national", "concurrent"]
KEY_COLUMNS = ["country", "cycle", "statistic"]


def build_pisa_spec() -> dict[str, Any]:
    directory = Path(os.environ["MULTIVERSE_SHARED"]) / "data"
    return {
        "responses": str(directory / "pisa2006_reading.parquet"),
        "items": str(directory / "pisa2006_reading_items.csv"),
        "country": "cnt",
        "weight": "wgt",
        "replicates": {"method": "fay", "columns": "wgt_rw*", "factor": 0.5},
    }


def build_icils_spec() -> dict[str, Any]:
    directory = Path(os.environ["MULTIVERSE_SHARED"]) / "data"
    return {
        "cycles": {year: {"responses": str(directory / f"icils{year}.parquet")} for year in ("2013", "2023")},
        "items": str(directory / "icils_items.csv"),
        "country": "CNTRY",
        "weight": "TOTWGTS",
        "replicates": {"method": "jk2", "zone": "JKZONES", "indicator": "JKREPS"},
        "codes": {"omitted": [9], "not_reached": [7], "not_administered": [8]},
    }


def compute_estimates(
    data: dict[str, Any], choices: dict[str, Any], errors: list[str], refit: bool = False
) -> pd.DataFrame:
    """Return estimates and trends in one table, indexed by the choices and `KEY_COLUMNS`."""
    results = multiverse.run({"data": data, "choices": choices, "errors": errors, "refit": refit}, workers=1)
    for failure in results.failed.itertuples():
        print("Failed:", *(getattr(failure, choice) for choice in choices), failure.message)
    table = pd.concat([results.estimates, results.trends.assign(cycle="trend")])
    return table.astype(dict.fromkeys(choices, str)).set_index([*choices, *KEY_COLUMNS])


def print_ratios(title: str, default: pd.Series, reference: pd.Series) -> None:
    ratios = (default / reference).rename("ratio").reset_index()
    ratios["quantity"] = np.where(ratios["cycle"] == "trend", "trend of ", "") + ratios["statistic"]
    choices = [name for name in default.index.names if name not in KEY_COLUMNS]
    summaries = {
        "median": "median",
        "worst": lambda values: values.iloc[np.abs(values - 1).fillna(-1).argmax()],
    }
    table = (
        ratios.groupby([*choices, "quantity"], sort=False)["ratio"]
        .agg(**summaries)
        .unstack("quantity", sort=False)
    )
    print(f"\n{title}\n{table.swaplevel(axis=1).sort_index(axis=1).to_string(float_format='%.3f')}")
    missing_counts = [int(errors.isna().sum()) for errors in (default, reference)]
    print(
        f"Missing errors of {len(ratios):,}:", "{} by default, {} in the reference.".format(*missing_counts)
    )


def compare_with_refits(title: str, data: dict[str, Any], choices: dict[str, Any], error_column: str) -> None:
    error_type = {"se": "sampling", "le": "linking"}[error_column]
    default, refitted = (
        compute_estimates(data, choices, [error_type], refit)[error_column] for refit in (False, True)
    )
    print_ratios(f"{title}: {error_column} over that of full refits", default, refitted)


def compare_pisa_sampling_errors() -> None:
    compare_with_refits(
        "PISA 2006", build_pisa_spec(), {"dif": DIF_OPTIONS, "linking": LINKING_OPTIONS}, "se"
    )


def compare_pisa_independent_runs() -> None:
    choices, data = {"dif": ["separate"], "linking": LINKING_OPTIONS}, build_pisa_spec()
    default = compute_estimates(data, choices, ["sampling"])
    responses = pd.read_parquet(data["responses"])
    weights = responses.filter(like="wgt_rw")
    data = {**data, "responses": responses.drop(columns=weights.columns)}
    del data["replicates"]
    sum_of_squares = 0
    for _, weight in weights.items():
        data["responses"]["wgt"] = weight
        sum_of_squares += (compute_estimates(data, choices, [])["estimate"] - default["estimate"]) ** 2
    independent = np.sqrt(sum_of_squares / (weights.shape[1] * 0.5**2))
    print_ratios("PISA 2006: se over that of independent runs", default["se"], independent)


def compare_icils_sampling_errors() -> None:
    compare_with_refits("ICILS", build_icils_spec(), {"dif": ["separate"], "linking": LINKING_OPTIONS}, "se")
    # Refitting all 34 systems 75 times under each treatment is slow, and few countries are the stricter test.
    tables = {
        year: pd.read_parquet(cycle["responses"]) for year, cycle in build_icils_spec()["cycles"].items()
    }
    common_countries = set.intersection(*(set(table["CNTRY"]) for table in tables.values()))
    cycles = {
        year: {"responses": table[table["CNTRY"].isin(common_countries)]} for year, table in tables.items()
    }
    compare_with_refits(
        f"ICILS, the {len(common_countries)} systems in both cycles",
        build_icils_spec() | {"cycles": cycles},
        {"dif": DIF_OPTIONS},
        "se",
    )


def compare_icils_linking_errors() -> None:
    compare_with_refits("ICILS", build_icils_spec(), {"dif": DIF_OPTIONS, "trend": TREND_OPTIONS}, "le")


PARTS = {
    "pisa-se": compare_pisa_sampling_errors,
    "pisa-independent": compare_pisa_independent_runs,
    "icils-se": compare_icils_sampling_errors,
    "icils-le": compare_icils_linking_errors,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    for part in parser.parse_args().parts:
        start_time = time.process_time()
        PARTS[part]()
        print(f"{part} took {time.process_time() - start_time:.0f} s of CPU time.", flush=True)


if __name__ == "__main__":
    main()
