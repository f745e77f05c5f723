"""The facts about a run that templates read.

Attribute access in a template is invisible to the type checker, so values from other packages' classes are
copied here into plain types.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from multiverse.report.formatting import SCHEME_NAMES
from multiverse.report.limitations import list_untested
from multiverse.report.option_descriptions import get_choice_description, get_option_description
from multiverse.results.store import StoredResults
from multiverse.results.tables.official import is_on_official_scale


@dataclass(frozen=True)
class RunOverview:
    """The template variable `run`.

    Each of `choices` has a `name`, a `description` and `options`, each with a `label` and a `description`.
    Each of `untested` has a `choice`, an `option` (None for the whole choice) and a `reason`.
    """

    title: str
    scheme_label: str
    universe_count: int
    grid_universe_count: int
    has_sampling_error: bool
    has_linking_error: bool
    has_official_values: bool
    table_names: tuple[str, ...]
    choices: list[dict[str, Any]]
    untested: list[dict[str, str | None]]
    manifest: Mapping[str, Any]


def build_run_overview(results: StoredResults) -> RunOverview:
    choices = [
        {
            "name": choice,
            "description": get_choice_description(choice),
            "options": [
                {"label": level.label, "description": get_option_description(choice, level.name)}
                for level in levels
            ],
        }
        for choice, levels in results.levels.items()
    ]
    untested = [
        {"choice": entry.choice, "option": entry.option, "reason": entry.reason}
        for entry in list_untested(results)
    ]
    return RunOverview(
        title=results.title,
        scheme_label=SCHEME_NAMES[results.weighting],
        universe_count=len(results.universes),
        grid_universe_count=int(results.cells.universe_indices.max()) + 1,
        has_sampling_error=results.layout.errors.sampling,
        has_linking_error=results.layout.errors.linking,
        has_official_values=is_on_official_scale(results.manifest),
        table_names=results.tables,
        choices=choices,
        untested=untested,
        manifest=results.manifest,
    )
