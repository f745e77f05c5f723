"""Payload of item weights, which explain why a change of item response function shifts a country."""

from typing import Any

import numpy as np
import pandas as pd

from multiverse.report.html.items import select_universe_rows
from multiverse.report.html.payload import convert_to_list, encode_array
from multiverse.report.panels import PanelCollection, PanelKey, pivot_columns


def build_item_weight_payload(panels: PanelCollection) -> dict[str, Any]:
    """Serialize, per cycle, the reference's mean deviations and each model's weights, shape [country, item].

    The models are the reference universe and the universes that differ from it only in `irf`.
    """
    results, models = panels.results, _find_irf_alternatives(panels)
    if not models:
        return {"itemWeights": []}
    weight_tables = [select_universe_rows(results, "item_weights", universe) for universe in models]
    universe_indices = pd.Index(panels.universes["universe"]).get_indexer(list(models))
    cycles = []
    for cycle, item_fit in select_universe_rows(results, "items", next(iter(models))).groupby("cycle"):
        countries, items = (sorted(item_fit[key].unique()) for key in ("country", "item"))
        axes = ("country", countries), ("item", items)
        means = pd.DataFrame(np.nan, countries, universe_indices)
        if "mean" in panels.statistics:
            panel = panels[PanelKey((cycle,), "mean")]
            means = pd.DataFrame(panel.values[:, universe_indices], panel.countries).reindex(countries)
        model_payloads = []
        for label, rows, mean in zip(models.values(), weight_tables, means.to_numpy().T, strict=True):
            weights = pivot_columns(
                rows[rows["cycle"] == cycle], *axes, ["effective_weight", "relative_weight"]
            )
            model_payloads.append(
                {"label": label, "meanShift": convert_to_list(mean - means.iloc[:, 0])}
                | {name: encode_array(matrix, "Float32") for name, matrix in weights.items()}
            )
        deviations = encode_array(pivot_columns(item_fit, *axes, ["md"])["md"], "Float32")
        cycles.append(
            {
                "cycle": cycle,
                "countries": countries,
                "items": items,
                "md": deviations,
                "models": model_payloads,
            }
        )
    return {"itemWeights": cycles}


def _find_irf_alternatives(panels: PanelCollection) -> dict[str, str]:
    """Map universe ids to `irf` labels, the reference first. Empty if the reference did not finish."""
    universes, choices = panels.universes, list(panels.results.levels)
    if not universes["is_reference"].any():
        return {}
    labels = universes[choices].fillna("")
    reference = labels[universes["is_reference"]].iloc[0]
    differs_only_in_irf = (labels == reference).drop(columns="irf", errors="ignore").all(axis=1)
    names = labels.get("irf", pd.Series("", labels.index)).replace("", "reference")
    order = np.argsort(~universes["is_reference"][differs_only_in_irf].to_numpy(), kind="stable")
    return dict(
        zip(
            universes["universe"][differs_only_in_irf].iloc[order],
            names[differs_only_in_irf].iloc[order],
            strict=True,
        )
    )
