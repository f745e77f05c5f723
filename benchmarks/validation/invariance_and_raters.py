"""Time `invariance` on ICILS 2013 to 2023, and `raters` on PISA 2022 and the TIMSS 2019 files of Turkey.

python -m benchmarks.validation.invariance_and_raters DATA_DIRECTORY [OUTPUT_DIRECTORY]
"""

import sys
import time
from pathlib import Path
from typing import Any

import multiverse


def build_specs(data_directory: Path) -> dict[str, dict[str, Any]]:
    double_scoring_path = data_directory / "official/timss2019_turkey_grade8/TIMSS19_bsrturm7.rda"
    icils = {
        "cycles": {
            year: {"responses": str(data_directory / f"icils{year}.parquet")} for year in ("2013", "2023")
        },
        "items": str(data_directory / "icils_items.csv"),
        "country": "CNTRY",
        "weight": "TOTWGTS",
        "replicates": {"method": "jk2", "zone": "JKZONES", "indicator": "JKREPS"},
        "codes": {"omitted": [9], "not_reached": [7], "not_administered": [8]},
    }
    pisa = {
        "responses": str(data_directory / "pisa2022_reading.parquet"),
        "items": str(data_directory / "pisa_reading_trend_items.csv"),
        "country": "cnt",
        "weight": "wgt",
    }
    raters = {"column": "scoring_2022", "double_scoring": str(double_scoring_path)}
    return {
        "invariance": {"data": icils, "diagnostics": ["invariance"]},
        "raters": {"data": pisa, "diagnostics": [{"raters": raters}]},
    }


def main() -> None:
    for name, spec in build_specs(Path(sys.argv[1]).resolve()).items():
        output_directory = Path(sys.argv[2]) / name if len(sys.argv) > 2 else None
        start_time = time.process_time()
        results = multiverse.diagnose(spec, out=output_directory, cache=False)
        cpu_seconds = time.process_time() - start_time
        print(f"{name}: {cpu_seconds:.1f} s of CPU, reading included", results.failed or "")
        for table_name in results.tables:
            print(table_name, results.table(table_name).round(3).to_string(max_rows=40), sep="\n")
        print(*results.analyses[name]["notices"], sep="\n")


if __name__ == "__main__":
    main()
