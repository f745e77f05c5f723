"""Detection of a preset from a file, and its application to a cycle's spec."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import normalize_name
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.preparation.value_labels import infer_scores
from multiverse.data.presets.definitions import PRESETS, RequiredValue
from multiverse.data.presets.forms import add_merged_columns, merge_form_rows
from multiverse.data.presets.pisa_items import is_scored_pisa
from multiverse.data.presets.variables import UNKNOWN_NAME_REASON, collect_variables
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice
from multiverse.spec.schema.data import CycleSpec

# In a smaller country, the absence of omitted responses may be chance.
_MIN_LOST_CODES_STUDENT_COUNT = 30


def detect_preset(source: Source) -> str | None:
    """Return the name of the first preset whose signature columns `source` has."""
    return next(
        (
            name
            for name, preset in PRESETS.items()
            if all(source.match_columns([pattern]) for pattern in preset.signature)
        ),
        None,
    )


def get_domain(spec: CycleSpec) -> tuple[str, str]:
    """Return the domain's patterns of item-like columns (a regex) and of plausible values (a glob)."""
    domains = PRESETS[spec.preset or ""].domains
    if spec.domain is None and len(domains) == 1:
        return next(iter(domains.values()))
    if spec.domain not in domains:
        raise DataError(f"The preset {spec.preset} needs a `domain`, which is one of {format_list(domains)}.")
    return domains[str(spec.domain)]


def apply_preset(
    spec: CycleSpec,
    sources: Sequence[Source],
    all_sources: Sequence[Source],
    *,
    is_official_sample: bool = False,
) -> CycleSpec:
    """Return `spec` with the preset's defaults for its unset keys.

    A country column that is in `all_sources`, the files of all cycles, is preferred, so that countries have
    the same names in every cycle. If `is_official_sample`, students of other test modes are kept.
    """
    if spec.preset is None:
        return spec
    preset = PRESETS[spec.preset]

    def has_columns(names: Sequence[str], candidates: Sequence[Source]) -> bool:
        return all(source.find_column(name) for source in candidates for name in names)

    countries = [
        name
        for candidates in (all_sources, sources)
        for name in preset.country
        if has_columns([name], candidates)
    ]
    defaults: dict[str, Any] = {
        "country": next(iter(countries), preset.country[0]),
        "school": preset.school,
        "weight": preset.weight,
        "replicates": preset.replicates,
    }
    if all(preset.is_adaptive(preset.parse_cycle_year(source.name)) for source in sources):
        defaults["adaptive"] = True
    update = {key: value for key, value in defaults.items() if key not in spec.model_fields_set}
    if "weight" in spec.model_fields_set and spec.weight is None and preset.replicates.columns:
        update.pop("replicates", None)
    filtered_columns = set(map(normalize_name, [*spec.where, *spec.without]))
    default_domain = next(iter(preset.domains))
    required = preset.required_values.get(spec.domain or default_domain)
    if is_official_sample and required and not required.limits_official_sample:
        required = None
    is_filtered = required and normalize_name(required.column) in filtered_columns
    if required and not is_filtered and has_columns([required.column], sources):
        update["where"] = {required.column: find_required_codes(required, sources)} | spec.where
    if spec.join and not spec.join.keys:
        keys = next((keys for keys in preset.keys if has_columns(keys, sources)), preset.keys[0])
        update["join"] = spec.join.model_copy(update={"keys": keys})
    return spec.model_copy(update=update)


def find_required_codes(required: RequiredValue, sources: Sequence[Source]) -> tuple[str, ...]:
    """Return the codes that `sources` label as `required`, or else its official code."""
    codes = {
        code
        for source in sources
        for code, label in source.labels.get(source.find_column(required.column) or "", {}).items()
        if normalize_name(label) == normalize_name(required.label)
    }
    return tuple(sorted(codes)) or (required.code,)


def detect_preset_items(
    spec: CycleSpec, sources: Sequence[Source], scaling_status: Mapping[str, bool] = frozendict()
) -> tuple[list[ItemRow], dict[str, list[str]]]:
    """Return the domain's item table rows, and the excluded item-like columns by reason.

    A column is item-like if its name is of the domain, or if it has a key or credit labels and its name is of
    no domain. `scaling_status` tells, by upper-case column name, whether an item workbook lists it as scaled.
    """
    preset, variables = PRESETS[spec.preset or ""], collect_variables(sources)
    domain_pattern = re.compile(get_domain(spec)[0])
    any_domain_pattern = re.compile("|".join(pattern for pattern, _ in preset.domains.values()))
    candidates = [
        replace(variable, is_scaled=scaling_status.get(variable.name))
        for variable in variables
        if domain_pattern.match(variable.name)
    ]
    rows, excluded = [], dict[str, list[str]]()
    for name, row_or_reason in preset.detect_items(candidates, spec):
        if isinstance(row_or_reason, str):
            excluded.setdefault(row_or_reason, []).append(name)
        else:
            rows.append(row_or_reason)
    for variable in variables:
        if not any_domain_pattern.match(variable.name) and infer_scores(variable.labels):
            excluded.setdefault(UNKNOWN_NAME_REASON, []).append(variable.name)
    return merge_form_rows(rows, {variable.name: variable.labels for variable in candidates}), excluded


def merge_item_forms(
    spec: CycleSpec, sources: Sequence[Source], rows: Sequence[ItemRow], notices: list[Notice]
) -> list[Source]:
    """Return `sources` with one column for each item of `rows` that has several forms."""
    codes = [PRESETS[spec.preset].codes, spec.codes] if spec.preset else [spec.codes]
    return [add_merged_columns(source, rows, codes, notices) for source in sources]


def recode_omitted_tasks(raw_cycle: RawCycle) -> list[Notice]:
    """Mark all criteria of an omitted ICILS task as omitted, in place; return a notice of any change.

    The criteria of a task score one response. ICILS 2018 codes only the first criterion of an omitted final
    task as omitted, and the rest as not reached; the other cycles code them all as omitted.
    """
    if raw_cycle.spec.preset != "icils":
        return []
    tasks = np.array([row["item"][:5].upper() for row in raw_cycle.items])
    recoded_count, recoded_items = 0, []
    for task in filter(re.compile(r"C\d[A-Z]\d\d").fullmatch, dict.fromkeys(tasks)):
        indices = np.flatnonzero(tasks == task).tolist()
        is_task_omitted = (raw_cycle.responses[indices] == OMITTED).any(axis=0)
        for index in indices:
            is_recoded = is_task_omitted & (raw_cycle.responses[index] == NOT_REACHED)
            if is_recoded.any():
                raw_cycle.responses[index, is_recoded] = OMITTED
                recoded_count += int(is_recoded.sum())
                recoded_items.append(raw_cycle.items[index]["item"])
    if not recoded_items:
        return []
    text = (
        f"{recoded_count:,} response(s){raw_cycle.location} are coded as not reached, but count as omitted, "
        f"since another criterion of the same task is: {format_list(recoded_items)}."
    )
    consequence = "An omitted task is treated alike in all cycles."
    return [Notice(text, "info", consequence, items=tuple(recoded_items))]


def require_single_cycle(raw_cycle: RawCycle, sources: Sequence[Source]) -> None:
    """Raise `DataError` if `raw_cycle` pools `sources` whose official names are of several cycles."""
    spec = raw_cycle.spec
    if spec.preset and "cycle" not in raw_cycle.ids:
        file_years = {file.name: PRESETS[spec.preset].parse_cycle_year(file.name) for file in sources}
        years = {year: name for name, year in file_years.items() if year}
        if len(years) > 1:
            raise DataError(
                f"`responses`{raw_cycle.location} would pool files of different cycles: "
                f"{format_list(f'{years[year]} is of {year}' for year in sorted(years))}. List each cycle's "
                "files under `cycles`, as `multiverse init` does."
            )


def check_preset(raw_cycle: RawCycle, sources: Sequence[Source]) -> list[Notice]:
    """Raise `DataError` if files of several cycles are pooled; return notices of unsupported choices."""
    spec, notices = raw_cycle.spec, []
    require_single_cycle(raw_cycle, sources)
    if spec.preset == "pisa2000" and any(map(is_scored_pisa, sources[0].labels.values())):
        notices.append(
            Notice(
                f"{sources[0].name} is a scored file, in which omitted responses are 0 already. It cannot "
                "support the choice `omitted`, nor tell the item formats. The raw file can.",
                "info",
                "Omitted responses count as wrong in every universe.",
                groups=raw_cycle.list_groups(),
            )
        )
    elif spec.preset:
        notices += _report_lost_missing_codes(raw_cycle)
    if spec.preset == "pisa2015" and not any(row.get("format") for row in raw_cycle.items):
        notices.append(
            Notice(
                "PISA's files do not tell the item formats. Without `format` and `options` in an item table, "
                "3pl adds guessing to all dichotomous items, and `omitted: fractional` cannot act.",
                "info",
                "Only universes with guessing or fractional scoring are affected.",
            )
        )
    return notices


def _report_lost_missing_codes(raw_cycle: RawCycle) -> list[Notice]:
    """Return a notice of the countries in which no response is marked as omitted or not reached."""
    has_missing_code = raw_cycle.responses.min(axis=0) < NOT_ADMINISTERED
    country = raw_cycle.country
    is_affected = ~country.isin(country[has_missing_code].unique())
    if not has_missing_code.any():
        scope, effect = "", "cannot act"
    else:
        student_counts = country[is_affected].value_counts()
        countries = sorted(student_counts[student_counts >= _MIN_LOST_CODES_STUDENT_COUNT].index)
        if not countries:
            return []
        is_affected = country.isin(countries)
        scope, effect = f" of {format_list(countries)}", "act only on the other countries"
    return [
        Notice(
            f"No response{scope}{raw_cycle.location} is marked as omitted or not reached, so the choices "
            f"`omitted` and `not_reached` {effect}. A converted file has often lost these codes, and they "
            "then count as not administered, which flatters weak students. The original file has them.",
            "serious",
            "If the codes were lost, groups that omit many responses come out too high.",
            groups=raw_cycle.list_groups(is_affected),
        )
    ]
