"""The table `notices`, with the universes, groups and items that each notice concerns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from multiverse.files.paths import redact_paths
from multiverse.notices import SEVERITIES, Notice
from multiverse.results.tables.io import write_csv, write_table

# Excel's limit is 32,767 characters.
_MAX_CSV_FIELD_LENGTH = 32_000
LIST_SEPARATOR = "; "
NOTICE_DTYPES = {
    "notice": "str",
    "universes": "Int64",
    "severity": "str",
    "consequence": "str",
    "universe_ids": "str",
    "groups": "str",
    "items": "str",
}


@dataclass
class _NoticeScope:
    """The union of the universes, groups and items of the notices that read the same."""

    universe_indices: set[int] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    items: set[str] = field(default_factory=set)


class NoticeRecords:
    """The notices of the universes `universe_ids`, added in any order."""

    def __init__(self, universe_ids: Sequence[str]) -> None:
        self._universe_ids = universe_ids
        self._universe_indices = {universe_id: index for index, universe_id in enumerate(universe_ids)}
        self._scopes: dict[Notice, _NoticeScope] = {}

    def add_notices(self, universe_id: str, notices: Iterable[Notice]) -> None:
        for notice in notices:
            _merge_notice(self._scopes, notice).universe_indices.add(self._universe_indices[universe_id])

    def build_table(self, run_notices: Iterable[Notice]) -> pd.DataFrame:
        """Return the table, most severe first.

        Within a severity, `run_notices` come first, with a null `universes` and empty `universe_ids`; the
        notices of universes follow by descending count.
        """
        run_scopes: dict[Notice, _NoticeScope] = {}
        for notice in run_notices:
            _merge_notice(run_scopes, notice)
        universe_entries = sorted(
            self._scopes.items(),
            key=lambda entry: (-len(entry[1].universe_indices), entry[0].text, entry[0].consequence),
        )
        entries = sorted(
            [*run_scopes.items(), *universe_entries], key=lambda entry: SEVERITIES.index(entry[0].severity)
        )
        rows = [
            (
                redact_paths(notice.text),
                len(scope.universe_indices) or None,
                notice.severity,
                notice.consequence,
                LIST_SEPARATOR.join(self._universe_ids[index] for index in sorted(scope.universe_indices)),
                LIST_SEPARATOR.join(sorted(scope.groups)),
                LIST_SEPARATOR.join(sorted(scope.items)),
            )
            for notice, scope in entries
        ]
        return pd.DataFrame(rows, columns=list(NOTICE_DTYPES)).astype(NOTICE_DTYPES)


def write_notice_table(directory: Path, table: pd.DataFrame) -> None:
    """Write `table` in full as Parquet, and as CSV with each list cut to fit a spreadsheet's field."""
    write_table(directory, "notices", table, export_csv=False)
    lists = {name: table[name].map(_truncate_list) for name in ("universe_ids", "groups", "items")}
    write_csv(directory / "notices.csv", table.assign(**lists))


def _truncate_list(text: str) -> str:
    if len(text) <= _MAX_CSV_FIELD_LENGTH:
        return text
    end = text.rfind(LIST_SEPARATOR, 0, _MAX_CSV_FIELD_LENGTH)
    return f"{text[:end]}{LIST_SEPARATOR}and {text.count(LIST_SEPARATOR, end):,} more in notices.parquet"


def _merge_notice(scopes: dict[Notice, _NoticeScope], notice: Notice) -> _NoticeScope:
    """Add the groups and items of `notice` to the scope of its wording in `scopes`, and return that scope."""
    scope = scopes.setdefault(Notice(notice.text, notice.severity, notice.consequence), _NoticeScope())
    scope.groups.update(notice.groups)
    scope.items.update(notice.items)
    return scope
