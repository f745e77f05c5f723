"""The official plausible values, which may define the reporting scale: the spec's, or else its preset's."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from multiverse.data.formats.source import Source
from multiverse.data.named_variables import infer_year
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.raw_cycle import RawCycle
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.notices import Notice, format_group_names
from multiverse.spec.requests import EstimationRequest, ScaleRequest
from multiverse.spec.schema.data import CycleSpec
from multiverse.statistics.proficiency_levels import FIRST_LEVEL_YEARS

# PISA stores 9997 for a domain that a country has no results in, and converted files keep it as a number.
_MIN_MISSING_CODE = 997


def get_preset_pattern(spec: CycleSpec) -> str | None:
    """Return the pattern of the plausible values of the preset's domain, if `spec` determines one."""
    domain = _get_domain_name(spec)
    return PRESETS[spec.preset].domains[domain][1] if spec.preset and domain else None


def resolve_plausible_value_pattern(
    scale: ScaleRequest, spec: CycleSpec, sources: Sequence[Source]
) -> str | None:
    """Return the pattern of the plausible-value columns in `sources`, the first cycle's joined files."""
    if scale.plausible_values is not None:
        require_domain_columns(scale.plausible_values, "scale.plausible_values", spec, sources[0])
        return scale.plausible_values
    pattern = get_preset_pattern(spec)
    if pattern is None or scale.is_explicit:
        return None
    return pattern if all(source.match_columns([pattern]) for source in sources) else None


def require_domain_columns(pattern: str, spec_key: str, spec: CycleSpec, source: Source) -> None:
    """Raise `DataError` if `pattern` matches plausible values of another scale than the preset's domain."""
    domain, domain_pattern = _get_domain_name(spec), get_preset_pattern(spec)
    if spec.preset is None or domain_pattern is None:
        return
    preset, requested_columns = PRESETS[spec.preset], set(source.match_columns([pattern]))
    for other_domain, (_, other_pattern) in preset.domains.items():
        if other_domain != domain and requested_columns.intersection(source.match_columns([other_pattern])):
            raise DataError(
                f"`domain` is {domain}, but `{spec_key}` ('{pattern}') takes "
                f"those of {other_domain}. Those of {domain} are '{domain_pattern}'. Check that `items` "
                f"are of {domain} too."
            )
    subscale_columns = [
        name
        for name in sorted(requested_columns.difference(source.match_columns([domain_pattern])))
        if re.fullmatch(preset.plausible_value_name, name.strip().upper())
    ]
    if subscale_columns and (spec.domain or spec.items is None):
        raise DataError(
            f"`{spec_key}` ('{pattern}') takes "
            f"{format_list(subscale_columns, 3)}, which are not the plausible values of {domain} as a whole. "
            f"Those are '{domain_pattern}'. To scale a subscale, list only its items in `items`, and remove "
            "`domain`."
        )


def require_level_year(request: EstimationRequest, spec: CycleSpec, cycle_name: str, source: Source) -> None:
    """Raise `DataError` if `request` has a named level, and the cycle predates the scale of that level."""
    level_names = [entry.name for entry in request.whole_group_statistics if entry.is_named_level]
    first_year = FIRST_LEVEL_YEARS.get((spec.preset or "", spec.domain or ""))
    if not level_names or first_year is None:
        return
    year = infer_year(source, spec, cycle_name)
    if year and int(year) < first_year:
        raise DataError(
            f"{format_list(level_names)} needs the {spec.domain} scale of {first_year} and later, and "
            f"{source.name} is of {year}. Leave that cycle out, or give the cut score as a number."
        )


def drop_missing_plausible_values(raw_cycle: RawCycle, notices: list[Notice]) -> RawCycle:
    """Return the students who have all plausible values, without the columns that the whole cycle lacks.

    A student whose values all equal one number of at least `_MIN_MISSING_CODE` has a missing code.
    """
    values = raw_cycle.plausible_values
    assert values is not None
    is_known = np.isfinite(values)
    if values.shape[1] > 1:
        is_known[(values[:, 0] >= _MIN_MISSING_CODE) & (values == values[:, :1]).all(axis=1)] = False
    has_column = is_known.any(axis=0)
    is_complete = is_known[:, has_column].all(axis=1) & has_column.any()
    is_dropped = ~is_complete & (raw_cycle.weights != 0)
    if is_dropped.any() and has_column.any():
        notices.append(
            Notice(
                f"{is_dropped.sum():,} student(s){raw_cycle.location} lack the plausible values "
                f"'{raw_cycle.plausible_value_pattern}', and are not in the official results: "
                f"{format_list(raw_cycle.format_country_counts(is_dropped))}.",
                "warning",
                "The official results describe the other students; a group without any has none.",
                groups=raw_cycle.list_groups(is_dropped),
            )
        )
    if not has_column.all():
        raw_cycle = replace(raw_cycle, plausible_values=values[:, has_column])
    return raw_cycle.select_students(is_complete)


def _get_domain_name(spec: CycleSpec) -> str | None:
    domains = PRESETS[spec.preset].domains if spec.preset else {}
    domain = next(iter(domains)) if len(domains) == 1 else spec.domain
    return domain if domain in domains else None


def check_scale(request: EstimationRequest, first_cycle: RawCycle) -> list[str]:
    """Return the problems of unknown `scale.countries`, missing plausible values and undefined cut scores."""
    scale = request.scale
    countries = first_cycle.country.categories.tolist()
    problems = [
        f"`scale.countries` names '{name}', which is not a country{first_cycle.location}. "
        f"{suggest_name(name, countries)}"
        for name in scale.countries
        if name not in countries
    ]
    cut_scores = [
        statistic.name for statistic in request.statistics if statistic.definition.needs_absolute_scale
    ]
    if (
        cut_scores
        and first_cycle.spec.preset
        and not (scale.is_explicit or first_cycle.plausible_value_pattern)
    ):
        problems.append(
            f"The cut score of {format_list(cut_scores)} needs the official scale, but the preset finds no "
            f"plausible values{first_cycle.location}. Give it a `domain` and the student file in `join`, or "
            "set `scale: {mean: M, sd: S}`."
        )
    if first_cycle.plausible_values is not None:
        is_missing = np.isnan(first_cycle.plausible_values.sum(axis=1))
        if scale.countries:
            is_missing &= first_cycle.country.isin(scale.countries)
        if is_missing.any():
            problems.append(
                f"The plausible values '{first_cycle.plausible_value_pattern}' are missing for "
                f"{is_missing.sum():,} student(s){first_cycle.location}: "
                f"{format_list(first_cycle.format_country_counts(is_missing))}. Leave those students out "
                "with `where`, name other countries in `scale.countries`, or set `scale: {mean: M, "
                "sd: S}`."
            )
    return problems


def build_scale_notices(scale: ScaleRequest, first_cycle: RawCycle) -> list[Notice]:
    notices = []
    if first_cycle.spec.preset and not (scale.is_explicit or first_cycle.plausible_value_pattern):
        notices.append(
            Notice(
                f"Results are not on the official scale, but on one with mean {scale.mean:g} and SD "
                f"{scale.sd:g}: the preset finds no plausible values{first_cycle.location}. It needs a "
                "`domain`, and the student file in `join` if they are there.",
                "warning",
                "The numbers cannot be compared with published ones.",
            )
        )
    reference_countries = scale.countries or first_cycle.country.categories
    if first_cycle.plausible_value_pattern and len(reference_countries) == 1:
        notices.append(
            Notice(
                f"The scale is set on {reference_countries[0]} alone, so its mean and "
                f"SD{first_cycle.location} are the official ones in every universe. The choices can only "
                "move other countries, later cycles and subgroups.",
                "info",
                "That group shows no sensitivity to any choice.",
                groups=format_group_names(reference_countries, first_cycle.name),
            )
        )
    return notices
