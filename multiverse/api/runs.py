"""`run`: from a spec to a directory of results."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from multiverse.api.collector import ResultCollector
from multiverse.api.official_results import compare_with_official
from multiverse.api.publishing import protect_earlier_results, stage_results
from multiverse.api.workspace import (
    ProgressCallback,
    SpecSource,
    build_manifest,
    limit_native_threads,
    list_run_notices,
    open_workspace,
)
from multiverse.data.overview import summarize_groups
from multiverse.engine.batches import build_batches, build_run_context
from multiverse.engine.execution_config import ExecutionConfig
from multiverse.engine.official_results import compute_run_official_results
from multiverse.engine.plan import Plan, build_plan
from multiverse.engine.scheduler import TaskScheduler
from multiverse.errors import SpecError
from multiverse.files.inputs import track_inputs
from multiverse.report.results_view import Results
from multiverse.results.diagnostics import load_diagnostics
from multiverse.results.output_directory import REPORT_FILE_NAME
from multiverse.results.store import StoredResults
from multiverse.results.writer import ResultsWriter
lazy from multiverse.report.page import write_results_page


def run(
    spec: SpecSource | Plan,
    client: Any = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    processes: bool = False,
    scheduler: str | None = None,
    cluster: SpecSource | None = None,
    cache: bool = True,
    report: bool = True,
    sample: int | None = None,
    smoke: bool = False,
    universe: str | None = None,
    progress: ProgressCallback | None = None,
) -> Results:
    """Scale every universe of a spec, and summarize the estimates across universes.

    Parameters
    ----------
    spec : str, pathlib.Path, mapping or Plan
        The path of a spec file; a mapping with the same keys, which may hold DataFrames in place of paths;
        or the result of `plan`.
    client : dask.distributed.Client, optional
        Run on this client's cluster.
    out : str or pathlib.Path, optional
        The output directory. Without it, the results last as long as the returned object, which can
        `save` them.
    workers : int, optional
        The number of workers on this machine. The default is one per core.
    processes : bool, default False
        Use worker processes instead of threads. A script then needs an `if __name__ == "__main__"` guard.
    scheduler : str, optional
        Run on the Dask scheduler at this address.
    cluster : str, pathlib.Path or mapping, optional
        Start workers as batch jobs, as this cluster file or mapping describes.
    cache : bool, default True
        Whether to read and store cached results.
    report : bool, default True
        Whether to write the HTML report. It is written only if `out` is set.
    sample : int, optional
        Run a seeded, balanced sample of this many universes.
    smoke : bool, default False
        Run a few universes that together use every option.
    universe : str, optional
        Run only the universe with this id or id prefix.
    progress : callable, optional
        Called as `progress("universes", completed_count, total_count)`. The default shows a counter in a
        notebook, and nothing elsewhere.

    Returns
    -------
    Results
        The results. A failed universe raises nothing, and is listed in `Results.failed`.

    Raises
    ------
    SpecError
        If the spec is invalid, or is a `Plan` combined with `sample`, `smoke` or `universe`.
    DataError
        If the data cannot be read or fail validation.
    ResultsError
        If `out` cannot be written or holds an input of the spec, or if no universe finishes and `out` holds
        earlier results. Those are then kept.
    ClusterError
        If the execution arguments conflict, the cluster cannot be used, or a worker is out of memory.
    """
    if isinstance(spec, Plan) and (sample or smoke or universe):
        raise SpecError(
            "`spec` is a `Plan`, whose universes are fixed; pass `sample`, `smoke` or `universe` to `plan`."
        )
    execution = ExecutionConfig(client, scheduler, cluster, workers, processes)
    start_time = time.perf_counter()
    run_plan = (
        spec
        if isinstance(spec, Plan)
        else build_plan(spec, sample=sample, smoke=smoke, universe=universe, cache=cache)
    )
    with limit_native_threads():
        official_results = compute_run_official_results(run_plan, cache)
    loaded_time = time.perf_counter()
    workspace = open_workspace(out, cache, progress)
    task_scheduler = TaskScheduler(
        run_plan.study, build_run_context(run_plan), workspace.cache, execution.start_executor
    )

    has_report = report and out is not None
    with (
        limit_native_threads(),
        track_inputs(run_plan.input_paths),
        ResultsWriter(workspace.directory, run_plan.grid, run_plan.layout) as writer,
    ):
        diagnostics = load_diagnostics(workspace.directory) if has_report else None
        if diagnostics:
            diagnostics.verifier.verify_all_files()
        collector = ResultCollector(run_plan, writer, workspace.report_progress)
        workspace.report_progress("universes", 0, len(run_plan.grid.universes))
        with closing(task_scheduler.run_batches(build_batches(run_plan))) as completed_tasks:
            for completed in completed_tasks:
                completed.deliver_result(collector)
        protect_earlier_results(writer, workspace.directory)
        notices = collector.finalize_results()
        writer.add_table("groups", summarize_groups(run_plan.study))
        comparison = compare_with_official(
            run_plan, official_results, writer, task_scheduler, workspace.report_progress
        )
        timings = {
            "read": loaded_time - start_time,
            "scale": time.perf_counter() - loaded_time,
            "calibrations_fitted": task_scheduler.fitted_count,
        }
        manifest = build_manifest(run_plan, workspace, timings) | {"official": comparison.manifest_entry}
        notices += [*list_run_notices(run_plan, workspace), *comparison.notices]
        staging_directory = stage_results(
            writer, run_plan.spec.weighting, run_plan.spec.claims, manifest, notices, comparison.values
        )
        if has_report:
            # The report is published with its tables, so that an interruption leaves the earlier one.
            write_results_page(
                StoredResults(staging_directory),
                diagnostics,
                staging_directory / REPORT_FILE_NAME,
            )
        writer.publish()
    return Results(workspace.directory, keep_alive=workspace.temporary_directory)
