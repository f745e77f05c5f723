"""Normalization of the value labels and user-missing declarations that statistical files carry."""

from collections.abc import Iterable
from typing import Any

from multiverse.data.formats.source import USER_MISSING, Labels
from multiverse.data.preparation.conversion import normalize_code
from multiverse.data.preparation.value_labels import classify_label

_MAX_MISSING_RANGE_WIDTH = 100


def build_labels(
    labelled_codes: Iterable[tuple[Any, str | None]], missing_ranges: Iterable[tuple[Any, Any]] = ()
) -> Labels:
    """Return the labels by normalized code, with the codes in `missing_ranges` marked `USER_MISSING`.

    `missing_ranges` holds inclusive (low, high) bounds; a single code is its own bounds. A label of the
    system-missing value (NaN) is dropped: SAS catalogs call it "Missing", but it marks every item that the
    student was not given. A user-missing code keeps a label with a known meaning, such as "Not reached".
    """
    labelled_codes = [
        (code, text) for code, text in labelled_codes if text and code is not None and code == code
    ]
    labels = {normalize_code(code): str(text) for code, text in labelled_codes}
    missing_values = []
    for low, high in missing_ranges:
        missing_values += [low, high]
        if not isinstance(low, str) and low != high:
            missing_values += [
                code for code, _ in labelled_codes if not isinstance(code, str) and low <= code <= high
            ]
            if high - low <= _MAX_MISSING_RANGE_WIDTH:
                missing_values += range(int(low) + 1, int(high))
    for code in dict.fromkeys(filter(None, map(normalize_code, missing_values))):
        if code not in labels:
            labels[code] = USER_MISSING
        elif classify_label(labels[code]) is None:
            labels[code] += f" ({USER_MISSING})"
    return labels
