"""Check AIC and BIC with PISA's real weights, on responses that are simulated without DIF.

    python -m benchmarks.validation.criteria_under_weights [--studies 5]

`ignore` is the true model, so `separate` should get no weight. Its gain in deviance should average its gain
in effective parameters. Without errors, those come from Kish's design effect; with them, from the replicates.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import multiverse
from multiverse.data.examples import load_pisa2006_reading

COUNTRIES = ["CAN", "ESP", "ITA", "GBR"]
ITEM_COUNT = 12
INTRACLASS_CORRELATION = 0.3


def simulate_study(students: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Return the data of a spec: 2PL responses for `students`, whose abilities are clustered in schools."""
    rng = np.random.default_rng(seed)
    schools = students.groupby(["cnt", "SCHOOLID"], observed=True).ngroup().to_numpy()
    abilities = rng.normal(0, np.sqrt(INTRACLASS_CORRELATION), schools.max() + 1)[schools]
    abilities += rng.normal(0, np.sqrt(1 - INTRACLASS_CORRELATION), len(students))
    logits = rng.uniform(0.8, 1.8, ITEM_COUNT) * (abilities[:, None] - np.linspace(-1.5, 1.5, ITEM_COUNT))
    names = [f"Q{index}" for index in range(ITEM_COUNT)]
    scores = pd.DataFrame(rng.binomial(1, expit(logits)), students.index, names)
    return {
        "responses": students.join(scores),
        "items": pd.DataFrame({"item": names, "max_score": 1}),
        "country": "cnt",
        "weight": "wgt",
        "replicates": {"method": "fay", "columns": "wgt_rw*", "factor": 0.5},
    }


def compare_models(data: dict[str, Any], errors: list[str]) -> dict[str, float]:
    """Return the gains of `separate` over `ignore`, and its weights."""
    spec = {"data": data, "choices": {"dif": ["ignore", "separate"]}, "errors": errors, "bundles": []}
    results = multiverse.run(spec, workers=1, cache=False)
    gains = results.universes[["log_likelihood", "parameters", "effective_parameters"]].diff().iloc[1]
    return {
        "deviance": 2 * gains["log_likelihood"],
        "parameters": gains["parameters"],
        "effective_parameters": gains["effective_parameters"],
        "aic_weight": results.weights["aic"].iloc[1],
        "bic_weight": results.weights["bic"].iloc[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=5)
    study_count = parser.parse_args().studies
    students = load_pisa2006_reading().filter(regex="^(cnt|SCHOOLID|wgt)")
    students = students[students["cnt"].isin(COUNTRIES)]
    for errors in ([], ["sampling"]):
        rows = [compare_models(simulate_study(students, seed), errors) for seed in range(study_count)]
        print(f"\nerrors: {errors}\n{pd.DataFrame(rows).to_string(float_format='%.3f')}", flush=True)


if __name__ == "__main__":
    main()
