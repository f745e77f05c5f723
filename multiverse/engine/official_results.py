"""The official results of a spec, alone or for the groups and statistics of a run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from multiverse.data.formats.table_cache import use_table_cache
from multiverse.data.official_sample import OfficialSample, load_official_sample
from multiverse.engine.cache import get_cache_directory
from multiverse.engine.plan import Plan
from multiverse.errors import DataError, format_list
from multiverse.inference.layout import build_row_table
from multiverse.inference.official.estimates import build_empty_official_table, build_official_table
from multiverse.notices import Notice, format_group_name
from multiverse.spec.loading import Spec

_MIN_SERIOUS_STUDENT_SHARE = 0.01


@dataclass(frozen=True)
class OfficialResults:
    """The `table` official, and the `patterns` of its plausible values by cycle.

    It may be compared with the universes only if `is_on_reporting_scale`.
    """

    table: pd.DataFrame = field(default_factory=build_empty_official_table)
    notices: tuple[Notice, ...] = ()
    patterns: Mapping[str, str] = field(default_factory=dict)
    is_on_reporting_scale: bool = False


def compute_official_results(spec: Spec, cache: bool) -> OfficialResults:
    """Compute the official results of all groups. Raise `DataError` if there are no plausible values."""
    sample = _load_sample(spec, None, cache)
    if sample is None:
        raise _build_missing_values_error(spec)
    return _build_results(spec, sample)


def compute_run_official_results(plan: Plan, cache: bool) -> OfficialResults:
    """Compute the official results of the estimates in `plan.layout`, empty where either is suppressed.

    A problem is raised if the spec has an `official` section. If that is only implied, any problem becomes
    a notice, since the universes do not depend on the official results.
    """
    try:
        return _compute_planned_results(plan, cache)
    except Exception:
        if plan.spec.is_official_explicit:
            raise
        # The error can quote a student id or a student's value, and notices are shared.
        text = "The official results could not be computed. `multiverse official SPEC` shows the cause."
        return OfficialResults(notices=(Notice(text, "warning", "No official result is shown."),))


def _compute_planned_results(plan: Plan, cache: bool) -> OfficialResults:
    spec = plan.spec
    sample = _load_sample(spec, plan.layout.groups, cache)
    if sample is None:
        if spec.is_official_explicit:
            raise _build_missing_values_error(spec)
        return OfficialResults()
    results = _build_results(spec, sample)
    table = build_row_table(plan.layout, {"suppressed": plan.layout.is_suppressed}).merge(results.table)
    table.loc[table.pop("suppressed"), ["estimate", "se", "le"]] = np.nan
    run_texts = {notice.text for notice in plan.notices}
    notices = [notice for notice in results.notices if notice.text not in run_texts]
    notices += _iter_comparison_notices(plan, sample)
    return OfficialResults(table, tuple(notices), sample.patterns, sample.defines_scale)


def _load_sample(
    spec: Spec, groups: tuple[tuple[str, str], ...] | None, cache: bool
) -> OfficialSample | None:
    with use_table_cache(get_cache_directory() if cache else None):
        return load_official_sample(spec, groups)


def _build_results(spec: Spec, sample: OfficialSample) -> OfficialResults:
    table, notices = build_official_table(sample, spec.official.link_errors if spec.official else ())
    return OfficialResults(table, tuple(dict.fromkeys([*sample.notices, *notices])), sample.patterns)


def _build_missing_values_error(spec: Spec) -> DataError:
    if spec.official is None:
        return DataError("The spec has `official: false`. Remove it to compute the official results.")
    pattern = spec.official.plausible_values or spec.request.scale.plausible_values
    if pattern:
        patterns = pattern.values() if isinstance(pattern, Mapping) else [pattern]
        return DataError(
            f"No student has the plausible values {format_list(patterns)}. Correct "
            "`official.plausible_values`, or name the student file in `data.join`."
        )
    return DataError(
        "No plausible values were found. Name their columns in `official.plausible_values`, such as "
        "'PV*READ', or give the preset a `domain` and the student file in `data.join`."
    )


def _iter_comparison_notices(plan: Plan, sample: OfficialSample) -> Iterator[Notice]:
    """Yield notices of a scale or a sample in which the official results differ from the universes."""
    if not sample.defines_scale:
        yield Notice(
            "The official results are not compared with the universes, which are on another scale. To "
            "compare them, set `scale.plausible_values` to the official plausible values of the first cycle.",
            "info",
            "The table official stands alone; its points are not those of the universes.",
        )
        return
    scaled_counts = {
        format_group_name(country, cycle.name): count
        for cycle in plan.study.cycles
        for country, count in zip(cycle.countries, np.bincount(cycle.country), strict=True)
    }
    differences, largest_share = {}, 0.0
    for cycle in sample.cycles:
        for country, count in zip(cycle.countries, np.bincount(cycle.country), strict=True):
            group = format_group_name(country, cycle.name)
            if count != scaled_counts[group]:
                differences[group] = f"{group} ({count:,} against {scaled_counts[group]:,})"
                largest_share = max(largest_share, abs(count / scaled_counts[group] - 1))
    if differences:
        yield Notice(
            "The official results and the universes rest on different numbers of students in "
            f"{format_list(differences.values())}.",
            "serious" if largest_share >= _MIN_SERIOUS_STUDENT_SHARE else "warning",
            "Part of the difference from the official results may be due to the students, not the scaling.",
            groups=tuple(differences),
        )
