"""Measure time and peak memory of `load_study` for each file format.

    python -m benchmarks.speed.loading DIRECTORY [--students 600000] [--items 250] [--formats sav csv ...]

The files are written to DIRECTORY, unless they exist, and each is loaded in a new process. They
have 80 countries, schools, and a weight, and each student has a quarter of the items.
`--extra N` adds N columns that are not read, as an official file has. Sampling errors are off.
Python cannot write sas7bdat: convert the dta file with haven in R, and name that format in `--formats`.
A workbook holds at most 100 million cells, so xlsx is truncated to that many.
"""

import argparse
import gzip
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.measurement import get_peak_memory

FORMATS = ["parquet", "csv", "csv.gz", "txt", "sav", "dta", "xpt", "rds", "xlsx"]


def simulate_table(student_count: int, item_count: int, extra_column_count: int) -> pd.DataFrame:
    generator = np.random.default_rng(1)
    country = np.arange(student_count) * 80 // student_count
    booklet = generator.integers(0, 8, student_count)
    columns = {
        "country": pd.Series([f"C{index:02}" for index in range(80)]).to_numpy()[country],
        "school": np.arange(student_count) // 30,
        "weight": generator.uniform(1, 500, student_count).round(5),
    }
    for item in range(item_count):
        scores = generator.choice(np.array([0, 1, 2, 9], np.int8), student_count, p=[0.4, 0.4, 0.15, 0.05])
        columns[f"I{item}"] = pd.arrays.IntegerArray(scores, (item - booklet) % 8 > 1)
    times = generator.uniform(0, 1e5, student_count)
    return pd.concat(
        [pd.DataFrame(columns), *(pd.Series(times, name=f"T{index}") for index in range(extra_column_count))],
        axis=1,
    )


def write_fixed_width(frame: pd.DataFrame, path: Path) -> None:
    fields = {
        "country": frame["country"],
        "school": frame["school"].map("{:05}".format),
        "weight": frame["weight"].map("{:9.5f}".format),
    }
    blocks = [
        np.array(text.tolist(), dtype="S").view(np.uint8).reshape(len(frame), -1) for text in fields.values()
    ]
    items = frame.filter(regex="^I")
    blocks += [(items[name].fillna(-16).to_numpy(np.int8) + 48).astype(np.uint8)[:, None] for name in items]
    ends = np.cumsum([block.shape[1] for block in blocks])
    layout = [
        f"  {name} {end - block.shape[1] + 1} - {end}"
        for name, end, block in zip([*fields, *items], ends, blocks, strict=True)
    ]
    path.with_suffix(".sps").write_text("\n".join(["DATA LIST /", *layout, "."]))
    np.hstack([*blocks, np.full((len(frame), 1), 10, dtype=np.uint8)]).tofile(path)


def write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(list(frame))
    for start in range(0, len(frame), 10_000):
        for row in frame[start : start + 10_000].to_numpy(dtype=object, na_value=None).tolist():
            sheet.append(row)
    workbook.save(path)


def write_file(frame: pd.DataFrame, path: Path, file_format: str) -> None:
    import pyreadstat
    import rdata

    def convert_items_to_float() -> pd.DataFrame:
        return frame.astype(dict.fromkeys(frame.filter(regex="^I"), float))

    def compress_csv() -> None:
        with path.with_suffix("").open("rb") as source, gzip.open(path, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)

    if file_format == "csv.gz" and not path.with_suffix("").exists():
        write_file(frame, path.with_suffix(""), "csv")
    writers = {
        "parquet": lambda: frame.to_parquet(path),
        "csv": lambda: frame.to_csv(path, index=False),
        "csv.gz": compress_csv,
        "txt": lambda: write_fixed_width(frame, path),
        "sav": lambda: pyreadstat.write_sav(convert_items_to_float(), path, row_compress=True),
        "dta": lambda: frame.to_stata(path, write_index=False, version=118),
        "xpt": lambda: pyreadstat.write_xport(convert_items_to_float(), path),
        "rds": lambda: rdata.write_rds(path, convert_items_to_float().astype({"country": "category"})),
        "xlsx": lambda: write_workbook(frame, path),
    }
    writers[file_format]()


def measure_load(path: Path) -> None:
    from multiverse.data.loading import load_study
    from multiverse.spec.requests import ErrorRequest, EstimationRequest
    from multiverse.spec.schema.data import DataSpec

    data = DataSpec.model_validate(
        {
            "responses": path.name,
            "control": path.with_suffix(".sps").name if path.suffix == ".txt" else None,
            "items": {"columns": "I*"},
            "country": "country",
            "school": "school",
            "weight": "weight",
            "codes": {"omitted": [9]},
        }
    )
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    study = load_study(data, path.parent, EstimationRequest(errors=ErrorRequest(sampling=False)))
    seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    print(json.dumps([*seconds, get_peak_memory() / 1e6, study.cycles[0].fingerprint]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--students", type=int, default=600_000)
    parser.add_argument("--items", type=int, default=250)
    parser.add_argument("--extra", type=int, default=0)
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=[*FORMATS, "sas7bdat"])
    parser.add_argument("--load", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.load:
        measure_load(arguments.directory)
        return

    arguments.directory.mkdir(parents=True, exist_ok=True)
    frame = None
    print(
        "| Format | File, MB | Wall, s | CPU, s | Peak memory, MB | Fingerprint |\n|---|---|---|---|---|---|"
    )
    for file_format in arguments.formats:
        max_workbook_rows = 100_000_000 // (arguments.items + arguments.extra + 3) - 1
        student_count = (
            min(arguments.students, max_workbook_rows) if file_format == "xlsx" else arguments.students
        )
        path = arguments.directory / f"{student_count}x{arguments.items}+{arguments.extra}.{file_format}"
        if not path.exists():
            frame = (
                simulate_table(arguments.students, arguments.items, arguments.extra)
                if frame is None
                else frame
            )
            write_file(frame[:student_count], path, file_format)
        output = subprocess.run(
            [sys.executable, "-m", __spec__.name, "--load", path], check=True, stdout=subprocess.PIPE
        )
        wall_seconds, cpu_seconds, peak_megabytes, fingerprint = json.loads(output.stdout)
        file_megabytes = path.stat().st_size / 1e6
        timings = f"{wall_seconds:.2f} | {cpu_seconds:.2f} | {peak_megabytes:,.0f}"
        print(f"| {file_format} | {file_megabytes:,.1f} | {timings} | {fingerprint[:8]} |", flush=True)


if __name__ == "__main__":
    main()
