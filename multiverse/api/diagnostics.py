"""`diagnose`: from a spec to the tables of its analyses and their report sections."""

from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from multiverse.api.workspace import (
    ProgressCallback,
    SpecSource,
    Workspace,
    build_manifest,
    limit_native_threads,
    open_cache,
    open_workspace,
)
from multiverse.data.formats.table_cache import use_table_cache
from multiverse.diagnostics.item_table import build_flagged_item_table
from multiverse.engine.diagnosis import AnalysisOutcome, read_analysis_inputs, run_analyses
from multiverse.engine.execution_config import ExecutionConfig
from multiverse.engine.plan import Plan, build_plan
from multiverse.engine.tasks import TaskFailure
from multiverse.errors import ResultsError
from multiverse.files.inputs import track_inputs
from multiverse.report.results_view import Results
from multiverse.results.diagnostics import (
    Diagnostics,
    load_diagnostics,
    lock_for_diagnostics,
    write_diagnostics,
)
from multiverse.results.manifest import (
    DEVIATIONS_DIRECTORY_NAME,
    DIAGNOSTICS_DIRECTORY_NAME,
    MANIFEST_FILE_NAME,
    has_manifest,
)
from multiverse.results.output_directory import REPORT_FILE_NAME, restore_interrupted_results
from multiverse.spec.option_parameters import format_label, get_parameter_values
lazy from multiverse.report.page import write_diagnostics_page, write_report


def diagnose(
    spec: SpecSource,
    client: Any = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    processes: bool = False,
    scheduler: str | None = None,
    cluster: SpecSource | None = None,
    cache: bool = True,
    report: bool = True,
    progress: ProgressCallback | None = None,
) -> Diagnostics:
    """Run the analyses that a spec lists under `diagnostics`, on the scoring of its reference universe.

    Parameters
    ----------
    spec : str, pathlib.Path or mapping
        The path of a spec file, or a mapping with the same keys, which may hold DataFrames in place of paths.
    client : dask.distributed.Client, optional
        Run on this client's cluster.
    out : str or pathlib.Path, optional
        The output directory, which may hold a run's results. The tables go to its subdirectory
        `diagnostics`. Without it, they last as long as the returned object.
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
    progress : callable, optional
        Called as `progress("analyses", completed_count, total_count)`. The default is that of `run`.

    Returns
    -------
    Diagnostics
        The tables of the analyses. One that fails is listed in `Diagnostics.failed`, and the others finish.

    Raises
    ------
    SpecError
        If the spec is invalid or lists no diagnostics.
    DataError
        If the data cannot be read or fail validation.
    ResultsError
        If `out` cannot be written or holds an input of the spec, or if every analysis fails and `out` holds
        earlier diagnostics. Those are then kept.
    ClusterError
        If the execution arguments conflict, or the cluster cannot be used.
    """
    execution = ExecutionConfig(client, scheduler, cluster, workers, processes)
    run_plan = build_plan(spec, smoke=True, cache=cache)
    with track_inputs(run_plan.input_paths) as input_paths, use_table_cache(open_cache(cache).directory):
        inputs = read_analysis_inputs(run_plan)
    workspace = open_workspace(out, cache, progress)
    result_stream = run_analyses(run_plan, inputs, workspace.cache, execution.start_executor)
    with (
        limit_native_threads(),
        track_inputs(input_paths),
        lock_for_diagnostics(workspace.directory),
        closing(result_stream),
    ):
        if has_manifest(workspace.directory):
            # The report will need the run's tables.
            Results(workspace.directory).verifier.verify_all_files()
        completed = {}
        workspace.report_progress("analyses", 0, len(inputs))
        for outcome in result_stream:
            completed[outcome.analysis] = outcome
            workspace.report_progress("analyses", len(completed), len(inputs))
        _protect_earlier_diagnostics(workspace.directory, list(completed.values()))
        _write_outcomes(workspace, run_plan, [completed[analysis] for analysis in inputs])
    diagnostics = Diagnostics(
        workspace.directory / DIAGNOSTICS_DIRECTORY_NAME, keep_alive=workspace.temporary_directory
    )
    if report and out is not None:
        rebuild_report(workspace.directory, diagnostics)
    return diagnostics


def rebuild_report(directory: Path, new_diagnostics: Diagnostics | None = None) -> Path:
    """Write the report of the results and diagnostics in `directory`, and return its path.

    If `new_diagnostics` are of other data than the stored run, they get a page beside their tables.
    """
    diagnostics = load_diagnostics(directory)
    if diagnostics:
        diagnostics.verifier.verify_all_files()
    # A run whose manifest is lost or damaged must not get a page of diagnostics in place of its report.
    has_run = any((directory / name).exists() for name in (MANIFEST_FILE_NAME, DEVIATIONS_DIRECTORY_NAME))
    if diagnostics and not has_run:
        restore_interrupted_results(directory)
        return write_diagnostics_page(diagnostics, directory / REPORT_FILE_NAME)
    results = Results(directory)
    results.verifier.verify_all_files()
    restore_interrupted_results(directory)
    if new_diagnostics and not new_diagnostics.has_same_data(results.manifest):
        return write_diagnostics_page(
            new_diagnostics, directory / DIAGNOSTICS_DIRECTORY_NAME / REPORT_FILE_NAME
        )
    return write_report(results, directory / REPORT_FILE_NAME)


def _protect_earlier_diagnostics(directory: Path, outcomes: list[AnalysisOutcome]) -> None:
    """Raise `ResultsError` if all `outcomes` are failures, and `directory` has tables of diagnostics."""
    failures = [
        f"The analysis {outcome.analysis.name} failed. {outcome.findings.message}"
        for outcome in outcomes
        if isinstance(outcome.findings, TaskFailure)
    ]
    earlier = load_diagnostics(directory)
    if len(failures) == len(outcomes) and earlier and earlier.tables:
        raise ResultsError(
            f"No analysis finished, so the earlier diagnostics in {earlier.directory} are kept.", *failures
        )


def _write_outcomes(workspace: Workspace, run_plan: Plan, completed: list[AnalysisOutcome]) -> None:
    """Write the tables of the analyses, and a manifest with their settings, notices and failures."""
    tables: dict[str, pd.DataFrame] = {}
    analyses = {}
    for outcome in completed:
        analysis, findings = outcome.analysis, outcome.findings
        entry: dict[str, Any] = {"label": format_label(analysis), "settings": get_parameter_values(analysis)}
        entry["seconds"] = outcome.seconds
        if isinstance(findings, TaskFailure):
            entry |= {"tables": [], "notices": [], "failure": findings.message}
        else:
            entry |= {"tables": list(findings.tables), "notices": findings.notices, "failure": None}
            tables |= findings.tables
        analyses[analysis.name] = entry
    item_table = build_flagged_item_table(run_plan.study.items, tables)
    if item_table is not None:
        tables["item_table"] = item_table
    options = run_plan.reference.options
    reference_labels = [
        f"{choice}: {format_label(options[choice])}" for choice in run_plan.spec.choices if choice in options
    ]
    timings = {outcome.analysis.name: outcome.seconds for outcome in completed if outcome.seconds}
    manifest = build_manifest(run_plan, workspace, timings)
    write_diagnostics(
        workspace.directory, tables, manifest | {"reference": reference_labels, "analyses": analyses}
    )
