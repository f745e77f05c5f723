"""Rendering of the Jinja templates, with the scripts, styles and payload inlined."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from multiverse.files.atomic import open_output
from multiverse.report import formatting
from multiverse.report.findings import build_findings
from multiverse.report.html.payload import build_panel_payload, build_run_payload, build_table_payload
from multiverse.report.html.template_context import build_run_overview
from multiverse.report.limitations import describe_limitations
from multiverse.report.notices import describe_serious_notices
from multiverse.report.palette import COLORS
from multiverse.report.panels import PanelCollection
from multiverse.report.sections import Section
from multiverse.results.store import StoredResults

RUN_PAGE_SCRIPTS = (
    "data", "state", "format", "universes", "tables", "charts", "figures", "league",
    "rankings", "trends", "sensitivity", "country", "official", "bundles", "weights", "items", "item_weights",
    "controls",
)  # fmt: skip
"""The files of static/, in the order in which they are concatenated into one module."""
STATIC_PAGE_SCRIPTS = ("data", "format", "tables", "figures")


def write_run_page(path: Path, panels: PanelCollection, sections: list[Section]) -> Path:
    """Write the interactive page of a run."""
    return _write_page(
        path,
        "page.html",
        sections,
        build_run_payload(panels),
        run=build_run_overview(panels.results),
        title=panels.results.title,
        panels=panels,
        has_controls=bool(panels.panel_keys),
        panel_payloads=(build_panel_payload(panels, panels[key]) for key in panels.panel_keys),
        script=_concatenate_scripts(RUN_PAGE_SCRIPTS),
        plotly=_read_plotly_script() if panels.panel_keys else "",
    )


def write_static_page(path: Path, title: str, sections: list[Section]) -> Path:
    """Write a page of diagnostic `sections`, without controls or Plotly charts."""
    return _write_page(
        path,
        "diagnostics_page.html",
        sections,
        {},
        title=title,
        has_controls=False,
        panel_payloads=(),
        script=f"{_concatenate_scripts(STATIC_PAGE_SCRIPTS)}\nrenderAllFigures();",
        plotly="",
    )


def render_notebook_html(results: StoredResults) -> str:
    """Render the findings and the latest league table as HTML without scripts."""
    panels = PanelCollection(results)
    template = _get_environment().get_template("notebook.html")
    return template.render(
        run=build_run_overview(results),
        findings=build_findings(panels),
        limitations=[*describe_serious_notices(panels.results.notices), *describe_limitations(panels)],
        panel=panels[panels.headline_key] if panels.panel_keys else None,
        finished_count=len(panels.universes),
    )


def _write_page(
    path: Path, template_name: str, sections: list[Section], payload: dict[str, Any], **context: Any
) -> Path:
    """Stream the page to `path`, which is replaced atomically.

    Streaming keeps only one panel's payload in memory at a time.
    """
    tables = {anchor: table for section in sections for anchor, table in section.sheets.items()}
    payload = payload | build_table_payload(tables)
    for section in sections:
        payload |= section.payload
    context |= {
        "sections": sections,
        "payload": payload,
        "colors": COLORS,
        "style": _read_static_file("report.css"),
    }
    with open_output(path, follow_symlinks=False) as file:
        _get_environment().get_template(template_name).stream(context).dump(file, "utf-8")
    return path


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("multiverse.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(formatting=formatting, zip=zip, map=map, enumerate=enumerate)
    environment.filters["inline_code"] = _render_inline_code
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":"), "default": str}
    return environment


def _render_inline_code(text: str) -> Markup:
    """Escape `text` and convert its backticked spans to `<code>` elements."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


def _concatenate_scripts(names: Iterable[str]) -> str:
    return "\n".join(_read_static_file(f"{name}.js") for name in names)


def _read_static_file(name: str) -> str:
    return (files("multiverse.report.html") / "static" / name).read_text("utf-8")


def _read_plotly_script() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
