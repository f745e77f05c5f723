"""The catalog of figures, and the validation of their arguments."""

from collections.abc import Callable

import matplotlib as mpl
from matplotlib.figure import Figure

from multiverse.errors import ResultsError, format_list, suggest_name
from multiverse.report.figures import countries, universes
from multiverse.report.figures.style import RC_PARAMS
from multiverse.report.formatting import join_names
from multiverse.report.panels import Panel, PanelCollection, PanelKey
from multiverse.results.store import StoredResults

_TREND_ARGUMENTS = ("from_cycle", "to_cycle")
FIGURES: dict[str, tuple[Callable[..., Figure], tuple[str, ...]]] = {
    "league": (countries.plot_league, ("statistic", "cycle")),
    "ranks": (countries.plot_ranks, ("statistic", "cycle")),
    "pairs": (countries.plot_pairs, ("statistic", "cycle")),
    "trends": (countries.plot_league, ("statistic", *_TREND_ARGUMENTS)),
    "sensitivity": (countries.plot_sensitivity, ("statistic", "cycle", *_TREND_ARGUMENTS)),
    "errors": (universes.plot_errors, ("cycle", *_TREND_ARGUMENTS)),
    "curve": (universes.plot_specification_curve, ("country", "statistic", "cycle", *_TREND_ARGUMENTS)),
}
"""Each figure's plotting function and the arguments that it accepts besides `subgroup`."""


def make_figure(results: StoredResults, name: str, **options: object) -> Figure:
    """Create the figure `name`. `options` has the keys listed in `FIGURES`; None selects the default."""
    if name not in FIGURES:
        raise ResultsError(f"There is no figure '{name}'. {suggest_name(name, FIGURES)}")
    plot, allowed = FIGURES[name]
    panels = PanelCollection(results)
    arguments = {key: str(value) for key, value in options.items() if value is not None}
    unsupported = [key.replace("_", " ") for key in arguments if key not in (*allowed, "subgroup")]
    if unsupported:
        raise ResultsError(f"The figure '{name}' takes no {join_names(unsupported, conjunction='or')}.")
    if not panels.universes["weight"].any():
        raise ResultsError("No universe with any weight finished, so there is nothing to draw.")
    if name == "sensitivity" and not results.levels:
        raise ResultsError("The spec lists no choices, so there are no shares to draw.")
    panel = panels[_resolve_panel_key(panels, arguments, is_trend=name == "trends")]
    country = [_validate_country(arguments.get("country"), panels, panel)] if "country" in allowed else []
    with mpl.rc_context(RC_PARAMS):
        return plot(panels, panel, *country)


def _resolve_panel_key(panels: PanelCollection, arguments: dict[str, str], is_trend: bool) -> PanelKey:
    valid_values = {"statistic": list(panels.statistics), "subgroup": panels.subgroups}
    valid_values |= dict.fromkeys(("cycle", *_TREND_ARGUMENTS), panels.cycles)
    problems = [
        f"There is no {key.split('_')[-1]} '{value}'. {suggest_name(value, valid_values[key])}"
        for key, value in arguments.items()
        if key in valid_values and value not in valid_values[key]
    ]
    if problems:
        raise ResultsError(*problems)
    statistic = arguments.get("statistic", panels.headline_key.statistic)
    subgroup = arguments.get("subgroup", panels.headline_key.subgroup)
    if not is_trend and arguments.keys().isdisjoint(_TREND_ARGUMENTS):
        return PanelKey((arguments.get("cycle", panels.cycles[-1]),), statistic, subgroup)
    if "cycle" in arguments:
        raise ResultsError(
            "Give either a cycle, or the two cycles of a trend; `cycle` excludes `from_cycle` and `to_cycle`."
        )
    for period in panels.trend_periods:
        if all(
            arguments.get(key, cycle) == cycle for key, cycle in zip(_TREND_ARGUMENTS, period, strict=True)
        ):
            return PanelKey(period, statistic, subgroup)
    valid_periods = format_list(" to ".join(period) for period in panels.trend_periods)
    raise ResultsError(
        f"There is no such trend. Valid: {valid_periods}."
        if valid_periods
        else "These results have no trends."
    )


def _validate_country(country: str | None, panels: PanelCollection, panel: Panel) -> str:
    if country in panels.list_suppressed_countries(panel.key):
        raise ResultsError(
            f"There is nothing to draw for {country}. {panels.describe_suppression(panel.key)}"
        )
    valid_countries = panel.countries.tolist()
    if country is None:
        raise ResultsError(
            f"This figure needs a country. Valid: {format_list(valid_countries, max_count=12)}."
        )
    if country not in valid_countries:
        raise ResultsError(
            f"There is no country '{country}' in these cycles. {suggest_name(country, valid_countries)}"
        )
    return country
