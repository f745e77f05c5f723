"""The tables and arrays that `ResultsWriter` stores."""

import csv
import json
import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from multiverse import load
from multiverse.errors import ResultsError
from multiverse.inference.universe_result import HeldOutLikelihoods, ItemReport, LinkExclusion
from multiverse.notices import Notice
from multiverse.results import deviation_chunks
from multiverse.results.writer import ResultsWriter
from multiverse.spec.requests import ErrorRequest
from tests.results.synthetic import (
    CHOICES,
    get_inactive_choices,
    get_single_row,
    make_grid,
    make_layout,
    make_outcome,
    make_outcomes,
    publish_results,
    write_results,
)

GRID, LAYOUT = make_grid(find_inactive=get_inactive_choices), make_layout()


def is_haberman(labels):
    return labels["linking"] == "haberman"


def test_stored_values_equal_input_in_any_completion_order(tmp_path, monkeypatch):
    monkeypatch.setattr(deviation_chunks, "MAX_CHUNK_SIZE", 3)
    outcomes = make_outcomes(
        GRID, LAYOUT, lambda labels: {"notices": (Notice(labels["irf"], "info", ""),)}, is_haberman
    )
    write_results(tmp_path / "forward", GRID, LAYOUT, outcomes)
    backward = write_results(tmp_path / "backward", GRID, LAYOUT, outcomes[::-1])
    for name in [*backward.manifest["files"], "manifest.json"]:
        assert (tmp_path / "forward" / name).read_bytes() == (tmp_path / "backward" / name).read_bytes()

    results, last_outcome = load(tmp_path / "backward"), outcomes[-1]
    group = get_single_row(
        results.estimates, irf="1pl", linking="haebara", country="DEU", cycle="2023", statistic="sd"
    )
    trend = get_single_row(
        results.trends, universe=last_outcome.universe_id, country="FIN", from_cycle="2013", statistic="mean"
    )
    for row, index in ((group, (4, 1)), (trend, (8, 0))):
        errors = (
            np.linalg.norm(last_outcome.deviations[index][:6]),
            np.linalg.norm(last_outcome.deviations[index][6:]),
        )
        assert (row.estimate, row.se, row.le) == pytest.approx((last_outcome.estimates[index], *errors))
    by_panel = results.estimates.groupby(["universe", "cycle", "statistic"])["estimate"]
    assert (by_panel.rank(method="min", ascending=False) == results.estimates["rank"]).all()
    assert results.universes["weight"].tolist() == pytest.approx([0.3, 0.1, 0, 0.1] * 2)
    assert results.failed["message"].tolist() == ["The fit did not converge."] * 2
    assert not results.estimates["linking"].isin(["haberman"]).any()
    assert results.estimates["country"].dtype == "str"
    assert results.notices[["notice", "universes"]].to_numpy().tolist() == [["1pl", 3], ["2pl", 3]]
    np.testing.assert_array_equal(results.cells.option_indices, GRID.cells.option_indices)
    np.testing.assert_array_equal(results.cells.universe_indices, GRID.cells.universe_indices)


def test_tables_are_empty_with_columns_when_all_universes_fail(tmp_path):
    successful_results = write_results(tmp_path / "usual", claims=["DEU fell"])
    outcomes = make_outcomes(GRID, LAYOUT, should_fail=lambda _: True)
    results = write_results(tmp_path / "failed", GRID, LAYOUT, outcomes, claims=["DEU fell"])
    for name in ("estimates", "trends", "summary", "trend_summary", "sensitivity", "ranks", "pairs"):
        assert results.table(name).empty
        assert list(results.table(name)) == list(successful_results.table(name))
    assert not results.claims["holds_everywhere"][0]


@pytest.mark.parametrize("cause", ["failed", "was not run"])
def test_missing_reference_is_nan(tmp_path, cause):
    grid = GRID if cause == "failed" else make_grid(keep=lambda cell: cell["irf"] == "1pl", sampled=True)
    results = write_results(
        tmp_path, grid, LAYOUT, make_outcomes(grid, LAYOUT, should_fail=lambda labels: labels["irf"] == "2pl")
    )
    assert results.summary["reference"].isna().all()
    assert results.effects["effect"].isna().all()
    assert results.summary["estimate"].notna().all()
    assert results.notices["notice"].str.contains(f"reference universe {cause}").any()


def test_single_universe_and_country_without_errors(tmp_path):
    layout = replace(make_layout(["NA"], ["all"], errors=ErrorRequest(False, False)), fixed=((0, "sd"),))
    results = write_results(tmp_path, make_grid({}), replace(layout, linking_df=np.array([np.nan])))
    assert results.summary[["country", "me", "rank_worst", "fixed"]].to_numpy().tolist() == [
        ["NA", 0, 1, False],
        ["NA", 0, 1, True],
    ]
    assert results.trends.empty
    assert results.estimates["se"].isna().all()
    json.loads((tmp_path / "manifest.json").read_text(), parse_constant=pytest.fail)


def test_summaries_are_nan_when_only_zero_weight_universes_finish(tmp_path):
    grid = make_grid(declared={"irf": {"1pl": 0}})
    outcomes = make_outcomes(grid, LAYOUT, should_fail=lambda labels: labels["irf"] == "2pl")
    results = write_results(tmp_path, grid, LAYOUT, outcomes, weighting="declared")
    assert results.summary[["estimate", "se", "me", "rank"]].isna().all(axis=None)
    assert results.pairs["share_above"].isna().all()
    assert results.notices["notice"].str.contains("weight 0").any()
    assert results.reweight("equal").summary["estimate"].notna().all()


def test_unknown_errors_are_nan_and_add_notice(tmp_path):
    outcomes = make_outcomes(GRID, LAYOUT)
    outcomes[1].deviations[6, 0, -1] = np.nan
    results = write_results(tmp_path, GRID, LAYOUT, outcomes)
    assert results.trends[["se", "le"]].isna().sum().tolist() == [0, 1]
    assert results.trend_summary["le"].notna().all()
    assert get_single_row(results.notices, universes=1).notice.startswith("An error is unknown")


def test_run_with_missing_universe_is_not_published(tmp_path):
    with pytest.raises(ResultsError, match="without results for universes 2pl"):
        write_results(tmp_path, GRID, LAYOUT, make_outcomes(GRID, LAYOUT)[1:])


def test_csv_escapes_formulas_and_preserves_negative_numbers(tmp_path):
    countries = ["=1+1", "+A", "-B", "@C", " =D", "\tE", "F\r=G"]
    results = write_results(tmp_path, make_grid({"irf": ["=2pl", "1pl"]}), make_layout(countries))
    for path in tmp_path.glob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            for field in (field for row in csv.reader(file) for field in row):
                assert not re.match(r"\s*[=+@\t]|-\D", field), path.name
    exported = pd.read_csv(tmp_path / "trend_summary.csv")
    assert (exported["estimate"] < 0).any()
    np.testing.assert_allclose(exported["estimate"], results.trend_summary["estimate"])
    assert results.summary["country"].unique().tolist() == countries


def make_item_report(calibration, steps):
    values = np.array([1.0, 2.0, 3.0])
    names, status = ("R1", "R1", "R2"), ("shared", "freed", "dropped")
    details = (), np.empty((3, 0)), np.ones((3, 7))
    return ItemReport(
        calibration, np.array([0, 1, 4]), names, status, values, np.array(steps), *[values] * 3, *details
    )


def test_items_stacking_and_extra_tables(tmp_path):
    grid = make_grid({"irf": ["2pl", "1pl"]})
    exclusions = (
        LinkExclusion("a", "DEU", "2013", "R1", "flat"),
        LinkExclusion("b", "", "2013", "R1", "steep"),
    )
    with ResultsWriter(tmp_path, grid, LAYOUT) as writer:
        for outcome in make_outcomes(grid, LAYOUT, lambda _: {"link_exclusions": exclusions}):
            writer.add_outcome(outcome)
        writer.add_items(make_item_report("b", [[1, 3], [1, np.nan], [np.nan, np.nan]]))
        writer.add_items(make_item_report("a", [[0.0], [0], [0]]))
        writer.add_held_out(HeldOutLikelihoods("2pl", np.array([0, -99.0]), np.array([4.0, 1])))
        writer.add_held_out(HeldOutLikelihoods("1pl", np.array([-99.0, 0]), np.array([4.0, 1])))
        writer.add_table("groups", pd.DataFrame({"students": [7]}))
        publish_results(
            writer, weighting="stacking", manifest={"title": "Study", "spec": {"seed": 5, "file": Path("a")}}
        )
    results = load(tmp_path)
    assert results.items["kept_out"].tolist() == [False, True, False, True, True, False]
    assert results.items["freed"].tolist() == [False, True, False] * 2
    np.testing.assert_array_equal(results.items["difficulty"], [0, 0, 0, 2, 1, np.nan])
    assert results.kept_out["universes"].tolist() == [2, 2]
    assert results.universes["weight"].tolist() == pytest.approx([0.8, 0.2], abs=1e-6)
    assert results.groups["students"].tolist() == [7]
    assert (results.title, results.manifest["seed"]) == ("Study", 5)


def test_deviations_are_never_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(deviation_chunks, "MAX_CHUNK_BYTES", 2**20)
    grid = make_grid({"a": list("abcdefghijklmnop"), "b": list("abcdefghijklmnop")})
    layout = make_layout([f"C{index}" for index in range(20)], replicates=300, units=100)
    outcome = make_outcome(grid.universes[0], layout, np.random.default_rng(0))
    tracemalloc.start()
    try:
        write_results(
            tmp_path,
            grid,
            layout,
            (
                replace(outcome, universe_id=universe.id, deviations=outcome.deviations.copy())
                for universe in grid.universes
            ),
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < len(grid.universes) * outcome.deviations.nbytes / 2


def test_manual_documents_every_table_and_column(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reference/results.md").read_text(encoding="utf-8")
    results = write_results(tmp_path, GRID, make_layout(errors=ErrorRequest(corrected_linking=True)))
    names = {name for table in results.tables for name in (table, *results.table(table))} - {*CHOICES}
    assert [name for name in names | {*results.manifest} if f"`{name}`" not in manual] == []
