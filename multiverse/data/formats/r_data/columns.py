"""Conversion of the vectors in rdata's parse tree to Arrow columns, by their R class.

rdata's own converter drops the attributes that hold the labels, and the tags of missing values.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from rdata.conversion import convert_char
from rdata.parser import RObject, RObjectType

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.formats.labels import build_labels
from multiverse.data.formats.source import Labels
from multiverse.data.preparation.conversion import build_categorical, convert_to_text, normalize_code

NUMERIC_TYPES = (RObjectType.REAL, RObjectType.INT, RObjectType.LGL)

# The classes whose value is their storage: base types, and the label wrappers of haven, Hmisc and foreign.
_PLAIN_CLASSES = frozenset(
    {"numeric", "double", "integer", "logical", "character", "AsIs", "matrix", "array", "vctrs_vctr"}
    | {"haven_labelled", "haven_labelled_spss", "labelled", "labelled_spss", "avector"}
)
_SECONDS_PER_UNIT = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


class UnsupportedColumnError(Exception):
    """A column that has no single number or text in each row. The message describes its R type."""


class ParseTreeReader:
    """A reader of the strings, attributes and columns of a parse tree.

    `encoding` applies to the strings that R has not marked as ASCII, UTF-8 or Latin-1.
    """

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding
        self.texts_by_string: dict[tuple[int, bytes | None], str | None] = {}

    def decode_string(self, string: RObject) -> str | None:
        key = (string.info.gp, string.value)
        if key not in self.texts_by_string:
            text = convert_char(string, default_encoding=self.encoding)
            if isinstance(text, bytes):
                raise UnicodeError
            self.texts_by_string[key] = text
        return self.texts_by_string[key]

    def read_values(self, vector: RObject | None) -> list[Any]:
        """Return the elements of an atomic vector, with a tagged NA as text such as `.a`."""
        if vector is not None and vector.info.type == RObjectType.STR:
            return [self.decode_string(string) for string in vector.value]
        if vector is None or vector.info.type not in NUMERIC_TYPES:
            return []
        values = vector.value.tolist()
        if vector.info.type != RObjectType.REAL:
            return list(values)
        tags = _extract_missing_tags(vector.value).tolist()
        return [f".{chr(tag)}" if tag else value for value, tag in zip(values, tags, strict=True)]

    def read_pairlist(self, node: RObject | None) -> dict[str, RObject]:
        pairs = {}
        while node is not None and node.info.type == RObjectType.LIST and node.tag is not None:
            symbol = node.tag.referenced_object or node.tag
            pairs[str(self.decode_string(symbol.value))], node = node.value
        return pairs

    def read_attribute(self, vector: RObject, name: str) -> list[Any]:
        """Return the elements of the attribute `name`; empty if `vector` lacks it."""
        return self.read_values(self.read_pairlist(vector.attributes).get(name))

    def read_labels(self, vector: RObject) -> Labels:
        """Return a factor's levels, or the value labels and user-missing codes of haven and RALSA."""
        attributes = self.read_pairlist(vector.attributes)
        if "levels" in attributes:
            levels = map(str, filter(None, self.read_values(attributes["levels"])))
            return {normalize_code(level): level for level in levels if normalize_code(level)}
        labelled_codes: list[tuple[Any, str | None]] = []
        missing_ranges = []
        for key in ("na_values", "missings", "labels", "value.labels"):
            if key in attributes:
                codes = self.read_values(attributes[key])
                labelled_codes += zip(codes, self.read_attribute(attributes[key], "names"), strict=False)
                if key in ("na_values", "missings"):
                    missing_ranges += [(code, code) for code in codes if code is not None and code == code]
        return build_labels(labelled_codes, missing_ranges + self.read_missing_ranges(vector))

    def read_missing_ranges(self, vector: RObject) -> list[tuple[Any, Any]]:
        """Return haven's user-missing interval as a list of at most one (low, high)."""
        bounds = self.read_attribute(vector, "na_range")
        return [(bounds[0], bounds[1])] if len(bounds) == 2 else []

    def read_description(self, vector: RObject) -> str:
        texts = self.read_attribute(vector, "label") or self.read_attribute(vector, "variable.label")
        return str(texts[0] or "") if texts else ""

    def read_column(self, vector: RObject, rows: slice = slice(None)) -> pa.Array:
        """Return the `rows` of `vector` as the values that R prints; a time difference is in seconds."""
        if vector.info.type == RObjectType.STR:
            return self._read_strings(vector.value[rows])
        classes = self.read_attribute(vector, "class")
        if vector.info.type not in NUMERIC_TYPES:
            raise UnsupportedColumnError(
                f"an R {classes[0] if classes else 'list or other non-atomic vector'}"
            )
        values = vector.value[rows]
        levels = self.read_attribute(vector, "levels")
        if levels or "factor" in classes:
            return _build_text_column(np.ma.filled(values, 0).astype(np.intp) - 1, levels)
        if "integer64" in classes:
            # bit64 stores the bits of an int64 in a double, with the smallest integer as NA.
            integers = values.view(np.int64)
            return pa.array(integers, mask=integers == np.iinfo(np.int64).min)
        # R's NA is a signalling NaN, which NumPy warns about and some of its functions misread.
        with np.errstate(invalid="ignore"):
            stored_numbers = np.ma.filled(values.astype(np.float64, copy=False), np.nan)
            numbers = np.where(np.isnan(stored_numbers), np.nan, stored_numbers)
        if "difftime" in classes:
            return pa.array(numbers * _SECONDS_PER_UNIT[self.read_attribute(vector, "units")[0]])
        if "Date" in classes or "POSIXct" in classes:
            value_indices, offsets = pd.factorize(np.where(np.isinf(numbers), np.nan, np.floor(numbers)))
            dates = offsets.astype(np.int64).astype(f"datetime64[{'D' if 'Date' in classes else 's'}]")
            return _build_text_column(value_indices, np.datetime_as_string(dates, timezone="UTC").tolist())
        unknown_classes = [name for name in classes if name not in _PLAIN_CLASSES]
        if unknown_classes:
            raise UnsupportedColumnError(f"of the R class {unknown_classes[0]}")
        return _build_numeric_column(numbers, _extract_missing_tags(stored_numbers))

    def _read_strings(self, strings: list[RObject]) -> pa.Array:
        # The parser shares one object between equal strings, so each is decoded once.
        object_ids = np.fromiter(map(id, strings), dtype=np.uint64, count=len(strings))
        value_indices = pd.factorize(object_ids)[0]
        first_rows = np.unique(value_indices, return_index=True)[1].tolist()
        return _build_text_column(value_indices, [self.decode_string(strings[row]) for row in first_rows])


def _extract_missing_tags(numbers: FloatArray) -> IntArray:
    """Return the ASCII code of each tagged NA, and 0 elsewhere. haven stores it in bits 32 to 39 of a NaN."""
    tags = (numbers.view(np.uint64) >> 32).astype(np.uint8)
    with np.errstate(invalid="ignore"):
        return tags * (np.isnan(numbers) & (tags >= ord("A")) & (tags <= ord("z")))


def _build_text_column(value_indices: IntArray, texts: list[str | None]) -> pa.Array:
    return pa.array(build_categorical(value_indices, (text or "" for text in texts)))


def _build_numeric_column(numbers: FloatArray, tags: IntArray) -> pa.Array:
    """Return text if there are tagged NAs, int8 if all `numbers` are small integers, and else float64."""
    if tags.any():
        value_indices, values = pd.factorize(numbers)
        distinct_tags = np.unique(tags[tags > 0])
        value_indices = np.where(tags > 0, len(values) + np.searchsorted(distinct_tags, tags), value_indices)
        texts = [*map(convert_to_text, values.tolist()), *(f".{chr(tag)}" for tag in distinct_tags)]
        return _build_text_column(value_indices, list(texts))
    is_missing = np.isnan(numbers)
    with np.errstate(invalid="ignore"):
        small_integers = np.where(is_missing, 0, numbers).astype(np.int8)
    if (is_missing | ((small_integers == numbers) & (small_integers >= 0))).all():
        return pa.array(small_integers, mask=is_missing)
    return pa.array(numbers)
