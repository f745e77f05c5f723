"""The test mode of a cycle, as its spec declares it or as the item names of official files imply it."""

import re

from multiverse.data.presets.forms import FORM_SEPARATOR
from multiverse.data.raw_cycle import RawCycle

# By preset, the start of the column names of the items that are taken on a computer.
_COMPUTER_COLUMN_PATTERNS = frozendict(
    pisa2000=r"C[RMS]", pisa2015=r"[CD][RMS]", timss=r"[MS][EQ]", pirls=r"RE|E", icils=r""
)


def detect_modes(raw_cycle: RawCycle) -> frozenset[str]:
    """Return the modes, `paper` or `computer`, in which the cycle was taken; empty if they are unknown."""
    if raw_cycle.spec.mode:
        return frozenset([raw_cycle.spec.mode])
    pattern = _COMPUTER_COLUMN_PATTERNS.get(raw_cycle.spec.preset or "")
    if pattern is None:
        return frozenset()
    # Official files have columns for the forms that a sample did not take.
    has_scores = raw_cycle.responses.max(axis=1) >= 0
    return frozenset(
        "computer" if re.match(pattern, column, re.IGNORECASE) else "paper"
        for row, is_scored in zip(raw_cycle.items, has_scores, strict=True)
        if is_scored
        for column in (row.get("column") or row["item"]).split(FORM_SEPARATOR)
    )
