"""Each bundle's distance from the official means, SDs and trends, on real data.

Run with `python -m benchmarks.validation.bundles DIR [PREFIX]`, where DIR has the external data and PREFIX
selects studies by name. It prints a Markdown table of root mean square differences, in points. The first
cycle's countries together have the official mean and SD by construction, so a lone country's is left out.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

import multiverse

BUNDLE_NAMES = ("pisa-2012", "pisa-2015", "timss-2019", "timss-2023", "icils", "design-based")


def draft_spec(paths: list[Path], directory: Path) -> dict[str, Any]:
    """Return the `data` section that `init` drafts in `directory`. It unlinks rescored items."""
    command = [sys.executable, "-m", "multiverse", "init", *paths]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return {
        "data": YAML(typ="safe", pure=True).load(directory / "spec.yaml")["data"] | {"folder": str(directory)}
    }


def build_study_specs(directory: Path, draft_directory: Path) -> dict[str, dict[str, Any]]:
    """Return the `data` section, and any `scale`, of each study."""
    official = directory / "official"
    specs: dict[str, dict[str, Any]] = {
        f"TIMSS 2023, grade {grade} {domain}": {
            "data": {
                "preset": "timss",
                "domain": domain,
                "responses": str(official / f"timss2023_grade{grade}" / "*.rdata"),
            }
        }
        for grade in (4, 8)
        for domain in ("mathematics", "science")
    }
    specs["ICILS 2013 and 2023"] = {
        "data": {
            "folder": str(directory),
            "cycles": {year: {"responses": f"icils{year}.parquet"} for year in ("2013", "2023")},
            "items": "icils_items.csv",
            "country": "CNTRY",
            "weight": "TOTWGTS",
            "replicates": {"method": "jk2", "zone": "JKZONES", "indicator": "JKREPS"},
            "codes": {"omitted": [9], "not_reached": [7], "not_administered": [8]},
        },
        "scale": {"plausible_values": "PV?CIL"},
    }
    specs["ICILS 2023, the IEA's files"] = {
        "data": {"preset": "icils", "responses": str(official / "icils2023" / "*.Rdata")}
    }
    specs["ICILS 2018 and 2023, North Rhine-Westphalia"] = draft_spec(
        [official / "icils2018" / "BSGDNWI2.sav", official / "icils2023" / "BSGDNWI3.Rdata"], draft_directory
    )
    pisa_files = {"2009": "S_2009", "2012": "S_2012", "2015": "2015"}
    specs["PISA reading, Türkiye 2009 to 2015"] = {
        "data": {
            "folder": str(official / "pisa_turkey"),
            "domain": "reading",
            "cycles": {
                year: {
                    "preset": "pisa2015" if year == "2015" else "pisa2000",
                    "responses": f"PISA_COG_{suffix}.rda",
                    "join": {"file": f"PISA_STU_{year}.rda"},
                }
                for year, suffix in pisa_files.items()
            },
        }
    }
    return specs


def compute_distances(spec: dict[str, Any]) -> dict[str, str]:
    """Return `means / SDs / trends` by bundle. `errors: []` skips all resampling of the fits."""
    results = multiverse.run(spec | {"errors": [], "bundles": list(BUNDLE_NAMES)}, workers=1, report=False)
    estimates = _compute_differences(results.estimates, results.summary, ["country", "cycle", "statistic"])
    first_cycle = estimates["cycle"] == estimates["cycle"].iloc[0]
    if estimates.loc[first_cycle, "country"].nunique() == 1:
        estimates = estimates[~first_cycle]
    tables = [estimates[estimates["statistic"] == statistic] for statistic in ("mean", "sd")]
    if "cycles" in spec["data"]:
        keys = ["country", "from_cycle", "to_cycle", "statistic"]
        trends = _compute_differences(results.trends, results.trend_summary, keys)
        tables.append(trends[trends["statistic"] == "mean"])
    distances = {}
    for bundle, universe in zip(results.bundles["bundle"], results.bundles["universe"], strict=True):
        differences = [table.loc[table["universe"] == universe, "difference"] for table in tables]
        distances[bundle] = " / ".join(f"{np.sqrt((values**2).mean()):.1f}" for values in differences)
    return distances


def _compute_differences(estimates: pd.DataFrame, summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    merged = estimates.merge(summary[[*keys, "official"]], on=keys)
    return merged.assign(difference=merged["estimate"] - merged["official"])


def main() -> None:
    prefix = sys.argv[2] if len(sys.argv) > 2 else ""
    print("| Data | " + " | ".join(f"`{name}`" for name in BUNDLE_NAMES) + " |")
    print("|---" * (1 + len(BUNDLE_NAMES)) + "|")
    with tempfile.TemporaryDirectory() as draft_directory:
        for name, spec in build_study_specs(Path(sys.argv[1]).resolve(), Path(draft_directory)).items():
            if name.startswith(prefix):
                distances = compute_distances(spec)
                cells = [name, *(distances[bundle] for bundle in BUNDLE_NAMES)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
