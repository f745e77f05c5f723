"""Conversion of columns of any dtype to text, codes or ids, identically for every file format.

Only a column's distinct values are converted to text, which avoids a Python loop over students.
"""

import re
from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from multiverse.arrays import IntArray
from multiverse.errors import DataError

# How R, SAS, Stata and spreadsheets write a missing value. Never applied to countries: NA is Namibia.
NULL_STRINGS = frozenset({"", ".", "na", "n/a", "#n/a", "nan", "<na>", "null"})

# The special missing values of SAS and Stata, and the tagged NAs of R. `.a` and the answer `a` are distinct.
SPECIAL_MISSING_CODES = frozenset(f".{tag}" for tag in f"{ascii_lowercase}_")

_INTEGER_WITH_DECIMALS = re.compile(r"([+-]?\d+)[.,]0{1,2}|([+-]?\d+)[.,]0{4,}|(0|\d{4,})[.,]000")
# R writes the id 100000 in this notation, and NumPy every number.
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?[eE]\+(0\d|1[0-4])")
_ZERO_PADDED = re.compile(r"\+?0*([1-9]\d*|0)")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def convert_to_text(value: Any) -> str:
    """Return `value` as trimmed text, with `1` for 1.0. `1.000` is kept, since it may mean one thousand."""
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    if _SCIENTIFIC.fullmatch(text):
        return convert_to_text(float(text)) if float(text).is_integer() else text
    integer_match = _INTEGER_WITH_DECIMALS.fullmatch(text)
    return integer_match[integer_match.lastindex or 0] if integer_match else text


def normalize_code(value: Any) -> str:
    """Return the comparison form of a response or id: case-folded, no leading zeros, empty if missing."""
    text = convert_to_text(value).casefold()
    if text in NULL_STRINGS:
        return ""
    match = _ZERO_PADDED.fullmatch(text)
    return match[1] if match else _DECIMAL_COMMA.sub(".", text)


def normalize_name(name: object) -> str:
    """Return the comparison form of a name: case-folded, single-spaced and NFC (macOS decomposes accents)."""
    return normalize("NFC", " ".join(str(name).split()).casefold())


def normalize_value(value: str) -> str:
    """Return the comparison form of a label that may be a code, or a null string such as the country NA."""
    return normalize_code(value) or normalize_name(value)


def make_natural_sort_key(text: str) -> tuple[Any, ...]:
    """Return a sort key under which `w2` precedes `w10`."""
    parts = re.split(r"([0-9]+)", text)
    return tuple((len(part), part) if index % 2 else part for index, part in enumerate(parts))


def factorize_column(column: pd.Series) -> tuple[IntArray, list[Any]]:
    """Return each row's index (-1 if missing) into a list of values, and that list, which may have extras."""
    array = column.array
    if isinstance(array, pd.Categorical):
        return array.codes, array.categories.tolist()
    if array.dtype == "Int8" and len(array):
        # Small scores are their own indices. The public `to_numpy(na_value=-1)` takes 20 times as long.
        missing_bits = -array.isna().view(np.int8)
        scores = array._data & ~missing_bits
        if scores.min() >= 0:
            return scores | missing_bits, list(range(int(scores.max()) + 1))
    try:
        value_indices, values = pd.factorize(column)
    except TypeError:
        value = next((value for value in column if not pd.api.types.is_hashable(value)), None)
        raise DataError(
            f"The column '{column.name}' must hold one number or text in each row, but holds {value!r:.40}."
        ) from None
    return value_indices, values.tolist()


def build_categorical(value_indices: IntArray, texts: Iterable[str]) -> pd.Categorical:
    """Return `texts[value_indices]` as a categorical that merges equal texts; empty text is missing."""
    texts = list(texts)
    categories = {text: index for index, text in enumerate(dict.fromkeys(filter(None, texts)))}
    category_codes = np.array([*(categories.get(text, -1) for text in texts), -1], dtype=np.int32)
    return pd.Categorical.from_codes(
        category_codes[value_indices], pd.Index(list(categories), dtype="str"), validate=False
    )


def convert_to_texts(column: pd.Series) -> pd.Categorical:
    """Return `column` as a categorical of trimmed texts."""
    value_indices, values = factorize_column(column)
    return build_categorical(value_indices, map(convert_to_text, values))


def convert_to_codes(column: pd.Series) -> pd.Categorical:
    """Return `column` as a categorical of normalized codes."""
    value_indices, values = factorize_column(column)
    return build_categorical(value_indices, map(normalize_code, values))


def rank_ids(column: pd.Series) -> IntArray:
    """Return the dense rank of each id in natural order, from 0; -1 if missing."""
    if pd.api.types.is_numeric_dtype(column):
        return pd.factorize(column, sort=True)[0]
    ids = convert_to_codes(column)
    return ids.reorder_categories(sorted(ids.categories, key=make_natural_sort_key)).codes.astype(np.intp)
