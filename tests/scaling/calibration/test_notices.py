"""The notices of a fit name the groups and universes that they concern."""

import numpy as np

from tests.scaling.studies import run_spec, simulate_gpcm_study


def test_concurrent_fit_names_the_cycle_that_has_the_item():
    steps = [[value] for value in np.linspace(-1, 1, 7)] + [[-0.5, 0.5]]
    data = simulate_gpcm_study([1.2] * 8, steps, [0, 0.3], [1, 1], 800)
    responses = data["responses"].assign(year=np.tile([2013, 2023], 800)).astype({"Q007": float})
    responses.loc[responses["year"] == 2013, "Q007"] = np.nan
    responses.loc[(responses["country"] == "C1") & (responses["Q007"] == 2), "Q007"] = 1

    choices = {"dif": ["ignore", "separate"], "trend": "concurrent"}
    results = run_spec(data | {"responses": responses, "cycle": "year"}, choices)
    (row,) = results.notices[results.notices["notice"].str.contains("probability 0")].itertuples()
    assert row.notice.endswith("Q007 in C1 2023.")
    assert (row.groups, row.items) == ("C1 2023", "Q007")
    assert [row.universe_ids] == results.universes.query("dif == 'separate'")["universe"].tolist()


def test_extreme_difficulty_concerns_only_links_on_difficulties():
    steps = [[value] for value in np.linspace(-1, 1, 7)] + [[-11]]
    data = simulate_gpcm_study([1.5] * 7 + [0.25], steps, [0, 0, 0], [1, 1, 1], 20_000)
    results = run_spec(data, {"dif": "separate", "linking": ["haebara", "mean-mean"]})
    (row,) = results.notices[results.notices["notice"].str.contains("can dominate a link")].itertuples()
    assert (row.severity, row.items) == ("serious", "Q007")
    assert [row.universe_ids] == results.universes.query("linking == 'mean-mean'")["universe"].tolist()
