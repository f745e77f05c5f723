"""The choice `item_set`: which items are scaled."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import MinLen

from multiverse.arrays import BoolArray
from multiverse.data.study import Cycle, Items
from multiverse.errors import SpecError, suggest_name
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.study_design import StudyContext, StudyDesign
from multiverse.spec.options import PerValueShorthand, SelectionOption

_BOOLEAN_CODES = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class ItemSetOption(CalibrationOption):
    """Base class of the options of `item_set`."""

    def select_items(self, items: Items) -> BoolArray:
        """Return the mask [item] of the items that are scaled."""
        return np.ones(len(items.names), bool)

    def validate(self, design: StudyDesign) -> None:
        if not self.select_items(design.items).any():
            raise SpecError(f"The `item_set` option '{self.name}' selects no item.")


@dataclass(frozen=True)
class AllItems(ItemSetOption):
    """Every item."""

    name = "all"


@dataclass(frozen=True)
class ItemsWhere(SelectionOption, ItemSetOption):
    """The items that have these values in the item table."""

    name = "where"

    def select_items(self, items: Items) -> BoolArray:
        return _match_conditions(self, items)

    def canonicalize(self, context: StudyContext) -> ItemSetOption:
        return AllItems() if self.select_items(context.design.items).all() else self


@dataclass(frozen=True)
class ItemsWithout(SelectionOption, ItemSetOption):
    """All items but those that have these values in the item table."""

    name = "without"

    def select_items(self, items: Items) -> BoolArray:
        return ~_match_conditions(self, items)

    def canonicalize(self, context: StudyContext) -> ItemSetOption:
        return AllItems() if self.select_items(context.design.items).all() else self


@dataclass(frozen=True)
class ItemsByPosition(ItemSetOption):
    """The responses at some cluster positions of each student's own booklet."""

    name = "position"
    changes_observations = True
    clusters: Annotated[tuple[int, ...], MinLen(1), "The positions that are kept, counted from 1."] = (1,)

    def validate(self, design: StudyDesign) -> None:
        if not min(design.last_positions):
            raise SpecError(
                "'position' needs each cycle's booklet order: give `booklets.clusters` in `data`."
            )
        if not set(self.clusters) <= set(range(1, max(design.last_positions) + 1)):
            raise SpecError(
                f"'position' has clusters={list(self.clusters)}, but the positions in these booklets "
                f"run from 1 to {max(design.last_positions)}."
            )
        if design.is_adaptive.any() and set(self.clusters) != set(range(1, max(self.clusters) + 1)):
            raise SpecError(
                f"'position' with clusters={list(self.clusters)} would delete responses that routed the "
                "students of an adaptive test, which biases the estimates. List all positions from 1 to "
                f"{max(self.clusters)}, or set `data.adaptive: false` if the test is not adaptive."
            )

    def build_withheld_mask(self, cycle: Cycle) -> BoolArray | None:
        return None if cycle.positions is None else ~np.isin(cycle.positions, self.clusters)

    def canonicalize(self, context: StudyContext) -> ItemSetOption:
        return AllItems() if context.is_false_in_all_cycles(self.has_withheld_responses) else self


@dataclass(frozen=True)
class ItemsWithoutEach(PerValueShorthand, ItemSetOption):
    """One `without` for each value of a column of the item table."""

    name = "each_without"

    def expand(self, design: StudyDesign) -> tuple[ItemSetOption, ...]:
        return self._build_item_sets(design.items)

    def select_items(self, items: Items) -> BoolArray:
        """Return the union of the item sets that this entry expands to."""
        return np.logical_or.reduce(
            [item_set.select_items(items) for item_set in self._build_item_sets(items)]
        )

    def _build_item_sets(self, items: Items) -> tuple[ItemSetOption, ...]:
        values = sorted(set(get_item_column(items, self.column)) - {""})
        if len(values) < 2:
            raise SpecError(
                f"each_without needs two or more values in the column '{self.column}' of the item table."
            )
        return tuple(ItemsWithout(((self.column, (value,)),)) for value in values)


def _match_conditions(selection: SelectionOption, items: Items) -> BoolArray:
    """Return the mask [item] of the items that satisfy every condition of `selection`."""
    is_match = np.ones(len(items.names), bool)
    for column, spec_values in selection.conditions:
        texts = get_item_column(items, column)
        # A boolean column is `True` in a CSV file and 1 in a DataFrame, and `true` in the spec.
        text_by_code = {_BOOLEAN_CODES.get(text.casefold(), text): text for text in texts}
        values = tuple(
            value if value in texts else text_by_code.get(_BOOLEAN_CODES.get(value.casefold(), value), value)
            for value in spec_values
        )
        for value in values:
            if value not in texts:
                hint = suggest_name(value, sorted(set(texts)))
                raise SpecError(f"No item has '{value}' in the column '{column}'. {hint}")
        is_match &= np.isin(texts, values)
    return is_match


def get_item_column(items: Items, name: str) -> tuple[str, ...]:
    """Return the item table's column `name`, matched case-insensitively, or raise `SpecError`."""
    for column, texts in items.columns.items():
        if column.casefold() == name.casefold():
            return texts
    raise SpecError(f"The item table has no column '{name}'. {suggest_name(name, items.columns)}")
