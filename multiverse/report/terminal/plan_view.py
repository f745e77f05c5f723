"""Rendering of a plan for a terminal or a notebook."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from rich import box, filesize
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from multiverse.data.overview import summarize_groups
from multiverse.engine.plan import Plan
from multiverse.errors import escape_control_characters, format_list
from multiverse.inference.layout import list_subgroups
from multiverse.spec.grid.universes import Grid, UntestedOption


def render_plan(plan: Plan) -> RenderableType:
    """Render `plan`. The run size comes last, so that it stays on screen after a long table of groups."""
    grid = plan.grid
    choice_rows = [
        (name, format_list((option.label for option in options), max_count=12))
        for name, options in grid.cells.grid_options.items()
    ]
    sections = {
        "Data": _render_group_table(summarize_groups(plan.study)),
        "Adaptive tests (excluded items stay in the likelihood)": _render_key_values(
            (cycle.name, cycle.adaptive_reason) for cycle in plan.study.cycles if cycle.adaptive_reason
        ),
        "Choices": _render_key_values(choice_rows),
        "Bundles": _render_key_values(
            (entry.bundle, f"{entry.universe}{', added' * entry.added} ({entry.options})")
            for entry in grid.bundles
        ),
        "Untested": _render_key_values(("-", _format_untested_option(entry)) for entry in grid.untested),
        "Notices": _render_key_values(("-", str(notice)) for notice in plan.notices),
        "Run": _render_key_values(_summarize_run(plan)),
    }
    renderables: list[RenderableType] = [Text(escape_control_characters(plan.spec.title), style="bold")]
    for heading, table in sections.items():
        if table.row_count:
            renderables += [Text(f"\n{heading}", style="bold"), table]
    return Group(*renderables)


def format_plan(plan: Plan) -> str:
    """Return the output of `render_plan` as unstyled text, for a notebook or a REPL."""
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(render_plan(plan))
    return captured.get()


def _render_key_values(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(Text(name), Text(escape_control_characters(value)))
    return table


def _render_group_table(groups: pd.DataFrame) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = []
    for name, values in groups.dropna(axis="columns", how="all").items():
        is_numeric = pd.api.types.is_numeric_dtype(values)
        format_spec = "," if is_numeric else ""
        if pd.api.types.is_float_dtype(values):
            format_spec = ".1%"
        heading = str(name).replace("_", " ").capitalize()
        table.add_column(heading, justify="right" if is_numeric else "left", overflow="fold")
        columns.append(
            [
                Text("" if pd.isna(value) else escape_control_characters(format(value, format_spec)))
                for value in values
            ]
        )
    for row in zip(*columns, strict=True):
        table.add_row(*row)
    return table


def _format_untested_option(entry: UntestedOption) -> str:
    subject = entry.choice if entry.option is None else f"{entry.choice} {entry.option}"
    return f"{subject}: {entry.reason}"


def _summarize_run(plan: Plan) -> list[tuple[str, str]]:
    """Return (label, value) rows that describe the size and settings of the run."""
    grid, cells = plan.grid, plan.grid.cells
    merged_count = len(cells.option_indices) - len(np.unique(cells.universe_indices))
    sampling_frame_suffix = "" if cells.sampling_frame_size is None else f" of {cells.sampling_frame_size:,}"
    reference_labels = next(
        (universe.labels for universe in grid.universes if universe.id == grid.reference_id), None
    )
    reference_text = ", ".join(
        f"{name}: {label}" for name, label in (reference_labels or {}).items() if label
    )
    if not reference_text:
        reference_text = "not in this run" if reference_labels is None else "defaults"
    return [
        ("Universes", f"{len(grid.universes):,}"),
        (
            "Cells",
            f"{len(cells.option_indices):,}{sampling_frame_suffix} ({merged_count:,} merged), and "
            f"{grid.excluded_cell_count:,} excluded",
        ),
        ("Fits", f"{len(plan.calibrations):,}"),
        (
            "Reference",
            f"{grid.reference_id} ({reference_text})",
        ),
        ("Statistics", ", ".join(dict.fromkeys(statistic.name for statistic in plan.layout.statistics))),
        *([("Subgroups", ", ".join(list_subgroups(plan.layout)))] if plan.spec.by else []),
        ("Weighting", plan.spec.weighting),
        ("Deviations", filesize.decimal(plan.deviation_bytes)),
    ]


def format_universe_lines(grid: Grid, scheme: str) -> list[str]:
    """Return a header and one unwrapped line per universe, so that the list can be searched.

    Model-fit weights are unknown before fitting, so those weighting schemes show equal weights.
    """
    weights = np.bincount(
        grid.cells.universe_indices,
        grid.cells.compute_weights(grid.declared_weights if scheme == "declared" else None),
        len(grid.universes),
    )
    rows = [["universe", "weight", *grid.cells.grid_options]]
    for universe, weight in zip(grid.universes, weights / weights.sum(), strict=True):
        rows.append([universe.id, f"{weight:.6f}", *(label or "-" for label in universe.labels.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
