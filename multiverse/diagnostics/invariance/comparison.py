"""The likelihood ratio test of common against cycle-specific difficulties, for one set of common items."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from multiverse.arrays import FloatArray, IntArray
from multiverse.diagnostics.invariance.difficulties import (
    CycleThresholds,
    count_respondents,
    estimate_cycle_thresholds,
)
from multiverse.diagnostics.marginal import add_information_criteria
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.model import Problem
from multiverse.scaling.sample import Sample, require_identified


@dataclass(frozen=True)
class InvarianceTest:
    """The comparison for the study's `items`.

    `changes[resample, item]` is the later minus the earlier of `difficulties[cycle, item]`.
    """

    items: IntArray
    changes: FloatArray
    difficulties: FloatArray
    models: pd.DataFrame
    statistics: dict[str, float]


def run_invariance_test(sample: Sample, problem: Problem) -> InvarianceTest:
    """Compare the two models. `problem` is `build_separate_problem(sample)`, with every category observed.

    In both models each country has its own mean and SD in each cycle. Weights sum to the number of students.
    The design effect is the mean eigenvalue of Rao and Scott (1984), and divides the test statistic.
    """
    separate = estimate_cycle_thresholds(sample, problem)
    concurrent_problem = require_identified(sample, sample.build_problem(np.zeros_like(sample.cycles)))
    concurrent_fit = fit_model(concurrent_problem).require_convergence("common difficulties")
    fits = {"common": concurrent_fit, "cycle-specific": separate.fit}
    student_count, weight_factor = count_respondents(sample)
    models = pd.DataFrame(
        {
            "model": list(fits),
            "students": student_count,
            "parameters": list(map(_count_parameters, fits.values())),
            "deviance": [-2 * weight_factor * model_fit.log_likelihood for model_fit in fits.values()],
        }
    )
    statistic, df = max(-np.diff(models["deviance"])[0], 0), int(np.diff(models["parameters"])[0])
    design_effect = _compute_design_effect(separate) if sample.reweighting.replicate_count else np.nan
    statistics = {
        "statistic": statistic,
        "df": df,
        "p": special.chdtrc(df, statistic),
        "design_effect": design_effect,
        "p_design": special.chdtrc(df, statistic / design_effect),
    }
    locations = separate.locations
    changes = locations[:, 1] - locations[:, 0]
    return InvarianceTest(
        sample.selected_item_indices, changes, locations[0], add_information_criteria(models), statistics
    )


def _count_parameters(model_fit: Fit) -> int:
    return model_fit.problem.free_parameter_count + model_fit.parameters.groups.size


def _compute_design_effect(separate: CycleThresholds) -> float:
    """Return the mean design effect of the contrasts that are 0 if all thresholds shift equally."""
    items, steps = np.nonzero(np.arange(separate.thresholds.shape[-1]) < separate.max_scores[:, None])

    def compute_covariance(deviations: FloatArray) -> FloatArray:
        changes = (deviations[:, 1] - deviations[:, 0])[:, items, steps] / (steps + 1)
        contrasts = changes[:, 1:] - changes[:, :1]
        return contrasts.T @ contrasts

    ratio = np.linalg.solve(
        compute_covariance(separate.srs_deviations), compute_covariance(separate.thresholds[1:])
    )
    return float(ratio.trace() / len(ratio))
