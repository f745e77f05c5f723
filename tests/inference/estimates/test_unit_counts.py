"""The linking error and its degrees of freedom do not depend on units that take no part in an estimate."""

import numpy as np
import pytest

import multiverse
from multiverse.inference.ensemble.comparisons import Contrast, build_contrast_table
from tests.scaling.studies import edit_data, run_spec

SETTINGS = {"countries": 3, "students": 400, "booklets": 1, "items_per_unit": 4, "dif_sd": 0.3}


def trim_item_table(simulated, units):
    return edit_data(simulated, items=simulated.items[simulated.items["unit"].isin(units)])


@pytest.mark.parametrize("unique_units", [0, 1])
def test_item_subset_matches_a_trimmed_item_table(unique_units):
    """Select two link units and, if there are any, the units that only one cycle has."""
    simulated = multiverse.simulate(**SETTINGS, cycles=2, link_units=20, unique_units=unique_units)
    units = ["U01", "U02", *simulated.items.query("link == 'no'")["unit"].unique()]
    subset = run_spec(simulated.data(), {"item_set": {"where": {"unit": units}}}, errors=["linking"])
    trimmed = run_spec(trim_item_table(simulated, units), errors=["linking"])
    for table, columns in {"estimates": ["le"], "trends": ["le"], "summary": ["le", "df"]}.items():
        np.testing.assert_allclose(
            getattr(subset, table)[columns], getattr(trimmed, table)[columns], rtol=1e-4
        )


def test_each_universe_of_a_grid_has_its_own_multiplier():
    simulated = multiverse.simulate(**SETTINGS, link_units=8, unique_units=0)
    units = ["U01", "U02"]
    grid = run_spec(simulated.data(), {"item_set": ["all", {"where": {"unit": units}}]}, errors=["linking"])
    trimmed = run_spec(trim_item_table(simulated, units), errors=["linking"])
    np.testing.assert_allclose(
        grid.estimates.query("item_set != 'all'")["le"], trimmed.estimates["le"], rtol=1e-4
    )


def test_marginal_trend_matches_an_item_table_of_link_units():
    simulated = multiverse.simulate(**SETTINGS, cycles=2, link_units=3, unique_units=4)
    marginal = run_spec(simulated.data(), {"trend": "marginal"}, errors=["linking"])
    trimmed = run_spec(
        trim_item_table(simulated, simulated.items.query("link == 'yes'")["unit"]), errors=["linking"]
    )
    np.testing.assert_allclose(marginal.trends["le"], trimmed.trends["le"], rtol=1e-3)


def test_units_of_a_later_cycle_do_not_affect_earlier_cycles():
    simulated = multiverse.simulate(**SETTINGS, cycles=3, link_units=3, unique_units=2)
    two_cycles = edit_data(simulated, simulated.responses.query("cycle != '3'"))
    full, shortened = (run_spec(data, errors=["linking"]) for data in (simulated.data(), two_cycles))
    np.testing.assert_allclose(
        full.estimates.query("cycle != '3'")["le"], shortened.estimates["le"], rtol=1e-4
    )
    np.testing.assert_allclose(full.trends.query("to_cycle == '2'")["le"], shortened.trends["le"], rtol=1e-4)


def test_trend_interval_does_not_depend_on_the_other_universes_of_the_grid():
    simulated = multiverse.simulate(**SETTINGS, cycles=2, link_units=8, unique_units=3)
    units = ["U01", "U02", "U03", *simulated.items.query("link == 'no'")["unit"].unique()]
    subset = {"where": {"unit": units}}
    first_trend = Contrast(row=len(simulated.groups), subtracted_row=None, statistic_index=0)
    runs = [
        run_spec(simulated.data(), {"item_set": item_sets}, errors=["linking"])
        for item_sets in ([subset], ["all", subset])
    ]
    alone, in_grid = (build_contrast_table(results.ensemble, first_trend) for results in runs)
    assert in_grid["df"].tolist() == pytest.approx([7, 2])
    columns = ["df", "lower", "upper"]
    np.testing.assert_allclose(in_grid[columns][1:], alone[columns], rtol=1e-4)
