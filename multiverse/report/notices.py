"""The wording of stored notices in the terminal and the report."""

from collections.abc import Iterator

import pandas as pd

from multiverse.notices import Notice
from multiverse.report.formatting import format_count
from multiverse.results.tables.notices import LIST_SEPARATOR

_MAX_UNGROUPED_NOTICE_COUNT = 3


def format_notices(notices: pd.DataFrame) -> list[str]:
    """Return one line per row of the table `notices`, with the number of universes that raised it."""
    lines = []
    for text, severity, consequence, count in notices[
        ["notice", "severity", "consequence", "universes"]
    ].values:
        line = str(Notice(text, severity, consequence)).strip()
        lines.append(line if pd.isna(count) else f"{line} ({format_count(count, 'universe')})")
    return lines


def describe_serious_notices(notices: pd.DataFrame) -> Iterator[str]:
    """Yield every serious notice. Many notices of fits that share a consequence make one line."""
    serious = notices[notices["severity"] == "serious"]
    for consequence, rows in serious.groupby("consequence", sort=False):
        if len(rows) <= _MAX_UNGROUPED_NOTICE_COUNT or not consequence or rows["universes"].isna().any():
            yield from format_notices(rows)
            continue
        universe_count = rows["universe_ids"].str.split(LIST_SEPARATOR).explode().nunique()
        yield (
            f"{format_notices(rows.head(1))[0]} The end of the report lists {len(rows) - 1:,} more notices "
            f"of this kind; together they concern {format_count(universe_count, 'universe')}."
        )
