"""The section on rater effects and agreement."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from multiverse.report.diagnostics.content import AnalysisContent, ContentBlock
from multiverse.report.figures.style import compute_rows_height, create_figure, label_rows
from multiverse.report.formatting import format_count, format_period_clause, format_signed, join_names
from multiverse.report.palette import COLORS
from multiverse.report.sheets import ColumnFormats, TableSpec
lazy from multiverse.diagnostics.raters.agreement import MIN_ITEM_AGREEMENT

_COLUMN_FORMATS: ColumnFormats = {
    "model": ("Model", "text"), "country": ("Country", "text"), "rater": ("Rater", "text"),
    "item": ("Item", "text"), "rated_mean": ("Mean, rated", 1), "other_mean": ("Mean, other", 1),
    "gap": ("Gap", "signed"), "gap_se": ("SE", 1), "rated_sd": ("SD, rated", 1), "other_sd": ("SD, other", 1),
    "correlation": ("Correlation", 3), "rated_omitted": ("Omitted, rated", "share"),
    "other_omitted": ("Omitted, other", "share"), "parameters": ("Parameters", 0), "aic": ("AIC", 0),
    "bic": ("BIC", 0), "gilula_haberman": ("Gilula-Haberman", 4), "improvement": ("Improvement", 4),
    "ratings": ("Ratings", 0), "m1": ("M1", 3), "m2": ("M2", 3), "m1_relative": ("M1 within the country", 3),
    "m1_relative_se": ("SE", 3), "responses": ("Responses", 0), "agreement": ("Same score", 3),
    "code_agreement": ("Same code", 3), "kappa": ("Kappa", 2),
}  # fmt: skip


def build_raters_content(tables: Mapping[str, pd.DataFrame]) -> AnalysisContent:
    paragraphs, blocks = [], []
    if "raters_countries" in tables:
        countries, models = tables["raters_countries"], tables["raters_models"]
        paragraphs += _describe_item_classes(tables["raters_items"], countries.dropna(subset="gap"), models)
        scale_note = "In points, where the countries of this cycle together have mean 500 and SD 100."
        blocks += [
            ContentBlock(
                "Rated against other items",
                _plot_class_gaps(countries),
                f"{scale_note} Bars are 1.96 standard errors.",
            ),
            ContentBlock("Countries by class of items", _build_table(countries), scale_note),
            ContentBlock(
                "One dimension or two", _build_table(models), "A lower criterion is a better model."
            ),
        ]
    if "raters_effects" in tables:
        effects = tables["raters_effects"].sort_values("m1_relative", key=abs, ascending=False)
        estimated = effects.dropna(subset="m1")
        if len(estimated):
            paragraphs.append(
                f"With ability on the other items held equal (M1), the effects of "
                f"{format_count(len(estimated), 'rater')} run from {estimated['m1'].min():.3f} to "
                f"{estimated['m1'].max():.3f} SDs for each response coded."
            )
        caption = (
            "Above 0 is lenient. M2 also carries the students' ability, and M1 some of it, so look first at "
            "the differences within a country."
        )
        blocks.append(ContentBlock("Rater effects", _build_table(effects), caption))
    if "raters_agreement" in tables:
        rates = tables["raters_agreement"].sort_values("agreement")
        overall = np.average(rates["agreement"], weights=rates["responses"])
        paragraphs.append(
            f"Two raters gave the same score to {overall:.1%} of "
            f"{format_count(rates['responses'].sum(), 'response')}. Of the {len(rates):,} rates by "
            f"country and item, {rates['below_standard'].sum():,} are below {MIN_ITEM_AGREEMENT:.0%}, "
            "which PISA asks for."
        )
        blocks.append(ContentBlock("Agreement of raters", _build_table(rates), "The lowest come first."))
    return AnalysisContent("Raters", paragraphs, blocks)


def _describe_item_classes(items: pd.DataFrame, countries: pd.DataFrame, models: pd.DataFrame) -> list[str]:
    rated, other = (items["class"][mask] for mask in (items["rated"], ~items["rated"]))
    lowest = countries.loc[countries["correlation"].idxmin()]
    widest = countries.loc[countries["gap"].abs().idxmax()]
    share = models["improvement"].iloc[1]
    # The measure penalizes parameters, so the one-dimensional model can score better.
    gain = (
        f"One dimension reaches {share:.1%} of what two gain over independent responses."
        if share <= 1
        else "The second dimension gains less than its parameters cost."
    )
    return [
        f"The {format_count(len(rated), 'rated item')} ({join_names(rated.unique())}) and the "
        f"{format_count(len(other), 'other')} "
        f"({join_names(other.unique())}){format_period_clause((lowest['cycle'],))} each got a "
        f"dimension. The median correlation between the two is {countries['correlation'].median():.3f}, "
        f"and the lowest is {lowest['correlation']:.3f}, in {lowest['country']}. BIC prefers "
        f"{models['model'].iloc[models['bic'].argmin()]}. {gain}",
        f"The widest gap between a country's two means is {format_signed(widest['gap'])} points, in "
        f"{widest['country']} (SE {widest['gap_se']:.1f}). A gap need not come from raters: the classes also "
        "differ in format, and in how often they are omitted.",
    ]


def _build_table(table: pd.DataFrame) -> TableSpec:
    return TableSpec(
        table,
        {
            key: column_format
            for key, column_format in _COLUMN_FORMATS.items()
            if key in table and table[key].notna().any()
        },
    )


def _plot_class_gaps(countries: pd.DataFrame) -> Figure:
    plotted = countries.dropna(subset="gap").sort_values("gap", ascending=False, ignore_index=True)
    figure = create_figure(0.7 + compute_rows_height(len(plotted), 0.15))
    gap_axes, correlation_axes = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    gap_axes.axvline(0, color=COLORS["light-gray"], linewidth=0.6)
    for axes, name, label in (
        (gap_axes, "gap", "Mean on the rated items, less that on the others"),
        (correlation_axes, "correlation", "Latent correlation"),
    ):
        style = {"color": COLORS["text"], "ecolor": COLORS["sampling"], "markersize": 3, "elinewidth": 1}
        axes.errorbar(plotted[name], plotted.index, xerr=1.96 * plotted[f"{name}_se"], fmt="o", **style)
        axes.set_xlabel(label)
        axes.grid(axis="y")
        label_rows(axes, plotted["country"].tolist())
    correlation_axes.set_xlim(right=min(correlation_axes.get_xlim()[1], 1.002))
    return figure
