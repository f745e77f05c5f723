"""Content of the Items section: DIF, drift, item decisions and closed-form linking errors."""

from collections import defaultdict
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd

from multiverse.report.formatting import format_period
from multiverse.report.html.payload import convert_to_list, encode_array
from multiverse.report.panels import PanelCollection, pivot_columns
from multiverse.report.sheets import ColumnFormats, TableSpec
from multiverse.results.store import StoredResults

_FORMULA_LABELS = {
    "equation-39": "DIF weighted by slopes",
    "equation-40": "DIF with equal weights",
    "monseur-berezner": "PISA up to 2012",
    "recalibration": "PISA since 2015",
    "original-trend": "Original trend",
    "marginal-trend": "Marginal trend",
}


def build_item_payload(panels: PanelCollection) -> dict[str, Any]:
    """Serialize `dif` (a [country, item] matrix per cycle) and `drift` (link items per pair of cycles).

    Without the `item_effects` table, `dif` holds the mean deviations (MD) of the reference universe.
    """
    results = panels.results
    if "item_effects" not in results.tables:
        return {
            "dif": _serialize_item_matrices(
                select_universe_rows(results, "items", results.manifest["reference"]), "md"
            ),
            "drift": [],
        }
    effects = results.table("item_effects")
    drift = effects[effects["kind"] == "drift"].groupby(["from_cycle", "to_cycle"])
    return {
        "dif": _serialize_item_matrices(effects[effects["kind"] == "dif"], "effect", "se"),
        "drift": [
            {"period": period, "items": rows["item"].tolist()}
            | {name: convert_to_list(rows[name]) for name in ("effect", "se")}
            for period, rows in drift
        ],
    }


def build_item_decision_table(results: StoredResults) -> TableSpec:
    """Count, for each item that was freed, dropped or excluded from a link, the universes concerned."""
    keys = ["item", "cycle", "country", "decision"]
    changed = results.select("items", ["calibration", *keys[:3], "status"], status=["freed", "dropped"])
    # An item is dropped from all countries at once.
    changed = changed.assign(
        country=changed["country"].mask(changed["status"] == "dropped", "all"), decision=changed["status"]
    )
    calibration_uses = results.calibrations[["calibration", "universe"]].drop_duplicates()
    kept_out, universe_counts = results.kept_out, calibration_uses["calibration"].value_counts()
    kept_out = kept_out.assign(
        country=kept_out["country"].replace("", "between cycles"),
        decision="kept out of a link: " + kept_out["reason"],
        # If only some universes of a calibration excluded an item, their ids are not stored.
        at_least=kept_out["universes"] < universe_counts.reindex(kept_out["calibration"]).to_numpy(),
    )
    decisions = pd.concat([changed, kept_out[~kept_out["at_least"]]])[
        ["calibration", *keys]
    ].drop_duplicates()
    counts = _count_universes(decisions, calibration_uses, keys)
    grouped = pd.concat([counts, kept_out[kept_out["at_least"]]]).groupby(keys, as_index=False)
    table = grouped.agg(universes=("universes", "max"), parts=("universes", "size"))
    table = table.assign(at_least=table["parts"] > 1).sort_values("universes", ascending=False, kind="stable")
    columns: ColumnFormats = {
        "item": ("Item", "code"),
        "cycle": ("Cycle", "text"),
        "country": ("Country", "text"),
        "decision": ("Decision", "text"),
        "universes": ("Universes", 0),
    }
    if not results.layout.trends:
        del columns["cycle"]
    return TableSpec(table, columns, lower_bound_columns=("universes", "at_least"))


def build_linking_error_table(results: StoredResults) -> TableSpec:
    """Tabulate the median over countries of each closed form and of the reference universe's jackknife."""
    errors = results.table("linking_errors")
    periods = errors[["cycle", "from_cycle", "to_cycle"]].to_numpy().tolist()
    errors = errors.assign(
        period=[format_period(tuple(name for name in names if isinstance(name, str))) for names in periods],
        observed=errors["le"].mask(errors["corrected"]),
        less_sampling=errors["le"].where(errors["corrected"]),
    )
    columns = ["observed", "less_sampling", "reference_le"]
    table = errors.groupby(["period", "formula"], sort=False, as_index=False)[columns].median()
    jackknife = "Jackknife, corrected" if results.layout.errors.corrected_linking else "Jackknife"
    return TableSpec(
        table.assign(use=table["formula"].map(_FORMULA_LABELS)),
        ({"period": ("Cycles", "text")} if results.layout.trends else {})
        | {
            "formula": ("Formula", "code"),
            "use": ("Kind", "text"),
            "observed": ("By formula", 1),
            "less_sampling": ("Less sampling error", 1),
            "reference_le": (jackknife, 1),
        },
    )


def select_universe_rows(results: StoredResults, table_name: str, universe: str) -> pd.DataFrame:
    """Select the rows of `items` or `item_weights` for the calibrations that estimate `universe`."""
    calibration_uses = results.calibrations
    calibrations = calibration_uses.loc[
        (calibration_uses["universe"] == universe) & (calibration_uses["role"] == "estimates"),
        ["calibration", "cycle"],
    ]
    return results.select(table_name, calibration=calibrations["calibration"]).merge(calibrations)


def _count_universes(
    decisions: pd.DataFrame, calibration_uses: pd.DataFrame, keys: list[str]
) -> pd.DataFrame:
    """Count, for each value of `keys`, the universes that use any calibration in `decisions`.

    Sets of universes are integer bitsets, because a join would need one row per decision and universe.
    """
    universe_bitsets: dict[str, int] = defaultdict(int)
    for calibration, universe in zip(
        calibration_uses["calibration"], pd.factorize(calibration_uses["universe"])[0], strict=True
    ):
        universe_bitsets[calibration] |= 1 << int(universe)
    decisions = decisions[decisions["calibration"].isin(list(universe_bitsets))]
    bitsets = np.array(
        [universe_bitsets[calibration] for calibration in decisions["calibration"].tolist()], dtype=object
    )
    counts = [
        (*key, reduce(or_, bitsets[row_indices]).bit_count())
        for key, row_indices in decisions.groupby(keys).indices.items()
    ]
    return pd.DataFrame(counts, columns=[*keys, "universes"]).astype({"universes": "int64"})


def _serialize_item_matrices(table: pd.DataFrame, measure: str, *error_columns: str) -> list[dict[str, Any]]:
    payloads = []
    for cycle, rows in table.groupby("cycle"):
        countries, items = (sorted(rows[key].unique()) for key in ("country", "item"))
        matrices = pivot_columns(rows, ("country", countries), ("item", items), [measure, *error_columns])
        payloads.append(
            {"cycle": cycle, "measure": measure, "countries": countries, "items": items}
            | {name: encode_array(matrix, "Float32") for name, matrix in matrices.items()}
        )
    return payloads
