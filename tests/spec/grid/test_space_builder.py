"""Exclusions, the reference cell, shorthands and declared weights."""

import itertools

import pytest

from multiverse.errors import SpecError
from multiverse.spec.grid.builder import build_grid
from tests.spec.grid.toy_grids import (
    SMALL_CHOICES,
    compute_universe_weights,
    get_reference_labels,
)
from tests.spec.toy_catalog import TOY_CATALOG, ToyRules, build_toy_grid, load_toy_spec


@pytest.mark.parametrize(
    ("rule", "excluded_count"),
    [
        ({"irf": "1pl", "dif": "partial"}, 6),
        ({"dif": "partial(cutoff=0.08)"}, 6),
        ({"dif": {"partial": {"cutoff": 0.08}}, "omitted": "wrong"}, 6),
        ({"dif": ["separate", "partial"], "linking": {"haebara": {"power": 1}}}, 6),
        ({"linking": "mean-mean"}, 8),
    ],
)
def test_exclusion_rules_remove_cells(rule, excluded_count):
    toy_grid = build_toy_grid(SMALL_CHOICES, exclude=[rule])
    assert (toy_grid.excluded_cell_count, len(toy_grid.cells.option_indices)) == (
        excluded_count,
        24 - excluded_count,
    )


def test_overlapping_exclusions_are_counted_once():
    rules = [{"irf": "2pl", "dif": "partial"}, {"irf": "2pl", "linking": "mean-mean"}, {"dif": "separate"}]
    cells = itertools.product("12", "ipps", "hhm")
    expected = sum((irf == "2" and (dif == "p" or link == "m")) or dif == "s" for irf, dif, link in cells)
    assert build_toy_grid(SMALL_CHOICES, exclude=rules).excluded_cell_count == expected


def test_reference_selection_and_validation():
    assert get_reference_labels(build_toy_grid(SMALL_CHOICES)) == {
        "irf": "1pl",
        "dif": "ignore",
        "linking": "",
    }
    assert (
        get_reference_labels(build_toy_grid(SMALL_CHOICES, reference={"dif": "partial"}))["dif"]
        == "partial(cutoff=0.12)"
    )
    linking = [{"haberman": {"power": 1, "form": "intercepts"}}, {"haberman": {"power": 1}}]
    toy_grid = build_toy_grid({"dif": "separate", "linking": linking}, reference={"linking": linking[1]})
    assert get_reference_labels(toy_grid)["linking"] == "haberman(power=1)"
    with pytest.raises(SpecError, match=r"reference universe .* is excluded"):
        build_toy_grid(SMALL_CHOICES, exclude={"irf": "1pl"})
    with pytest.raises(SpecError, match="every cell of the grid"):
        build_toy_grid(SMALL_CHOICES, exclude={"irf": ["1pl", "2pl"]})


def test_each_without_counts_as_one_name():
    choices = {"item_set": ["all", {"each_without": "unit"}]}
    assert compute_universe_weights(build_toy_grid(choices)) == pytest.approx(
        {"all": 1 / 2} | {f"without(unit={unit})": 1 / 6 for unit in "ABC"}
    )
    for selector, remaining_count in [
        ("each_without", 1),
        ({"each_without": "unit"}, 1),
        ({"without": {"unit": "B"}}, 3),
    ]:
        assert len(build_toy_grid(choices, exclude={"item_set": selector}).universes) == remaining_count
    with pytest.raises(SpecError, match="already listed"):
        build_toy_grid({"item_set": [{"without": {"unit": "A"}}, {"each_without": "unit"}]})
    with pytest.raises(SpecError, match="matches no option"):
        build_toy_grid(choices, exclude={"item_set": "without(unit=Z)"})


def test_expansion_errors_are_reported_together_with_line_numbers(tmp_path):
    spec = load_toy_spec(tmp_path, "choices:\n  item_set:\n    - each_without: a\n    - each_without: b\n")
    with pytest.raises(SpecError, match=r"line 4: choices.item_set: .*'a'.\n.*line 5: .*'b'"):
        build_grid(spec, TOY_CATALOG, ToyRules())


def test_declared_weight_is_shared_by_the_selected_options(tmp_path):
    toy_grid = build_toy_grid(
        {"dif": SMALL_CHOICES["dif"]}, weighting={"declared": {"dif": {"partial": 2, "separate": 0}}}
    )
    assert list(compute_universe_weights(toy_grid, toy_grid.declared_weights).values()) == pytest.approx(
        [1 / 3, 1 / 3, 1 / 3, 0]
    )
    text = """\
choices: {dif: separate, linking: [mean-mean, {haebara: {power: [2, 1]}}]}
weighting: {declared: {linking: {{haebara: {power: 1}}: 2, haebara(power=2): 1}}}
"""
    toy_grid = build_grid(load_toy_spec(tmp_path, text), TOY_CATALOG, ToyRules())
    assert list(compute_universe_weights(toy_grid, toy_grid.declared_weights).values()) == pytest.approx(
        [1 / 4, 1 / 4, 1 / 2]
    )
    with pytest.raises(SpecError, match="already has a weight"):
        build_toy_grid(
            SMALL_CHOICES, weighting={"declared": {"linking": {"haebara": 1, "haebara(power=1)": 2}}}
        )
    with pytest.raises(SpecError, match="weight 0"):
        build_toy_grid(SMALL_CHOICES, weighting={"declared": {"irf": {"1pl": 0, "2pl": 0}}})


def test_weight_for_dropped_option_gives_notice():
    choices, weighting = {"irf": ["1pl", "2pl", "3pl"]}, {"declared": {"irf": {"3pl": 5}}}
    (notice,) = build_toy_grid(choices, ToyRules(has_multiple_choice=False), weighting=weighting).notices
    assert "'irf: 3pl' is not used" in notice.text
    assert not build_toy_grid(choices, weighting=weighting).notices
