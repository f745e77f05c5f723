"""One universe's scores for every student, on its reporting scale."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from multiverse.api.score_columns import build_score_table, describe_replicates
from multiverse.data.study import Cycle
from multiverse.engine.batches import build_run_context
from multiverse.engine.cache import Cache
from multiverse.engine.plan import Plan
from multiverse.engine.scheduler import compute_calibration_key, get_calibration_settings
from multiverse.scaling.calibration.pipeline import build_population_model, calibrate, restore_last_fit
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.calibration.spec import PlannedCalibration
from multiverse.scaling.conditioning.full_model import FullConditioning
from multiverse.scaling.conditioning.student_scores import GroupScores, UniformDraws, score_students
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.options.conditioning import LatentRegressionPopulation
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.scale_linker import ScaleLinker
from multiverse.scaling.scaled_groups import ScaledGroups
from multiverse.scaling.universe import scale_universe
from multiverse.spec.grid.universes import Universe
from multiverse.spec.requests import ErrorRequest

type ConditioningScope = Literal["full", "universe"]

MAX_PLAUSIBLE_VALUES = 100


def compute_student_scores(
    plan: Plan,
    universe: Universe,
    cache: Cache,
    plausible_value_count: int,
    seed: int,
    conditioning: ConditioningScope,
) -> pd.DataFrame:
    """Return one row per student, in file order, with the `attrs` that `multiverse.scores` documents."""
    config = plan.configs[universe.id]
    required = replace(plan.required_calibrations[universe.id], direct_trends={})
    plan, calibrations = _load_or_calibrate(plan, required.calibrations, cache)
    request, study = plan.spec.request, plan.study
    linker = ScaleLinker(plan.study_design, plan.resamples, calibrations)
    target_moments = build_run_context(plan).target_moments
    scaled = scale_universe(linker, config, required, request.scale, target_moments)

    scores_by_cycle, regressors_by_cycle = {}, {}
    for planned, calibration in calibrations.items():
        spec = planned.spec
        cycle_indices = [plan.study_design.cycles.index(name) for name in spec.cycles]
        cycles = [study.cycles[cycle_index] for cycle_index in cycle_indices]
        sample = prepare_sample(
            spec, study.items, cycles, not_reached_wrong=spec.not_reached.wrong_for_groups
        )
        model = build_population_model(
            spec, sample, restore_last_fit(sample, calibration), request.subgroup_column
        )
        full_conditioning = (
            [_collect_regressors(plan, cycle) for cycle in cycles] if conditioning == "full" else None
        )
        draws = _draw_uniforms(cycles, cycle_indices, plausible_value_count, seed)
        group_scores = list(score_students(model, draws, full_conditioning))
        for index, (cycle_index, cycle) in enumerate(zip(cycle_indices, cycles, strict=True)):
            scores = pd.concat(
                _rescale_scores(group_scores[group], scaled.estimates[cycle_index], group_index)
                for group_index, group in enumerate(scaled.estimates[cycle_index].groups)
            )
            if model.evaluator.conditioning.misfit_cutoff is None:
                del scores["fit_weight"]
            scores_by_cycle[cycle.name] = scores.sort_index().reset_index(drop=True)
            regressors_by_cycle[cycle.name] = _list_regressors(
                cycle, model.evaluator.conditioning, full_conditioning[index] if full_conditioning else None
            )
    table = build_score_table(study, scores_by_cycle, is_single_file=plan.spec.data.cycle is not None)
    table.attrs = {
        "universe": universe.id,
        "conditioning": {cycle.name: regressors_by_cycle[cycle.name] for cycle in study.cycles},
        "replicates": describe_replicates(study.cycles),
    }
    return table


def _collect_regressors(plan: Plan, cycle: Cycle) -> FullConditioning:
    categorical_patterns = [
        pattern
        for entry in plan.spec.choices.get("population", ())
        if isinstance(entry.option, LatentRegressionPopulation)
        for pattern in entry.option.categorical
    ]
    return FullConditioning.from_cycle(cycle, plan.spec.request.background_columns, categorical_patterns)


def _list_regressors(
    cycle: Cycle, conditioning: ConditioningSpec, full_conditioning: FullConditioning | None
) -> list[str]:
    """Return the names of what the scores of `cycle` are conditioned on, besides the country."""
    names = []
    if full_conditioning:
        names += [] if cycle.school is None else ["school"]
        names += [*full_conditioning.named, *full_conditioning.matched]
    names += cycle.match_background(
        *filter(None, [conditioning.by]), *conditioning.covariates, *conditioning.categorical
    )
    names += ["the share of items not reached"] if conditioning.not_reached else []
    names += ["the other domains"] if conditioning.domains else []
    return list({name.casefold(): name for name in names}.values())


def _draw_uniforms(
    cycles: list[Cycle], cycle_indices: list[int], value_count: int, seed: int
) -> UniformDraws:
    """Draw numbers that are the same for a student in every universe, and for any `value_count`."""
    student_draws, school_draws = [], []
    for cycle_index, cycle in zip(cycle_indices, cycles, strict=True):
        schools = np.zeros_like(cycle.country) if cycle.school is None else cycle.school
        student_draws.append(np.random.default_rng([seed, cycle_index]).random((value_count, len(schools))))
        school_generator = np.random.default_rng([seed, cycle_index, 1])
        school_draws.append(school_generator.random((value_count, schools.max() + 1))[:, schools])
    return UniformDraws(np.hstack(student_draws), np.hstack(school_draws))


def _load_or_calibrate(
    plan: Plan, required: tuple[PlannedCalibration, ...], cache: Cache
) -> tuple[Plan, dict[PlannedCalibration, Calibration]]:
    """Return `plan` with a run's cached calibrations, or else both without resamples and slopes."""
    get_key = partial(compute_calibration_key, study=plan.study, request=plan.spec.request)
    hits, misses = cache.partition_requests(required, get_key, Calibration)
    if not misses:
        return plan, dict(hits)
    request = replace(
        plan.spec.request,
        statistics=(),
        errors=ErrorRequest(sampling=False, linking=False),
        needs_held_out=False,
    )
    study = replace(plan.study, cycles=tuple(replace(cycle, replicates=None) for cycle in plan.study.cycles))

    def run_calibrations(
        uncached: list[PlannedCalibration],
    ) -> Generator[tuple[PlannedCalibration, Calibration]]:
        for planned in uncached:
            cycles = [cycle for cycle in study.cycles if cycle.name in planned.spec.cycles]
            yield planned, calibrate(planned, study.items, cycles, *get_calibration_settings(request))

    keys = {planned: compute_calibration_key(planned, study, request) for planned in required}
    calibrations: dict[PlannedCalibration, Calibration] = dict(
        cache.get_or_compute(keys, Calibration, run_calibrations)
    )
    ordered_calibrations = {planned: calibrations[planned] for planned in required}
    return replace(plan, study=study, resamples=Resamples()), ordered_calibrations


def _rescale_scores(scores: GroupScores, scaled_groups: ScaledGroups, group_index: int) -> pd.DataFrame:
    """Map one group's scores to the reporting scale, with the full sample's shift and scale."""
    shift, scale = scaled_groups.shift[0, group_index], scaled_groups.scale[0, group_index]
    columns = {
        "fit_weight": scores.fit_weights,
        "eap": shift + scale * scores.eap[0],
        "eap_sd": scale * scores.eap[1],
        "wle": shift + scale * scores.wle[0],
        "wle_se": scale * scores.wle[1],
    }
    plausible_value_columns = {
        f"pv{number}": shift + scale * values for number, values in enumerate(scores.plausible_values, 1)
    }
    return pd.DataFrame(columns | plausible_value_columns, index=scores.students)
