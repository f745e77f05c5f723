"""A constant column of countries, for a table of one country that has none."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import build_categorical
from multiverse.spec.schema.data import CycleSpec

COUNTRY_COLUMN = "(country_name)"


def resolve_country_column(spec: CycleSpec) -> CycleSpec:
    """Return `spec` with `country` set to `COUNTRY_COLUMN` if it has a `country_name`."""
    return spec if spec.country_name is None else spec.model_copy(update={"country": COUNTRY_COLUMN})


def add_country_column(source: Source, country_name: str) -> Source:
    """Return `source` with `COUNTRY_COLUMN`, which holds `country_name` in every row."""

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        stored_columns = [name for name in columns if name != COUNTRY_COLUMN]
        for chunk in source.iter_chunks(stored_columns, numeric_columns):
            country = build_categorical(np.zeros(len(chunk), dtype=np.int8), [country_name])
            yield pd.concat([chunk, pd.Series(country, index=chunk.index, name=COUNTRY_COLUMN)], axis=1)

    return replace(source, columns=(*source.columns, COUNTRY_COLUMN), iter_chunks=iter_chunks)
