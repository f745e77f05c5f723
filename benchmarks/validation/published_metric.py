"""The IEA's TIMSS 2019 item parameters against Türkiye's plausible values, on paper and on computer.

Run with `python -m benchmarks.validation.published_metric DIR`, where DIR has the external data. These copies
of the files have lost their omission codes, so an empty response to an item that others with the same booklet
answered is also scored as wrong. The workbook has no scale constants: the script prints the intercept and
slope that give the official mean and SD, and the differences in the percentiles that then remain.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import multiverse
from multiverse.data.formats import open_sources
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.spec.schema.data import FileFormatSpec

PERCENTILES = ["p10", "p50", "p90"]
MIN_ANSWERED_SHARE = 0.1


def build_restored_spec(directory: Path, file_name: str) -> dict[str, Any]:
    """Return a spec of the scored responses in `file_name`, with empty administered responses as 0."""
    workbook = {"file": str(directory / "T19_G8_ItemParameters_Math.xlsx"), "mode_shift": 0}
    data = {"preset": "timss", "domain": "mathematics", "responses": str(directory / file_name)}
    study = multiverse.plan({"data": data | {"item_parameters": workbook}, "errors": []}).study
    cycle = study.cycles[0]
    (source,) = open_sources([file_name], directory, FileFormatSpec(), None)
    booklets = pd.concat(source.iter_chunks(["IDBOOK"], ()))["IDBOOK"].astype(str).to_numpy()[cycle.rows]
    responses = pd.DataFrame(cycle.responses.T, columns=study.items.names)
    print(f"{file_name}: {(cycle.responses < NOT_ADMINISTERED).sum()} omitted or not-reached codes")
    is_administered = (responses != NOT_ADMINISTERED).groupby(booklets).transform("mean") > MIN_ANSWERED_SHARE
    plausible_values = pd.DataFrame(cycle.plausible_values).add_prefix("PV")
    table = responses.clip(lower=0).where(is_administered).join(plausible_values).copy()
    items = pd.DataFrame({"item": study.items.names, "max_score": study.items.max_scores})
    return {
        "data": {
            "responses": table.assign(country="TUR", weight=cycle.weights),
            "items": items,
            "country": "country",
            "weight": "weight",
            "item_parameters": workbook,
        },
        "official": {"plausible_values": "PV?"},
        "choices": {"dif": "fixed"},
        "scale": {"intercept": 0, "slope": 100},
        "statistics": ["mean", "sd", *PERCENTILES],
        "errors": [],
    }


def compare_parameterizations(spec: dict[str, Any]) -> None:
    """Print the log-likelihood under either sign of the steps and either scaling constant."""
    columns = {
        "slope": "iea_slope",
        "difficulty": "iea_location",
        "guessing": "iea_guessing",
        "steps": "iea_step",
    }
    option = {"fixed": columns | {"step_form": ["subtracted", "added"], "constant": [1.7, 1.0]}}
    universes = multiverse.run(spec | {"choices": {"dif": option}}, workers=1, report=False).universes
    print(universes[["dif", "log_likelihood"]].to_string(index=False))


def main() -> None:
    directory = Path(sys.argv[1]).resolve() / "official" / "timss2019_turkey_grade8"
    for file_name in ("TIMSS19_bsaturb7.rda", "TIMSS19_bsaturm7.rda"):
        spec = build_restored_spec(directory, file_name)
        results = multiverse.run(spec, workers=1, report=False)
        theta = results.summary.set_index("statistic")["reference"] / 100
        official = results.official.set_index("statistic")["estimate"]
        slope = official["sd"] / theta["sd"]
        intercept = official["mean"] - slope * theta["mean"]
        differences = (intercept + slope * theta - official)[PERCENTILES].round(1).to_dict()
        mean_values = spec["data"]["responses"].filter(like="PV").mean(axis=1)
        correlation = np.corrcoef(multiverse.scores(spec, plausible_values=0)["eap"], mean_values)[0, 1]
        print(f"  intercept {intercept:.1f}, slope {slope:.1f}, {differences}, correlation {correlation:.3f}")
        compare_parameterizations(spec)


if __name__ == "__main__":
    main()
