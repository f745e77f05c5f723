"""The finding on the official results: where they lie outside the universes, and what may explain that."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from multiverse.inference.official.comparison import compute_range_excess
from multiverse.notices import format_group_name
from multiverse.report.findings.finding import Finding, inflect_word
from multiverse.report.formatting import (
    format_period_clause,
    format_signed,
    format_statistic,
    get_unit_label,
    join_names,
)
from multiverse.report.panels import Panel, PanelCollection, PanelKey, get_reporting_scale
from multiverse.results.store import StoredResults
from multiverse.results.tables.notices import LIST_SEPARATOR
from multiverse.results.tables.official import is_on_official_scale
from multiverse.spec.requests import WHOLE_GROUP

MAX_DESCRIBED_VALUES = 3
MAX_DESCRIBED_CAUSES = 4
MIN_VISIBLE_EXCESS = 0.05
"""An official value that is nearer than this to the range would be printed as 0.0 points outside it."""


def describe_official_comparison(panels: PanelCollection, key: PanelKey) -> Finding | None:
    """Compare the official values of the statistic and subgroup of `key`, in all cycles and trends.

    Return None if there are none on the reporting scale, or all agree by construction. All text is plain.
    """
    if not is_on_official_scale(panels.results.manifest):
        return None
    compared_panels = [panels[other] for other in panels.panel_keys if other[1:] == key[1:]]
    if not compared_panels:
        return None
    rows = pd.concat([_select_compared_rows(panels, panel) for panel in compared_panels])
    if rows.empty:
        return None
    outside = rows[rows["excess"].abs() >= MIN_VISIBLE_EXCESS]
    outside = outside.sort_values("excess", key=abs, ascending=False, kind="stable")
    statistic = compared_panels[0].statistic
    label, unit = format_statistic(statistic), get_unit_label(statistic)
    if key.subgroup != WHOLE_GROUP:
        label += f" ({key.subgroup})"
    scope = "the range of the universes" if len(panels.universes) > 1 else "the one universe's estimate"
    if outside.empty:
        headline = f"Every official value of the {label} is within {scope}."
    else:
        headline = (
            f"{len(outside):,} of {len(rows):,} official {inflect_word(len(rows), 'value', 'values')} of the "
            f"{label} {inflect_word(len(outside), 'lies', 'lie')} outside {scope}, by up to "
            f"{outside['excess'].abs().max():.1f} {unit}."
        )
    described_rows = _select_described_rows(outside)
    paragraphs = (
        " ".join(_describe_excess(row, label) for row in described_rows.itertuples()),
        " ".join(_describe_causes(panels.results, described_rows)),
        " ".join(_describe_closest_universe(panels, key, rows, label)),
        _describe_agreement_by_construction(panels, key),
    )
    caption = "official values are outside the range"
    return Finding(headline, tuple(filter(None, paragraphs)), f"{len(outside)} of {len(rows)}", caption)


def describe_panel_agreement(panels: PanelCollection, panel: Panel) -> str:
    """Say which official values of `panel` agree by construction, if any do."""
    is_affected = panel.key.period == (panels.cycles[0],) and panel.summary["official"].notna().any()
    return _describe_agreement_by_construction(panels, panel.key) if is_affected else ""


def _describe_agreement_by_construction(panels: PanelCollection, key: PanelKey) -> str:
    """Say which official values of `key` the reporting scale reproduces by definition."""
    if not _is_set_by_scale(panels, key):
        return ""
    countries, period = _list_scale_countries(panels), format_period_clause((panels.cycles[0],))
    if len(countries) == 1:
        return (
            f"The scale is set on {countries[0]}{period}, so there the official mean and standard deviation "
            "agree with every universe by construction. That is no test of either."
        )
    return (
        f"The scale gives {len(countries):,} countries together their official mean and standard "
        f"deviation{period}, so a difference that they all share cannot show."
    )


def _is_set_by_scale(panels: PanelCollection, key: PanelKey) -> bool:
    return panels.statistics[key.statistic].definition.is_scale_moment and key.subgroup == WHOLE_GROUP


def _list_scale_countries(panels: PanelCollection) -> list[str]:
    first_countries = [
        country for country, cycle in panels.results.layout.groups if cycle == panels.cycles[0]
    ]
    scale = get_reporting_scale(panels.results)
    return [] if "slope" in scale else scale.get("countries") or first_countries


def _select_compared_rows(panels: PanelCollection, panel: Panel) -> pd.DataFrame:
    """Return the summary rows that have an official value and do not agree by construction."""
    rows = panel.summary.dropna(subset="official")
    scale_countries = _list_scale_countries(panels)
    if (
        len(scale_countries) == 1
        and panel.key.period == (panels.cycles[0],)
        and _is_set_by_scale(panels, panel.key)
    ):
        rows = rows.drop(index=scale_countries, errors="ignore")
    columns = rows[["reference", "minimum", "maximum", "official", "official_se"]].reset_index()
    return columns.assign(excess=compute_range_excess(columns), period=[panel.key.period] * len(rows))


def _select_described_rows(outside: pd.DataFrame) -> pd.DataFrame:
    """Select the largest excesses. Trends come first, and leave room for a group."""
    is_trend = outside["period"].map(len) == 2
    trends = outside[is_trend].head(MAX_DESCRIBED_VALUES - 1)
    return pd.concat([trends, outside[~is_trend].head(MAX_DESCRIBED_VALUES - len(trends))])


def _format_subject(row: Any, label: str) -> str:
    change = "change in the " if len(row.period) == 2 else ""
    return f"{change}{label} of {row.country}{format_period_clause(row.period)}"


def _format_value(row: Any, value: float) -> str:
    return format_signed(value) if len(row.period) == 2 else format_signed(value).removeprefix("+")


def _describe_excess(row: Any, label: str) -> str:
    error = "" if pd.isna(row.official_se) else f" (standard error {row.official_se:.1f})"
    bounds = dict.fromkeys(_format_value(row, value) for value in (row.minimum, row.maximum))
    side = "above" if row.excess > 0 else "below"
    return (
        f"The official {_format_subject(row, label)} is {_format_value(row, row.official)}{error}, which is "
        f"{abs(row.excess):.1f} {side} the universes' {' to '.join(bounds)}."
    )


def _describe_causes(results: StoredResults, rows: pd.DataFrame) -> Iterator[str]:
    """Yield the serious notices of the data that concern a group of `rows`."""
    if rows.empty:
        return
    groups = {format_group_name(row.country, cycle) for row in rows.itertuples() for cycle in row.period}
    notices = results.notices
    notices = notices[(notices["severity"] == "serious") & notices["universes"].isna()]
    is_relevant = [not groups.isdisjoint(names.split(LIST_SEPARATOR)) for names in notices["groups"]]
    causes = notices.loc[is_relevant].drop_duplicates("consequence").head(MAX_DESCRIBED_CAUSES)
    if len(causes):
        yield "These features of the data may explain the difference."
        for text, consequence in zip(causes["notice"], causes["consequence"], strict=True):
            first_sentence = text.split(". ")[0].rstrip(".").replace("`", "")
            yield f"{first_sentence}. {consequence}"
    else:
        yield "No notice on the data accounts for this."
    yield "Official scaling can also use other countries, items and background data than this run has."


def _describe_closest_universe(
    panels: PanelCollection, key: PanelKey, rows: pd.DataFrame, label: str
) -> Iterator[str]:
    """Name the closest universe, and decompose the reference's largest difference among `rows`."""
    results = panels.results
    closest_id = results.manifest["official"]["closest"]
    if closest_id is None or len(results.universes) < 2:
        return
    distances = results.universes.set_index("universe")["official_distance"]
    distance = f"{distances[closest_id]:.1f} points from the official means, in root mean square"
    if closest_id == results.manifest["reference"]:
        yield f"No universe is closer than the reference, which is {distance}."
        return
    changes = results.table("official_cells")["changes"].iloc[-1]
    yield (
        f"The closest universe has {changes}. It is {distance}, "
        f"against {distances[results.manifest['reference']]:.1f} for the reference."
    )
    row = rows.iloc[(rows["official"] - rows["reference"]).abs().argmax()]
    steps = panels.select_rows("official_decomposition", key._replace(period=row.period))
    steps = steps[steps["country"] == row.country]
    contributions = join_names(f"{step.choice} {format_signed(step.effect)}" for step in steps.itertuples())
    yield (
        f"The {_format_subject(row, label)} is {_format_value(row, row.reference)} in the reference and "
        f"officially {_format_value(row, row.official)}. On the way, the choices contribute {contributions}; "
        f"{format_signed(steps['remainder'].iloc[0])} remains unexplained."
    )
    yield "A close universe need not be the official method: different choices can have like effects."
