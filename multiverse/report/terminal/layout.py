"""Text, tables and lists for the terminal. Strings are wrapped in `Text`, so Rich never parses markup."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from multiverse.errors import escape_control_characters
from multiverse.report.formatting import format_percent

MAX_LIST_ITEMS = 8


def format_numbers(values: pd.Series, format_spec: str = ".1f") -> pd.Series:
    unsigned_zero_spec = format_spec.replace(".", "z.")
    return values.map(lambda value: format(value, unsigned_zero_spec), na_action="ignore")


def format_percents(shares: pd.Series) -> pd.Series:
    return shares.map(format_percent, na_action="ignore")


def format_rank_ranges(best: pd.Series, worst: pd.Series) -> pd.Series:
    texts = [
        None if pd.isna(low) else f"{low:.0f}" if low == high else f"{low:.0f}-{high:.0f}"
        for low, high in zip(best, worst, strict=True)
    ]
    return pd.Series(texts, index=best.index)


def render_text(content: str, style: str = "") -> Text:
    return Text(escape_control_characters(content), style=style)


def render_title(content: str) -> Text:
    return render_text(f"\n{content}", "bold")


def render_table(frame: pd.DataFrame, text_columns: Sequence[str] = ("country", "scheme")) -> Table:
    """Render `frame` without its empty columns. Only `text_columns` wrap, so numbers are never split."""
    frame = frame.dropna(axis="columns", how="all").astype(object).fillna("")
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in frame.columns:
        grid.add_column(
            name,
            justify="left" if name in text_columns else "right",
            no_wrap=name not in text_columns,
            overflow="fold",
        )
    for row in frame.itertuples(index=False):
        grid.add_row(*map(render_text, row))
    return grid


def render_list(
    heading: str, entries: Iterable[str], max_count: int = MAX_LIST_ITEMS, overflow_file: str = ""
) -> Iterator[RenderableType]:
    entries = list(entries)
    if not entries:
        return
    if len(entries) > max_count:
        entries[max_count:] = [f"and {len(entries) - max_count:,} more in {overflow_file}"]
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for entry in entries:
        grid.add_row("-", render_text(entry))
    yield render_title(heading)
    yield grid
