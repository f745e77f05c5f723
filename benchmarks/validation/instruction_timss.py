"""Run `instruction` on TIMSS 2019 mathematics, grade 8, in Türkiye, and time it.

    MULTIVERSE_SHARED=... python -m benchmarks.validation.instruction_timss \\
        [--anchoring single] [--cluster IDCLASS]

Teachers reported whether each topic was taught before this year (1), this year (2) or not yet (3). The table
from items to topics, instruction_timss_topics.csv, is model-labelled: a language model assigned the items
from their labels and framework topics in the IEA's item workbook, without seeing the items.

`--placebo N` then permutes the teachers' answers across classes N times, and counts the significant steps.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import multiverse
from multiverse.data.formats import open_sources
from multiverse.spec.schema.data import FileFormatSpec

DATA_DIRECTORY = Path(os.environ["MULTIVERSE_SHARED"]) / "data/official/timss2019_turkey_grade8"
TOPICS_PATH = Path(__file__).resolve().with_name("instruction_timss_topics.csv")


def read_columns(file_name: str, patterns: list[str]) -> pd.DataFrame:
    (source,) = open_sources([file_name], DATA_DIRECTORY, FileFormatSpec())
    columns = source.match_columns(patterns)
    return pd.concat(source.iter_chunks(columns, ()))[columns].astype(float)


def build_spec(teachers: pd.DataFrame, links: pd.DataFrame, **settings: str) -> dict[str, Any]:
    """Build the spec, joining to each student the answers of their only mathematics teacher."""
    answers = links.merge(teachers, on="IDTEALIN", validate="many_to_one")
    instruction = {"topics": str(TOPICS_PATH), "groupings": ["BTBM18??"], "taught": [1, 2], "untaught": [3]}
    return {
        "title": "TIMSS 2019 mathematics, grade 8, Türkiye (model-labelled topics)",
        "data": {
            "folder": str(DATA_DIRECTORY),
            "preset": "timss",
            "responses": "TIMSS19_bsaturm7.rda",
            "items": {"file": "eT19_G8_Item Information.xlsx", "table": "MAT"},
            "join": {"file": answers, "keys": ["IDSTUD"]},
        },
        "diagnostics": [{"instruction": instruction | settings}],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--anchoring", default="purified")
    parser.add_argument("--cluster", default="")
    parser.add_argument("--placebo", type=int, default=0)
    parser.add_argument("--out", help="a directory for the tables and the report")
    arguments = parser.parse_args()
    settings = {"anchoring": arguments.anchoring, "cluster": arguments.cluster}
    teachers = read_columns("TIMSS19_btmturm7.rda", ["IDTEALIN", "BTBM18??"])
    links = read_columns("TIMSS19_bstturm7.rda", ["IDSTUD", "IDTEALIN", "MATSUBJ"]).query("MATSUBJ == 1")

    wall_start, cpu_start = time.perf_counter(), time.process_time()
    results = multiverse.diagnose(
        build_spec(teachers, links, **settings), out=arguments.out, workers=1, cache=False
    )
    seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    for table in (results.instruction_groupings, results.instruction_steps):
        print(table.drop(columns="cycle").round(3).to_string(index=False), end="\n\n")
    print(results.instruction_items["sensitive"].value_counts().to_string())
    print(f"{seconds:.1f} s, of which {cpu_seconds:.1f} s of CPU, with reading and the report")

    generator, p_values = np.random.default_rng(1), []
    for _ in range(arguments.placebo):
        permuted_teachers = teachers.assign(IDTEALIN=generator.permutation(teachers["IDTEALIN"]))
        placebo = multiverse.diagnose(
            build_spec(permuted_teachers, links, **settings), workers=1, cache=False, report=False
        )
        p_values += placebo.instruction_steps["p"].tolist()
    if p_values:
        print(f"Placebo: {np.mean(np.array(p_values) < 0.05):.3f} of {len(p_values)} steps have p < .05")


if __name__ == "__main__":
    main()
