"""Find the universe closest to the official results, and run the cells between it and the reference."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from multiverse.engine.batches import build_run_context
from multiverse.engine.plan import Plan, build_study_rules
from multiverse.engine.scheduler import TaskScheduler
from multiverse.engine.tasks import TaskFailure, UniverseTask
from multiverse.errors import ClusterError
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.official.comparison import OfficialValues, find_closest_universes
from multiverse.inference.official.decomposition import Decomposition, IntermediateCell
from multiverse.inference.official.shapley import Coalition, iter_paths, list_coalitions
from multiverse.inference.universe_result import UniverseResult
from multiverse.scaling.catalog import CHOICES
from multiverse.scaling.resamples import build_resamples
from multiverse.scaling.universe import plan_required_calibrations
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.grid.space import GridSpace
from multiverse.spec.grid.space_builder import build_grid_space
from multiverse.spec.grid.universe_ids import compute_universe_id
from multiverse.spec.grid.universes import Universe
from multiverse.spec.option_parameters import format_label
from multiverse.spec.options import Cell
from multiverse.spec.requests import ErrorRequest

MAX_EXTRA_UNIVERSES = 30
"""The most universes that a decomposition runs. It covers all 2^5 - 2 cells between five choices."""


@dataclass(frozen=True)
class _Candidate:
    """The universe of a coalition. It cannot be run if it has an `incompatibility`."""

    universe_id: str
    options: Cell
    incompatibility: str | None


def decompose_official_difference(
    plan: Plan,
    ensemble: Ensemble,
    official: OfficialValues,
    scheduler: TaskScheduler,
    report_progress: Callable[[str, int, int], None],
) -> Decomposition | None:
    """Return the way from the reference to the closest universe, or None if either does not exist.

    Cells that the run lacks are fitted with the cache and executor of `scheduler`, without errors. As for a
    bundle, the spec's `exclude` does not apply to them. Of equally close universes, the one that differs
    from the reference in the fewest choices is taken. A smoke run is only a quick check, and gets None.
    """
    closest_ids = set(find_closest_universes(ensemble, official))
    if plan.is_smoke or not closest_ids or ensemble.reference_index is None:
        return None
    space = build_grid_space(plan.spec, CHOICES, build_study_rules(plan.spec, plan.study, plan.study_design))
    closest = min(
        (universe for universe in plan.grid.universes if universe.id in closest_ids),
        key=lambda universe: (
            universe.id != plan.grid.reference_id,
            len(_list_changed_choices(space, universe)),
        ),
    )
    choices = _list_changed_choices(space, closest)
    candidates = {
        coalition: _build_candidate(space, closest, coalition) for coalition in list_coalitions(choices)
    }
    indices = {universe_id: index for index, universe_id in enumerate(ensemble.universe_ids)}
    unusable_ids = {
        universe_id
        for universe_id, index in indices.items()
        if ensemble.is_degenerate[index] or not ensemble.has_estimates[index]
    }
    extra_options = _select_extra_universes(choices, candidates, indices, unusable_ids)
    outcomes = _run_extra_universes(plan, extra_options, scheduler, report_progress)

    def build_cell(candidate: _Candidate) -> IntermediateCell:
        universe_id = candidate.universe_id
        if candidate.incompatibility:
            return IntermediateCell(None, "incompatible", f"{candidate.incompatibility}.")
        if universe_id in outcomes:
            return outcomes[universe_id]
        if universe_id not in indices:
            return IntermediateCell(universe_id, "skipped", f"At most {MAX_EXTRA_UNIVERSES} cells are added.")
        if universe_id in unusable_ids:
            status = "degenerate" if ensemble.is_degenerate[indices[universe_id]] else "failed"
            return IntermediateCell(universe_id, status, "The table universes has the cause.")
        return IntermediateCell(universe_id, "ok", estimates=ensemble.estimates[indices[universe_id]])

    return Decomposition(
        closest.id,
        {choice: closest.labels.get(choice) or format_label(closest.options[choice]) for choice in choices},
        {coalition: build_cell(candidate) for coalition, candidate in candidates.items()},
    )


def _build_candidate(space: GridSpace, closest: Universe, coalition: Collection[str]) -> _Candidate:
    """Return the reference cell with the options of `closest` for the choices in `coalition`."""
    options = space.get_options(space.reference_cell) | {
        choice: closest.options[choice] for choice in coalition
    }
    inactive_choices = space.rules.find_inactive_choices(options)
    active_options = {choice: option for choice, option in options.items() if choice not in inactive_choices}
    options = dict(space.defaults) | active_options
    universe_id = compute_universe_id(active_options, space.id_baselines)
    return _Candidate(universe_id, options, space.rules.find_incompatibility(options))


def _list_changed_choices(space: GridSpace, universe: Universe) -> list[str]:
    """List the choices that must change to turn the reference cell into `universe`.

    A choice that is inactive in `universe` is not among them: its option there is arbitrary.
    """
    reference_options = space.get_options(space.reference_cell)
    choices = [choice for choice, option in universe.options.items() if option != reference_options[choice]]
    for choice in choices[::-1]:
        other_choices = [other for other in choices if other != choice]
        if _build_candidate(space, universe, other_choices).universe_id == universe.id:
            choices = other_choices
    return choices


def _select_extra_universes(
    choices: Sequence[str],
    candidates: Mapping[Coalition, _Candidate],
    existing_ids: Collection[str],
    unusable_ids: Collection[str],
) -> dict[str, Cell]:
    """Return the options by id of the missing universes or, above the limit, of those on a few paths."""
    available = {
        coalition: candidate
        for coalition, candidate in candidates.items()
        if not candidate.incompatibility and candidate.universe_id not in unusable_ids
    }

    def find_missing(coalitions: Collection[Coalition]) -> dict[str, Cell]:
        entries = (available[coalition] for coalition in coalitions)
        return {
            entry.universe_id: entry.options for entry in entries if entry.universe_id not in existing_ids
        }

    selected = find_missing(available)
    if len(selected) <= MAX_EXTRA_UNIVERSES:
        return selected
    selected = {}
    paths = list(iter_paths(choices, available))
    for forward_path, reversed_path in zip(paths[::2], paths[1::2], strict=True):
        extended = selected | find_missing([*forward_path, *reversed_path])
        if len(extended) <= MAX_EXTRA_UNIVERSES:
            selected = extended
    return selected


def _run_extra_universes(
    plan: Plan,
    options_by_id: Mapping[str, Cell],
    scheduler: TaskScheduler,
    report_progress: Callable[[str, int, int], None],
) -> dict[str, IntermediateCell]:
    """Compute the point estimates of the universes `options_by_id`."""
    if not options_by_id:
        return {}
    request = replace(plan.spec.request, errors=ErrorRequest(False, False), needs_held_out=False)
    study = replace(plan.study, cycles=tuple(replace(cycle, replicates=None) for cycle in plan.study.cycles))
    resamples = build_resamples(list(study.cycles), study.items.units, request.errors)
    point_plan = replace(plan, spec=replace(plan.spec, request=request), study=study, resamples=resamples)
    tasks = []
    for universe_id, options in options_by_id.items():
        config = UniverseConfig.from_options(options)
        required = plan_required_calibrations(plan.study_design, config)
        tasks.append(UniverseTask(required.calibrations, universe_id, config, required))
    point_scheduler = TaskScheduler(
        study, build_run_context(point_plan), scheduler.cache, scheduler.start_executor
    )
    cells = {}
    try:
        with closing(point_scheduler.run_batches((task,) for task in tasks)) as completed_tasks:
            for completed in completed_tasks:
                assert isinstance(completed.task, UniverseTask)
                cells[completed.task.universe_id] = _build_added_cell(
                    completed.task.universe_id, completed.result
                )
                report_progress("cells towards the official result", len(cells), len(tasks))
    except ClusterError as error:
        # The grid has finished, and its results must not be lost with these cells.
        failure = TaskFailure(str(error))
        cells = {
            universe_id: _build_added_cell(universe_id, failure) for universe_id in options_by_id
        } | cells
    scheduler.fitted_count += point_scheduler.fitted_count
    return cells


def _build_added_cell(universe_id: str, result: UniverseResult | TaskFailure) -> IntermediateCell:
    if isinstance(result, TaskFailure):
        return IntermediateCell(universe_id, "failed", result.message, is_added=True)
    if result.degeneracy:
        return IntermediateCell(universe_id, "degenerate", result.degeneracy, is_added=True)
    return IntermediateCell(universe_id, "ok", estimates=result.estimates, is_added=True)
