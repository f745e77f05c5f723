"""Build the tables `item_effects` and `linking_errors`."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from multiverse.inference.layout import Layout
from multiverse.inference.uncertainty import compute_error_variances
from multiverse.inference.universe_result import (
    ClosedFormLinkingError,
    ClosedFormResult,
    ItemEffect,
    UniverseResult,
)


def build_closed_form_tables(
    closed_forms: ClosedFormResult, layout: Layout, reference: UniverseResult | None
) -> dict[str, pd.DataFrame]:
    """Build both tables, with the jackknife error of the `reference` universe's mean for comparison."""
    effects = _build_table(closed_forms.effects, ItemEffect)
    effects.insert(0, "kind", np.where(effects["cycle"].notna(), "dif", "drift"))
    errors, jackknife_errors = (
        _build_table(closed_forms.errors, ClosedFormLinkingError),
        _compute_jackknife_errors(layout, reference),
    )
    reference_errors = [
        jackknife_errors.get((error.country, *error.period), np.nan) for error in closed_forms.errors
    ]
    column_index = list(errors).index("le") + 1
    errors.insert(column_index, "reference_le", np.array(reference_errors, float))
    errors.insert(column_index + 1, "reference_corrected", layout.errors.corrected_linking)
    return {"item_effects": effects, "linking_errors": errors}


def _compute_jackknife_errors(
    layout: Layout, reference: UniverseResult | None
) -> dict[tuple[str, ...], float]:
    """Return the linking error of the mean in `reference`, by group and by trend."""
    kinds = [statistic.kind for statistic in layout.statistics]
    if reference is None or "mean" not in kinds:
        return {}
    errors = np.sqrt(compute_error_variances(layout, reference.deviations[:, kinds.index("mean")]).linking)
    return dict(zip((*layout.groups, *layout.trends), errors.tolist(), strict=True))


def _build_table(
    rows: Sequence[ItemEffect | ClosedFormLinkingError], row_type: type[ItemEffect | ClosedFormLinkingError]
) -> pd.DataFrame:
    """Tabulate `rows`, with `period` expanded to the columns `cycle`, `from_cycle` and `to_cycle`."""
    keys = pd.DataFrame(
        [(row.country or None, *_expand_period(row.period)) for row in rows],
        columns=["country", "cycle", "from_cycle", "to_cycle"],
        dtype="str",
    )
    column_names = [field.name for field in fields(row_type) if field.name not in ("country", "period")]
    return keys.join(pd.DataFrame(list(map(vars, rows)), columns=column_names))


def _expand_period(period: tuple[str, ...]) -> tuple[str | None, ...]:
    """Return (cycle, from_cycle, to_cycle) for a period of one or two cycles."""
    return (*period, None, None) if len(period) == 1 else (None, *period)
