"""Response times, read from one column per item."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.data.formats.source import Source
from multiverse.data.preparation.background import mask_declared_missing
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.preparation.numeric_columns import read_numeric_column
from multiverse.data.raw_cycle import RawCycle
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice
from multiverse.spec.schema.data import CycleSpec

_UNITS_PER_SECOND = {"seconds": 1, "milliseconds": 1000}
# If the median response time is outside this range, `time_unit` is probably wrong.
_PLAUSIBLE_SECONDS = (0.5, 1800)


def find_time_columns(source: Source, template: str | None, items: Sequence[ItemRow]) -> dict[int, str]:
    """Return the time columns by item index. `{item}` in `template` is the item's name or column name."""
    if not template:
        return {}
    columns = {}
    for index, row in enumerate(items):
        for name in filter(None, (row["item"], row.get("column"))):
            column = source.find_column(template.replace("{item}", name))
            if column:
                columns[index] = column
    return columns


def read_times(
    source: Source, chunk: pd.DataFrame, columns: Mapping[int, str], item_count: int, spec: CycleSpec
) -> FloatArray:
    """Return response times in seconds [item, student], NaN if unknown."""
    times = np.full((item_count, len(chunk)), np.nan, dtype=np.float32)
    for item_index, name in columns.items():
        values = read_numeric_column(source, mask_declared_missing(chunk, name, spec.missing), name)
        invalid_values = values[(values < 0) | (values > 1e12)]
        if len(invalid_values):
            time_pattern = str(spec.times).replace("{item}", "*")
            raise DataError(
                f"{source.name}: '{name}' holds {invalid_values[0]:g}, which is no response time. If it "
                "means unknown, "
                f'declare it: `missing: {{"{time_pattern}": [{invalid_values[0]:g}]}}`.'
            )
        times[item_index] = values / _UNITS_PER_SECOND[spec.time_unit]
    return times


def check_times(raw_cycles: Sequence[RawCycle]) -> list[Notice]:
    """Return notices of untimed items and of an implausible unit; raise `DataError` if no item has times."""
    notices, has_any_times = [], False
    for raw_cycle in raw_cycles:
        if raw_cycle.times is None:
            continue
        has_times = ~np.isnan(raw_cycle.times).all(axis=1)
        is_untimed = np.asarray((raw_cycle.responses >= 0).any(axis=1) & ~has_times)
        untimed_items = [row["item"] for row in compress(raw_cycle.items, is_untimed)]
        if untimed_items:
            notices.append(
                Notice(
                    f"{len(untimed_items)} item(s){raw_cycle.location} have no response times: "
                    f"{format_list(untimed_items)}.",
                    "info",
                    "The options that use response times cannot act on these items.",
                    items=tuple(untimed_items),
                )
            )
        if has_times.any():
            has_any_times = True
            median_seconds = np.median(
                [np.nanmedian(raw_cycle.times[index]) for index in np.flatnonzero(has_times)]
            )
            if not _PLAUSIBLE_SECONDS[0] <= median_seconds <= _PLAUSIBLE_SECONDS[1]:
                notices.append(
                    Notice(
                        f"A typical item takes {median_seconds:,.2f} seconds{raw_cycle.location}. Check "
                        "`time_unit`.",
                        "warning",
                        "In a wrong unit, a threshold in seconds selects the wrong responses.",
                    )
                )
    requesting_cycles = [raw_cycle for raw_cycle in raw_cycles if raw_cycle.spec.times]
    if requesting_cycles and not has_any_times:
        example = str(requesting_cycles[0].spec.times).replace(
            "{item}", requesting_cycles[0].items[0]["item"]
        )
        raise DataError(f"`times` finds no response time, in a column such as '{example}'. Check its name.")
    return notices
