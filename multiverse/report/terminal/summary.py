"""The terminal summary of a run."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from rich.console import Group, RenderableType

from multiverse.errors import ResultsError, format_list, suggest_name
from multiverse.inference.ensemble.claims import read_verdicts
from multiverse.inference.ensemble.factors import FACTOR_SEPARATOR
from multiverse.report.bundle_estimates import compute_bundle_estimates
from multiverse.report.findings.official import describe_panel_agreement
from multiverse.report.findings.precision import compute_precise_ranks, describe_imprecise_ranks
from multiverse.report.formatting import format_count
from multiverse.report.influence import describe_largest_influence
from multiverse.report.notices import format_notices
from multiverse.report.panels import PanelCollection, PanelKey
from multiverse.report.terminal.layout import (
    MAX_LIST_ITEMS,
    format_numbers,
    format_percents,
    format_rank_ranges,
    render_list,
    render_table,
    render_text,
    render_title,
)
from multiverse.report.terminal.official_view import render_official_comparison
from multiverse.results.store import StoredResults
from multiverse.spec.requests import WHOLE_GROUP

MAX_GAPS = 3
SHARE_LEGENDS = {
    "share": "Total effects, averaged over countries. They overlap, so may exceed 100% in all.",
    "main_effect": "Main effects, averaged over countries. They leave out interactions.",
}


def render_summary(
    results: StoredResults, statistic: str | None = None, subgroup: str = WHOLE_GROUP
) -> Group:
    """Render the results for `statistic` (default: the mean) and `subgroup` in at most 80 columns."""
    panels = PanelCollection(results)
    key = PanelKey(panels.headline_key.period, statistic or panels.headline_key.statistic, subgroup)
    for kind, name, valid_names in (
        ("statistic", key.statistic, list(panels.statistics)),
        ("subgroup", key.subgroup, panels.subgroups),
    ):
        if name not in valid_names:
            raise ResultsError(f"There is no {kind} '{name}'. {suggest_name(name, valid_names)}")
    sections: list[RenderableType] = [*_render_heading(results)]
    if panels.panel_keys:
        sections += [
            *_render_league_table(panels, key),
            *_render_trends(panels, key),
            *(_render_gaps(panels, key) if subgroup == WHOLE_GROUP else ()),
            *render_official_comparison(panels, key),
            *(_render_closed_form_errors(results, key.statistic) if subgroup == WHOLE_GROUP else ()),
            *_render_bundles(panels, key),
            *_render_sensitivity(results, key),
            *render_list("Influence (all in influence.csv)", describe_largest_influence(panels, key)),
            *_render_weights(results, key),
            *render_list("Claims", map(str, read_verdicts(results.claims)), max_count=len(results.claims)),
        ]
    return Group(*sections, *_render_untested(results), *_render_failures(results), *_render_notices(results))


def _render_heading(results: StoredResults) -> Iterator[RenderableType]:
    failed_count, manifest = len(results.failed), results.manifest
    line = f"{format_count(len(results.universes) - failed_count, 'universe')} finished"
    line += f", {failed_count:,} failed." if failed_count else "."
    if len(results.degenerate):
        universe_count = format_count(len(results.degenerate), "universe")
        line += f" {universe_count} with a degenerate fit, outside the summaries."
    if results.degenerate["is_reference"].any():
        line += " The reference universe is degenerate, so the reference values are empty."
    added_count = int(results.universes["added"].sum())
    if added_count:
        line += f" {format_count(added_count, 'universe')} added for bundles, outside the summaries."
    if manifest["sampled_from"] is not None:
        line += f" Only {manifest['cells']:,} of the grid's {manifest['sampled_from']:,} cells were run."
    yield render_text(results.title, "bold")
    yield render_text(line)


def _render_league_table(panels: PanelCollection, key: PanelKey) -> Iterator[RenderableType]:
    if not panels.has_results(key):
        yield render_text(panels.describe_suppression(key))
        return
    league, rank_shares = panels.select_rows("summary", key), panels.select_rows("ranks", key)
    cumulative_shares = rank_shares.groupby("country")["share_with_errors"].cumsum()
    central_ranks = rank_shares[
        (cumulative_shares > 0.025) & (cumulative_shares - rank_shares["share_with_errors"] < 0.975)
    ].groupby("country")["rank"]
    columns = {"country": league["country"], **_format_estimate_columns(league)}
    columns["ranks"] = format_rank_ranges(league["rank_best"], league["rank_worst"])
    columns["95% ranks"] = format_rank_ranges(
        league["country"].map(central_ranks.min()), league["country"].map(central_ranks.max())
    )
    yield render_title(f"League table: {_format_subject(key)}{_format_latest_cycle(panels)}")
    yield render_table(pd.DataFrame(columns).loc[league.sort_values("estimate", ascending=False).index])
    legend = "estimate: weighted mean over universes."
    if league["official"].notna().any():
        legend = "official: from the plausible values. ref.: the reference universe. "
        legend += "est.: weighted mean over universes."
    errors = {"se": "sampling error", "le": "linking error", "me": "model error", "te": "total error"}
    legend += (
        " "
        + "; ".join(f"{name}: {label}" for name, label in errors.items() if league[name].notna().any())
        + "."
    )
    if league[["se", "le"]].notna().any(axis=None):
        legend += " me*: the part of me that chance does not explain, which te includes."
    if league["error_ratio_corrected"].notna().any():
        legend += f" The median of me*/se is {league['error_ratio_corrected'].median():.1f}."
    legend += " ranks: best to worst over universes."
    if rank_shares["share_with_errors"].notna().any():
        legend += " 95% ranks: the central 95% by weight, with se and le added."
    if league["monte_carlo_error"].notna().any():
        legend += f" Monte Carlo error of an estimate: at most {league['monte_carlo_error'].max():.2f}."
    legend += f" {describe_panel_agreement(panels, panels[key])}".rstrip()
    legend += f" {panels.describe_suppression(key)}".rstrip()
    if league["fixed"].any():
        legend += f" The scale fixes {format_list(league.loc[league['fixed'], 'country'])} by definition."
    yield render_text(legend, "dim")
    panel = panels[key]
    imprecise_rank_note = describe_imprecise_ranks(panel, compute_precise_ranks(panel))
    if imprecise_rank_note:
        yield render_text(imprecise_rank_note)


def _render_trends(panels: PanelCollection, key: PanelKey) -> Iterator[RenderableType]:
    periods = panels.trend_periods
    if not periods:
        return
    key = key._replace(period=periods[0])
    rows = panels.select_rows("trend_summary", key).sort_values("estimate", ascending=False)
    columns = {"country": rows["country"], **_format_estimate_columns(rows, sign="+")}
    columns["rising"] = format_percents(rows["share_rising"])
    columns["sig+"] = format_percents(rows["share_significantly_rising"])
    columns["sig-"] = format_percents(rows["share_significantly_falling"])
    yield render_title(f"Trends: {_format_subject(key)} from {' to '.join(periods[0])}")
    if not panels.has_results(key):
        yield render_text(panels.describe_suppression(key))
        return
    yield render_table(pd.DataFrame(columns))
    legend = "rising: weighted share of universes with a rise."
    if rows["share_significantly_rising"].notna().any():
        legend += " sig+, sig-: with a significant rise or fall."
    legend += f" {panels.describe_suppression(key)}".rstrip()
    if len(periods) > 1:
        legend += " trend_summary.csv has the other pairs of cycles."
    yield render_text(legend, "dim")


def _render_gaps(panels: PanelCollection, key: PanelKey) -> Iterator[RenderableType]:
    gaps = list(
        dict.fromkeys(
            entry.subgroup_label for entry in panels.results.layout.statistics if entry.base_subgroup
        )
    )
    for gap_key in (key._replace(subgroup=name) for name in gaps[:MAX_GAPS]):
        rows = panels.select_rows("summary", gap_key).sort_values("estimate", ascending=False)
        extremes = {name: format_numbers(rows[name], "+.1f") for name in ("minimum", "maximum")}
        yield render_title(f"Gap: {_format_subject(gap_key)}{_format_latest_cycle(panels)}")
        if len(rows):
            yield render_table(
                pd.DataFrame({"country": rows["country"], **_format_estimate_columns(rows, "+"), **extremes})
            )
        if panels.list_suppressed_countries(gap_key):
            yield render_text(panels.describe_suppression(gap_key), "dim")
    if gaps:
        others = " and the other gaps" if len(gaps) > MAX_GAPS else ""
        yield render_text(f"minimum, maximum: over universes. summary.csv has each subgroup{others}.", "dim")


def _render_bundles(panels: PanelCollection, key: PanelKey) -> Iterator[RenderableType]:
    if not len(panels.bundles) or len(panels.results.universes) < 2 or not panels.has_results(key):
        return
    rows, bundle_estimates = panels.select_rows("summary", key), compute_bundle_estimates(panels, panels[key])
    columns = {"country": rows["country"], "estimate": format_numbers(rows["estimate"])}
    for name, values, ranks in zip(
        panels.bundles["bundle"], bundle_estimates["estimate"], bundle_estimates["rank"], strict=True
    ):
        entries = [f"{value:.1f} ({rank:.0f})" for value, rank in zip(values, ranks, strict=True)]
        columns[name] = pd.Series(entries, rows.index).where(pd.notna(values))
    yield render_title(f"Bundles: {_format_subject(key)}{_format_latest_cycle(panels)}, and rank")
    yield render_table(pd.DataFrame(columns).loc[rows.sort_values("estimate", ascending=False).index])
    yield render_text("Bundles only approximate official scaling. bundles.csv says where they differ.", "dim")


def _format_subject(key: PanelKey) -> str:
    return key.statistic if key.subgroup == WHOLE_GROUP else f"{key.statistic} ({key.subgroup})"


def _format_latest_cycle(panels: PanelCollection) -> str:
    return f" in {panels.cycles[-1]}" if len(panels.cycles) > 1 else ""


def _render_closed_form_errors(results: StoredResults, statistic: str) -> Iterator[RenderableType]:
    if statistic != "mean" or "linking_errors" not in results.tables or not len(results.linking_errors):
        return
    errors = results.linking_errors
    observed, corrected = (
        errors[errors["corrected"] == is_corrected].groupby("formula", sort=False)
        for is_corrected in (False, True)
    )
    columns = {
        "formula": observed["formula"].first(),
        "le": format_numbers(observed["le"].median()),
        "corrected": format_numbers(corrected["le"].median()),
        "jackknife": format_numbers(observed["reference_le"].median()),
    }
    yield render_title("Linking errors of the mean, by closed formulas")
    yield render_table(pd.DataFrame(columns, index=columns["formula"].index), text_columns=("formula",))
    legend = "Medians over countries and cycles, each fitted alone. jackknife: the reference universe's le."
    if errors["corrected"].any():
        legend += " corrected: less the sampling error that le contains."
    yield render_text(legend, "dim")


def _render_sensitivity(results: StoredResults, key: PanelKey) -> Iterator[RenderableType]:
    shares = _select_all_periods(results.sensitivity, key)
    if not len(shares) or len(results.universes) < 2:
        return
    yield render_title(f"What matters: share of the variance of {_format_subject(key)}")
    measure = "share" if shares["share"].notna().any() else "main_effect"
    measured = shares[shares[measure].notna()]
    if len(measured):
        row_masks = {"countries": measured["cycle"].notna(), "trends": measured["cycle"].isna()}
        means = pd.DataFrame(
            {kind: measured[mask].groupby("choice")[measure].mean() for kind, mask in row_masks.items()}
        )
        means = means.loc[means.max(axis="columns").sort_values(ascending=False).index]
        effects = _select_all_periods(results.effects, key).dropna(subset="effect")
        factor_names = {choice: name for name in means.index for choice in name.split(FACTOR_SEPARATOR)}
        effects = effects.assign(choice=effects["choice"].replace(factor_names))
        largest = effects.loc[effects["effect"].abs().groupby(effects["choice"]).idxmax()]
        effect_labels = {effect.choice: _format_effect(effect) for effect in largest.itertuples()}
        columns = {
            "choice": means.index.to_series(),
            **{kind: format_percents(means[kind]) for kind in row_masks},
        }
        columns["largest move from the reference"] = pd.Series(effect_labels, dtype=object).reindex(
            means.index, fill_value="not tested there"
        )
        yield render_table(pd.DataFrame(columns), text_columns=("choice", "largest move from the reference"))
        yield render_text(SHARE_LEGENDS[measure], "dim")
    untested = {entry.choice for entry in results.untested if entry.option is None}
    for note, note_rows in shares[(shares["note"] != "") & ~shares["choice"].isin(untested)].groupby("note"):
        yield render_text(f"No share for {', '.join(note_rows['choice'].unique())} ({note})")


def _format_effect(row: Any) -> str:
    return f"{row.effect:+.1f} for {row.country}{' trend' if pd.isna(row.cycle) else ''} with {row.option}"


def _render_weights(results: StoredResults, key: PanelKey) -> Iterator[RenderableType]:
    if len(results.universes) < 2:
        return
    schemes = results.schemes
    groups = _select_all_periods(results.scheme_summary, key).dropna(subset=["cycle", "estimate"])
    if groups.empty:
        return
    by_scheme = groups.pivot(
        index=["country", "cycle"], columns="scheme", values=["estimate", "rank"]
    ).astype(float)
    shifts = {
        name: by_scheme[name].sub(by_scheme[name][results.weighting], axis=0).abs().max()
        for name in ("estimate", "rank")
    }
    other_schemes = schemes["scheme"].mask(schemes["in_use"])
    yield render_title("Weights")
    yield render_table(
        pd.DataFrame(
            {
                "scheme": schemes["scheme"].mask(schemes["in_use"], schemes["scheme"] + " (in use)"),
                "effective universes": format_numbers(schemes["effective_universes"]),
                "largest shift": format_numbers(other_schemes.map(shifts["estimate"])),
                "in ranks": format_numbers(other_schemes.map(shifts["rank"]), ".0f"),
            }
        )
    )


def _render_untested(results: StoredResults) -> Iterator[RenderableType]:
    entries = [
        f"{entry.choice}{'' if entry.option is None else ' ' + entry.option}: {entry.reason}"
        for entry in results.untested
    ]
    yield from render_list("Untested on these data", entries, max_count=len(entries))


def _render_failures(results: StoredResults) -> Iterator[RenderableType]:
    yield from render_list("Failed", _list_causes(results, results.failed), overflow_file="universes.csv")
    yield from render_list(
        "Degenerate", _list_causes(results, results.degenerate), overflow_file="universes.csv"
    )


def _list_causes(results: StoredResults, universe_table: pd.DataFrame) -> list[str]:
    """List each message in `universe_table`, with the options that all its universes share."""
    causes = sorted(universe_table.groupby("message"), key=lambda cause: -len(cause[1]))
    entries = []
    for message, universes in causes:
        labels = {choice: universes[choice].unique() for choice in results.levels}
        common = [
            f"{choice}: {values[0]}" for choice, values in labels.items() if len(values) == 1 and values[0]
        ]
        entries.append(f"{message} ({'; '.join([format_count(len(universes), 'universe'), *common])})")
    return entries


def _render_notices(results: StoredResults) -> Iterator[RenderableType]:
    """Render every serious notice and every notice of the whole run, and the most frequent of the others."""
    notices = results.notices
    is_required = (notices["severity"] == "serious") | notices["universes"].isna()
    shown = notices[is_required | ((~is_required).cumsum() <= MAX_LIST_ITEMS)]
    entries = format_notices(shown)
    if len(shown) < len(notices):
        entries.append(f"and {len(notices) - len(shown):,} more in notices.csv, none of them serious")
    yield from render_list("Notices", entries, max_count=len(entries))


def _format_estimate_columns(rows: pd.DataFrame, sign: str = "") -> dict[str, pd.Series]:
    headings = {"reference": "reference", "estimate": "estimate"}
    if rows["official"].notna().any():
        # The further column fits in 80 characters only beside abbreviated headings.
        headings = {"official": "official", "reference": "ref.", "estimate": "est."}
    values = {heading: format_numbers(rows[name], f"{sign}.1f") for name, heading in headings.items()}
    values |= {name: format_numbers(rows[name]) for name in ("se", "le", "me")}
    if rows[["se", "le"]].notna().any(axis=None):
        values["me*"] = format_numbers(rows["me_corrected"])
    return values | {"te": format_numbers(rows["te"])}


def _select_all_periods(table: pd.DataFrame, key: PanelKey) -> pd.DataFrame:
    return table[(table["statistic"] == key.statistic) & (table["subgroup"] == key.subgroup)]
