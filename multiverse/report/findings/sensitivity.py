"""The finding on which choices matter, and on how much of the spread between universes is chance."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from multiverse.inference.ensemble.factors import FACTOR_SEPARATOR
from multiverse.inference.ensemble.summaries import NEGLIGIBLE_ERROR
from multiverse.report.findings.finding import Finding, format_change, inflect_word, join_sentences
from multiverse.report.formatting import (
    format_country_count,
    format_percent,
    format_period_clause,
    format_signed,
    format_statistic,
    get_unit_label,
    join_names,
)
from multiverse.report.option_descriptions import format_choice
from multiverse.report.panels import Panel, PanelCollection, get_variance_shares


def describe_sensitivity(panels: PanelCollection, panel: Panel) -> Finding | None:
    """Name the factor with the largest share of the variance, and compare model and sampling error."""
    summary = panel.summary
    if summary["me"].isna().all():
        return None
    measure, shares = get_variance_shares(panels, panel.key)
    mean_shares = shares.mean().dropna().sort_values(ascending=False)
    has_spread = summary["me"] > NEGLIGIBLE_ERROR
    share_sentences: list[str] = []
    if not has_spread.any():
        headline = "The choices that were tested leave these estimates as they are."
    elif has_dominant_factor(shares[has_spread]):
        subject = format_statistic(panel.statistic) + format_period_clause(panel.key.period)
        headline = f"What matters most for the {subject} is {format_choice(mean_shares.index[0])}."
        share_sentences += _describe_largest_shares(mean_shares.iloc[:3], measure)
        share_sentences += _describe_tied_choices(panels, panel, mean_shares.index[0])
    else:
        headline = "These universes cannot tell which choice matters most."
        if mean_shares.any():
            share_sentences.append(
                f"On average, {format_percent(_compute_unattributed_share(shares[has_spread]))} of the "
                "variance between universes cannot be traced to a single choice."
            )
    sentence_groups = (share_sentences, _describe_error_sizes(panel))
    paragraphs = tuple(filter(None, map(join_sentences, sentence_groups)))
    ratio = summary["error_ratio_corrected"].median()
    if np.isnan(ratio):
        caption = f"{get_unit_label(panel.statistic)} of model error"
        return Finding(headline, paragraphs, f"{summary['me'].median():.1f}", caption)
    caption = "model error beyond chance, over sampling error"
    if len(summary) > 1:
        caption += ", the median of the countries' ratios"
    return Finding(headline, paragraphs, f"{ratio:.1f}\N{MULTIPLICATION SIGN}", caption)


def has_dominant_factor(shares: pd.DataFrame) -> bool:
    """Return whether the largest mean of `shares[country, factor]` exceeds the share of no known factor."""
    return bool(shares.mean().max() > _compute_unattributed_share(shares))


def _compute_unattributed_share(shares: pd.DataFrame) -> float:
    """Return the mean share of the variance that the known `shares[country, factor]` leave.

    The total effects of independent factors sum to at least 1, so a shortfall is variance that belongs to a
    factor whose share is unknown or understated. For main effects, it includes the interactions.
    """
    return float((1 - shares.sum(axis="columns")).clip(lower=0).mean())


def _describe_largest_shares(mean_shares: pd.Series, measure: str) -> Iterator[str]:
    verb = "is involved in" if measure == "share" else "accounts by itself for"
    noun = "combination" if FACTOR_SEPARATOR in mean_shares.index[0] else "choice"
    yield (
        f"On average, this {noun} {verb} {format_percent(mean_shares.iloc[0])} "
        "of the variance between universes."
    )
    other_choices = [
        f"{format_choice(choice)} with {format_percent(share)}"
        for choice, share in mean_shares.iloc[1:].items()
    ]
    if other_choices:
        yield f"Next {inflect_word(len(other_choices), 'comes', 'come')} {join_names(other_choices)}."
    if measure == "share" and mean_shares.round(2).sum() > 1.005:
        yield "Choices act together, so the shares add up to more than 100%."


def _describe_tied_choices(panels: PanelCollection, panel: Panel, factor_name: str) -> Iterator[str]:
    if FACTOR_SEPARATOR not in factor_name:
        return
    yield (
        f"Excluded combinations tie {join_names(factor_name.split(FACTOR_SEPARATOR))} together, "
        "so they count as one."
    )
    effects = panels.select_rows("effects", panel.key)
    effects = effects[(effects["choice"] == factor_name) & effects["effect"].notna()]
    if len(effects):
        change = effects.loc[effects["effect"].abs().idxmax()]
        yield (
            "From the reference, "
            + format_change(change)
            + f" moves {change.country} by {format_signed(change.effect)} {get_unit_label(panel.statistic)}."
        )


def _describe_error_sizes(panel: Panel) -> Iterator[str]:
    summary, unit = panel.summary, get_unit_label(panel.statistic)
    subject = "In the median over countries" if len(summary) > 1 else f"For {summary.index[0]}"
    prefixes = {"se": "at least " if summary["lower_bound"].any() else "", "le": ""}
    sources = {"se": "the sampling of students", "le": "the selection of items"}
    sources = {column: source for column, source in sources.items() if summary[column].notna().all()}
    sizes = join_names(
        f"{prefixes[column]}{summary[column].median():.1f} from {source}"
        for column, source in sources.items()
    )
    if not sources or summary["me_corrected"].isna().any():
        yield (
            f"{subject}, the choices add an error of {summary['me'].median():.1f} {unit}"
            f"{', beside ' if sizes else ''}{sizes}. This run cannot tell how much of that is chance."
        )
        return
    yield (
        f"{subject}, the choices add an error of {summary['me_corrected'].median():.1f} {unit} "
        f"beyond chance, beside {sizes}."
    )
    if summary["me"].max() > NEGLIGIBLE_ERROR:
        # Flooring each corrected error at 0 can only lower this share.
        qualifier = "at least " if 0 < (summary["me_corrected"] == 0).sum() < len(summary) else ""
        chance_share = 1 - (summary["me_corrected"] ** 2).sum() / (summary["me"] ** 2).sum()
        yield (
            f"The universes spread by {summary['me'].median():.1f} {unit}, "
            f"and {qualifier}{format_percent(chance_share)} of their "
            f"variance{' over all countries' if len(summary) > 1 else ''} is chance: "
            f"{join_names(sources.values())} alone would produce it."
        )
    ratios = summary["error_ratio_corrected"].dropna()
    if len(ratios) > 1:
        exceeding_count = int((ratios > 1).sum()) or "none"
        yield (
            "The model error beyond chance exceeds the sampling error in "
            f"{exceeding_count} of {format_country_count(len(ratios))}"
            + (", but a single country's figure is itself uncertain." if (ratios > 1).any() else ".")
        )
