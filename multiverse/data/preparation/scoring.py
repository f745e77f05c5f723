"""Conversion of raw values to item scores, with one scoring rule per item."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from string import ascii_lowercase

import numpy as np
import pandas as pd

from multiverse.arrays import IntArray
from multiverse.data.formats.source import Labels
from multiverse.data.preparation import value_labels
from multiverse.data.preparation.conversion import (
    NULL_STRINGS,
    SPECIAL_MISSING_CODES,
    convert_to_text,
    factorize_column,
    normalize_code,
    normalize_name,
    normalize_value,
)
from multiverse.data.preparation.item_table import MAX_ITEM_SCORE, ItemRow, split_entries
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from multiverse.errors import DataError
from multiverse.spec.schema.data import Codes

# An invalid response, such as two boxes ticked, is scored as incorrect.
RESPONSE_BY_MISSING_KIND = {
    "omitted": OMITTED,
    "not_reached": NOT_REACHED,
    "not_administered": NOT_ADMINISTERED,
    "invalid": 0,
}
# How R and pandas write a logical column. Applied only to items without a key, recode or credit labels.
LOGICAL_SCORES = {"false": "0", "true": "1"}
_UNMAPPED = -128
_DEFAULT_OPTION_COUNT = 5


@dataclass(frozen=True)
class ScoringRule:
    """The mapping from an item's raw codes to responses.

    `responses_by_code` takes precedence. Other integers up to `max_literal_score` are their own score, and
    all remaining codes map to `fallback`. `max_score` is 0 unless the rule lists the scores explicitly.
    """

    responses_by_code: Mapping[str, int] = field(default_factory=dict)
    max_literal_score: int = MAX_ITEM_SCORE
    max_score: int = 0
    is_from_labels: bool = False
    fallback: int = _UNMAPPED

    @property
    def declared_null_strings(self) -> frozenset[str]:
        """The spellings of the empty value, such as `NA` or `.`, that have a rule."""
        return NULL_STRINGS.intersection(self.responses_by_code)

    def score_code(self, code: str) -> int:
        """Return the response for a `normalize_value` code. A declared empty value covers all spellings."""
        if code in self.responses_by_code:
            return self.responses_by_code[code]
        if code in SPECIAL_MISSING_CODES:
            # `.a` takes the response of `a` if that is a missing code, but never if it is an answer.
            letter_response = self.responses_by_code.get(code[1], 0)
            return letter_response if letter_response < 0 else self.fallback
        if code in NULL_STRINGS:
            declared_responses = {self.responses_by_code[text] for text in self.declared_null_strings}
            return declared_responses.pop() if len(declared_responses) == 1 else NOT_ADMINISTERED
        code = LOGICAL_SCORES.get(code, code)
        is_score = (
            len(code) <= 2 and code.isascii() and code.isdigit() and int(code) <= self.max_literal_score
        )
        return int(code) if is_score else self.fallback


def map_missing_codes(codes: Codes) -> dict[str, int]:
    """Return the response for each normalized code in `codes`."""
    responses_by_code: dict[str, int] = {}
    for kind, response in RESPONSE_BY_MISSING_KIND.items():
        for code in getattr(codes, kind):
            if responses_by_code.setdefault(normalize_value(code), response) != response:
                raise DataError(f"`codes` gives '{code}' two meanings. Keep it in one list only.")
    return responses_by_code


def build_scoring_rule(
    row: ItemRow,
    labels: Labels,
    declared_codes: Mapping[str, int],
    preset_codes: Mapping[str, int],
    observed_texts: Collection[str] = (),
) -> ScoringRule:
    """Build the scoring rule of the item in `row`.

    In increasing precedence: `preset_codes`, labels of missing codes, the spec's `declared_codes`, credit
    labels, and the item table `row`. A list in `row` is not split at a comma within a labelled code or one of
    `observed_texts`.
    """
    max_score = int(row.get("max_score") or 0)
    valid_scores = set(map(str, range(max_score + 1)))
    response_labels = value_labels.get_response_labels(labels)
    responses_by_code = {
        code: response
        for code, response in preset_codes.items()
        if code not in response_labels and code not in valid_scores
    }
    for code, kind in value_labels.find_missing_codes(labels).items():
        responses_by_code[code] = RESPONSE_BY_MISSING_KIND.get(kind, responses_by_code.get(code, _UNMAPPED))
    known_codes = {*map(normalize_name, labels), *map(normalize_name, observed_texts)}
    item_codes = {
        kind: split_entries(row[kind], known_codes) for kind in RESPONSE_BY_MISSING_KIND if row.get(kind)
    }
    overridden_responses = [RESPONSE_BY_MISSING_KIND[kind] for kind in item_codes]
    declared_codes = {
        code: response for code, response in declared_codes.items() if response not in overridden_responses
    }
    item_missing = {
        normalize_value(code): RESPONSE_BY_MISSING_KIND[kind]
        for kind, codes in item_codes.items()
        for code in codes
    }
    responses_by_code |= declared_codes

    if row.get("scores"):
        table_scores = _parse_recode(row, known_codes)
    elif row.get("key"):
        table_scores = _score_by_key(row, value_labels.get_option_labels(labels), responses_by_code)
    else:
        table_scores = {}
    scores = table_scores or value_labels.infer_scores(labels, max_score)
    conflicts = [code for code in declared_codes | item_missing if code in valid_scores]
    if not scores and max_score and conflicts:
        raise DataError(
            f"'{conflicts[0]}' is a missing code, but also a score of {row['item']}, whose `max_score` is "
            f"{max_score}. Give the item its own codes in the columns `omitted`, `not_reached` and "
            "`not_administered`."
        )
    rule_max_score = max(scores.values(), default=0)
    if scores and max_score not in (0, rule_max_score):
        origin = "its rule in the item table gives" if table_scores else "the file's value labels give"
        raise DataError(
            f"The `max_score` of {row['item']} is {max_score}, but {origin} scores up to "
            f"{rule_max_score}. Correct `max_score`, or give the recode in a column `scores`."
        )
    is_from_labels = (
        bool(scores) and not table_scores and any(code != str(score) for code, score in scores.items())
    )
    max_literal_score = -1 if scores else max_score or MAX_ITEM_SCORE
    return ScoringRule(
        responses_by_code | scores | item_missing, max_literal_score, rule_max_score, is_from_labels
    )


def _parse_recode(row: ItemRow, known_codes: Collection[str]) -> dict[str, int]:
    """Parse the item's `scores` entry, such as `20-29=2; 10,11=1; 70-79=0; 99=omitted`."""
    responses = {str(score): score for score in range(MAX_ITEM_SCORE + 1)} | RESPONSE_BY_MISSING_KIND
    responses_by_code: dict[str, int] = {}
    for clause in filter(str.strip, row["scores"].split(";")):
        codes, _, result = clause.rpartition("=")
        response = responses.get(normalize_code(result))
        if response is None or not split_entries(codes) or "=" in codes:
            raise DataError(
                f"The `scores` of {row['item']} cannot be read at '{clause.strip()[:40]}'. Write them like "
                "`20-29=2; 10,11=1; 70-79=0; 99=omitted`."
            )
        for entry in split_entries(codes, known_codes):
            code_range = re.fullmatch(r"([0-9]{1,4}) *- *([0-9]{1,4})", entry)
            for code in (
                map(str, range(int(code_range[1]), int(code_range[2]) + 1))
                if code_range
                else [normalize_value(entry)]
            ):
                if responses_by_code.setdefault(code, response) != response:
                    raise DataError(f"The `scores` of {row['item']} give the code {code} two meanings.")
    if max(responses_by_code.values(), default=0) < 1:
        raise DataError(f"The `scores` of {row['item']} give no code any credit.")
    return responses_by_code


def _score_by_key(row: ItemRow, option_labels: Labels, missing: Mapping[str, int]) -> dict[str, int]:
    """Return the score of each option code. Options and `key` are numbered from 1 or lettered from A."""
    option_numbers = {str(number): number for number in range(1, 27)}
    option_numbers |= {letter: number for number, letter in enumerate(ascii_lowercase, start=1)}
    keys = [option_numbers.get(normalize_code(key), 0) for key in split_entries(row["key"])] or [0]
    declared_count = int(row.get("options") or 0) or len(option_labels)
    option_count = declared_count or max(_DEFAULT_OPTION_COUNT, *keys)
    if not all(1 <= key <= option_count for key in keys):
        raise DataError(
            f"The `key` of {row['item']} is '{row['key'][:40]}', which is not one of its options (1 to "
            f"{option_count}, or letters from A). Correct it, or give the recode in a column `scores`."
        )
    return {
        code: int(number in keys)
        for code, number in option_numbers.items()
        if number <= option_count and (declared_count or number in keys or code not in missing)
    }


def has_logical_scores(column: pd.Series, rule: ScoringRule) -> bool:
    """Return whether `column` holds the text TRUE or FALSE, which `rule` scores by `LOGICAL_SCORES`."""
    if rule.max_literal_score < 0 or pd.api.types.is_numeric_dtype(column):
        return False
    codes = set(map(normalize_code, factorize_column(column)[1]))
    return any(code in codes and code not in rule.responses_by_code for code in LOGICAL_SCORES)


def score_column(column: pd.Series, rule: ScoringRule) -> tuple[IntArray, dict[str, int]]:
    """Return one item's int8 responses, and the frequency of each value that `rule` does not cover."""
    value_indices, values = factorize_column(column)
    codes = [*(normalize_value(convert_to_text(value)) for value in values), ""]
    lookup = list(map(rule.score_code, codes))
    has_null_rule = any(
        rule.responses_by_code[code] != NOT_ADMINISTERED for code in rule.declared_null_strings
    )
    if has_null_rule and any(
        codes[index] in rule.declared_null_strings for index in pd.unique(value_indices)
    ):
        # The column has a declared spelling of the empty value, so another spelling has a different meaning.
        lookup = [
            _UNMAPPED if code in NULL_STRINGS and code not in rule.responses_by_code else response
            for code, response in zip(codes, lookup, strict=True)
        ]
    if lookup == [*range(len(values)), NOT_ADMINISTERED]:
        return value_indices.astype(np.int8, copy=False), {}
    responses = np.array(lookup, dtype=np.int8)[value_indices]
    unmapped_counts: dict[str, int] = {}
    if _UNMAPPED in lookup:
        is_unmapped = responses == _UNMAPPED
        for value_index, count in zip(
            *np.unique(value_indices[is_unmapped], return_counts=True), strict=True
        ):
            text = convert_to_text(values[value_index]) if value_index >= 0 else ""
            unmapped_counts[text] = unmapped_counts.get(text, 0) + int(count)
        responses[is_unmapped] = NOT_ADMINISTERED
    return responses, unmapped_counts
