"""The findings of a run, and those on ranks and trends."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray
from multiverse.report.findings.finding import Finding, format_change, inflect_word, join_sentences
from multiverse.report.findings.official import describe_official_comparison
from multiverse.report.findings.precision import compute_precise_ranks, describe_imprecise_ranks
from multiverse.report.findings.sensitivity import describe_sensitivity, has_dominant_factor
from multiverse.report.formatting import (
    capitalize_first,
    format_count,
    format_country_count,
    format_percent,
    format_period_clause,
    format_signed,
    format_statistic,
    get_unit_label,
    join_names,
)
from multiverse.report.option_descriptions import format_choice
from multiverse.report.panels import Panel, PanelCollection, PanelKey, get_variance_shares
from multiverse.statistics.builtin import format_ordinal

MAX_EXPLAINED_COUNTRIES = 2
"""Maximum number of countries whose rank or trend is explained individually."""


def build_findings(panels: PanelCollection) -> list[Finding]:
    """Build the findings for the headline statistic.

    They cover the latest ranking, the longest and the latest trend, the official results, and the most
    influential choices.
    """
    if not len(panels.universes):
        qualifier = " without a degenerate fit" if len(panels.results.degenerate) else ""
        return [
            Finding(f"No universe finished{qualifier}.", ("The causes are listed at the end of the report.",))
        ]
    level_panel = panels[panels.headline_key]
    periods = panels.trend_periods
    latest_periods = [period for period in periods[1:] if period[1] == periods[0][1]][-1:]
    trend_panels = [
        panels[PanelKey(period, level_panel.key.statistic)] for period in periods[:1] + latest_periods
    ]
    if panels.is_official(level_panel):
        return [_describe_official_value(level_panel)]
    official_finding = describe_official_comparison(panels, level_panel.key)
    if len(panels.universes) == 1:
        return [_describe_single_universe(level_panel, trend_panels), *filter(None, [official_finding])]
    findings: list[Finding | None]
    if len(level_panel.countries) > 1:
        findings = [_describe_stable_ranks(level_panel), _describe_unstable_ranks(panels, level_panel)]
    else:
        findings = [_describe_single_country(level_panel)]
    findings += [_describe_trends(panels, trend) for trend in trend_panels]
    findings.append(official_finding)
    # The reporting scale fixes a single country's first cycle, which therefore has no sensitivity.
    if not level_panel.summary["fixed"].all():
        findings.append(describe_sensitivity(panels, level_panel))
    return [finding for finding in findings if finding]


def _describe_single_universe(panel: Panel, trends: list[Panel]) -> Finding:
    statistic_label, values = (
        format_statistic(panel.statistic),
        pd.Series(panel.values[:, 0], panel.countries),
    )
    sentences = [
        f"In it, {values.idxmax()} has the highest {statistic_label}"
        f"{format_period_clause(panel.key.period)} ({values.max():.1f}) "
        f"and {values.idxmin()} the lowest ({values.min():.1f})."
        if len(values) > 1
        else _describe_single_country(panel).headline
    ]
    sentences += [
        f"The {statistic_label} rose in {(trend.values > 0).sum()} "
        f"of {format_country_count(len(trend.countries))}"
        f"{format_period_clause(trend.key.period)}."
        for trend in trends
    ]
    return Finding("Only one universe finished, so no choice was tested.", (join_sentences(sentences),))


def _describe_single_country(panel: Panel) -> Finding:
    row = next(panel.summary.itertuples())
    subject = (
        f"The {format_statistic(panel.statistic)} of {row.Index}{format_period_clause(panel.key.period)}"
    )
    if row.fixed:
        reason = "With one country, the reporting scale sets this value. It is not a result."
        return Finding(f"{subject} is fixed at {row.minimum:.1f} by definition.", (reason,))
    value_range = f"{row.minimum:.1f}"
    value_range = (
        value_range if value_range == f"{row.maximum:.1f}" else f"between {value_range} and {row.maximum:.1f}"
    )
    return Finding(f"{subject} is {value_range}.", ("There is one country, and so no ranking.",))


def _describe_official_value(panel: Panel) -> Finding:
    statement = f"The {format_statistic(panel.statistic)} of {panel.countries[0]} is {panel.values[0, 0]:.1f}"
    reason = (
        "With one country and one cycle, the reporting scale takes this value from the official plausible "
        "values. No choice can move it, which does not show that the choices are harmless. To test them, "
        "add another country or cycle, or compare subgroups."
    )
    return Finding(f"{statement}, the official value, by definition.", (reason,))


def _describe_stable_ranks(panel: Panel) -> Finding:
    summary, country_count = panel.summary.sort_values("rank_best", kind="stable"), len(panel.countries)
    stable_pair_count = sum(
        int((country_ranks < panel.ranks).all(axis=1).sum()) for country_ranks in panel.ranks
    )
    pair_count = country_count * (country_count - 1) // 2
    stable = summary[summary["rank_best"] == summary["rank_worst"]]
    universe_count = panel.ranks.shape[1]
    universe_clause = "in both universes" if universe_count == 2 else f"in all {universe_count:,} universes"
    if len(stable) == country_count:
        headline = f"Every country keeps its rank {universe_clause}."
    elif len(stable):
        verb = inflect_word(len(stable), "keeps its", "keep their")
        headline = f"{len(stable)} of {format_country_count(country_count)} {verb} rank {universe_clause}."
    else:
        headline = f"No country keeps the same rank {universe_clause}."
    sentences = [
        f"Countries are ranked by their {format_statistic(panel.statistic)}"
        f"{format_period_clause(panel.key.period)}."
    ]
    if len(stable):
        rank_labels = (f"{row.Index} ({format_ordinal(row.rank_best)})" for row in stable.itertuples())
        sentences.append(f"The rank never changes for {join_names(rank_labels)}.")
    top_countries = summary.index[summary["rank_best"] == 1]
    if len(top_countries) > 1:
        sentences.append(
            f"First place goes to {join_names(top_countries, conjunction='or')}, depending on the choices."
        )
    sentences.append(
        f"Of {format_count(pair_count, 'pair')} of countries, "
        f"{stable_pair_count:,} {inflect_word(stable_pair_count, 'is', 'are')} in the "
        "same order in every universe."
    )
    return Finding(
        headline,
        (join_sentences(sentences),),
        format_percent(stable_pair_count / pair_count),
        "of pairs of countries keep their order",
    )


def _describe_unstable_ranks(panels: PanelCollection, panel: Panel) -> Finding | None:
    summary = panel.summary
    rank_ranges = (summary["rank_worst"] - summary["rank_best"]).astype(int)
    if not rank_ranges.any():
        return None
    precise_ranks = compute_precise_ranks(panel)
    precise_ranges = precise_ranks["rank_worst"] - precise_ranks["rank_best"]
    least_stable = precise_ranges[precise_ranges > 0].nlargest(MAX_EXPLAINED_COUNTRIES).index
    paragraphs = (
        *(join_sentences(_explain_rank_range(panels, panel, country)) for country in least_stable),
        describe_imprecise_ranks(panel, precise_ranks),
    )
    extent = f"by up to {format_count(rank_ranges.max(), 'place')}"
    if precise_ranges.max() < rank_ranges.max():
        extent += f" ({precise_ranges.max() or 'none'} without imprecise estimates)"
    affected_countries = (
        "every country" if rank_ranges.all() else format_country_count(int((rank_ranges > 0).sum()))
    )
    return Finding(
        f"The choices move {affected_countries} in the ranking, {extent}.",
        tuple(filter(None, paragraphs)),
        f"{rank_ranges.median():g}",
        f"{inflect_word(rank_ranges.median(), 'place', 'places')} "
        "from best to worst rank, for the median country",
    )


def _describe_central_ranks(panels: PanelCollection, panel: Panel, country: str) -> str:
    """Describe the weighted 5% to 95% rank interval if it is narrower than the full range.

    The full range can be due to a few outlying universes.
    """
    ranks, weights = panel.ranks[panel.countries.get_loc(country)], panels.universes["weight"].to_numpy()
    if not weights.any():
        return ""
    low, high = np.quantile(ranks, [0.05, 0.95], weights=weights, method="inverted_cdf")
    if high - low == np.ptp(ranks):
        return ""
    return f" ({' to '.join(dict.fromkeys(map(format_ordinal, (low, high))))} in the middle 90% by weight)"


def _get_single_changes(panels: PanelCollection, panel: Panel, country: str) -> pd.DataFrame:
    """Return the universes that differ from the reference in one option, with the `value` and `rank` of
    `country`.
    """
    effects = panels.select_rows("effects", panel.key)
    effects = effects[(effects["country"] == country) & effects["effect"].notna()]
    country_index = panel.countries.get_loc(country)
    universe_indices = pd.Index(panels.universes["universe"]).get_indexer(effects["universe"])
    return effects.assign(
        value=panel.values[country_index, universe_indices], rank=panel.ranks[country_index, universe_indices]
    )


def _explain_rank_range(panels: PanelCollection, panel: Panel, country: str) -> Iterator[str]:
    row = panel.summary.loc[country]
    central_ranks = _describe_central_ranks(panels, panel, country)
    yield (
        f"{country} ranks from {format_ordinal(row.rank_best)} "
        f"to {format_ordinal(row.rank_worst)}{central_ranks}."
    )
    changes, reference_rank = _get_single_changes(panels, panel, country), row.rank_reference
    rank_shifts = (changes["rank"] - reference_rank).abs()
    if len(changes) and rank_shifts.any():
        change = changes.loc[rank_shifts.idxmax()]
        yield (
            "Of the single changes from the reference, "
            + format_change(change)
            + f" moves it most: from {format_ordinal(reference_rank)} to {format_ordinal(change['rank'])}."
        )
    else:
        yield from _describe_dominant_choice(panels, panel, country)


def _describe_dominant_choice(panels: PanelCollection, panel: Panel, country: str) -> Iterator[str]:
    country_shares = get_variance_shares(panels, panel.key)[1].loc[[country]]
    if has_dominant_factor(country_shares):
        yield f"Its estimate depends most on {format_choice(country_shares.iloc[0].idxmax())}."


def _describe_trends(panels: PanelCollection, trend: Panel) -> Finding:
    summary, country_count = trend.summary, len(trend.countries)
    rose_mask, fell_mask = summary["minimum"] > 0, summary["maximum"] < 0
    unstable, stable_count = summary[~rose_mask & ~fell_mask], int((rose_mask | fell_mask).sum())
    statistic_label = format_statistic(trend.statistic)
    least_stable = (unstable["maximum"] - unstable["minimum"]).nlargest(MAX_EXPLAINED_COUNTRIES).index
    paragraphs = (
        _describe_stable_trends(summary, rose_mask, statistic_label, "rose"),
        _describe_stable_trends(summary, fell_mask, statistic_label, "fell"),
        [f"The direction depends on the choices in {join_names(unstable.index)}."] if len(unstable) else [],
        *(_explain_trend_range(panels, trend, country) for country in least_stable),
    )
    headline = f"{capitalize_first(format_period_clause(trend.key.period).strip())}, "
    if country_count == 1:
        headline += (
            "the direction of change "
            f"{'holds in every universe' if stable_count else 'depends on the choices'}."
        )
    else:
        headline += (
            f"{stable_count} of {country_count} trends "
            f"{inflect_word(stable_count, 'holds', 'hold')} in every universe."
        )
    texts = tuple(filter(None, map(join_sentences, paragraphs)))
    return Finding(headline, texts, f"{stable_count} of {country_count}", "trends keep their direction")


def _explain_trend_range(panels: PanelCollection, trend: Panel, country: str) -> Iterator[str]:
    row, changes = trend.summary.loc[country], _get_single_changes(panels, trend, country)
    value_range = (
        f"{format_signed(row.minimum)} to {format_signed(row.maximum)} {get_unit_label(trend.statistic)}"
    )
    yield f"The change in {country} runs from {value_range}."
    reversals = changes[changes["value"] * row.reference < 0]
    if len(reversals):
        reversal = reversals.loc[reversals["value"].abs().idxmax()]
        reversal_clause = f", turns {format_signed(row.reference)} into {format_signed(reversal.value)}."
        yield "One change from the reference, " + format_change(reversal) + reversal_clause
    else:
        yield from _describe_dominant_choice(panels, trend, country)


def _describe_stable_trends(
    summary: pd.DataFrame, stable_mask: BoolArray, statistic_label: str, verb: str
) -> Iterator[str]:
    """Describe the trends in `stable_mask` and their significance.

    A sign that is the same in all universes can still be within sampling and linking error.
    """
    if not stable_mask.any():
        return
    yield f"The {statistic_label} {verb} in every universe in {join_names(summary.index[stable_mask])}."
    tested = summary[stable_mask].dropna(subset="lower")
    significant = tested.index[tested["lower"] > 0 if verb == "rose" else tested["upper"] < 0]
    change = "rise" if verb == "rose" else "fall"
    stable_count = int(stable_mask.sum())
    are_all_tested = len(tested) == stable_count
    if len(significant) == stable_count:
        verdict = "statistically significant" + (" in each" if stable_count > 1 else "")
    elif len(significant):
        verdict = f"statistically significant in {join_names(significant)}" + (
            " only" if are_all_tested else ""
        )
    elif are_all_tested:
        verdict = "not statistically significant" + (" in any of them" if stable_count > 1 else "")
    else:
        return
    yield f"Averaged over universes, the {change} is {verdict}."
