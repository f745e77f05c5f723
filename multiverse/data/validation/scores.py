"""Validation of item scores, with fixes inferred from the invalid values."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from multiverse.arrays import IntArray
from multiverse.data.preparation.conversion import make_natural_sort_key, normalize_code, normalize_name
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.errors import DataError, format_list

# The meaning of these codes in most OECD and IEA files. They are suggested, never applied implicitly.
_CONVENTIONAL_CODES = {
    "omitted": ("9", "99", "999", "-9", "-99"),
    "not_reached": ("6", "96", "996", "r"),
    "not_administered": ("7", "8", "97", "98", "997", "998", "n"),
}
_MAX_REPORTED_VALUES = 12


def count_scores(responses: IntArray) -> list[dict[int, int]]:
    """Return the frequency of each observed score, for each row of `responses[item, student]`."""
    counts = [
        {score: np.count_nonzero(row == score) for score in range(row.max(initial=-1) + 1)}
        for row in responses
    ]
    return [{score: int(count) for score, count in item.items() if count} for item in counts]


def resolve_max_scores(
    rows: Mapping[str, ItemRow],
    raw_cycles: Sequence[RawCycle],
    score_counts: Sequence[Sequence[Mapping[int, int]]],
) -> dict[str, int]:
    """Return each item's maximum score by normalized name: as declared, or else as observed in any cycle."""
    observed: dict[str, Counter[int]] = {key: Counter() for key in rows}
    invalid_values: dict[str, Counter[str]] = {key: Counter() for key in rows}
    for raw_cycle, cycle_counts in zip(raw_cycles, score_counts, strict=True):
        for row, item_counts in zip(raw_cycle.items, cycle_counts, strict=True):
            observed[normalize_name(row["item"])].update(item_counts)
        for item, unmapped_counts in raw_cycle.unmapped_values.items():
            invalid_values[normalize_name(item)].update(unmapped_counts)

    has_no_zero_scores = not any(0 in scores for scores in observed.values())
    max_score_by_item, one_based_items = {}, []
    for key, scores in observed.items():
        declared_max = int(rows[key].get("max_score") or 0)
        min_score = 0 if 0 in scores else 1
        max_consecutive_score = next(score for score in range(min_score, 128) if score not in scores) - 1
        max_score_by_item[key] = declared_max or max(max_consecutive_score, 1)
        exceeds_declared_max = declared_max + 1 in scores or str(declared_max + 1) in invalid_values[key]
        if min_score and 1 in scores and declared_max and exceeds_declared_max:
            one_based_items.append(key)
            invalid_values[key].pop(str(declared_max + 1), None)
            scores.pop(declared_max + 1, None)
        elif min_score and max_consecutive_score >= 2 and (has_no_zero_scores or not declared_max):
            one_based_items.append(key)
        if len(scores) > 1 or declared_max or max(scores, default=0) > 5:
            invalid_values[key].update(
                {str(score): count for score, count in scores.items() if score > max_score_by_item[key]}
            )

    values_by_item = {rows[key]["item"]: values for key, values in invalid_values.items() if values}
    problems = _describe_invalid_values(values_by_item, _count_blanks(raw_cycles)) if values_by_item else []
    if one_based_items:
        problems.append(
            f"Scores start at 1, not 0, in {format_list(rows[key]['item'] for key in one_based_items)}. "
            "Subtract 1 from them, or give the recode `1=0; 2=1` (and so on) in a column `scores` of "
            "the item table."
        )
    if problems:
        raise DataError(*problems)
    return max_score_by_item


def _count_blanks(raw_cycles: Sequence[RawCycle]) -> int:
    """Return the number of not-administered responses, excluding the unmapped values that are stored so."""
    return sum(
        int(np.count_nonzero(raw_cycle.responses == NOT_ADMINISTERED))
        - sum(sum(counts.values()) for counts in raw_cycle.unmapped_values.values())
        for raw_cycle in raw_cycles
    )


def _describe_invalid_values(invalid_values: Mapping[str, Mapping[str, int]], blank_count: int) -> list[str]:
    """Return the problems of `invalid_values[item][value]`; `blank_count` responses are not administered."""
    counts_by_value: dict[str, dict[str, int]] = {}
    for item, values in invalid_values.items():
        for value, count in values.items():
            counts_by_value.setdefault(value, {})[item] = count
    values_by_frequency = sorted(counts_by_value, key=lambda value: -sum(counts_by_value[value].values()))
    problems = [
        f"The value '{value[:40]}' is neither a score nor a declared code. It occurs "
        f"{sum(counts_by_value[value].values()):,} time(s), in "
        f"{format_list(f'{item} ({count:,})' for item, count in counts_by_value[value].items())}."
        for value in sorted(values_by_frequency[:_MAX_REPORTED_VALUES], key=make_natural_sort_key)
    ]
    unreported_values = values_by_frequency[_MAX_REPORTED_VALUES:]
    if unreported_values:
        items = dict.fromkeys(item for value in unreported_values for item in counts_by_value[value])
        problems.append(f"So are {len(unreported_values):,} rarer values, in {format_list(items)}.")
    code_counts = Counter({"": blank_count})
    for value, item_counts in counts_by_value.items():
        code_counts[normalize_code(value)] += sum(item_counts.values())
    return problems + _suggest_fixes(code_counts)


def suggest_missing_codes(
    values: Collection[str], counts: Mapping[str, int] | None = None
) -> dict[str, list[str]]:
    """Return the `codes` entry of a spec that `values` suggest.

    `counts` holds the frequency of each value, and under "" that of the responses that are known to be not
    administered. The codes 7 and 8 differ by study:

    - ICILS: 7 not reached, 8 not administered, 9 omitted.
    - PISA's scored files to 2012: 7 not administered, 8 not reached, and no code for omitted.
    - PISA's other files: 7 not administered, 8 invalid, and r or 6 not reached.
    """
    suggestions = {
        kind: [code for code in conventional if code in values]
        for kind, conventional in _CONVENTIONAL_CODES.items()
    }
    if "8" in values:
        has_omitted_code, has_not_reached_code = "9" in values, bool(suggestions["not_reached"])
        # In a booklet design, the code for not administered is much more frequent than the others.
        if counts is None:
            is_eight_rare = "7" in values and (has_not_reached_code or not has_omitted_code)
        else:
            blank_count = 0 if has_omitted_code or has_not_reached_code else counts.get("", 0)
            is_eight_rare = counts["8"] < counts.get("7", 0) + blank_count
        if is_eight_rare:
            suggestions["not_administered"].remove("8")
            suggestions.setdefault("invalid" if has_not_reached_code else "not_reached", []).append("8")
        elif "7" in values and not has_not_reached_code:
            suggestions["not_reached"] = [suggestions["not_administered"].pop(0)]
    return {kind: codes for kind, codes in suggestions.items() if codes}


def _suggest_fixes(counts: Mapping[str, int]) -> list[str]:
    fixes = []
    values = [value for value in counts if value]
    suggestions = suggest_missing_codes(values, counts)
    entries = [f"{kind}: [{', '.join(codes)}]" for kind, codes in suggestions.items()]
    if entries:
        fixes.append(
            "If these mark missing responses, declare them under `data`. Check this guess against the "
            f"codebook, since studies differ: `codes: {{{', '.join(entries)}}}`."
        )
    remaining_values = set(values).difference(*suggestions.values())
    half_points = {value for value in remaining_values if value.endswith((".5", ".50"))}
    if half_points:
        fixes.append(
            "Scores are whole numbers from 0. For half points, double the scores, or give the recode "
            "`0=0; 0.5=1; 1=2` (and so on) in a column `scores` of the item table."
        )
    if remaining_values - half_points:
        fixes.append(
            "An item's scores run from 0 without gaps, or up to its `max_score` in the item table. Declare "
            "missing responses under `codes`, and score raw answers with a column `key` or `scores` of the "
            "item table."
        )
    return fixes
