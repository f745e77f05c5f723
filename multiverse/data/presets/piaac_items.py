"""Detection of the item columns in the public-use files of PIAAC's first cycle."""

import re
from collections.abc import Sequence

from multiverse.data.formats.source import Labels
from multiverse.data.preparation import value_labels
from multiverse.data.presets.variables import (
    UNKNOWN_NAME_REASON,
    UNSCORABLE_REASON,
    FileVariable,
    ItemDetections,
    build_item_row,
)
from multiverse.spec.schema.data import CycleSpec

_DOMAIN_LETTERS = frozendict({"3": "L", "6": "N"})
# The codes of literacy and numeracy items, for the CSV files, which have no labels.
_UNLABELLED_RECODE = "7=0; 1,2=1; 0=omitted"
_RESULT_BY_LABEL = frozendict(
    {
        "correct response 1": "1",
        "correct response 2": "1",
        "any other response": "0",
        "question refused / not done": "omitted",
    }
)


def detect_piaac_items(variables: Sequence[FileVariable], spec: CycleSpec) -> ItemDetections:
    """Detect PIAAC items.

    C305215S (computer) and M305215S (paper) are forms of the item L305215, in unit L305. They always share a
    name: a respondent takes one mode, so nothing else connects the two. U01A000S is a problem-solving item.
    """
    for variable in variables:
        match = re.fullmatch(r"([A-Z])(\w{6})([A-Z]{1,2})", variable.name)
        if not match:
            yield variable.name, UNKNOWN_NAME_REASON
            continue
        prefix, stem, measure = match.groups()
        if measure != "S":
            yield variable.name, "raw answers, times and counts of actions"
        elif prefix == "U":
            recode = _build_problem_solving_recode(variable.labels)
            if recode is None:
                yield variable.name, UNSCORABLE_REASON
            else:
                yield variable.name, build_item_row(variable, f"U{stem[:3]}", f"U{stem[:2]}", scores=recode)
        elif stem[0] not in _DOMAIN_LETTERS:
            yield variable.name, "reading components, which are another scale"
        else:
            item = _DOMAIN_LETTERS[stem[0]] + stem
            recode = _build_dichotomous_recode(variable.labels)
            if recode is None:
                yield variable.name, UNSCORABLE_REASON
            else:
                yield variable.name, build_item_row(variable, item, item[:4], max_score=1, scores=recode)


def _build_dichotomous_recode(labels: Labels) -> str | None:
    """Return the `scores` entry of a literacy or numeracy item; "" if it needs none, None if unknown."""
    if not labels:
        return _UNLABELLED_RECODE
    if value_labels.infer_scores(labels):
        return ""
    results = {
        code: _RESULT_BY_LABEL.get(label.strip().casefold())
        for code, label in value_labels.get_response_labels(labels).items()
    }
    if None in results.values() or "1" not in results.values():
        return None
    return "; ".join(f"{code}={result}" for code, result in results.items())


def _build_problem_solving_recode(labels: Labels) -> str | None:
    """Return the `scores` entry for the labels Incorrect, Partial 1, Partial 2 and Correct, or None."""
    levels = ("incorrect", "partial", "partial 1", "partial 2", "correct")
    code_by_level = {
        label.strip().casefold(): code for code, label in value_labels.get_response_labels(labels).items()
    }
    if not code_by_level.keys() <= set(levels):
        return None
    codes = [code_by_level[level] for level in levels if level in code_by_level]
    return "; ".join(f"{code}={score}" for score, code in enumerate(codes))
