"""Conversion of stored diagnostics to report sections."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from io import BytesIO

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from multiverse.report.diagnostics.content import AnalysisContent, ContentBlock
from multiverse.report.diagnostics.instruction import build_instruction_content
from multiverse.report.diagnostics.invariance import build_invariance_content
from multiverse.report.diagnostics.rasch import build_rasch_content
from multiverse.report.diagnostics.raters import build_raters_content
from multiverse.report.diagnostics.subsets import build_subsets_content
from multiverse.report.figures.style import RC_PARAMS
from multiverse.report.formatting import capitalize_first
from multiverse.report.sections import Section
from multiverse.report.sheets import TableSpec, plain_sheet
from multiverse.results.diagnostics import Diagnostics

CONTENT_BUILDERS: dict[str, Callable[[Mapping[str, pd.DataFrame]], AnalysisContent]] = {
    "instruction": build_instruction_content,
    "invariance": build_invariance_content,
    "rasch": build_rasch_content,
    "raters": build_raters_content,
    "subsets": build_subsets_content,
}


def build_diagnostic_sections(diagnostics: Diagnostics) -> list[Section]:
    with mpl.rc_context(RC_PARAMS):
        return [_build_section(diagnostics, name) for name in diagnostics.analyses]


def _build_section(diagnostics: Diagnostics, name: str) -> Section:
    entry = diagnostics.analyses[name]
    analysis = _build_content(name, {table: diagnostics.table(table) for table in entry["tables"]})
    blocks = {f"{name}-{position}": block for position, block in enumerate(analysis.blocks, 1)}
    contents = {anchor: block.content for anchor, block in blocks.items()}
    context = {
        "entry": entry,
        "manifest": diagnostics.manifest,
        "paragraphs": analysis.paragraphs,
        "blocks": blocks,
        "images": {
            anchor: _encode_figure(content)
            for anchor, content in contents.items()
            if isinstance(content, Figure)
        },
    }
    tables = {anchor: content for anchor, content in contents.items() if isinstance(content, TableSpec)}
    return Section(f"diagnostics-{name}", analysis.title, tables, "diagnostic", context)


def _build_content(name: str, tables: Mapping[str, pd.DataFrame]) -> AnalysisContent:
    """Build the content of analysis `name`; without a registered builder, show its tables unformatted."""
    if tables and name in CONTENT_BUILDERS:
        return CONTENT_BUILDERS[name](tables)
    blocks = [
        ContentBlock(capitalize_first(key.replace("_", " ")), plain_sheet(table))
        for key, table in tables.items()
    ]
    return AnalysisContent(capitalize_first(name), (), blocks)


def _encode_figure(figure: Figure) -> str:
    """Encode `figure` as an SVG data URL; scripts cannot run in an `<img>`."""
    buffer = BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"
