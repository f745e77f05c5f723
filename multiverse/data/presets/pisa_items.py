"""Detection of the item columns in PISA's files, from variable names and value labels."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from multiverse.data.formats.source import Labels
from multiverse.data.preparation import value_labels
from multiverse.data.preparation.conversion import normalize_code, normalize_name
from multiverse.data.presets.variables import (
    PART_REASON,
    UNKNOWN_NAME_REASON,
    UNSCORABLE_REASON,
    FileVariable,
    ItemDetections,
    build_item_row,
)
from multiverse.errors import DataError
from multiverse.spec.schema.data import CycleSpec

# The values of ADMINMODE on paper: the code, and the label that a converted file may hold.
PAPER_MODE_CODES = frozenset({"1", "paper"})
_PISA2015_NAME = re.compile(r"(?P<prefix>[CDP]?)(?P<question>(?P<unit>[RMS]\w{3,4})Q\d\d)(?P<suffix>\w*)")
_FLUENCY_UNIT = "R590"
# R219Q01 is derived from its parts A to D; part E is a separate item.
_SCALED_PARTS = frozenset({"R219Q01E"})
# The computer forms of these items lack the part letter that they have in every paper cycle.
_PAPER_NAMES = frozendict(R102Q04="R102Q04A", R111Q06="R111Q06B", R220Q02="R220Q02B")


def is_scored_pisa(labels: Labels) -> bool:
    """Return whether `labels` are those of an item in a scored file of PISA 2006 to 2012."""
    return labels.get("0", "").casefold().startswith("score")


def _resolve_collisions(short_names: Mapping[str, str]) -> dict[str, str]:
    """Return `short_names` (item name by column), with the column name where several share an item name."""
    counts = Counter(short_names.values())
    return {column: name if counts[name] == 1 else column for column, name in short_names.items()}


def detect_pisa2000_items(variables: Sequence[FileVariable], spec: CycleSpec) -> ItemDetections:
    """Detect items of PISA 2000 to 2012.

    M033Q01 is an item, M034R01 and M034Q01R are raw responses, and S408QNA is an attitude question.
    """
    items = []
    for variable in variables:
        match = re.fullmatch(r"P?[RMS]\d\d[0-9A-Z]([QR])(\w+)", variable.name)
        if not match:
            yield variable.name, UNKNOWN_NAME_REASON
        elif match[1] == "R" or variable.name.endswith("R"):
            yield variable.name, "raw duplicates"
        elif not match[2][0].isdigit():
            yield variable.name, "attitude items"
        elif is_scored_pisa(variable.labels) or value_labels.infer_scores(variable.labels):
            items.append(variable)
        else:
            yield variable.name, UNSCORABLE_REASON
    names = _resolve_collisions({item.name: re.sub(r"^P|[TD]$", "", item.name) for item in items})
    for variable in items:
        scores = value_labels.infer_scores(variable.labels)
        # The options of a simple multiple-choice item are numbered from 1; coders and sums start at 0.
        is_multiple_choice = (
            "0" not in scores and sum(scores.values()) == 1 and all(len(code) == 1 for code in scores)
        )
        attributes: dict[str, Any] = (
            {"format": "mc", "options": len(scores)} if is_multiple_choice else {"format": "cr"}
        )
        unit = variable.name.removeprefix("P")[:4]
        yield (
            variable.name,
            build_item_row(variable, names[variable.name], unit, **(attributes if scores else {})),
        )


def _is_paper_mode(spec: CycleSpec) -> bool:
    return any(
        set(map(normalize_code, values)) <= PAPER_MODE_CODES
        for column, values in spec.where.items()
        if normalize_name(column) == "adminmode"
    )


def _parse_item_part(variable: FileVariable, name: re.Match[str], scored_questions: set[str]) -> str | None:
    """Return the part letter (or "") of a scored or coded variable, and None for any other variable.

    Raw and coded paper variables are named alike. Their labels distinguish them; without labels, a variable
    is raw if its question is in `scored_questions`, those with a scored paper variable.
    """
    prefix, suffix = name["prefix"], name["suffix"]
    if prefix == "D":
        return suffix[:-1] if re.fullmatch("[A-QS-Z]?C", suffix) else None
    if re.fullmatch("[A-UW-Z]?S", suffix):
        return suffix[:-1]
    if prefix == "C" or not re.fullmatch("[A-I]?", suffix):
        return None
    if value_labels.infer_scores(variable.labels):
        return suffix
    is_described_as_coded = "coded" in variable.description.casefold()
    is_raw = bool(value_labels.get_response_labels(variable.labels)) or name["question"] in scored_questions
    return None if is_raw and not is_described_as_coded else suffix


def detect_pisa2015_items(variables: Sequence[FileVariable], spec: CycleSpec) -> ItemDetections:
    """Detect items of PISA from 2015.

    On computer, C..S is machine-scored and D..C is human-coded. On paper, P..S is scored, and a name with
    the prefix P or none is coded or raw.
    """
    parsed_names = {variable.name: _PISA2015_NAME.fullmatch(variable.name) for variable in variables}
    scored_questions = {
        name["question"]
        for name in parsed_names.values()
        if name and name["prefix"] == "P" and name["suffix"].endswith("S")
    }
    is_paper_mode = _is_paper_mode(spec)
    short_names = {}
    for variable in variables:
        name = parsed_names[variable.name]
        part = _parse_item_part(variable, name, scored_questions) if name else None
        if not name:
            yield variable.name, UNKNOWN_NAME_REASON
        elif part is None:
            yield variable.name, "raw answers, times and counts of actions"
        elif (name["prefix"] in ("P", "")) != is_paper_mode:
            yield variable.name, "items of the other mode (`where: {ADMINMODE: 1}` is paper, 2 is computer)"
        elif name["unit"] == _FLUENCY_UNIT:
            yield variable.name, "reading fluency sentences"
        elif not name["suffix"].endswith("S") and not value_labels.infer_scores(variable.labels):
            raise DataError(
                f"The codes of {variable.name} can only be scored by their value labels, which this file "
                "lacks. Use the SPSS file, name the SAS format catalog in `control`, or give an item table "
                "with `scores`."
            )
        else:
            short_names[variable.name] = name["question"] + part

    item_names = _resolve_collisions(
        {column: _PAPER_NAMES.get(name, name) for column, name in short_names.items()}
    )
    for variable in variables:
        short_name = short_names.get(variable.name)
        if short_name is None:
            continue
        is_part = short_name[-1].isalpha() and short_name[:-1] in short_names.values()
        if is_part and short_name not in _SCALED_PARTS:
            yield variable.name, PART_REASON
        else:
            unit = short_name.rpartition("Q")[0]
            yield variable.name, build_item_row(variable, item_names[variable.name], unit)
