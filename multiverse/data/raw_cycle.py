"""The data of one cycle as read from its files, before validation across items or cycles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.preparation.item_table import ItemRow
from multiverse.notices import format_group_names
from multiverse.spec.schema.data import CycleSpec


@dataclass(frozen=True)
class RawCycle:
    """The unvalidated arrays of one cycle.

    `responses[item, student]` is ordered by `items`, the item table rows that have a column in the files;
    `times` and `positions` have the same shape. `ids` holds the identifier columns by spec key, such as
    `school` or `replicates.zone`. `unmapped_values[item][value]` counts the values that no scoring rule
    covers. `background` is keyed by column name. `replicate_factors[student, replicate]` are the file's
    replicate weights divided by the student weight, in float32. `plausible_value_pattern` is the glob pattern
    of the plausible-value columns, and `replicate_columns` are the first file's names of the replicates.
    `named_variables` are those of `data.background` and the preset; requested ones are in `background` too.
    `response_indicators` is as in `Cycle`.
    """

    name: str
    spec: CycleSpec
    items: Sequence[ItemRow]
    responses: IntArray
    country: pd.Categorical
    weights: FloatArray
    ids: Mapping[str, Any]
    replicate_factors: FloatArray | None
    plausible_values: FloatArray | None
    unmapped_values: Mapping[str, Mapping[str, int]]
    background: Mapping[str, pd.Series] = field(default_factory=dict)
    times: FloatArray | None = None
    positions: IntArray | None = None
    plausible_value_pattern: str | None = None
    replicate_columns: Sequence[str] = ()
    named_variables: Mapping[str, pd.Series] = field(default_factory=dict)
    response_indicators: Mapping[str, IntArray] = field(default_factory=dict)

    @property
    def location(self) -> str:
        """The suffix ` in cycle NAME` for messages; empty if the study has no named cycles."""
        return "" if self.name == "all" else f" in cycle {self.name}"

    def select_students(self, student_mask: BoolArray) -> RawCycle:
        """Return the students in `student_mask`.

        A contiguous range, which is usual for one cycle of a multi-cycle table, gives views instead of
        copies.
        """
        if student_mask.all():
            return self
        indices = np.flatnonzero(student_mask)
        is_contiguous = len(indices) > 0 and indices[-1] - indices[0] < len(indices)
        rows = slice(indices[0], indices[-1] + 1) if is_contiguous else student_mask

        def select_rows(array: Any) -> Any:
            return None if array is None else array[rows]

        def select_columns(array: Any) -> Any:
            if array is None:
                return None
            return array[:, rows] if is_contiguous else array.take(indices, axis=1)

        return replace(
            self,
            responses=select_columns(self.responses),
            country=self.country[student_mask].remove_unused_categories(),
            weights=self.weights[student_mask],
            ids={key: column[student_mask] for key, column in self.ids.items()},
            replicate_factors=select_rows(self.replicate_factors),
            plausible_values=select_rows(self.plausible_values),
            background={name: column[student_mask] for name, column in self.background.items()},
            named_variables={name: column[student_mask] for name, column in self.named_variables.items()},
            times=select_columns(self.times),
            positions=select_columns(self.positions),
            response_indicators={name: values[rows] for name, values in self.response_indicators.items()},
        )

    def list_groups(self, student_mask: BoolArray | None = None) -> tuple[str, ...]:
        """Return the names of the cycle's groups, or of those with a student in `student_mask`."""
        country = (
            self.country if student_mask is None else self.country[student_mask].remove_unused_categories()
        )
        return format_group_names(sorted(country.categories), self.name)

    def format_country_counts(self, student_mask: BoolArray) -> list[str]:
        """Return a label such as `AUT (12)` for each country with students in `student_mask`."""
        counts = self.country[student_mask].value_counts()
        return [f"{country} ({count:,})" for country, count in sorted(counts.items()) if count]
