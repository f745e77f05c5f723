"""Options that have no effect are reported as untested."""

import pytest

from multiverse.spec.grid.universes import UntestedOption
from tests.spec.grid.toy_grids import SMALL_CHOICES, get_reference_labels
from tests.spec.toy_catalog import ToyRules, build_toy_grid


@pytest.mark.parametrize("selection", [{}, {"smoke": True}, {"sample": 1}])
def test_untested_options_are_the_same_for_any_subset_of_the_grid(selection):
    choices = SMALL_CHOICES | {"irf": ["3pl", "1pl", "2pl"], "omitted": ["wrong", "ignored"]}
    rule = {"dif": "separate", "linking": "mean-mean"}
    toy_grid = build_toy_grid(
        choices, ToyRules(has_multiple_choice=False, has_omissions=False), exclude=rule, **selection
    )
    assert toy_grid.untested == (
        UntestedOption("irf", "3pl", "on these data it is identical to 2pl"),
        UntestedOption("linking", "mean-mean", "nothing is linked"),
        UntestedOption("omitted", None, "no response is omitted"),
    )
    assert [option.label for option in toy_grid.cells.grid_options["irf"]] == ["1pl", "2pl"]
    assert get_reference_labels(toy_grid)["irf"] == "2pl"


def test_option_reduced_to_an_unlisted_one_is_run_and_reported():
    toy_grid = build_toy_grid({"irf": ["1pl", "3pl"]}, ToyRules(has_multiple_choice=False))
    assert len(toy_grid.universes) == 2
    assert toy_grid.untested == (UntestedOption("irf", "3pl", "on these data it is identical to 2pl"),)
