"""Entry points that write the report as one self-contained HTML file."""

from collections.abc import Iterable
from pathlib import Path

from multiverse.report.html.builtin_sections import build_sections
from multiverse.report.html.payload import MAX_PAYLOAD_VALUES
from multiverse.report.html.rendering import write_run_page, write_static_page
from multiverse.report.panels import PanelCollection
from multiverse.report.sections import Section
from multiverse.results.diagnostics import Diagnostics
from multiverse.results.store import StoredResults

# Diagnostic figures need Matplotlib, which is slow to import.
lazy from multiverse.report.diagnostics.sections import build_diagnostic_sections


def write_report(results: StoredResults, path: str | Path, further: Iterable[Section] = ()) -> Path:
    """Write the HTML report of a run, including any stored diagnostics.

    The file opens offline. It is replaced atomically, so a reader never sees a partial report.

    Parameters
    ----------
    results : Results
        The results to report, under their current weighting.
    path : str or pathlib.Path
        The file to write.
    further : iterable of Section, optional
        Additional sections, inserted before the last built-in one.

    Returns
    -------
    pathlib.Path
        The path of the written file.

    Raises
    ------
    ResultsError
        If the file cannot be written.
    """
    return write_results_page(results, results.diagnostics, Path(path), further)


def write_results_page(
    results: StoredResults, diagnostics: Diagnostics | None, path: Path, further: Iterable[Section] = ()
) -> Path:
    """Write the report of `results`, with `diagnostics` if they are of the same data, and return its path."""
    panels = PanelCollection(results, MAX_PAYLOAD_VALUES)
    diagnostic_sections = (
        build_diagnostic_sections(diagnostics)
        if diagnostics and diagnostics.has_same_data(results.manifest)
        else []
    )
    sections = build_sections(panels, [*diagnostic_sections, *further])
    return write_run_page(path, panels, sections)


def write_diagnostics_page(diagnostics: Diagnostics, path: Path) -> Path:
    """Write a page that contains only `diagnostics`, and return its path."""
    return write_static_page(path, diagnostics.title, build_diagnostic_sections(diagnostics))
