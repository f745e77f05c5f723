"""The official results in a run: the comparison, the closest universe and the decomposition."""

import numpy as np
import pandas as pd
import pytest

import multiverse
from multiverse.engine import official_decomposition, tasks
from multiverse.errors import ScalingError
from multiverse.scaling.catalog import StudyRules
from multiverse.spec.grid.bundles import BUNDLES
from tests.api.official_studies import (
    CHOICES,
    SCALE,
    TRUE_OPTIONS,
    run_official_study,
    simulate_official_data,
)

OFFICIAL_COLUMNS = ["official", "official_se", "official_in_range"]
KEYS = ["country", "cycle", "from_cycle", "to_cycle", "statistic", "subgroup"]
# Only the reference and the true universe are left.
EXCLUDE = [
    {"irf": "2pl", "omitted": "ignored"},
    {"irf": "2pl", "not_reached": "wrong"},
    {"irf": "1pl", "omitted": "wrong"},
    {"irf": "1pl", "not_reached": "ignored"},
]


@pytest.fixture(scope="module")
def results():
    return run_official_study(choices=CHOICES, errors=["sampling"])


def assert_effects_add_up(decomposition):
    rows = decomposition.groupby(KEYS, dropna=False)
    totals = rows["reference"].first() + rows["effect"].sum() + rows["remainder"].first()
    assert len(totals) == 18
    np.testing.assert_allclose(totals, rows["official"].first())


def test_true_universe_is_found_and_leaves_no_remainder(results):
    closest = results.universes.sort_values("official_distance").iloc[0]
    decomposition = results.official_decomposition
    assert closest[list(TRUE_OPTIONS)].to_dict() == TRUE_OPTIONS
    assert set(decomposition["universe"]) == {closest["universe"]}
    assert dict(zip(decomposition["choice"], decomposition["option"], strict=True)) == TRUE_OPTIONS
    assert_effects_add_up(decomposition)
    # The 40 draws of 600 students leave an error of about 0.35 in a mean, and 0.5 in a trend.
    assert decomposition["remainder"].abs().max() < 1.5
    assert (decomposition["official"] - decomposition["reference"]).abs().max() > 20


def test_summaries_and_distances_follow_from_the_official_table(results):
    official = multiverse.official({"data": simulate_official_data(), "scale": SCALE})
    pd.testing.assert_frame_equal(results.official, official)
    summary = pd.concat([results.summary, results.trend_summary], ignore_index=True)
    np.testing.assert_array_equal(summary[["official", "official_se"]], official[["estimate", "se"]])
    is_in_range = summary["official"].between(summary["minimum"], summary["maximum"])
    assert summary["official_in_range"].tolist() == is_in_range.tolist()
    means = results.estimates.merge(results.summary[["country", "cycle", "statistic", "official"]])
    means = means.query("statistic == 'mean'")
    expected = np.sqrt(((means["estimate"] - means["official"]) ** 2).groupby(means["universe"]).mean())
    np.testing.assert_allclose(
        results.universes["official_distance"], expected[results.universes["universe"]]
    )


def test_reweighted_and_saved_results_keep_the_official_values(results, tmp_path):
    saved = results.reweight({"irf": {"1pl": 3}}).save(tmp_path / "saved")
    pd.testing.assert_frame_equal(saved.summary[OFFICIAL_COLUMNS], results.summary[OFFICIAL_COLUMNS])
    pd.testing.assert_series_equal(
        saved.universes["official_distance"], results.universes["official_distance"]
    )


def test_excluded_cells_are_run_outside_the_summaries(results):
    partial = run_official_study(choices=CHOICES, exclude=EXCLUDE)
    assert len(partial.universes) == 2
    assert partial.official_cells["added"].sum() == 6
    pd.testing.assert_frame_equal(partial.official_decomposition, results.official_decomposition, atol=0.01)


def test_extra_cells_are_capped(monkeypatch):
    monkeypatch.setattr(official_decomposition, "MAX_EXTRA_UNIVERSES", 4)
    partial = run_official_study(choices=CHOICES, exclude=EXCLUDE)
    assert partial.official_cells["status"].value_counts().to_dict() == {"ok": 6, "skipped": 2}
    assert partial.notices["notice"].str.contains("2 skipped").any()
    assert_effects_add_up(partial.official_decomposition)


def test_failed_cells_are_left_out_of_the_orders(monkeypatch):
    scale_universe = tasks.scale_universe

    def fail_for_one_cell(linker, config, *arguments):
        if (config.irf.name, config.omitted.name, config.not_reached.name) == ("1pl", "wrong", "ignored"):
            raise ScalingError("Injected failure.")
        return scale_universe(linker, config, *arguments)

    monkeypatch.setattr(tasks, "scale_universe", fail_for_one_cell)
    partial = run_official_study(choices=CHOICES, exclude=EXCLUDE, seed=2)
    failed = partial.official_cells.query("status == 'failed'")
    assert failed[["changes", "message"]].to_numpy().tolist() == [["irf: 1pl", "Injected failure."]]
    assert partial.failed.empty
    assert_effects_add_up(partial.official_decomposition)


def test_incompatible_cells_are_not_run(monkeypatch):
    def reject_single_changes(_, options):
        change_count = sum(options[choice].name == option for choice, option in TRUE_OPTIONS.items())
        return "the test says so" if change_count == 1 else None

    monkeypatch.setattr(StudyRules, "find_incompatibility", reject_single_changes)
    partial = run_official_study(choices=CHOICES)
    assert partial.official_cells["status"].value_counts().to_dict() == {"ok": 5, "incompatible": 3}
    (joint_choice,) = set(partial.official_decomposition["choice"])
    assert set(joint_choice.split(" + ")) == set(TRUE_OPTIONS)
    assert_effects_add_up(partial.official_decomposition)


def test_lost_cluster_fails_only_the_extra_cells(monkeypatch):
    class LostScheduler(official_decomposition.TaskScheduler):
        def run_batches(self, batches):
            raise multiverse.ClusterError("No worker connected.")

    monkeypatch.setattr(official_decomposition, "TaskScheduler", LostScheduler)
    partial = run_official_study(choices=CHOICES, exclude=EXCLUDE)
    assert partial.official_cells["status"].value_counts().to_dict() == {"failed": 6, "ok": 2}
    assert_effects_add_up(partial.official_decomposition)


def test_bundle_can_be_the_closest_universe():
    results = run_official_study(choices={"irf": "3pl"}, bundles=list(BUNDLES)[:1])
    assert set(results.official_decomposition["universe"]) == set(results.bundles.query("added")["universe"])
    assert results.official_cells["added"].any() and (results.official_cells["status"] == "ok").all()
    assert_effects_add_up(results.official_decomposition)


def test_reference_that_is_closest_has_only_a_remainder():
    decomposition = run_official_study(choices=CHOICES, reference=TRUE_OPTIONS).official_decomposition
    assert decomposition["choice"].isna().all() and not decomposition["effect"].any()
    assert_effects_add_up(decomposition)


def test_values_on_another_scale_are_not_compared():
    results = run_official_study(scale=None, official=SCALE)
    assert len(results.official) == 18
    assert results.summary[OFFICIAL_COLUMNS].isna().all(axis=None)
    assert results.trend_summary[OFFICIAL_COLUMNS].isna().all(axis=None)
    assert results.universes["official_distance"].isna().all() and results.official_decomposition.empty
    assert results.notices["notice"].str.contains("on another scale").any()


def test_problem_stops_a_run_only_if_the_section_is_explicit():
    data = simulate_official_data()
    data = data | {"responses": data["responses"].assign(half=7)}
    implied = run_official_study(data=data)
    assert implied.official.empty and len(implied.summary) == 12
    assert implied.notices["notice"].str.contains("official results could not be computed").any()
    with pytest.raises(multiverse.DataError, match="jackknife indicator"):
        run_official_study(data=data, official=True)
    assert not run_official_study(data=data, official=False).notices["notice"].str.contains("official").any()


def test_plan_checks_an_explicit_section():
    spec = {"data": simulate_official_data(), "scale": SCALE, "official": {"plausible_values": "absent*"}}
    with pytest.raises(multiverse.DataError, match="No student has the plausible values"):
        multiverse.plan(spec)


@pytest.mark.parametrize(
    ("function_name", "message"),
    [
        ("official_results.build_official_table", "could not be computed"),
        ("official_decomposition.build_grid_space", "could not be decomposed"),
    ],
)
def test_unexpected_error_does_not_lose_the_universes(monkeypatch, function_name, message):
    def raise_error(*_):
        raise ValueError("Injected failure.")

    monkeypatch.setattr(f"multiverse.engine.{function_name}", raise_error)
    results = run_official_study()
    assert results.summary["reference"].notna().all() and results.official_decomposition.empty
    assert results.notices["notice"].str.contains(message).any()


def test_smoke_run_adds_no_cells():
    spec = {"data": simulate_official_data(), "scale": SCALE, "choices": CHOICES, "errors": []}
    results = multiverse.run(spec, smoke=True, workers=1)
    assert results.official_cells.empty and results.summary["official"].notna().all()
