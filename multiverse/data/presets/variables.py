"""The columns of official files as the item detectors see them, and the item rows built from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from multiverse.data.formats.source import Labels, Source
from multiverse.data.preparation import value_labels
from multiverse.data.preparation.item_table import ItemRow

# For each item-like column: its name, and its item table row or the reason for its exclusion.
type ItemDetections = Iterator[tuple[str, ItemRow | str]]

UNSCORABLE_REASON = "no key or credit in the value labels"
PART_REASON = "parts of derived items"
UNKNOWN_NAME_REASON = "named unlike the items that the preset knows"


@dataclass(frozen=True)
class FileVariable:
    """A column of one or more files, with its name in upper case.

    `is_scaled` is its scaling status in an item workbook, or None if unknown.
    """

    name: str
    description: str
    labels: Labels
    is_scaled: bool | None = None


def collect_variables(sources: Sequence[Source]) -> list[FileVariable]:
    """Merge the columns of `sources` by upper-case name; earlier descriptions and labels take precedence."""
    variables: dict[str, FileVariable] = {}
    for source in sources:
        for column in source.columns:
            name = column.strip().upper()
            previous = variables.get(name, FileVariable(name, source.descriptions.get(column, ""), {}))
            variables[name] = FileVariable(
                name, previous.description, {**source.labels.get(column, {}), **previous.labels}
            )
    return list(variables.values())


def build_item_row(variable: FileVariable, item: str, unit: str, **attributes: object) -> ItemRow:
    """Return the item table row of `variable`, with the `max_score` that its labels imply."""
    scores = value_labels.infer_scores(variable.labels)
    row: dict[str, object] = {"item": item, "column": variable.name, "unit": unit}
    if scores:
        row["max_score"] = max(scores.values())
    row |= attributes | {"label": variable.description}
    return {column: str(value) for column, value in row.items()}
