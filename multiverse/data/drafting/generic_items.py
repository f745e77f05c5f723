"""Inference of the items of a table without a preset, from column names and values."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from multiverse.data.drafting.inferred_spec import InferredSpec, format_recode
from multiverse.data.formats.source import Labels, Source
from multiverse.data.preparation import value_labels
from multiverse.data.preparation.conversion import factorize_column, normalize_code, normalize_name
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.validation.scores import suggest_missing_codes
from multiverse.errors import DataError, format_list

MAX_DISTINCT_CODES = 60
BACKGROUND_NAME = re.compile(
    r"^s_|^id|id$|sex|gender|male|girl|boy|immig|migra|book|form$|grade|lang|strat|oecd|^age$"
)
_MAX_INFERRED_SCORE = 5
_MIN_DOMAIN_ITEMS = 3
_DOMAIN_NAMES = frozendict(
    reading=r"[pcd]?r(?=[\W_]?\d)|read|lit",
    mathematics=r"[pcd]?m[aep]?(?=[\W_]?\d)|mat|num",
    science=r"[pcd]?s[cep]?(?=[\W_]?\d)|sci",
)


def collect_codes(sources: Sequence[Source]) -> dict[str, set[str]]:
    """Return each column's codes by normalized name, with labelled codes scored or dropped as missing.

    Collection stops for a column once it has more than `MAX_DISTINCT_CODES` codes.
    """
    codes_by_column: dict[str, set[str]] = {}
    for source in sources:
        columns = [
            name
            for name in source.columns
            if name.strip() and source.find_column(name) and name not in source.unsupported_columns
        ]
        for chunk in source.iter_chunks(columns, ()):
            for name in columns:
                codes = codes_by_column.setdefault(normalize_name(name), set())
                if len(codes) <= MAX_DISTINCT_CODES:
                    codes.update(_extract_codes(chunk[name], source.labels.get(name, {})))
    if not codes_by_column:
        raise DataError(f"There are no students in {format_list(source.name for source in sources)}.")
    return codes_by_column


def _extract_codes(column: pd.Series, labels: Labels) -> set[str]:
    scores = value_labels.infer_scores(labels)
    missing_kinds = value_labels.find_missing_codes(labels)
    missing = {code for code, kind in missing_kinds.items() if kind != value_labels.UNSPECIFIED_MISSING}
    _, values = factorize_column(column.drop_duplicates().astype(object))
    codes = map(normalize_code, values[: 2 * MAX_DISTINCT_CODES])
    return {str(scores.get(code, code)) for code in codes if code and code not in missing}


def select_non_score_codes(codes: set[str]) -> set[str]:
    """Return `codes` without the consecutive scores from 0."""
    score_count = next(score for score in range(len(codes) + 1) if str(score) not in codes)
    return codes - set(map(str, range(min(score_count, _MAX_INFERRED_SCORE + 1))))


def infer_items(
    inferred: InferredSpec, sources: Sequence[Source], codes_by_column: Mapping[str, set[str]]
) -> list[ItemRow]:
    """Return item rows for the columns with only scores from 0 and conventional missing codes.

    Every other column with few distinct values is listed in `inferred.exclusions`.
    """
    rows: dict[str, ItemRow] = {}
    reasons: dict[str, tuple[str, str]] = {}
    for source in sources:
        for name in map(str.strip, source.columns):
            key = normalize_name(name)
            codes = codes_by_column.get(key)
            if codes is None or len(codes) > MAX_DISTINCT_CODES:
                continue
            reason = _find_exclusion_reason(name, codes)
            if reason:
                reasons.setdefault(key, (name, reason))
            else:
                unit = re.fullmatch(r"(.+?)_?Q\d+\w*", name)
                scores = format_recode(source.labels.get(source.find_column(name) or name, {}))
                rows.setdefault(key, {"item": name, "unit": unit[1] if unit else "", "scores": scores})
    if not rows:
        raise DataError(
            f"No column of {sources[0].name} holds scores from 0. For raw answers, write an item table with "
            "the columns `item` and `key` or `scores`, and give it to init too."
        )
    for name, reason in reasons.values():
        inferred.exclude("column", [name], reason)
    return list(rows.values())


def _find_exclusion_reason(name: str, codes: set[str]) -> str | None:
    non_score_codes = select_non_score_codes(codes)
    unknown_codes = non_score_codes.difference(*suggest_missing_codes(non_score_codes).values())
    if BACKGROUND_NAME.search(normalize_name(name)):
        return "named like a background variable"
    if name[0] in "=+-@":
        return "its name would be a spreadsheet formula in the item table"
    if unknown_codes:
        return "has values that are neither scores from 0 nor usual missing codes"
    return None if len(codes - non_score_codes) > 1 else "has fewer than two scores"


def select_domain(inferred: InferredSpec, rows: Sequence[ItemRow], domain: str | None) -> list[ItemRow]:
    """Return the `rows` whose names suggest `domain`. Without one, keep all and remark on a mixture."""
    rows_by_domain = {
        name: [row for row in rows if re.match(pattern, row["item"], re.IGNORECASE)]
        for name, pattern in _DOMAIN_NAMES.items()
    }
    rows_by_domain = {
        name: group for name, group in rows_by_domain.items() if len(group) >= _MIN_DOMAIN_ITEMS
    }
    if domain is None:
        if len(rows_by_domain) > 1:
            groups = (
                f"{name} ({len(group)}, such as {group[0]['item']})" for name, group in rows_by_domain.items()
            )
            inferred.remarks.append(
                f"The item names suggest SEVERAL DOMAINS, scaled here as one: {format_list(groups)}. "
                "To take one, run init again with --domain."
            )
        return list(rows)
    if domain not in rows_by_domain:
        raise DataError(
            f"--domain is {domain}, but the files are not official ones, and their item names suggest "
            f"{format_list(rows_by_domain) or 'no domain'}. Try --preset, or give an item table."
        )
    other_items = [row["item"] for row in rows if row not in rows_by_domain[domain]]
    inferred.exclude("column", other_items, f"not named like an item of {domain}")
    return rows_by_domain[domain]
