"""Detection of the item columns in ICILS files.

To 2018, C1A06BC is part B of task 6 in module A of cycle 1; its last letter is the scoring method, M for
multiple choice, and C1A06T is a time. From 2023, the item is C1A06B_S, and `_P` and `_T` mark process data
and times.
"""

import re
from collections.abc import Sequence

from multiverse.data.preparation import value_labels
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.presets.variables import (
    PART_REASON,
    UNKNOWN_NAME_REASON,
    UNSCORABLE_REASON,
    FileVariable,
    ItemDetections,
    build_item_row,
)
from multiverse.spec.schema.data import CycleSpec

_ITEM_NAME = re.compile(r"(?P<task>C\d[A-Z]\d\d)(?P<part>[A-Z]{0,3})(?:_(?P<role>[SPT]))?")
_DERIVED_PARTS = ("ZZ", "ZMZ")
# C1A10BF is the sum of the other two.
_COMBINED_CRITERIA = frozenset({"C1A10BF", "C1A10BL", "C1A10FL"})


def detect_icils_items(variables: Sequence[FileVariable], spec: CycleSpec) -> ItemDetections:
    """Detect the items of computer and information literacy. A task is a unit."""
    names = {variable.name: _ITEM_NAME.fullmatch(variable.name) for variable in variables}
    derived_variables = {
        variable.name[:5]: variable for variable in variables if variable.name[5:] in _DERIVED_PARTS
    }
    for variable in variables:
        name, derived = names[variable.name], derived_variables.get(variable.name[:5])
        if variable.name.startswith("T"):
            yield variable.name, "computational thinking, which is another scale"
        elif variable.name.endswith("T"):
            yield variable.name, "times"
        elif not name:
            yield variable.name, UNKNOWN_NAME_REASON
        elif name["role"] == "S":
            yield variable.name, _build_row(variable, name["task"] + name["part"])
        elif name["role"] == "P":
            yield variable.name, "process data and unscaled responses"
        elif variable.name in _COMBINED_CRITERIA or (derived and _is_raw_count(derived)):
            yield variable.name, "derived counts, whose scoring the file does not give, and their parts"
        elif derived and derived is not variable:
            yield variable.name, PART_REASON
        elif not derived and "M" in name["part"][:2] and not value_labels.infer_scores(variable.labels):
            yield variable.name, "multiple-choice items with no key in the value labels"
        else:
            yield variable.name, _build_row(variable, variable.name[:6])


def _is_raw_count(variable: FileVariable) -> bool:
    """Return whether a derived variable counts correct parts, as in "0 correct responses"."""
    return bool(re.search(r"\b0\b", variable.labels.get("0", "0")))


def _build_row(variable: FileVariable, item: str) -> ItemRow | str:
    """Return the row of an item with a key, credit labels or labelled levels from 0; else the reason."""
    response_labels = value_labels.get_response_labels(variable.labels)
    scores = value_labels.infer_scores(variable.labels)
    level_count = len(response_labels)
    if value_labels.has_starred_key(response_labels):
        return build_item_row(variable, item, item[:5], format="mc", options=level_count)
    if level_count > 1 and set(response_labels) == set(map(str, range(level_count))):
        # The codes are the scores, even where two levels have the label "Partially correct".
        recode = "; ".join(f"{level}={level}" for level in range(level_count))
        return build_item_row(variable, item, item[:5], format="cr", max_score=level_count - 1, scores=recode)
    return build_item_row(variable, item, item[:5], format="cr") if scores else UNSCORABLE_REASON
