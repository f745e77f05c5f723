"""The built-in sections of the report. Each has a template in templates/sections/."""

from collections.abc import Iterable

from multiverse.inference.ensemble.claims import read_verdicts
from multiverse.inference.ensemble.weighted_tables import WEIGHTED_TABLES
from multiverse.report.findings import build_findings
from multiverse.report.formatting import capitalize_first
from multiverse.report.html import items
from multiverse.report.html import tables as static_tables
from multiverse.report.html.item_weights import build_item_weight_payload
from multiverse.report.html.methods import build_methods_paragraph
from multiverse.report.html.official import build_official_section
from multiverse.report.influence import has_influence
from multiverse.report.limitations import describe_limitations, describe_separate_trend_links
from multiverse.report.notices import describe_serious_notices
from multiverse.report.panels import PanelCollection, list_trend_methods
from multiverse.report.sections import Section
from multiverse.report.sheets import plain_sheet
from multiverse.results.store import StoredResults
from multiverse.results.tables.official import OFFICIAL_TABLES

BUILTIN_TABLES = {
    *WEIGHTED_TABLES,
    *OFFICIAL_TABLES,
    *("estimates", "trends", "effects", "cells", "calibrations", "notices", "groups", "bundles"),
    *("items", "item_weights", "kept_out", "item_effects", "linking_errors", "influence"),
}
"""Result tables that built-in sections cover. All others appear unformatted under Further tables."""


def build_sections(panels: PanelCollection, extra_sections: Iterable[Section] = ()) -> list[Section]:
    """Build all sections in page order, with `extra_sections` before the last."""
    builders = (
        _build_findings_section,
        _build_rankings_section,
        _build_trends_section,
        _build_sensitivity_section,
        _build_country_section,
        build_official_section,
        _build_bundles_section,
        _build_weights_section,
        _build_items_section,
        _build_further_tables_section,
    )
    sections = [build(panels) for build in (builders if panels.panel_keys else builders[:1])]
    return [*filter(None, sections), *extra_sections, _build_run_section(panels.results)]


def _build_findings_section(panels: PanelCollection) -> Section:
    verdicts = read_verdicts(panels.results.claims)
    context = {
        "findings": build_findings(panels),
        "verdicts": [str(verdict) for verdict in verdicts],
        "robust_claim_count": sum(bool(verdict.holds_everywhere) for verdict in verdicts),
        "tested_claim_count": sum(not verdict.suppressed for verdict in verdicts),
        "serious_notices": list(describe_serious_notices(panels.results.notices)),
        "limitations": list(describe_limitations(panels)),
    }
    return Section("findings", "Findings", template="findings", context=context)


def _build_rankings_section(panels: PanelCollection) -> Section:
    reference = panels.universes.loc[panels.universes["is_reference"], list(panels.results.levels)]
    labels = [
        f"{choice}: {label}" for row in reference.to_dict("records") for choice, label in row.items() if label
    ]
    return Section("rankings", "Rankings", template="rankings", context={"reference": ", ".join(labels)})


def _build_trends_section(panels: PanelCollection) -> Section | None:
    results = panels.results
    if not panels.trend_periods:
        return None
    context = {
        "trend_link_note": describe_separate_trend_links(results),
        "methods": list_trend_methods(results),
    }
    return Section("trends", "Trends", template="trends", context=context)


def _build_sensitivity_section(panels: PanelCollection) -> Section:
    return Section("matters", "What matters", template="sensitivity")


def _build_country_section(panels: PanelCollection) -> Section:
    context = {"trend_link_note": describe_separate_trend_links(panels.results)}
    return Section("country", "One country", template="country", context=context)


def _build_bundles_section(panels: PanelCollection) -> Section | None:
    if not len(panels.bundles):
        return None
    return Section(
        "bundles", "Practice", {"bundle-options": static_tables.build_bundle_table(panels.results)}, "bundles"
    )


def _build_weights_section(panels: PanelCollection) -> Section:
    tables = {
        "schemes": static_tables.build_scheme_table(panels.results),
        "fit": static_tables.build_fit_table(panels),
    }
    return Section("weights", "Model weights", tables, "weights")


def _build_items_section(panels: PanelCollection) -> Section:
    results = panels.results
    tables = {"item-decisions": items.build_item_decision_table(results)}
    if has_influence(results):
        tables["influence"] = static_tables.build_influence_table(results)
    if "linking_errors" in results.tables:
        tables["linking-errors"] = items.build_linking_error_table(results)
    return Section(
        "items",
        "Items",
        tables,
        "items",
        payload=items.build_item_payload(panels) | build_item_weight_payload(panels),
    )


def _build_further_tables_section(panels: PanelCollection) -> Section | None:
    results = panels.results
    names = [name for name in results.tables if name not in BUILTIN_TABLES and len(results.table(name))]
    tables = {f"table-{name}": plain_sheet(results.table(name)) for name in names}
    titles = {f"table-{name}": capitalize_first(name.replace("_", " ")) for name in names}
    return Section("further", "Further tables", tables, context={"titles": titles}) if names else None


def _build_run_section(results: StoredResults) -> Section:
    tables = {
        "options": static_tables.build_option_table(results),
        "notices": static_tables.build_notice_table(results),
        "failures": static_tables.build_cause_table(results, results.failed),
    }
    if len(results.degenerate):
        tables["degenerate"] = static_tables.build_cause_table(results, results.degenerate)
    if "groups" in results.tables:
        tables["groups"] = static_tables.build_group_table(results)
    return Section("run", "The run", tables, "run", {"methods": build_methods_paragraph(results)})
