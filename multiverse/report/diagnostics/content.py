"""The report content of one diagnostic analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from multiverse.report.sheets import TableSpec


@dataclass(frozen=True)
class ContentBlock:
    """A titled table, or a figure from `figures.style.create_figure`."""

    title: str
    content: TableSpec | Figure
    caption: str = ""


@dataclass(frozen=True)
class AnalysisContent:
    """The plain text and the blocks of a section. The template adds the analysis's settings and notices."""

    title: str
    paragraphs: Sequence[str]
    blocks: Sequence[ContentBlock]
