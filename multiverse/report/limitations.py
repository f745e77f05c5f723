"""Limitations of a run that are shown together with its findings."""

from collections.abc import Iterator

import pandas as pd

from multiverse.report.formatting import capitalize_first, format_count, join_names
from multiverse.report.influence import describe_largest_influence
from multiverse.report.panels import PanelCollection, get_reporting_scale, list_trend_methods
from multiverse.results.store import StoredResults
from multiverse.spec.grid.universes import UntestedOption


def describe_limitations(panels: PanelCollection) -> Iterator[str]:
    """Yield one sentence for each limitation that applies to the run."""
    results = panels.results
    if not len(panels.universes):
        return
    yield from _describe_scale(panels)
    yield from _describe_coverage(panels)
    names = list_untested_names(results)
    if names:
        yield f"Not tested on these data, and so not shown to be harmless: {join_names(names)}."
    yield from _describe_missing_errors(panels)
    yield from describe_largest_influence(panels, panels.headline_key)
    trend_note = describe_separate_trend_links(results)
    if trend_note:
        yield trend_note
    if results.summary["fixed"].any():
        yield "The scale is set on one country, whose first cycle is fixed by definition and has no error."
    if panels.omitted_names:
        yield (
            f"So that the page stays small enough to open, it leaves out {join_names(panels.omitted_names)}. "
            "The tables in the results directory have them."
        )
    notice_count = len(results.notices)
    if notice_count:
        yield (
            f"The run gave {format_count(notice_count, 'notice')} "
            "on the data and the fits, at the end of the report."
        )


def list_untested(results: StoredResults) -> list[UntestedOption]:
    """List the choices and options that never take effect, and the choices that have no variance share."""
    entries = list(results.untested)
    untested_choices = {entry.choice for entry in entries if entry.option is None}
    for choice, note in results.sensitivity[["choice", "note"]].drop_duplicates().itertuples(index=False):
        if note.startswith("untested: ") and choice not in untested_choices:
            entries.append(UntestedOption(choice, None, note.removeprefix("untested: ")))
    return entries


def list_untested_names(results: StoredResults) -> list[str]:
    """Format each entry of `list_untested` as `choice` or `choice option`."""
    return [" ".join(filter(None, (entry.choice, entry.option))) for entry in list_untested(results)]


def describe_separate_trend_links(results: StoredResults) -> str:
    """Return a note if marginal or national trends were run, or else an empty string."""
    methods = [name for name in list_trend_methods(results) if name in ("marginal", "national")]
    if not methods or not results.layout.trends:
        return ""
    return (
        f"{capitalize_first(join_names(methods))} trends come "
        "from links of their own. They are not differences of the "
        "estimates for each cycle, and do not add up over cycles."
    )


def _describe_scale(panels: PanelCollection) -> Iterator[str]:
    """State how the reporting scale is defined, so that its points are not mistaken for official scores."""
    scale = get_reporting_scale(panels.results)
    if not scale:
        return
    scale_countries = join_names(scale["countries"]) or "the countries here"
    cycle_clause = " in the first cycle" if len(panels.cycles) > 1 else ""
    if "slope" in scale:
        yield (
            "Points come from the item parameters and scale constants that the spec supplies. They are "
            "on the published scale only if both belong to the same calibration."
        )
    elif scale["plausible_values"]:
        yield (
            "Points are matched to the official scale by the mean and "
            f"standard deviation of {scale_countries}{cycle_clause}. "
            "A country's result can still differ from its published one."
        )
    else:
        yield (
            f"Points are on this run's own scale, with mean {scale['mean']:g} and standard deviation "
            f"{scale['sd']:g} over {scale_countries}{cycle_clause}. They are not the published scores."
        )


def _describe_coverage(panels: PanelCollection) -> Iterator[str]:
    results, cells = panels.results, panels.results.cells
    failed_count = len(results.failed)
    if failed_count:
        yield (
            f"{failed_count:,} of {format_count(len(results.universes), 'universe')} failed. "
            "All statements are about those that finished."
        )
    degenerate_count = len(results.degenerate)
    if degenerate_count:
        yield (
            f"{degenerate_count:,} of {format_count(len(results.universes), 'universe')} ended with a "
            "degenerate fit, whose estimates are arbitrary. No average, range, rank or claim includes them."
        )
    if cells.sampling_frame_size is not None:
        sample_type = "a random sample" if cells.expansion_factors is not None else "not a random sample"
        yield (
            f"Only {len(cells.option_indices):,} of the {cells.sampling_frame_size:,} combinations of "
            f"options were run ({sample_type}). The rest can widen a range or overturn a finding."
        )
    if not panels.universes["is_reference"].any():
        cause = "is degenerate" if results.degenerate["is_reference"].any() else "has no results"
        yield f"The reference universe {cause}, so the reference values are empty."
    if not panels.universes["weight"].any():
        yield "Every universe that finished has weight 0, so there are no weighted summaries."


def _describe_missing_errors(panels: PanelCollection) -> Iterator[str]:
    results, errors = panels.results, panels.results.layout.errors
    summaries = pd.concat([panels[key].summary for key in panels.panel_keys])
    for is_requested, column, name in (
        (errors.sampling, "se", "Sampling"),
        (errors.linking, "le", "Linking"),
    ):
        unknown_count = int((summaries[column].isna() & summaries["estimate"].notna()).sum())
        if not is_requested:
            yield f"{name} error was not computed, and is part of no total or interval here."
        elif unknown_count:
            yield (
                f"{name} error is unknown for {unknown_count:,} "
                f"of {format_count(len(summaries), 'estimate')}."
            )
        elif any(len(results.select(table, [column], **{column: None})) for table in ("estimates", "trends")):
            yield f"{name} error is unknown in some universes. The summaries take it from the others."
    if summaries["lower_bound"].any():
        yield (
            "Sampling errors marked \N{GREATER-THAN OR EQUAL TO} are a lower bound: they ignore that "
            "students are clustered in schools. Intervals are too narrow, and significance is overstated."
        )
