"""Detection of the item columns in the files of TIMSS and PIRLS, and their names across cycles and modes."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from multiverse.data.preparation import value_labels
from multiverse.data.presets.variables import (
    PART_REASON,
    UNKNOWN_NAME_REASON,
    UNSCORABLE_REASON,
    FileVariable,
    ItemDetections,
    build_item_row,
)
from multiverse.spec.schema.data import CycleSpec

_PROCESS_VARIABLE = re.compile(r"\w+_[A-Z]{1,2}|[MS][A-Z]\d\d[A-Z]{3}|[RE]\w(CR|MC)[A-Z]{3}")
# TIMSS 2023 also has indicators of the cognitive domains, which summarize the same responses again.
_CONTENT_INDICATOR = re.compile(r"[MS][A-Z]\d\d(NUM|ALG|GEO|DAT|LIF|BIO|CHE|PHY|EAR)")
# Passages of PIRLS Literacy 2016 that PIRLS 2021 renamed. 41H is not R41H of 2016, a different passage.
_LITERACY_PASSAGES = frozendict({"41B": "L21B", "41E": "L21E", "41H": "L21H", "41M": "L21M"})


@dataclass(frozen=True)
class ItemName:
    """An item's name and unit in the form that is equal in all cycles."""

    item: str
    unit: str


def parse_timss_name(column: str, link_modes: bool) -> ItemName | None:
    """Parse a TIMSS item column; return None if it is none. Items with a common stem or task form a unit.

    The paper item M052024 (to 2015) is MP52024 (from 2019). With `link_modes`, so is the digital ME52024.
    """
    match = re.fullmatch(r"([MS])(\w?\d\d[A-Z](?=\d\d)|\w\d{5})((?<=[A-Z])\d\d|)([A-Z]{0,2})", column)
    if not match:
        return None
    subject, stem, number, part = match.groups()
    if not number and (stem[0] == "0" or (link_modes and stem[0] == "E")):
        stem = f"P{stem[1:]}"
    return ItemName(subject + stem + number + part, subject + stem)


def parse_pirls_name(column: str, link_modes: bool) -> ItemName | None:
    """Parse a PIRLS or ePIRLS item column; return None if it is none. A passage is a unit.

    R021Y01M (to 2011), R21Y01M (2016) and RP21Y01 (2021) are the paper item R21Y01. With `link_modes`, so is
    the digital RE21Y01. To 2016, the letter after the item number is the format, M or C.
    """
    match = re.fullmatch(r"(R[PE0]?|L0?|E0?)(\d\d[A-Z])(\d\d)([A-Z]{0,2})", column)
    if not match:
        return None
    prefix, passage, number, suffix = match.groups()
    if prefix == "E0":
        unit, part = prefix + passage, suffix.removeprefix("M")
    elif prefix == "RE" and not link_modes:
        unit, part = prefix + passage, suffix
    elif prefix in ("RP", "RE"):
        unit, part = _LITERACY_PASSAGES.get(passage, f"R{passage}"), suffix
    else:
        unit, part = prefix[0] + passage, re.sub("^[MC]", "", suffix)
    return ItemName(unit + number + part.removesuffix("Z"), unit)


def find_content_indicators(columns: Iterable[str], item_columns: Iterable[str]) -> list[str]:
    """Return the `columns` that are TIMSS's nonresponse indicators for the subjects of `item_columns`."""
    item_names = {name.upper() for name in item_columns}
    subjects = {name[0] for name in item_names}
    names = {name.strip().upper() for name in columns} - item_names
    return sorted(name for name in names if _CONTENT_INDICATOR.fullmatch(name) and name[0] in subjects)


def detect_timss_items(variables: Sequence[FileVariable], spec: CycleSpec) -> ItemDetections:
    """Detect TIMSS items. ME72055 is derived from ME72055A to F, and SE52015Z from SE52015A to F."""
    return _detect_items(variables, parse_timss_name, spec.link_modes)


def detect_pirls_items(variables: Sequence[FileVariable], spec: CycleSpec) -> ItemDetections:
    """Detect PIRLS items. R31M17CZ is derived from R31M17CA to CC, and RP31M17 from RP31M17A to C."""
    return _detect_items(variables, parse_pirls_name, spec.link_modes)


def _detect_items(
    variables: Sequence[FileVariable], parse_name: Callable[[str, bool], ItemName | None], link_modes: bool
) -> ItemDetections:
    # Parts are matched within their mode, since an item may have parts in one mode only.
    unlinked_names = {variable.name: parse_name(variable.name, False) for variable in variables}
    stems = {column: name.item.removesuffix("Z") for column, name in unlinked_names.items() if name}
    distinct_stems = set(stems.values())

    def is_part(stem: str) -> bool:
        return any(stem[-length:].isalpha() and stem[:-length] in distinct_stems for length in (1, 2))

    for variable in variables:
        name = parse_name(variable.name, link_modes)
        scores = value_labels.infer_scores(variable.labels)
        if name is None:
            is_process_variable = _PROCESS_VARIABLE.fullmatch(variable.name)
            yield (
                variable.name,
                "indicators, times and counts of visits" if is_process_variable else UNKNOWN_NAME_REASON,
            )
        elif "(EXCLUDED)" in variable.description.upper():
            yield variable.name, "marked as excluded from scaling"
        elif is_part(stems[variable.name]) and not variable.is_scaled:
            yield variable.name, PART_REASON
        elif variable.is_scaled is False:
            yield variable.name, "not scaled, according to the item workbook"
        elif not scores:
            yield variable.name, UNSCORABLE_REASON
        elif value_labels.has_starred_key(variable.labels):
            yield (
                variable.name,
                build_item_row(variable, name.item, name.unit, format="mc", options=len(scores)),
            )
        else:
            yield variable.name, build_item_row(variable, name.item, name.unit, format="cr")
