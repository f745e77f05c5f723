"""Time a whole run with both errors, with and without a slope and the between-school share.

Usage: python -m benchmarks.speed.statistics DIRECTORY

DIRECTORY holds icils2023.parquet and icils_items.csv, of which six countries are used. Times are CPU seconds
on one core, without the cache, for one universe and for a grid.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import multiverse
from benchmarks.speed.conditioning import build_icils_spec
from benchmarks.speed.measurement import measure_cpu_time

COUNTRIES = ["DEU", "DNK", "FIN", "FRA", "ITA", "KOR"]
GRID = {
    "irf": ["1pl", "2pl"],
    "dif": ["ignore", "partial", "separate"],
    "linking": ["mean-mean", "haberman", "haebara"],
}


def main(directory: Path) -> None:
    data = build_icils_spec(directory) | {"where": {"CNTRY": COUNTRIES}}
    for choices in ({}, GRID):
        for added_statistics in ([], [{"slope": "S_HOMLIT"}], ["between_school"]):
            spec = {"data": data, "choices": choices, "statistics": ["mean", "sd", *added_statistics]}
            with TemporaryDirectory() as output_directory:
                run_spec = partial(multiverse.run, spec, out=output_directory, workers=1, cache=False)
                # The first run loads the compiled code.
                seconds, results = measure_cpu_time(run_spec, repeat_count=1 if choices else 2)
                print(
                    f"{len(results.universes)} universe(s), {spec['statistics']}: {seconds:.1f} s", flush=True
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
