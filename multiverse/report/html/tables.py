"""Static tables of the built-in sections."""

import pandas as pd

from multiverse.inference.ensemble.claims import get_default_statistic
from multiverse.report.formatting import SCHEME_NAMES, capitalize_first
from multiverse.report.html.methods import WEIGHTING_DESCRIPTIONS
from multiverse.report.limitations import list_untested
from multiverse.report.option_descriptions import get_option_description
from multiverse.report.panels import PanelCollection
from multiverse.report.sheets import ColumnFormats, TableSpec
from multiverse.results.store import StoredResults
from multiverse.spec.requests import WHOLE_GROUP


def build_scheme_table(results: StoredResults) -> TableSpec:
    schemes = results.schemes
    table = schemes.assign(
        name=schemes["scheme"].map(SCHEME_NAMES),
        rule=schemes["scheme"].map(WEIGHTING_DESCRIPTIONS).map(capitalize_first),
    )
    return TableSpec(
        table,
        {
            "name": ("Scheme", "text"),
            "rule": ("Weights come from", "text"),
            "effective_universes": ("Effective universes", 1),
            "largest_weight": ("Largest weight", "share"),
        },
    )


def build_fit_table(panels: PanelCollection) -> TableSpec:
    """Build one row per fitted model, ordered by BIC within each comparable set."""
    universes, choices = panels.universes, list(panels.results.levels)
    models = universes.groupby(["comparable_set", "model"], sort=False)
    table = models[
        ["log_likelihood", "parameters", "effective_parameters", "aic", "bic", "gilula_haberman"]
    ].first()
    table = table.assign(
        options=_format_common_options(universes, models.ngroup(), choices), universes=models.size()
    )
    for name in ("aic", "bic"):
        table[f"delta_{name}"] = table[name] - table.groupby("comparable_set")[name].transform("min")
    return TableSpec(
        table.reset_index().sort_values(["comparable_set", "bic"]),
        {
            "comparable_set": ("Set", 0),
            "options": ("Model", "code"),
            "universes": ("Universes", 0),
            "log_likelihood": ("Log-likelihood", 0),
            "parameters": ("Parameters", 0),
            "effective_parameters": ("Effective", 0),
            "delta_aic": ("\N{GREEK CAPITAL LETTER DELTA}AIC", 0),
            "delta_bic": ("\N{GREEK CAPITAL LETTER DELTA}BIC", 0),
            "gilula_haberman": ("Gilula-Haberman", 4),
        },
    )


def build_cause_table(results: StoredResults, universes: pd.DataFrame) -> TableSpec:
    """Group failed or degenerate `universes` by their message."""
    causes = universes.groupby("message", sort=False)
    table = causes["universe"].agg(universes="size", example="first")
    table["options"] = _format_common_options(universes, causes.ngroup(), list(results.levels))
    return TableSpec(
        table.reset_index().sort_values("universes", ascending=False, kind="stable"),
        {
            "message": ("Cause", "prose"),
            "universes": ("Universes", 0),
            "options": ("All of them have", "code"),
            "example": ("One of them", "code"),
        },
    )


def build_option_table(results: StoredResults) -> TableSpec:
    untested = list_untested(results)
    untested_choices = {entry.choice for entry in untested if entry.option is None}
    rows = [
        (
            choice,
            level.label,
            get_option_description(choice, level.name),
            "untested" if choice in untested_choices else "reference" if code == reference else "",
        )
        for (choice, levels), reference in zip(
            results.levels.items(), results.cells.reference_cell.tolist(), strict=True
        )
        for code, level in enumerate(levels)
    ]
    rows += [(entry.choice, entry.option, "", "untested") for entry in untested if entry.option]
    return TableSpec(
        pd.DataFrame(rows, columns=["choice", "option", "meaning", "role"]),
        {
            "choice": ("Choice", "code"),
            "option": ("Option", "code"),
            "meaning": ("Meaning", "prose"),
            "role": ("Role", "text"),
        },
    )


def build_bundle_table(results: StoredResults) -> TableSpec:
    grid_status = results.bundles["added"].map({True: "added, with no weight", False: "in the grid"})
    return TableSpec(
        results.bundles.assign(place=grid_status),
        {
            "title": ("Bundle", "text"),
            "options": ("Options that act", "code"),
            "place": ("Its universe is", "text"),
            "caveat": ("Where it differs", "prose"),
        },
    )


def build_notice_table(results: StoredResults) -> TableSpec:
    columns: ColumnFormats = {
        "severity": ("Severity", "text"),
        "notice": ("Notice", "prose"),
        "consequence": ("What it means for the numbers", "prose"),
        "universes": ("Universes", 0),
    }
    return TableSpec(results.notices[list(columns)], columns)


def build_influence_table(results: StoredResults) -> TableSpec:
    """List the effects of single units, the default statistic first and then by size."""
    table = results.table("influence")
    table = table.assign(
        period=table["cycle"].fillna(table["from_cycle"] + " to " + table["to_cycle"]),
        item=table["item"].fillna(""),
        is_headline=table["statistic"] == get_default_statistic(results.layout),
        size=table["effect"].abs(),
    )
    columns: ColumnFormats = {
        "country": ("Country", "text"),
        "period": ("Cycle or trend", "text"),
        "statistic": ("Statistic", "text"),
        "subgroup": ("Students", "text"),
        "unit": ("Without the unit", "code"),
        "item": ("Mostly the item", "code"),
        "effect": ("Effect", "signed"),
    }
    for name in ("period", "subgroup"):
        if (table[name] == WHOLE_GROUP).all():
            del columns[name]
    return TableSpec(table.sort_values(["is_headline", "size"], ascending=False, kind="stable"), columns)


def build_group_table(results: StoredResults) -> TableSpec:
    groups = results.table("groups")
    columns: ColumnFormats = {
        "country": ("Country", "text"),
        "cycle": ("Cycle", "text"),
        "students": ("Students", 0),
        "schools": ("Schools", 0),
        "items": ("Items", 0),
        "link_items": ("Link items", 0),
        "omitted": ("Omitted", "share"),
        "not_reached": ("Not reached", "share"),
    }
    if groups["cycle"].nunique() == 1:
        del columns["cycle"], columns["link_items"]
    return TableSpec(groups, columns)


def _format_common_options(universes: pd.DataFrame, group_ids: pd.Series, choices: list[str]) -> list[str]:
    """Format, for each value of `group_ids`, the options that all its universes share."""
    labels = universes[choices].groupby(group_ids)
    common = labels.first().where(labels.nunique() == 1, "")
    return [
        ", ".join(f"{choice}: {label}" for choice, label in zip(choices, row, strict=True) if label)
        for row in common.to_numpy().tolist()
    ]
