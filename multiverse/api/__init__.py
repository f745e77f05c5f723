"""The Python interface: plan a spec, run it, and open stored results."""

import numpy as np
import pandas as pd

from multiverse.api.diagnostics import diagnose, rebuild_report
from multiverse.api.official_results import official
from multiverse.api.runs import run
from multiverse.api.student_scores import MAX_PLAUSIBLE_VALUES, ConditioningScope, compute_student_scores
from multiverse.api.workspace import SpecSource, limit_native_threads, open_cache
from multiverse.engine.official_results import compute_run_official_results
from multiverse.engine.plan import Plan, build_plan
from multiverse.errors import DataError, SpecError
from multiverse.report.results_view import Results, load
lazy from multiverse.report.terminal.plan_view import format_plan

__all__ = ["Results", "diagnose", "load", "official", "plan", "rebuild_report", "run", "scores"]


class PrintablePlan(Plan):
    """A plan whose `repr` is the overview that `multiverse plan` prints, for a REPL or a notebook."""

    def __repr__(self) -> str:
        return format_plan(self)


def plan(
    spec: SpecSource,
    *,
    sample: int | None = None,
    smoke: bool = False,
    universe: str | None = None,
    cache: bool = True,
) -> Plan:
    """Validate a spec and its data, and list its universes, without fitting anything.

    Parameters
    ----------
    spec : str, pathlib.Path or mapping
        The path of a spec file, or a mapping with the same keys, which may hold DataFrames in place of paths.
    sample : int, optional
        Plan a seeded, balanced sample of this many universes.
    smoke : bool, default False
        Plan a few universes that together use every option.
    universe : str, optional
        Plan only the universe with this id or id prefix.
    cache : bool, default True
        Whether to read and store the parsed tables of R files.

    Returns
    -------
    Plan
        The plan. Its `repr` is the overview that `multiverse plan` prints, and `run` accepts it as `spec`.

    Raises
    ------
    SpecError
        If the spec or the selection of universes is invalid.
    DataError
        If the data cannot be read or fail validation.
    """
    run_plan = build_plan(spec, sample=sample, smoke=smoke, universe=universe, cache=cache)
    if run_plan.spec.is_official_explicit:
        # A problem with these data would stop the run.
        with limit_native_threads():
            compute_run_official_results(run_plan, cache)
    return PrintablePlan(**vars(run_plan))


def scores(
    spec: SpecSource,
    universe: str | None = None,
    *,
    plausible_values: int = 10,
    seed: int | None = None,
    conditioning: ConditioningScope = "full",
    replicates: bool = True,
    cache: bool = True,
) -> pd.DataFrame:
    """Compute every student's EAP, WLE and plausible values on one universe's reporting scale.

    Parameters
    ----------
    spec : str, pathlib.Path or mapping
        The spec, as for `run`.
    universe : str, optional
        The id or id prefix of the universe. The default is the reference universe.
    plausible_values : int, default 10
        The number of plausible values per student, from 0 to 100.
    seed : int, optional
        The non-negative seed of the draws. The default is the spec's `seed`.
    conditioning : {"full", "universe"}, default "full"
        "full" conditions on the school and on every background variable that the spec or the preset knows.
        "universe" uses only the universe's population model, which attenuates the effect of anything else.
    replicates : bool, default True
        Whether to return the replicate weights.
    cache : bool, default True
        Whether to read and store cached calibrations and parsed R files.

    Returns
    -------
    pandas.DataFrame
        One row per student, in the order of the data files: `cycle`, `country`, `row`, `student` and
        `school` (if the data have ids), `weight`, `fit_weight` (if the universe weights by person fit),
        `eap`, `eap_sd`, `wle`, `wle_se`, `pv1`, `pv2` and so on, the named background variables,
        `variance_multiplier`, and `replicate_1`, `replicate_2` and so on. Students of weight zero have
        missing scores. `attrs["universe"]` is the full universe id. By cycle name, `attrs["conditioning"]`
        lists what the scores are conditioned on, and `attrs["replicates"]` holds the replicates' `method`,
        `count` and `multiplier`.

    Raises
    ------
    SpecError
        If the spec, `universe`, `plausible_values`, `seed` or `conditioning` is invalid.
    DataError
        If the data cannot be read or fail validation.
    """
    if not 0 <= plausible_values <= MAX_PLAUSIBLE_VALUES:
        raise SpecError(
            f"`plausible_values` must be between 0 and {MAX_PLAUSIBLE_VALUES}, not {plausible_values:,}."
        )
    if seed is not None and seed < 0:
        raise SpecError(f"`seed` must be at least 0, not {seed}.")
    if conditioning not in ("full", "universe"):
        raise SpecError(f"`conditioning` must be 'full' or 'universe', not {conditioning!r}.")
    try:
        # A smoke plan contains the reference, and is small for any grid.
        run_plan = build_plan(
            spec,
            smoke=universe is None,
            universe=universe,
            cache=cache,
            reports_groups=False,
            exports_replicates=replicates,
        )
    except DataError as error:
        if not replicates or "replicate" not in str(error).casefold():
            raise
        hint = (
            "To skip the replicate weights, set `errors: []` and pass `--no-replicates` (`replicates=False`)."
        )
        raise DataError(*error.problems, hint) from error
    selected = run_plan.grid.universes[0] if universe else run_plan.reference
    seed = run_plan.spec.request.seed if seed is None else seed
    with limit_native_threads(), np.errstate(all="ignore"):
        return compute_student_scores(
            run_plan, selected, open_cache(cache), plausible_values, seed, conditioning
        )
