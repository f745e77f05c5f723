"""The methods paragraph of a run, written for use in a paper."""

from collections.abc import Iterator

from multiverse.report.formatting import format_count, format_country_count, join_names
from multiverse.report.limitations import describe_separate_trend_links, list_untested_names
from multiverse.report.option_descriptions import format_choice
from multiverse.report.panels import get_reporting_scale
from multiverse.results.store import StoredResults
from multiverse.scaling.catalog import CHOICES

_REPLICATION_DESCRIPTIONS = {
    "fay": "Fay's balanced repeated replication",
    "jk1": "the delete-one jackknife",
    "by-country": "each country's own replication method",
    "jk2": "the paired jackknife",
    "schools": "half-samples of schools",
    "students": "half-samples of students, which ignore clustering and give a lower bound",
}
_COMPARABILITY_CLAUSE = "among universes with comparable likelihoods"
WEIGHTING_DESCRIPTIONS = {
    "equal": "equal shares for the options of each choice",
    "declared": "shares that the analyst declared for the options",
    "custom": "shares that the analyst set for the options after the run",
    "aic": f"the Akaike information criterion, {_COMPARABILITY_CLAUSE}",
    "bic": f"the Bayesian information criterion, {_COMPARABILITY_CLAUSE}",
    "stacking": f"stacking on held-out schools, {_COMPARABILITY_CLAUSE}",
}


def build_methods_paragraph(results: StoredResults) -> str:
    generators = (_describe_data, _describe_grid, _describe_scale, _describe_errors)
    return " ".join(sentence for describe in generators for sentence in describe(results) if sentence)


def _describe_data(results: StoredResults) -> Iterator[str]:
    country_count, cycle_count = (len(set(keys)) for keys in zip(*results.layout.groups, strict=True))
    source = format_country_count(country_count) + (f" in {cycle_count} cycles" if cycle_count > 1 else "")
    if "groups" in results.tables:
        source = f"{format_count(int(results.table('groups')['students'].sum()), 'student')} from {source}"
    version = results.manifest.get("versions", {}).get("multiverse", "")
    yield (
        f"We scaled the responses of {source} with item response models, using the Python package "
        f"{f'multiverse {version}'.strip()}."
    )


def _describe_grid(results: StoredResults) -> Iterator[str]:
    cells = results.cells
    varied_choices = {choice: levels for choice, levels in cells.grid_options.items() if len(levels) > 1}
    if varied_choices:
        option_lists = (
            f"{format_choice(choice)}: {', '.join(level.label for level in levels)}"
            for choice, levels in varied_choices.items()
        )
        yield f"We varied {'; '.join(option_lists)}."
    # A manifest without "defaults" was written when every default was the id baseline.
    defaults = results.manifest.get("defaults", {})
    fixed_options = {
        name: defaults.get(name, choice.id_baseline.name)
        for name, choice in CHOICES.items()
        if name not in cells.grid_options
    }
    fixed_options |= {
        choice: levels[0].label
        for choice, levels in cells.grid_options.items()
        if choice not in varied_choices
    }
    if fixed_options:
        fixed_labels = (f"{name} ({label})" for name, label in fixed_options.items())
        yield f"Where they apply, we held fixed {join_names(fixed_labels, len(fixed_options))}."
    excluded_count = results.manifest["excluded_cells"]
    if excluded_count:
        yield f"We excluded {format_count(excluded_count, 'combination')}."
    if cells.sampling_frame_size is not None:
        sample_type = "a random sample" if cells.expansion_factors is not None else "a selection"
        cell_count = len(cells.option_indices)
        yield f"We ran {sample_type} of {cell_count:,} of the {cells.sampling_frame_size:,} combinations."
    grid_universe_count = int(cells.universe_indices.max()) + 1
    statuses = results.universes["status"].iloc[:grid_universe_count]
    failed_count, degenerate_count = int((statuses == "failed").sum()), int((statuses == "degenerate").sum())
    yield (
        f"This gave {format_count(grid_universe_count, 'distinct specification')} (universes)"
        + (f", of which {failed_count:,} could not be estimated." if failed_count else ".")
    )
    if degenerate_count:
        yield f"We left {format_count(degenerate_count, 'universe')} out for a degenerate fit."
    added_count = len(results.universes) - grid_universe_count
    if added_count:
        yield (
            f"For comparison, we added {format_count(added_count, 'specification')} "
            "close to operational practice."
        )
    reference = [
        f"{choice}: {levels[code].label}"
        for (choice, levels), code in zip(cells.grid_options.items(), cells.reference_cell, strict=True)
    ]
    if varied_choices:
        yield f"The reference specification was {', '.join(reference)}."
    untested_names = list_untested_names(results)
    if untested_names:
        yield f"These data did not test {join_names(untested_names, len(untested_names))}."


def _describe_scale(results: StoredResults) -> Iterator[str]:
    scale = get_reporting_scale(results)
    if "slope" in scale:
        yield (
            f"Results were reported as {scale['intercept']:g} + {scale['slope']:g} times ability "
            "on the metric of the fixed item parameters."
        )
    elif scale:
        target = (
            "the mean and standard deviation of the official plausible values"
            if scale["plausible_values"]
            else f"mean {scale['mean']:g} and standard deviation {scale['sd']:g}"
        )
        scale_countries = join_names(scale["countries"], len(scale["countries"])) or "the countries"
        cycle_clause = " in the first cycle" if results.layout.trends else ""
        yield (
            f"Each universe was put on a scale on which {scale_countries}, "
            f"equally weighted, had {target}{cycle_clause}."
        )
    yield describe_separate_trend_links(results)
    yield (
        f"Universes were weighted by {WEIGHTING_DESCRIPTIONS[results.weighting]}. "
        "We report the weighted mean over "
        "universes, and their weighted standard deviation as the model error."
    )


def _describe_errors(results: StoredResults) -> Iterator[str]:
    errors = results.layout.errors
    if errors.sampling:
        methods = dict.fromkeys(results.manifest.get("replicates", {}).values())
        designs = join_names(_REPLICATION_DESCRIPTIONS.get(name, name) for name in methods)
        yield f"Sampling errors came from {designs or 'replicate weights'}."
    if errors.linking:
        corrected = ", corrected for the sampling error that it contains" if errors.corrected_linking else ""
        units = format_count(len(results.layout.units), "item unit")
        yield f"Linking errors came from a jackknife over {units}{corrected}."
    if errors.sampling or errors.linking:
        yield (
            "For the total error, the model error was corrected for the part of the spread between universes "
            "that these errors explain."
        )
    is_computed = {"sampling": errors.sampling, "linking": errors.linking}
    error_types = [name for name in is_computed if is_computed[name]]
    if error_types:
        yield (
            f"Intervals and tests use {join_names(error_types)} error, "
            "with t quantiles on Satterthwaite's degrees of "
            "freedom and no adjustment for multiple comparisons."
        )
    else:
        yield "Sampling and linking errors were not computed."
