"""The JSON payload that the page's scripts read.

Summaries keep full precision. Per-universe estimates are quantized to 16 bits between each country's minimum
and maximum, with an error of at most 1/131,070 of that range. Ranks and signs are computed before
quantization.
"""

import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from multiverse.inference.ensemble.factors import FACTOR_SEPARATOR
from multiverse.inference.ensemble.summaries import NEGLIGIBLE_ERROR
from multiverse.inference.ensemble.weights import FIT_BASED_SCHEMES, distribute_over_cells
from multiverse.report.bundle_estimates import compute_bundle_estimates
from multiverse.report.findings.precision import (
    IMPRECISE_RANK_LEGEND,
    IMPRECISE_RANK_MARKER,
    flag_imprecise_estimates,
)
from multiverse.report.formatting import (
    SCHEME_NAMES,
    capitalize_first,
    format_period,
    format_statistic,
    get_unit_label,
)
from multiverse.report.html.official import collect_official_steps
from multiverse.report.palette import COLORS, SERIES_COLORS
from multiverse.report.panels import Panel, PanelCollection, get_variance_shares, pivot_columns
from multiverse.report.sheets import TableSpec
from multiverse.results.reader import get_declared_weights
from multiverse.results.tables.io import FORMULA_PATTERN, NEGATIVE_NUMBER_PATTERN

MAX_PAYLOAD_VALUES = 10_000_000
"""Maximum number of per-universe estimates in one page; each takes about 4 bytes."""
MAX_TABLE_ROWS = 5_000
"""Longer tables are truncated, with a note on the page. The results directory holds all rows."""
QUANTIZATION_STEPS = 2**16 - 1
_P_VALUE_PATTERN = re.compile(r"p|p_\w+|\w+_p")
_PAIR_COLUMNS = ["lower", "upper", "share_significantly_above", "share_untestable"]
_SCHEME_COLUMNS = ["estimate", "se", "le", "me", "me_corrected", "te", "rank"]


def build_run_payload(panels: PanelCollection) -> dict[str, Any]:
    """Serialize the data that all panels share."""
    results, errors = panels.results, panels.results.layout.errors
    return {
        "seriesColors": SERIES_COLORS,
        "negligibleError": NEGLIGIBLE_ERROR,
        "impreciseRanks": {"marker": IMPRECISE_RANK_MARKER, "legend": IMPRECISE_RANK_LEGEND},
        "computedErrors": {"se": errors.sampling, "le": errors.linking},
        "weighting": results.weighting,
        "isSampled": results.cells.sampling_frame_size is not None,
        "cycles": [
            {"name": cycle, "label": capitalize_first(format_period((cycle,)))} for cycle in panels.cycles
        ],
        "trendPeriods": panels.trend_periods,
        "statistics": [
            {
                "name": name,
                "label": capitalize_first(format_statistic(statistic)),
                "unit": get_unit_label(statistic),
            }
            for name, statistic in panels.statistics.items()
        ],
        **_serialize_grid(panels),
        "bundles": _serialize_bundles(panels),
    }


def build_table_payload(tables: Mapping[str, TableSpec]) -> dict[str, Any]:
    """Serialize `tables` and the constants needed to render and export them."""
    return {
        "colors": COLORS,
        "formulaPattern": FORMULA_PATTERN,
        "negativeNumberPattern": NEGATIVE_NUMBER_PATTERN,
        "tables": {name: _serialize_table(table_spec) for name, table_spec in tables.items()},
    }


def encode_array(values: ArrayLike, array_type: str) -> dict[str, str]:
    """Encode `values` in base64 for the JavaScript typed array `array_type`, such as `Uint16`."""
    little_endian = np.dtype(array_type.lower()).newbyteorder("<")
    return {
        "arrayType": array_type,
        "base64": b64encode(np.asarray(values).astype(little_endian).tobytes()).decode(),
    }


def convert_to_list(values: ArrayLike) -> list[Any]:
    """Convert `values` to nested lists at full precision, with None for non-finite values."""
    numbers = np.asarray(values, dtype=float)
    return np.where(np.isfinite(numbers), numbers.astype(object), np.array(None)).tolist()


def _serialize_grid(panels: PanelCollection) -> dict[str, Any]:
    """Serialize the finished universes and their cells, which the option checkboxes filter."""
    results, universes, cells = panels.results, panels.universes, panels.results.cells
    is_finished = results.ensemble.is_finished
    is_finished_cell = is_finished[cells.universe_indices]
    finished_indices = np.cumsum(is_finished) - 1
    weights = results.weights.drop(columns="universe")

    def encode_cell_weights(scheme: str) -> dict[str, str]:
        declared = get_declared_weights(results.manifest, scheme)
        cell_weights = distribute_over_cells(
            results.ensemble, weights[scheme].to_numpy(), scheme, declared
        ).values
        return encode_array(cell_weights[is_finished_cell], "Float64")

    return {
        "universeIds": universes["universe"].tolist(),
        "referenceIndex": next(iter(universes.index[universes["is_reference"]].tolist()), None),
        "comparableSets": universes["comparable_set"].tolist(),
        "universeByCell": encode_array(finished_indices[cells.universe_indices[is_finished_cell]], "Uint32"),
        "choices": [
            {
                "name": choice,
                "options": [{"label": level.label, "name": level.name} for level in levels],
                "optionByCell": encode_array(cells.option_indices[is_finished_cell, index], "Uint16"),
                "optionByUniverse": encode_array(
                    pd.Index([level.label for level in levels]).get_indexer(universes[choice]), "Int16"
                ),
            }
            for index, (choice, levels) in enumerate(cells.grid_options.items())
        ],
        "factors": [
            {"name": factor.name, "choices": factor.choice_indices} for factor in results.ensemble.factors
        ],
        "factorSeparator": FACTOR_SEPARATOR,
        "baseScheme": "declared" if "declared" in weights else "equal",
        "schemes": [
            {
                "name": scheme,
                "label": SCHEME_NAMES[scheme],
                "isFitBased": scheme in FIT_BASED_SCHEMES,
                "weightByCell": encode_cell_weights(scheme),
                "criterion": convert_to_list(universes[scheme]) if scheme in ("aic", "bic") else None,
            }
            for scheme in weights
        ],
    }


def build_panel_payload(panels: PanelCollection, panel: Panel) -> dict[str, Any]:
    key, country_axis = panel.key, ("country", panel.countries)
    minimum = panel.values.min(axis=1, keepdims=True)
    step = np.ptp(panel.values, axis=1, keepdims=True) / QUANTIZATION_STEPS
    numeric_summary = panel.summary.select_dtypes(["number", "bool"])
    scheme_axis = ("scheme", panels.results.schemes["scheme"])
    by_scheme = pivot_columns(
        panels.select_rows("scheme_summary", key), scheme_axis, country_axis, _SCHEME_COLUMNS
    )
    measure, shares = get_variance_shares(panels, key)
    by_bundle = compute_bundle_estimates(panels, panel) if len(panels.bundles) else {}
    notes = panels.select_rows("sensitivity", key).drop_duplicates("choice").set_index("choice")["note"]
    official_steps = collect_official_steps(panels, panel)
    quantized = np.rint((panel.values - minimum) / np.where(step > 0, step, 1))
    return {
        **key._asdict(),
        "label": format_period(key.period),
        "countries": panel.countries.tolist(),
        "suppressedCountries": panels.list_suppressed_countries(key),
        "suppressionNote": panels.describe_suppression(key),
        "offsets": convert_to_list(minimum[:, 0]),
        "stepSizes": convert_to_list(step[:, 0]),
        "quantized": encode_array(quantized, "Uint16"),
        "summary": dict(
            zip(
                numeric_summary,
                convert_to_list(numeric_summary.to_numpy(float, na_value=np.nan).T),
                strict=True,
            )
        ),
        "byScheme": {name: convert_to_list(matrix) for name, matrix in by_scheme.items()},
        "shares": {
            "measure": measure,
            "values": convert_to_list(shares.T),
            "notes": notes[shares.columns].tolist(),
        },
        "bundles": {name: convert_to_list(matrix) for name, matrix in by_bundle.items()},
        "effects": _serialize_effects(panels, panel),
        "official": official_steps
        | {name: convert_to_list(official_steps[name]) for name in ("effects", "remainders")},
        **(
            {"signs": encode_array(np.sign(panel.values), "Int8")}
            if panel.is_trend
            else _serialize_comparisons(panels, panel)
        ),
    }


def _serialize_bundles(panels: PanelCollection) -> list[dict[str, Any]]:
    """Serialize the bundles. `universe` indexes the finished universes of the grid, or is -1."""
    universe_indices = pd.Index(panels.universes["universe"]).get_indexer(panels.bundles["universe"])
    statuses = panels.bundles["universe"].map(panels.results.universes.set_index("universe")["status"])
    return (
        panels.bundles[["bundle", "title"]]
        .assign(universe=universe_indices, status=statuses)
        .to_dict("records")
    )


def _serialize_effects(panels: PanelCollection, panel: Panel) -> dict[str, Any]:
    """Serialize the effects of single changes from the reference, shape [change, country]."""
    rows = panels.select_rows("effects", panel.key)
    changes = rows.drop_duplicates(["choice", "option"])
    rows = rows.assign(change=rows.groupby(["choice", "option"], sort=False).ngroup())
    matrices = pivot_columns(
        rows, ("change", range(len(changes))), ("country", panel.countries), ["effect", "lower", "upper"]
    )
    return {
        "changes": changes[["choice", "option", "note"]].to_dict("records"),
        **{name: encode_array(matrix, "Float32") for name, matrix in matrices.items()},
    }


def _serialize_comparisons(panels: PanelCollection, panel: Panel) -> dict[str, Any]:
    country_count, country_axis = len(panel.countries), ("country", panel.countries)
    pairs = pivot_columns(
        panels.select_rows("pairs", panel.key), country_axis, ("other", panel.countries), _PAIR_COLUMNS
    )
    (shares_with_errors,) = pivot_columns(
        panels.select_rows("ranks", panel.key),
        country_axis,
        ("rank", range(1, country_count + 1)),
        ["share_with_errors"],
    ).values()
    return {
        "ranks": encode_array(panel.ranks, "Uint8" if country_count < 256 else "Uint16"),
        "impreciseBits": encode_array(
            np.packbits(flag_imprecise_estimates(panel), axis=1, bitorder="little"), "Uint8"
        ),
        "ranksWithErrors": None
        if np.isnan(shares_with_errors).all()
        else encode_array(np.nan_to_num(shares_with_errors), "Float32"),
        "pairs": {name: encode_array(matrix, "Float32") for name, matrix in pairs.items()},
    }


def _serialize_table(table_spec: TableSpec) -> dict[str, Any]:
    bounded_column, flag_column = table_spec.lower_bound_columns or (None, None)
    keys = [*table_spec.columns, *filter(None, [flag_column])]
    table = table_spec.table[keys].head(MAX_TABLE_ROWS).replace([np.inf, -np.inf], np.nan).astype(object)
    return {
        "columns": [
            {
                "key": key,
                "label": label,
                "format": column_format,
                "lowerBoundKey": flag_column if key == bounded_column else None,
            }
            | {"isPValue": bool(_P_VALUE_PATTERN.fullmatch(key))}
            for key, (label, column_format) in table_spec.columns.items()
        ],
        "keys": keys,
        "rows": table.where(table.notna(), None).to_numpy().tolist(),
        "rowCount": len(table_spec.table),
    }
