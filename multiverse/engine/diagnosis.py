"""Run a spec's diagnostics. Each analysis is one task, cached under a hash of all its inputs."""

import hashlib
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from io import BytesIO
from time import perf_counter
from typing import cast

import numpy as np
import pandas as pd

from multiverse.data.study import Study
from multiverse.diagnostics.analysis import Analysis, AnalysisContext, Findings
from multiverse.engine.cache import Cache, compute_cache_key
from multiverse.engine.executors.base import Executor, Task
from multiverse.engine.plan import Plan
from multiverse.engine.tasks import SerializedFindings, TaskFailure, call_capturing_errors
from multiverse.errors import DataError, SpecError
from multiverse.scaling.registry import is_cacheable
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.requests import EstimationRequest

type InputTables = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class AnalysisOutcome:
    """The result of one analysis. `seconds` is its original run time, also for a cache hit."""

    analysis: Analysis
    findings: Findings | TaskFailure
    seconds: float | None = None


def read_analysis_inputs(plan: Plan) -> dict[Analysis, InputTables]:
    """Read each analysis's additional input tables, raising all problems together before any fit."""
    spec, inputs = plan.spec, {}
    if not spec.diagnostics:
        hint = "list the analyses to run, as in `diagnostics: [rasch]`. `multiverse choices` names them all."
        raise SpecError(spec.source_map.format_problem(("diagnostics",), hint))
    problems: list[str] = []
    error_type: type[SpecError | DataError] = DataError
    for entry in spec.diagnostics:
        analysis = cast(Analysis, entry.option)
        try:
            inputs[analysis] = analysis.read_inputs(plan.study, spec.directory)
        except (SpecError, DataError) as error:
            problems += [
                spec.source_map.format_problem((*entry.key, analysis.name), problem)
                for problem in error.problems
            ]
            error_type = SpecError if isinstance(error, SpecError) else error_type
    if problems:
        raise error_type(*problems)
    return inputs


def run_analyses(
    plan: Plan,
    inputs: Mapping[Analysis, InputTables],
    cache: Cache,
    start_executor: Callable[[int], Executor[Analysis, SerializedFindings | TaskFailure]],
) -> Generator[AnalysisOutcome]:
    """Yield results in order of completion.

    `start_executor` receives the task count, and is not called if every result is cached.
    """
    config, request = plan.configs[plan.grid.reference_id], plan.spec.request

    def submit_analyses(
        analyses: list[Analysis],
    ) -> Generator[tuple[Analysis, SerializedFindings | TaskFailure]]:
        with closing(start_executor(len(analyses))) as executor:
            for analysis in analyses:
                arguments = (_run_analysis, analysis, config, request, inputs[analysis])
                executor.submit(Task(call_capturing_errors, arguments, (plan.study,)), analysis)
            for _ in analyses:
                yield executor.wait_for_result()

    keys = {
        analysis: _compute_analysis_key(analysis, AnalysisContext(plan.study, config, request, tables))
        for analysis, tables in inputs.items()
    }
    with closing(cache.get_or_compute(keys, SerializedFindings, submit_analyses)) as results:
        for analysis, result in results:
            if isinstance(result, TaskFailure):
                yield AnalysisOutcome(analysis, result)
            else:
                yield _deserialize_findings(analysis, result)


def _run_analysis(
    analysis: Analysis, config: UniverseConfig, request: EstimationRequest, tables: InputTables, study: Study
) -> SerializedFindings | TaskFailure:
    """Run `analysis` on a worker, and serialize its tables as Parquet."""
    start_time = perf_counter()
    try:
        findings = analysis.compute_findings(AnalysisContext(study, config, request, tables))
    except (SpecError, DataError) as error:
        return TaskFailure(" ".join(error.problems))
    parquet_tables = tuple(
        (name, np.frombuffer(table.to_parquet(index=False), np.uint8))
        for name, table in findings.tables.items()
    )
    return SerializedFindings(parquet_tables, tuple(findings.notices), perf_counter() - start_time)


def _deserialize_findings(analysis: Analysis, serialized: SerializedFindings) -> AnalysisOutcome:
    tables = {
        name: pd.read_parquet(BytesIO(parquet_bytes.tobytes()))
        for name, parquet_bytes in serialized.parquet_tables
    }
    return AnalysisOutcome(analysis, Findings(tables, serialized.notices), serialized.seconds)


def _compute_analysis_key(analysis: Analysis, context: AnalysisContext) -> str | None:
    """Return the cache key of `analysis`, or None if the reference uses an uncacheable option."""
    if not all(map(is_cacheable, context.config.options)):
        return None
    data_fingerprints = [(cycle.name, cycle.fingerprint) for cycle in context.study.cycles]
    tables = {name: _compute_table_fingerprint(table) for name, table in context.tables.items()}
    return compute_cache_key(
        analysis,
        context.config,
        context.request,
        data_fingerprints,
        dict(context.study.items.columns),
        tables,
    )


def _compute_table_fingerprint(table: pd.DataFrame) -> tuple[list[str], str]:
    row_hashes = pd.util.hash_pandas_object(table).to_numpy()
    columns = [f"{name}: {dtype}" for name, dtype in table.dtypes.items()]
    return columns, hashlib.sha256(row_hashes.tobytes()).hexdigest()
