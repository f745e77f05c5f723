"""Measure the size and responsiveness of a large report.

    python -m benchmarks.speed.report

The results are synthetic, since only their shape matters: 80 countries, two cycles, four statistics, 80
replicates and 20 units. A control is timed from its change to the next painted frame, with each of six
figures on the screen in turn. Requires the `test` extra and Chromium.
"""

import argparse
import os
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from multiverse.report.page import write_report
from multiverse.report.results_view import Results
from tests.report import studies
from tests.report.browser import ReportPage, launch_chromium

SECTIONS = ("league", "pairs", "changes", "shares", "curve", "dif")
TIME_CHANGE_SCRIPT = """async (selector) => {
  const control = document.querySelector(selector);
  const start = performance.now();
  if (control.options) control.selectedIndex = (control.selectedIndex + 1) % control.options.length;
  else control.checked = !control.checked;
  control.dispatchEvent(new Event("change"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return (performance.now() - start) / 1000;
}"""
CONTROLS = {
    "option": "[data-choice]",
    **{name: f"[data-state={name}]" for name in ("scheme", "statistic", "cycle", "country")},
}


def write_synthetic_results(directory: Path, universe_count: int, country_count: int) -> None:
    choices = {
        "irf": ["2pl", "1pl", "3pl", "4pl", "cloglog"],
        "dif": ["ignore", "anchored", "partial", "purify", "separate"],
        "linking": ["mean-mean", "mean-sigma", "haberman", "haebara", "alignment"],
        "trend": ["original", "marginal"],
        "item_set": ["all", *(f"without(unit=U{unit})" for unit in range(1, universe_count // 250))],
    }
    country_names = tuple(f"C{index:02}" for index in range(1, country_count + 1))
    layout = studies.make_layout(
        country_names, ("2018", "2022"), tuple(studies.STATISTICS), replicates=80, units=20
    )
    effects = studies.make_item_effects(layout, [f"R{item:03}Q01" for item in range(100)])
    grid = studies.make_grid(choices=choices, find_inactive=lambda cell: [])
    studies.write_results(
        directory, grid, layout, tables={"item_effects": effects}, manifest={"title": "A large study"}
    )


def measure_report(directory: Path) -> None:
    start_time = time.perf_counter()
    results = Results(directory)
    path = write_report(results, directory / "report.html")
    print(f"{len(results.universes):,} universes; load average {os.getloadavg()[0]:.1f}")
    print(f"built in {time.perf_counter() - start_time:.1f} s, {path.stat().st_size / 1e6:.1f} MB")
    with launch_chromium() as browser:
        start_time = time.perf_counter()
        report_page = ReportPage(browser, path)
        print(f"opened in {time.perf_counter() - start_time:.1f} s")
        for name, selector in CONTROLS.items():
            durations = []
            for section in SECTIONS:
                report_page.scroll_to_figure(section)
                for _ in range(2):
                    durations.append(report_page.page.evaluate(TIME_CHANGE_SCRIPT, selector))
                    report_page.wait_until_idle()
            print(f"{name:>10}: median {median(durations):.2f} s, slowest {max(durations):.2f} s")
        if report_page.problems:
            raise SystemExit("\n".join(report_page.problems))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--universes", type=int, default=2000, help="a multiple of 250")
    parser.add_argument("--countries", type=int, default=80)
    parser.add_argument("--directory", type=Path, help="keep the results here, and reuse them")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary_path:
        directory = arguments.directory or Path(temporary_path)
        if not (directory / "manifest.json").exists():
            write_synthetic_results(directory, arguments.universes, arguments.countries)
        measure_report(directory)


if __name__ == "__main__":
    main()
