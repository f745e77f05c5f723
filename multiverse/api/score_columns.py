"""The columns of exported scores that describe the students, and the labels of all columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from multiverse.data.preparation.conversion import make_natural_sort_key
from multiverse.data.study import Cycle, Study

_COLUMN_LABELS = {
    "cycle": "Cycle",
    "country": "Country",
    "row": "Row in the cycle's files, from 0",
    "student": "Student id",
    "school": "School id, within the country and cycle",
    "weight": "Student weight",
    "fit_weight": "Person-fit factor of the student weight",
    "eap": "Posterior mean (EAP)",
    "eap_sd": "Posterior SD",
    "wle": "Weighted likelihood estimate (WLE)",
    "wle_se": "Standard error of the WLE",
    "variance_multiplier": "Multiplier of the sum of squared replicate deviations",
}
_NUMBERED_COLUMN_LABELS = {"pv": "Plausible value", "replicate_": "Replicate weight"}
_NUMBERED_COLUMN = re.compile(rf"({'|'.join(_NUMBERED_COLUMN_LABELS)})(\d+)")


def get_column_label(name: str) -> str:
    """Return the variable label of the column `name` in an SPSS or Stata file."""
    numbered = _NUMBERED_COLUMN.fullmatch(name)
    if numbered:
        return f"{_NUMBERED_COLUMN_LABELS[numbered[1]]} {numbered[2]}"
    return _COLUMN_LABELS.get(name, f"Background variable {name}")


def build_score_table(
    study: Study, scores: Mapping[str, pd.DataFrame], *, is_single_file: bool
) -> pd.DataFrame:
    """Return the students' ids, `scores`, named variables and replicate weights, in file order.

    `scores` holds each cycle's rows in the order of its students. Excluded students get the weight 0.
    """
    tables = [
        pd.concat([_build_id_columns(cycle), scores[cycle.name], _build_variable_columns(cycle)], axis=1)
        for cycle in study.cycles
    ]
    if study.excluded_students:
        excluded = pd.DataFrame(study.excluded_students, columns=["cycle", "country", "row", "student"])
        tables.append(excluded.assign(weight=0.0))
    table = pd.concat(tables, ignore_index=True)
    table = table.drop(columns=[name for name in ("student", "school") if table[name].isna().all()])
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype("str")
        if name not in _COLUMN_LABELS:
            levels = sorted(table[name].dropna().unique(), key=make_natural_sort_key)
            table[name] = pd.Categorical(table[name], levels)

    cycle_indices = pd.Index(cycle.name for cycle in study.cycles).get_indexer(table["cycle"])
    file_indices = np.zeros_like(cycle_indices) if is_single_file else cycle_indices
    order = np.lexsort((table["row"], file_indices))
    table = table.iloc[order].reset_index(drop=True)
    return pd.concat([table, *_build_replicate_columns(study.cycles, order, cycle_indices[order])], axis=1)


def describe_replicates(cycles: Iterable[Cycle]) -> dict[str, dict[str, Any]]:
    """Return the `method`, `count` and `multiplier` of the exported replicate weights, by cycle name."""
    designs = {cycle.name: cycle.details and cycle.details.replicates for cycle in cycles}
    return {
        name: {
            "method": design.method,
            "count": design.factors.shape[1],
            "multiplier": float(design.multiplier),
        }
        for name, design in designs.items()
        if design
    }


def _build_id_columns(cycle: Cycle) -> pd.DataFrame:
    columns = {
        "cycle": cycle.name,
        "country": np.array(cycle.countries)[cycle.country],
        "row": cycle.rows,
        "student": cycle.details and cycle.details.student_ids,
        "school": cycle.details and cycle.details.school_ids,
        "weight": cycle.weights,
    }
    return pd.DataFrame(columns)


def _build_variable_columns(cycle: Cycle) -> pd.DataFrame:
    """Return the named variables, except those whose name is that of another column."""
    columns = {
        name: np.array([*variable.levels, None])[variable.codes]
        if variable.numbers is None
        else variable.numbers
        for name, variable in (cycle.details.variables if cycle.details else {}).items()
        if name.casefold() not in _COLUMN_LABELS and not _NUMBERED_COLUMN.fullmatch(name.casefold())
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(len(cycle.weights)))


def _build_replicate_columns(
    cycles: Sequence[Cycle], order: np.ndarray, cycle_indices: np.ndarray
) -> list[pd.DataFrame]:
    """Return the multipliers and the float32 replicate weights, or nothing if they are not exported.

    Row r is student `order[r]` of the concatenated `cycles`, which the excluded students follow. A cycle's
    unused replicates equal its weight, so that they add nothing to a variance.
    """
    designs = [cycle.details.replicates for cycle in cycles if cycle.details and cycle.details.replicates]
    if not designs:
        return []
    weights = np.zeros((max(design.factors.shape[1] for design in designs), len(order)), dtype=np.float32)
    cycle_rows = np.split(np.argsort(order), np.cumsum([len(cycle.weights) for cycle in cycles]))
    for cycle, design, rows in zip(cycles, designs, cycle_rows[:-1], strict=True):
        for replicate, replicate_weights in enumerate(weights):
            is_used = replicate < design.factors.shape[1]
            replicate_weights[rows] = cycle.weights * (design.factors[:, replicate] if is_used else 1)
    multipliers = np.array([design.multiplier for design in designs])[cycle_indices]
    names = [f"replicate_{number}" for number in range(1, len(weights) + 1)]
    return [
        pd.DataFrame({"variance_multiplier": multipliers}),
        pd.DataFrame(weights.T, columns=names, copy=False),
    ]
