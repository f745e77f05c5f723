"""Cells with incompatible options are excluded from the grid, with the reason."""

import numpy as np
import pytest

from multiverse.errors import SpecError
from multiverse.spec.grid.universes import Incompatibility, UntestedOption
from tests.spec.toy_catalog import ToyRules, build_toy_grid

CHOICES = {"irf": ["2pl", "1pl", "3pl"], "dif": ["ignore", "separate"], "linking": ["mean-mean", "haebara"]}
LARGE_CHOICES = CHOICES | {
    "dif": ["ignore", "separate", {"partial": {"cutoff": [step / 200 for step in range(1, 99)]}}],
    "linking": [{"haebara": {"power": [step / 100 for step in range(1, 101)]}}],
}


def build_incompatible_rules(*combinations):
    return ToyRules(incompatible_names=combinations)


def test_incompatibility_is_equivalent_to_an_exclusion():
    toy_grid = build_toy_grid(CHOICES, build_incompatible_rules(("3pl", "separate")))
    excluded_grid = build_toy_grid(CHOICES, exclude=[{"irf": "3pl", "dif": "separate"}])
    assert toy_grid.universes == excluded_grid.universes
    assert np.array_equal(toy_grid.cells.option_indices, excluded_grid.cells.option_indices)
    assert np.array_equal(toy_grid.cells.universe_indices, excluded_grid.cells.universe_indices)
    assert (toy_grid.excluded_cell_count, toy_grid.cells.sampling_frame_size) == (2, None)
    assert toy_grid.incompatibilities == (Incompatibility("3pl and separate conflict", 2),)
    assert [notice.text for notice in toy_grid.notices] == [
        "2 cell(s) are excluded, because 3pl and separate conflict."
    ]


def test_inactive_option_causes_no_incompatibility():
    assert (
        build_toy_grid(CHOICES, build_incompatible_rules(("3pl", "haebara"))).incompatibilities[0].cell_count
        == 1
    )


@pytest.mark.parametrize("selection", [{"smoke": True}, {"sample": 30}])
def test_subsets_of_a_large_grid_omit_incompatible_cells(selection):
    toy_grid = build_toy_grid(
        LARGE_CHOICES, build_incompatible_rules(("3pl", "partial"), ("1pl",)), **selection
    )
    name_sets = [{option.name for option in universe.options.values()} for universe in toy_grid.universes]
    assert not any("1pl" in option_names or option_names >= {"3pl", "partial"} for option_names in name_sets)
    assert any("3pl" in option_names for option_names in name_sets)
    assert toy_grid.untested == (UntestedOption("irf", "1pl", "1pl conflict"),)
    # Four standard errors of a count from 20,000 draws.
    counts = {
        incompatibility.reason: incompatibility.cell_count
        for incompatibility in toy_grid.incompatibilities
        if incompatibility.is_estimated
    }
    assert counts == pytest.approx({"1pl conflict": 10_000, "3pl and partial conflict": 9_800}, abs=400)


def test_option_active_only_in_incompatible_cells_is_untested():
    assert build_toy_grid(CHOICES, build_incompatible_rules(("haebara",))).untested == (
        UntestedOption("linking", "haebara", "haebara conflict"),
    )


def test_incompatible_reference_moves_only_if_implicit():
    rules = build_incompatible_rules(("2pl", "ignore"))
    toy_grid = build_toy_grid(CHOICES, rules)
    assert toy_grid.cells.reference_cell.tolist() == [0, 1, 0]
    assert "The reference is (irf: 2pl, dif: separate" in toy_grid.notices[-1].text
    with pytest.raises(SpecError, match="has incompatible options: 2pl and ignore conflict"):
        build_toy_grid(CHOICES, rules, reference={"irf": "2pl"})
    with pytest.raises(SpecError, match="no cell of the grid can be run"):
        build_toy_grid(CHOICES, build_incompatible_rules(("wrong",)))
