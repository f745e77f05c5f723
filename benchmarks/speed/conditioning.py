"""Time the options that hold the item parameters fixed, and the student scores.

Usage: python -m benchmarks.speed.conditioning DIRECTORY [--errors]

DIRECTORY holds icils2023.parquet and icils_items.csv. Times are CPU seconds on one core, for the whole
calibration from validated data. With `Rscript` and TAM on the PATH, the latent regression and the WLEs of
three countries are also timed against tam.latreg and tam.wle, on the same likelihoods and item parameters.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import multiverse
from benchmarks.speed.measurement import measure_cpu_time
from multiverse.engine.plan import Plan
from multiverse.irt.latent.regression import fit_latent_regression
from multiverse.scaling.calibration.pipeline import build_population_model, calibrate, restore_last_fit
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.conditioning.student_scores import compute_wle_by_group

REGRESSION = {"population": [{"regression": {"categorical": ["S_SEX", "S_HOMLIT"]}}]}
SCHOOL_REGRESSION = {"population": [{"regression": {"categorical": ["S_*", "IDSCHOOL"], "components": 0.8}}]}
MODULE_REGRESSION = {
    "population": [{"regression": {"domains": "module"}}],
    "item_set": [{"where": {"module": ["C1H", "C1S", "C2G"]}}],
}
PERSON_FIT_WEIGHTS = {"behaviour": [{"person-fit": {"method": "weights"}}]}


def build_icils_spec(directory: Path) -> dict[str, Any]:
    return {
        "responses": str(directory / "icils2023.parquet"),
        "items": str(directory / "icils_items.csv"),
        "country": "CNTRY",
        "weight": "TOTWGTS",
        "school": "IDSCHOOL",
        "replicates": {"method": "jk2", "zone": "JKZONES", "indicator": "JKREPS"},
        "codes": {"omitted": [9], "not_reached": [7], "not_administered": [8]},
    }


def time_calibration(spec: dict[str, Any], repeat_count: int) -> tuple[float, Calibration, Plan]:
    """Return the CPU seconds of the only calibration of `spec`, its result and the plan."""
    plan = multiverse.plan({"choices": {"irf": ["2pl"]}} | spec)
    (planned_calibration,) = plan.calibrations.values()
    study, request = plan.study, plan.spec.request
    seconds, calibration = measure_cpu_time(
        lambda: calibrate(
            planned_calibration,
            study.items,
            list(study.cycles),
            request.errors,
            None,
            request.subgroup_column,
        ),
        repeat_count,
    )
    return seconds, calibration, plan


def compare_with_2pl(
    title: str, data: dict[str, Any], cases: dict[str, dict[str, Any]], errors: list[str]
) -> None:
    repeat_count, base_spec = 1 if errors else 3, {"data": data, "errors": errors}
    baseline_seconds = time_calibration(base_spec, max(repeat_count, 2))[0]
    print(f"{title}, 2pl: {baseline_seconds:.2f} s", flush=True)
    for name, overrides in cases.items():
        seconds = time_calibration(base_spec | overrides, repeat_count)[0]
        print(f"  {name}: {seconds:.2f} s, {seconds / baseline_seconds:.1f} times", flush=True)


def compare_with_tam(data: dict[str, Any]) -> None:
    responses = pd.read_parquet(data["responses"])
    data = data | {"responses": responses[responses["CNTRY"].isin(sorted(set(responses["CNTRY"]))[:3])]}
    _, calibration, plan = time_calibration({"data": data, "choices": REGRESSION, "errors": []}, 1)
    (planned_calibration,) = plan.calibrations.values()
    sample = prepare_sample(planned_calibration.spec, plan.study.items, list(plan.study.cycles))
    population_model = build_population_model(
        planned_calibration.spec, sample, restore_last_fit(sample, calibration), None
    )
    problems = [
        (design, likelihoods[0])
        for design, likelihoods in zip(
            population_model.designs, population_model.evaluator.evaluate_full_sample(), strict=True
        )
    ]
    regression_seconds, regression_fits = measure_cpu_time(
        lambda: [fit_latent_regression(*problem) for problem in problems]
    )
    wle_seconds, wle_by_group = measure_cpu_time(
        lambda: list(compute_wle_by_group(population_model.evaluator))
    )
    parameters = population_model.evaluator.fit.parameters.items[
        calibration.item_parameters.set_indices.max(axis=0)
    ]

    with TemporaryDirectory() as directory:
        np.savetxt(f"{directory}/nodes", calibration.posteriors.nodes)
        np.savetxt(f"{directory}/items", np.c_[sample.scored.max_scores, parameters])
        for group, (regression_fit, wle, members) in enumerate(
            zip(regression_fits, wle_by_group, population_model.evaluator.members, strict=True)
        ):
            assert regression_fit is not None, f"The latent regression of group {group} failed."
            student_estimates = np.c_[
                regression_fit.students.weights,
                regression_fit.compute_posteriors() @ calibration.posteriors.nodes,
                wle[0, members.rows],
            ]
            np.savetxt(
                f"{directory}/students{group}",
                np.c_[student_estimates, regression_fit.design.location[:, 1:]],
            )
            np.savetxt(f"{directory}/likelihoods{group}", regression_fit.students.likelihoods[members.rows])
            np.savetxt(f"{directory}/codes{group}", sample.scored.codes[:, members.students].T, "%d")
        script = Path(__file__).with_name("conditioning.R")
        output = subprocess.run(
            ["Rscript", script, directory], capture_output=True, text=True, check=True
        ).stdout
    peer_results = np.array(output.split(), float).reshape(2, 2)
    print(f"Three countries, {len(sample.reweighting.weights):,} students")
    for name, seconds, (peer_seconds, max_difference) in zip(
        ("tam.latreg", "tam.wle"), (regression_seconds, wle_seconds), peer_results, strict=True
    ):
        print(
            f"  {name}: {peer_seconds:.2f} s against {seconds:.3f} s, {peer_seconds / seconds:.0f} times;",
            f"within {max_difference:.4f}",
        )


def main() -> None:
    data = build_icils_spec(Path(sys.argv[1]))
    errors = ["sampling", "linking"] if "--errors" in sys.argv else []
    common_cases: dict[str, dict[str, Any]] = {
        "resampled": {"choices": {"dependence": ["resampled"]}},
        "fit weights": {"choices": PERSON_FIT_WEIGHTS},
    }
    cases: dict[str, dict[str, Any]] = {
        "by": {"by": "S_SEX"},
        "regression on sex and books": {"choices": REGRESSION},
        "regression on components of those and schools": {"choices": SCHOOL_REGRESSION},
        "regression on four other modules": {"choices": MODULE_REGRESSION},
        "not_reached: covariate": {"choices": {"not_reached": ["covariate"]}},
    }
    if errors:
        cases = {name: cases[name] for name in ("by", "regression on sex and books")}
    compare_with_2pl("ICILS 2023", data, cases | common_cases, errors)
    compare_with_2pl("PISA 2006", {"example": "pisa2006_reading"}, common_cases, errors)
    if not errors:
        seconds = measure_cpu_time(
            lambda: multiverse.scores({"data": data, "choices": REGRESSION}, cache=False), 1
        )[0]
        print(f"Scores for ICILS 2023, from the file: {seconds:.1f} s")
    if not errors and shutil.which("Rscript"):
        compare_with_tam(data)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
