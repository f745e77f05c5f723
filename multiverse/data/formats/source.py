"""The format-independent table interface: column names, labels and chunked reading."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

import pandas as pd

from multiverse.data.preparation.conversion import normalize_name
from multiverse.errors import DataError, suggest_name
from multiverse.notices import Notice

# Arguments: the columns to read, and the subset that is continuous and so has few repeated values.
type ChunkReader = Callable[[Sequence[str], Collection[str]], Iterator[pd.DataFrame]]
# A column's value labels, by code.
type Labels = Mapping[str, str]
# The inclusive (low, high) bounds of a column's user-missing numbers.
type MissingRanges = Sequence[Sequence[float]]

# The label of a value that the file declares missing without a reason.
USER_MISSING = "user-missing"
VALUES_PER_CHUNK = 25_000_000


def compute_chunk_row_count(column_count: int) -> int:
    return max(1, VALUES_PER_CHUNK // max(column_count, 50))


@dataclass(frozen=True)
class Source:
    """An open table. Each chunk contains at least the requested columns.

    `decimal` is the decimal separator declared in the spec, and `default_decimal` the one that is
    conventional for the file's dialect. `unsupported_columns` gives the type of each of `columns` that
    `iter_chunks` rejects, and `notices` report how an ambiguous layout was read. `missing_ranges` holds the
    user-missing intervals by column, since `labels` cannot list every number in them.
    """

    name: str
    columns: tuple[str, ...]
    iter_chunks: ChunkReader
    labels: Mapping[str, Labels] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    default_decimal: str = "."
    unsupported_columns: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    missing_ranges: Mapping[str, MissingRanges] = field(default_factory=dict)

    @cached_property
    def _columns_by_normalized_name(self) -> dict[str, list[str]]:
        columns_by_name: dict[str, list[str]] = {}
        for column in self.columns:
            columns_by_name.setdefault(normalize_name(column), []).append(column)
        return columns_by_name

    def find_column(self, name: str) -> str | None:
        """Return the column called `name`, ignoring case, or None."""
        matches = self._columns_by_normalized_name.get(normalize_name(name), [])
        if len(matches) > 1 and matches.count(name) != 1:
            raise DataError(
                f"{self.name} has {len(matches)} columns named '{name}'. Rename or remove all but one."
            )
        return name if name in matches else next(iter(matches), None)

    def require_columns(self, names: Iterable[tuple[str, str]]) -> list[str]:
        """Return the columns for (name, spec key) pairs; raise `DataError` for all that are absent."""
        names = list(names)
        problems = [
            f"{self.name} has no column '{name}', which `{key}` needs. {suggest_name(name, self.columns)}"
            for name, key in names
            if self.find_column(name) is None
        ]
        if problems:
            raise DataError(*problems)
        return [self.find_column(name) or name for name, _ in names]

    def match_columns(self, patterns: Iterable[str]) -> list[str]:
        """Return the columns that match the glob `patterns`.

        Case is ignored only for a pattern without a case-sensitive match, so `R*` does not select `region`.
        """
        matches: list[str] = []
        for pattern in patterns:
            case_sensitive_matches = [
                name for name in self.columns if name == pattern or fnmatchcase(name.strip(), pattern)
            ]
            matches += case_sensitive_matches or [
                name for name in self.columns if fnmatchcase(normalize_name(name), normalize_name(pattern))
            ]
        return list(dict.fromkeys(matches))
