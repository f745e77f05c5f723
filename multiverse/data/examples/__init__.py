"""The bundled example data. The file `NOTICE` in this directory gives their source and terms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from multiverse.spec.schema.data import DataSpec

_EXAMPLES_DIRECTORY = Path(__file__).parent


def load_pisa2006_reading(*, replicates: bool = True) -> pd.DataFrame:
    """Return PISA 2006 reading: `cnt`, ids, `wgt`, 28 items and optionally `wgt_rw1` to `wgt_rw80`."""
    file = _EXAMPLES_DIRECTORY / "pisa2006_reading.parquet"
    percent_columns = [f"percent{replicate_number}" for replicate_number in range(1, 81)]
    with pq.ParquetFile(file) as parquet_file:
        students = parquet_file.read(
            [name for name in parquet_file.schema.names if name not in percent_columns]
        ).to_pandas()
        if not replicates:
            return students
        weight, replicate_weights = (
            students["wgt"].to_numpy(),
            np.empty((len(percent_columns), len(students)), np.float32),
        )
        for row, percent in zip(replicate_weights, parquet_file.read(percent_columns).columns, strict=True):
            # The source rounds its replicate weights to five decimals.
            row[:] = (percent.to_numpy() / 100 * weight).round(5)
    names = [name.replace("percent", "wgt_rw") for name in percent_columns]
    return pd.concat([students, pd.DataFrame(replicate_weights.T, columns=names, copy=False)], axis=1)


def build_example_spec(*, replicates: bool) -> DataSpec:
    """Return the data spec that `example: pisa2006_reading` expands to."""
    return DataSpec.model_validate(
        {
            "responses": load_pisa2006_reading(replicates=replicates),
            "items": _EXAMPLES_DIRECTORY / "pisa2006_reading_items.csv",
            "country": "cnt",
            "weight": "wgt",
            "school": "SCHOOLID",
            "replicates": {"method": "fay", "columns": "wgt_rw*", "factor": 0.5},
        }
    )


def list_example_specs() -> dict[str, Path]:
    """Return the example specs by name: from this package in a wheel, or from the root of a checkout."""
    directory = _EXAMPLES_DIRECTORY / "specs"
    if not directory.is_dir():
        directory = _EXAMPLES_DIRECTORY.parents[2] / "specs"
    return {file.stem: file for file in sorted(directory.rglob("*.yaml"))}
