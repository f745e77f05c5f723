"""A bundle either matches a universe of the grid or adds one that affects no summary."""

from pathlib import Path

import pandas as pd
import pytest
from rich.console import Console

import multiverse
from multiverse.cli.choices_view import format_bundles_markdown
from multiverse.errors import SpecError
from multiverse.report.terminal.summary import render_summary
from multiverse.spec.grid.bundles import BUNDLES, select_bundles
from tests.results.synthetic import filter_rows

SIMULATION = {"countries": 3, "cycles": 2, "students": 300, "schools": 10, "link_units": 4, "unique_units": 1}
SPEC = {
    "data": {"simulate": SIMULATION},
    "choices": {"irf": ["2pl", "1pl"], "trend": ["original", "concurrent"]},
    "claims": ["C01 above C02", "C03 fell"],
}
# Without a known year, `timss` is `timss-2019`, and `pirls` is `timss-2023`.
BUNDLE_NAMES = [name for name in BUNDLES if name not in ("timss-2019", "pirls")]


@pytest.fixture(scope="module")
def results():
    return multiverse.run(SPEC | {"bundles": BUNDLE_NAMES}, workers=1, cache=False)


def test_added_universes_do_not_change_summaries(results):
    without_bundles = multiverse.run(SPEC, workers=1, cache=False)
    assert results.universes["bundle"].tolist() == [""] * 4 + BUNDLE_NAMES
    assert results.universes["added"].tolist() == [False] * 4 + [True] * len(BUNDLE_NAMES)
    assert (results.universes["status"] == "ok").all()
    for name in ("summary", "trend_summary", "sensitivity", "effects", "ranks", "pairs", "claims", "schemes"):
        pd.testing.assert_frame_equal(results.table(name), without_bundles.table(name))
    pd.testing.assert_frame_equal(results.reweight("bic").summary, without_bundles.reweight("bic").summary)


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_added_universe_equals_run_with_bundle_options(results, name):
    explicit_results = multiverse.run(
        {"data": SPEC["data"], "choices": dict(BUNDLES[name].options)}, workers=1, cache=False
    )
    assert explicit_results.universes[["bundle", "added"]].to_numpy().tolist() == [[name, False]]
    columns = ["country", "cycle", "estimate", "se", "le", "rank"]
    added = filter_rows(results.estimates, bundle=name)[columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(added, explicit_results.estimates[columns])


def test_bundle_matches_despite_moot_and_equivalent_options():
    data = {"simulate": SIMULATION | {"cycles": 1, "not_reached": 0, "multiple_choice": 0}}
    choices = {"irf": ["1pl", "3pl"], "dif": ["ignore", "anchored"], "linking": "haberman"}
    grid = multiverse.plan({"data": data, "choices": choices, "bundles": "timss"}).grid
    labels = {universe.id: tuple(universe.labels.values()) for universe in grid.universes}
    assert len(labels) == 4
    assert grid.bundles[1].options == "irf: 3pl; dif: anchored; calibrate_on: common (on these data, all)"
    assert {entry.bundle: labels[entry.universe] for entry in grid.bundles} == {
        "pisa-2012": ("1pl", "anchored", ""),
        "timss": ("3pl", "anchored", ""),
        "icils": ("1pl", "ignore", ""),
    }


@pytest.mark.parametrize(
    ("year", "timss_name", "pirls_name"),
    [
        (None, "timss-2019", "timss-2023"),
        (2016, "timss-2019", "timss-2019"),
        (2023, "timss-2023", "timss-2023"),
    ],
)
def test_timss_and_pirls_follow_the_latest_cycle(year, timss_name, pirls_name):
    bundles = select_bundles(["timss", "pirls"], year)
    assert bundles["timss"].options == BUNDLES[timss_name].options
    assert bundles["pirls"].options == BUNDLES[pirls_name].options
    assert timss_name not in bundles


def test_single_universe_plan_excludes_bundles():
    spec = SPEC | {"bundles": "timss"}
    assert len(multiverse.plan(spec, universe=multiverse.plan(spec).grid.reference_id).grid.universes) == 1


def test_unknown_bundle_is_rejected():
    with pytest.raises(SpecError, match=r"unknown bundle 'pisa2012'\. Did you mean 'pisa-2012'"):
        multiverse.plan(SPEC | {"bundles": ["pisa2012"]})


def test_terminal_summary_lists_bundle_estimates(results):
    console = Console(width=80, record=True)
    console.print(render_summary(results))
    table = console.export_text().partition("Bundles: mean in 2")[2]
    for row in filter_rows(results.estimates, bundle="timss", cycle="2", statistic="mean").itertuples():
        assert f"{row.estimate:.1f} ({row.rank})" in table


def test_manual_contains_bundle_definitions():
    assert format_bundles_markdown() in (Path(__file__).parents[2] / "docs/reference/bundles.md").read_text(
        encoding="utf-8"
    )
