"""The study's item table extended with the diagnostics' flags, by which `item_set` can select."""

from collections.abc import Mapping

import pandas as pd

from multiverse.data.study import Items

# For each added column: its source table, its source column, and its values from most to least severe.
_FLAG_COLUMNS = {
    "dif": ("rasch_items", "dif", ("yes", "no")),
    "misfit": ("rasch_items", "misfit", ("yes", "no")),
    "kept_by_purification": ("rasch_items", "kept_by_purification", ("no", "yes")),
    "drift_class": ("invariance_items", "drift_class", ("C", "B", "A")),
    "rated": ("raters_items", "rated", ("yes", "no")),
    "instructionally_sensitive": ("instruction_items", "sensitive", ("yes", "no")),
}


def build_flagged_item_table(items: Items, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame | None:
    """Add each item's most severe flag over the cycles. Return None if `tables` has no flag column."""
    flag_columns = {}
    for name, (table_name, column, values) in _FLAG_COLUMNS.items():
        if column in tables.get(table_name, ()):
            table = tables[table_name]
            flags = table[column].astype(str).replace({"True": "yes", "False": "no"})
            ranks = flags.map({value: rank for rank, value in enumerate(values)})
            most_severe = ranks.groupby(table["item"]).min().reindex(items.names)
            flag_columns[name] = most_severe.map(dict(enumerate(values))).fillna("untested").tolist()
    return pd.DataFrame({**items.columns, **flag_columns}) if flag_columns else None
