"""Assignment of students to countries and cycles, and validation of their weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from multiverse.data.preparation.conversion import (
    convert_to_text,
    convert_to_texts,
    normalize_code,
    normalize_name,
)
from multiverse.data.raw_cycle import RawCycle
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_name

MAX_COUNTRIES = 1000
MAX_CYCLES = 50


def split_cycles(
    raw_cycle: RawCycle, column: str, order: Sequence[str], *, keep_all_values: bool = False
) -> list[RawCycle]:
    """Split one table by its cycle `column`, earliest first.

    Only the first cycle keeps its plausible values, unless `keep_all_values`.
    """
    cycle = convert_to_texts(raw_cycle.ids["cycle"]).remove_unused_categories()
    observed_names = cycle.categories.tolist()
    missing_count = int(cycle.isna().sum())
    if missing_count:
        raise DataError(
            f"The cycle '{column}' is empty for {missing_count:,} student(s). Fill it in, or remove the rows."
        )
    if len(observed_names) > MAX_CYCLES:
        raise DataError(
            f"'{column}' has {len(observed_names):,} values, and the limit is {MAX_CYCLES} cycles. It "
            f"holds {format_list(observed_names, 3)}."
        )
    if order:
        names = [convert_to_text(name) for name in order]
        if sorted(names) != sorted(observed_names):
            raise DataError(
                f"`cycle_order` lists {format_list(names)}, but '{column}' holds "
                f"{format_list(sorted(observed_names))}. List each cycle once; `where` leaves one out."
            )
    else:
        years = pd.to_numeric(observed_names, errors="coerce").astype(float)
        if len(observed_names) > 1 and (np.isnan(years).any() or len(set(years)) < len(years)):
            raise DataError(
                f"The cycles in '{column}' ({format_list(sorted(observed_names))}) do not sort as numbers. "
                "List them, earliest first, in `cycle_order`."
            )
        names = [observed_names[index] for index in np.argsort(years)]
    later_values = raw_cycle.plausible_values if keep_all_values else None
    later_template = replace(raw_cycle, plausible_values=later_values, unmapped_values={})
    return [
        replace(raw_cycle if name == names[0] else later_template, name=name).select_students(cycle == name)
        for name in names
    ]


def _drop_unused_countries(raw_cycle: RawCycle) -> RawCycle:
    # Faster than `remove_unused_categories`, which is called only if a category is unused.
    is_used = np.zeros(len(raw_cycle.country.categories) + 1, dtype=bool)
    is_used[raw_cycle.country.codes] = True
    return (
        raw_cycle
        if is_used[:-1].all()
        else replace(raw_cycle, country=raw_cycle.country.remove_unused_categories())
    )


def _normalize_country(name: str) -> str:
    """Return the comparison form of a country, in which full-width letters equal ASCII ones."""
    return normalize_name(normalize("NFKC", name))


def normalize_countries(raw_cycles: Sequence[RawCycle], notices: list[Notice]) -> list[RawCycle]:
    """Sort each cycle's countries, and merge names that differ only in case or Unicode form.

    A merged country takes its most frequent spelling, in NFC, which is how a spec names it.
    """
    raw_cycles = [_drop_unused_countries(raw_cycle) for raw_cycle in raw_cycles]
    observed_names = sorted({name for raw_cycle in raw_cycles for name in raw_cycle.country.categories})
    if len(observed_names) > MAX_COUNTRIES:
        raise DataError(
            f"'{raw_cycles[0].spec.country}' has {len(observed_names):,} values, and the limit is "
            f"{MAX_COUNTRIES:,} countries. Is it the column of countries? It holds "
            f"{format_list(observed_names, 3)}."
        )

    def list_groups(*names: str) -> tuple[str, ...]:
        return tuple(
            format_group_name(name, raw_cycle.name)
            for raw_cycle in raw_cycles
            for name in names
            if normalize_name(name) in map(normalize_name, raw_cycle.country.categories)
        )

    canonical_names: dict[str, str] = {}
    names_by_code: dict[str, str] = {}
    if len(set(map(_normalize_country, observed_names))) < len(observed_names):
        student_counts: Counter[str] = Counter()
        for raw_cycle in raw_cycles:
            student_counts.update(raw_cycle.country.value_counts().to_dict())
        observed_names.sort(key=lambda name: -student_counts[name])
    for name in observed_names:
        canonical_name = canonical_names.setdefault(_normalize_country(name), normalize("NFC", name))
        if canonical_name != normalize("NFC", name):
            notices.append(
                Notice(
                    f"The country '{name}' is read as '{canonical_name}'.",
                    "info",
                    "The two spellings count as one country.",
                    groups=list_groups(canonical_name),
                )
            )
        elif name.isdigit() and names_by_code.setdefault(normalize_code(name), name) != name:
            padded = names_by_code[normalize_code(name)]
            notices.append(
                Notice(
                    f"'{padded}' and '{name}' count as two countries. If they are one, spell them alike.",
                    "serious",
                    "If they are one country, its students are split or its trend is missing.",
                    groups=list_groups(padded, name),
                )
            )
    normalized = []
    for raw_cycle in raw_cycles:
        renamed = [canonical_names[_normalize_country(name)] for name in raw_cycle.country.categories]
        countries = sorted(set(renamed))
        country = raw_cycle.country
        if renamed != countries:
            new_codes = np.array([*map(countries.index, renamed), -1], dtype=np.int16)
            country = pd.Categorical.from_codes(new_codes[country.codes], countries, validate=False)
        normalized.append(replace(raw_cycle, country=country))
    return normalized


def check_students(raw_cycle: RawCycle) -> list[str]:
    """Return the problems of missing countries and invalid weights."""
    problems = []
    missing_country_count = np.count_nonzero(raw_cycle.country.codes < 0)
    if missing_country_count:
        problems.append(
            f"The country '{raw_cycle.spec.country}' is empty for {missing_country_count:,} "
            f"student(s){raw_cycle.location}. Fill it in, or remove the rows. (pandas reads the code NA "
            "as empty unless `keep_default_na=False`.)"
        )
    weights = raw_cycle.weights
    checks = {
        "missing": np.isnan(weights),
        "negative": weights < 0,
        "not between 1e-20 and 1e20": (weights > 1e20) | ((weights > 0) & (weights < 1e-20)),
    }
    for defect, is_invalid in checks.items():
        if is_invalid.any():
            example = "" if defect == "missing" else f", such as {weights[is_invalid][0]:g}"
            problems.append(
                f"The weight '{raw_cycle.spec.weight}' is {defect} for {is_invalid.sum():,} "
                f"student(s){raw_cycle.location}: "
                f"{format_list(raw_cycle.format_country_counts(is_invalid))}{example}. Correct it, or set it "
                "to 0 to leave them out."
            )
    return problems
