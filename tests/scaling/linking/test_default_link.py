"""The default link is `haebara`, and universe ids are those of version 0.1.0, whose default was mean-mean."""

import numpy as np
import pytest

import multiverse
from multiverse.engine.plan import build_plan
from multiverse.report.html.methods import build_methods_paragraph
from tests.scaling.studies import NO_EFFECTS, NO_MISSING, compare_with_truth, run_spec

# Printed by version 0.1.0, by number of cycles and (dif, linking, trend). An inactive choice has no label.
RELEASED_IDS = {
    1: {
        ("ignore", "", ""): "e3b0c44298fc",
        ("separate", "mean-mean", ""): "d2390c1db6ee",
        ("separate", "haebara", ""): "aa9dc7a90e01",
    },
    2: {
        ("ignore", "mean-mean", "original"): "e3b0c44298fc",
        ("ignore", "haebara", "original"): "d5a8cf0ac2f2",
        ("ignore", "", "concurrent"): "8d9b32562a18",
        ("separate", "mean-mean", "original"): "d2390c1db6ee",
        ("separate", "haebara", "original"): "aa9dc7a90e01",
        ("separate", "mean-mean", "concurrent"): "8ad5c1fbbaa6",
        ("separate", "haebara", "concurrent"): "0f74ba192a23",
    },
}
RELEASED_BUNDLE_IDS = {
    1: ["c384a2ad415c", "ca2f435d7172", "39790d15586a", "6a5c0e5daa45"],
    2: ["c384a2ad415c", "a5d3390ec715", "34736bf2169f", "016900c65193"],
}
CHOICES = {"dif": ["ignore", "separate"], "trend": ["original", "concurrent"]}


def build_grid(cycle_count, choices, **settings):
    data = {"simulate": {"countries": 2, "students": 100, "cycles": cycle_count}}
    return build_plan({"data": data, "choices": choices, "errors": []} | settings).grid


@pytest.mark.parametrize("cycle_count", [1, 2])
def test_listed_links_keep_their_released_ids(cycle_count):
    grid = build_grid(cycle_count, CHOICES | {"linking": ["mean-mean", "haebara"]})
    ids = {
        tuple(universe.labels[choice] for choice in ("dif", "linking", "trend")): universe.id
        for universe in grid.universes
    }
    assert ids == RELEASED_IDS[cycle_count]


@pytest.mark.parametrize("cycle_count", [1, 2])
def test_an_unlisted_link_has_the_id_of_haebara_where_it_is_active(cycle_count):
    ids = {
        (universe.labels["dif"], universe.labels["trend"]): universe.id
        for universe in build_grid(cycle_count, CHOICES).universes
    }
    assert ids == {
        (dif, trend): universe_id
        for (dif, linking, trend), universe_id in RELEASED_IDS[cycle_count].items()
        if linking != "mean-mean"
    }


@pytest.mark.parametrize("cycle_count", [1, 2])
def test_bundles_keep_their_released_ids(cycle_count):
    names = ["pisa-2012", "pisa-2015", "timss", "design-based"]
    ids = {match.bundle: match.universe for match in build_grid(cycle_count, CHOICES, bundles=names).bundles}
    assert [ids[name] for name in names] == RELEASED_BUNDLE_IDS[cycle_count]


def test_a_weak_link_item_does_not_move_the_default_trend():
    errors = {"default": [], "mean-mean": []}
    for seed in range(6):
        simulation = multiverse.simulate(
            countries=2,
            cycles=2,
            students=3000,
            intraclass_correlation=0,
            link_units=3,
            unique_units=0,
            booklets=1,
            weak_item_slope=0.25,
            weak_item_difficulty=-10,
            student_seed=seed,
            **NO_EFFECTS,
            **NO_MISSING,
        )
        for name, choices in (("default", {}), ("mean-mean", {"linking": "mean-mean"})):
            trends = run_spec(simulation.data(), choices, statistics=["mean"]).trends
            errors[name].append(compare_with_truth(trends, simulation.trends)["gap"].mean())
    default_rmse, mean_mean_rmse = (np.sqrt(np.mean(np.square(gaps))) for gaps in errors.values())
    # The sampling error of the average trend is about 2 points.
    assert default_rmse < 4
    assert mean_mean_rmse > 2 * default_rmse


def test_methods_paragraph_names_the_default_of_the_run():
    results = run_spec({"simulate": {"countries": 2, "students": 200}}, {"dif": "separate"})
    assert "linking (haebara)" in build_methods_paragraph(results)
    del results.manifest["defaults"]  # as in a directory that version 0.1.0 wrote
    assert "linking (mean-mean)" in build_methods_paragraph(results)
