"""The official results: alone, and as the last stage of a run."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from multiverse.api.workspace import ProgressCallback, SpecSource, limit_native_threads
from multiverse.engine.official_decomposition import decompose_official_difference
from multiverse.engine.official_results import OfficialResults, compute_official_results
from multiverse.engine.plan import Plan
from multiverse.engine.scheduler import TaskScheduler
from multiverse.inference.official.comparison import OfficialValues, align_official_values
from multiverse.inference.official.decomposition import list_decomposition_notices
from multiverse.notices import Notice, sort_by_severity
from multiverse.results.tables.official import build_official_tables
from multiverse.results.writer import ResultsWriter
from multiverse.scaling.catalog import CHOICES
from multiverse.spec.loading import load_spec


def official(spec: SpecSource, *, cache: bool = True) -> pd.DataFrame:
    """Compute every statistic, subgroup, gap and trend of a spec from the official plausible values.

    Nothing is fitted, and the spec needs no items.

    Parameters
    ----------
    spec : str, pathlib.Path or mapping
        The spec, as for `run`. The plausible values are those of its `official` section, or else of its
        `scale`, or else of its preset.
    cache : bool, default True
        Whether to read and store the parsed tables of R files.

    Returns
    -------
    pandas.DataFrame
        The table `official`: `country`, `cycle` (or, for a trend, `from_cycle` and `to_cycle`), `statistic`,
        `subgroup`, `estimate`, `se` (sampling and imputation), and `le` (the published link error, if the
        spec states it). `attrs["notices"]` lists the notices as text.

    Raises
    ------
    SpecError
        If the spec is invalid.
    DataError
        If the data cannot be read, fail validation or have no plausible values.
    """
    with limit_native_threads():
        results = compute_official_results(load_spec(spec, CHOICES, is_official_only=True), cache)
    results.table.attrs["notices"] = list(map(str, sort_by_severity(results.notices)))
    return results.table


@dataclass(frozen=True)
class OfficialComparison:
    """What the official results add to a run: `values` for its summaries, a manifest entry, and notices."""

    values: OfficialValues
    manifest_entry: dict[str, Any]
    notices: list[Notice]


def compare_with_official(
    plan: Plan,
    results: OfficialResults,
    writer: ResultsWriter,
    scheduler: TaskScheduler,
    report_progress: ProgressCallback,
) -> OfficialComparison:
    """Decompose the difference of the universes in `writer` from `results`, and add the official tables."""
    values = align_official_values(plan.layout, results.table if results.is_on_reporting_scale else None)
    notices = list(results.notices)
    try:
        decomposition = decompose_official_difference(
            plan, writer.build_ensemble(), values, scheduler, report_progress
        )
        notices += list_decomposition_notices(decomposition) if decomposition else ()
    except Exception as error:
        # The grid has finished, and its results must not be lost. The error's text can hold a path.
        decomposition = None
        text = f"The difference from the official results could not be decomposed ({type(error).__name__})."
        notices.append(Notice(text, "warning", "The official results are shown without an explanation."))
    for name, table in build_official_tables(plan.layout, results.table, values, decomposition).items():
        writer.add_table(name, table)
    manifest_entry = {
        "plausible_values": dict(results.patterns),
        "is_on_reporting_scale": results.is_on_reporting_scale,
        "closest": decomposition and decomposition.closest_id,
    }
    return OfficialComparison(values, manifest_entry, notices)
