"""Figure size, style and axis labels. This module does not use pyplot."""

from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from multiverse.report.formatting import capitalize_first, format_period_clause, format_statistic
from multiverse.report.palette import COLORS
from multiverse.report.panels import Panel
from multiverse.spec.requests import WHOLE_GROUP

FIGURE_WIDTH = 6.7
"""The text width of a journal page, in inches."""
RC_PARAMS: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": COLORS["light-gray"],
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "grid.color": COLORS["range"],
    "grid.linewidth": 0.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "text.color": COLORS["text"],
    "text.parse_math": False,
    "text.usetex": False,
    # Keep text as text in SVG, and embed TrueType rather than Type 3 fonts, as publishers require.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
}


class PaperFigure(Figure):
    """A figure that applies `RC_PARAMS` when it is saved, and renders as PNG in a notebook."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(RC_PARAMS):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


def create_figure(height: float, *notes: str) -> PaperFigure:
    """Create a figure of page width, with the non-empty `notes` as a footnote."""
    text = fill(" ".join(filter(None, notes)), 125)
    figure = PaperFigure(figsize=(FIGURE_WIDTH, height + 0.12 * len(text.splitlines())), layout="constrained")
    if text:
        figure.supxlabel(text, x=0.01, ha="left", fontsize=6.5, color=COLORS["muted"])
    return figure


def compute_rows_height(row_count: int, row_height: float) -> float:
    """Return the height in inches of `row_count` rows, compressed to fit a page but at least 0.1 each."""
    return max(0.6, row_count * max(0.1, min(row_height, 7.5 / row_count)))


def label_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), truncate_labels(names), fontsize=get_label_font_size(len(names)))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def get_label_font_size(label_count: int) -> float:
    return 8 if label_count <= 40 else 6


def truncate_labels(names: list[str], max_length: int = 30) -> list[str]:
    return [
        name if len(name) <= max_length else f"{name[: max_length - 7]}\N{HORIZONTAL ELLIPSIS}{name[-6:]}"
        for name in names
    ]


def format_panel_title(panel: Panel) -> str:
    """Format a title such as `Mean in 2023` or `DirectTrend in mean from 2013 to 2023`."""
    return capitalize_first(
        f"{'change in ' if panel.is_trend else ''}"
        f"{format_statistic(panel.statistic)}{format_period_clause(panel.key.period)}"
        + ("" if panel.key.subgroup == WHOLE_GROUP else f", {panel.key.subgroup}")
    )
