"""A small trend study with sampling and linking errors, and assertions that compare runs of it."""

import pandas as pd

import multiverse
from multiverse.engine.cache import Cache, get_cache_directory
from multiverse.scaling.calibration.result import Calibration

SPEC = {
    "data": {"simulate": {"countries": 3, "cycles": 2, "students": 300, "schools": 12, "dif_sd": 0.3}},
    "choices": {
        "irf": ["2pl", "1pl"],
        "dif": ["ignore", "partial", "separate"],
        "trend": ["original", "concurrent"],
    },
    "statistics": ["mean", "p90"],
}
COMPARED_TABLES = ("universes", "estimates", "trends", "summary", "items", "calibrations", "notices")


def assert_results_equal(results, expected):
    """Assert bitwise equality: no result depends on the executor or on the order of tasks."""
    for name in COMPARED_TABLES:
        pd.testing.assert_frame_equal(results.table(name), expected.table(name), check_exact=True, obj=name)


def get_fitted_count(results):
    return results.manifest["timings"]["calibrations_fitted"]


def assert_run_resumes(serial_results, output_directory):
    """Assert that a new run fits only the uncached calibrations, and equals an uninterrupted run."""
    cached_count = sum(
        isinstance(Cache(get_cache_directory()).get(entry.stem), Calibration)
        for entry in get_cache_directory().glob("*.stage")
    )
    resumed = multiverse.run(SPEC, out=output_directory, report=False)
    assert cached_count and get_fitted_count(resumed) == get_fitted_count(serial_results) - cached_count
    assert_results_equal(resumed, serial_results)
