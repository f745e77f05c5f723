"""The tables `official_decomposition` and `official_cells`: from the reference to the official results."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.errors import format_list
from multiverse.inference.ensemble.factors import FACTOR_SEPARATOR
from multiverse.inference.layout import Layout, build_row_table, build_string_array, get_estimate_shape
from multiverse.inference.official.comparison import OfficialValues, compute_official_distances
from multiverse.inference.official.shapley import ChoiceEffects, Coalition, compute_choice_effects
from multiverse.notices import Notice

_CELL_DTYPES = {
    "changes": "str",
    "universe": "str",
    "added": "bool",
    "status": "str",
    "message": "str",
    "official_distance": "float64",
}


@dataclass(frozen=True)
class IntermediateCell:
    """A cell between the reference and the closest universe, with `estimates[row, statistic]` if it is `ok`.

    Any other `status` is `failed`, `degenerate`, `incompatible` or `skipped`. `is_added` is true if the cell
    was run for the decomposition alone.
    """

    universe_id: str | None
    status: str
    message: str = ""
    estimates: FloatArray | None = None
    is_added: bool = False


@dataclass(frozen=True)
class Decomposition:
    """The closest universe, the `labels` of its changed options, and the `cells` between."""

    closest_id: str
    labels: Mapping[str, str]
    cells: Mapping[Coalition, IntermediateCell]

    @cached_property
    def estimates(self) -> dict[Coalition, FloatArray]:
        return {key: cell.estimates for key, cell in self.cells.items() if cell.estimates is not None}

    @cached_property
    def choice_effects(self) -> ChoiceEffects:
        return compute_choice_effects(list(self.labels), self.estimates)


def build_decomposition_table(
    layout: Layout, official: OfficialValues, decomposition: Decomposition | None
) -> pd.DataFrame:
    """Build a row for each official value and changed choice: reference + sum(effect) + remainder = official.

    If the reference is the closest universe, each value has one row without a `choice`. The table is empty
    if `decomposition` is None.
    """
    reference = closest = np.full(get_estimate_shape(layout), np.nan)
    effects: Mapping[tuple[str, ...], FloatArray] = {}
    labels: Mapping[str, str] = {}
    if decomposition:
        effects, labels = decomposition.choice_effects.effects, decomposition.labels
        reference, closest = (decomposition.estimates[frozenset(choices)] for choices in ((), labels))
    effects = effects or {(): np.zeros_like(reference)}
    inner_keys = {
        "choice": build_string_array(FACTOR_SEPARATOR.join(choices) or None for choices in effects),
        "option": build_string_array(
            FACTOR_SEPARATOR.join(labels[choice] for choice in choices) or None for choices in effects
        ),
    }
    columns = {
        "effect": np.stack(list(effects.values()), axis=-1),
        "remainder": (official.estimate - closest)[..., None],
        "reference": reference[..., None],
        "closest": closest[..., None],
        "official": official.estimate[..., None],
    }
    table = build_row_table(layout, columns, inner_keys).dropna(subset="remainder").reset_index(drop=True)
    return table.assign(universe=decomposition and decomposition.closest_id).astype({"universe": "str"})


def build_cell_table(
    layout: Layout, official: OfficialValues, decomposition: Decomposition | None
) -> pd.DataFrame:
    """Build a row for each cell between the reference and the closest universe, both included."""
    rows = []
    for coalition, cell in decomposition.cells.items() if decomposition else ():
        assert decomposition is not None
        changes = [
            f"{choice}: {label}" for choice, label in decomposition.labels.items() if choice in coalition
        ]
        distance = np.nan
        if cell.estimates is not None:
            (distance,) = compute_official_distances(layout, cell.estimates[None], official)
        rows.append(
            ("; ".join(changes), cell.universe_id, cell.is_added, cell.status, cell.message, distance)
        )
    return pd.DataFrame(rows, columns=list(_CELL_DTYPES)).astype(_CELL_DTYPES)


def list_decomposition_notices(decomposition: Decomposition) -> list[Notice]:
    """Return a notice if the effects are not the Shapley values, because some cells have no estimates."""
    order_share = decomposition.choice_effects.order_share
    if order_share == 1:
        return []
    counts = Counter(cell.status for cell in decomposition.cells.values() if cell.estimates is None)
    consequence = (
        "Each choice's effect is averaged over the remaining orders of change only; their sum is unaffected."
        if order_share
        else "The effects of the choices cannot be separated, and are given as one."
    )
    statuses = format_list(f"{count:,} {status}" for status, count in counts.items())
    text = (
        f"Of the {len(decomposition.cells):,} cells from the reference to the universe closest to the "
        f"official results, some have no estimates: {statuses}. The table official_cells lists them."
    )
    return [Notice(text, "warning", consequence)]
