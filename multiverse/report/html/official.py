"""The section on the official results, and its part of each panel's payload."""

from typing import Any

from multiverse.report.findings.official import describe_panel_agreement
from multiverse.report.panels import Panel, PanelCollection, pivot_columns
from multiverse.report.sections import Section
from multiverse.report.sheets import ColumnFormats, TableSpec
from multiverse.results.tables.official import is_on_official_scale
from multiverse.spec.requests import WHOLE_GROUP


def build_official_section(panels: PanelCollection) -> Section | None:
    results = panels.results
    if "official" not in results.tables or results.table("official").empty:
        return None
    table = results.table("official")
    table = table.assign(period=table["cycle"].fillna(table["from_cycle"] + " to " + table["to_cycle"]))
    columns: ColumnFormats = {
        "country": ("Country", "text"),
        "period": ("Cycle or trend", "text"),
        "statistic": ("Statistic", "text"),
        "subgroup": ("Students", "text"),
        "estimate": ("Official", 1),
        "se": ("Standard error", 2),
        "le": ("Link error", 2),
    }
    for name in ("period", "subgroup"):
        if (table[name] == WHOLE_GROUP).all():
            del columns[name]
    if table["le"].isna().all():
        del columns["le"]
    return Section("official", "Official results", {"official-table": TableSpec(table, columns)}, "official")


def collect_official_steps(panels: PanelCollection, panel: Panel) -> dict[str, Any]:
    """Return the `changes`, their `effects` [change, country], the `remainders` [country] and a `note`."""
    if not is_on_official_scale(panels.results.manifest):
        return {"changes": [], "effects": [], "remainders": [], "note": ""}
    rows = panels.select_rows("official_decomposition", panel.key)
    rows = rows.assign(change=(rows["choice"] + ": " + rows["option"]).fillna(""))
    changes = [change for change in rows["change"].unique() if change]
    effects = pivot_columns(rows, ("change", changes), ("country", panel.countries), ["effect"])["effect"]
    return {
        "changes": changes,
        "effects": effects,
        "remainders": rows.groupby("country")["remainder"].first().reindex(panel.countries),
        "note": describe_panel_agreement(panels, panel),
    }
