"""Merging of cells into universes, universe ids, and the size limits."""

import pytest

from multiverse.errors import SpecError
from tests.spec.grid.toy_grids import LARGE_CHOICES, SMALL_CHOICES, compute_universe_weights
from tests.spec.toy_catalog import TOY_CATALOG, build_toy_grid


def test_cells_merge_over_inactive_choices_and_names_have_equal_shares():
    toy_grid = build_toy_grid(SMALL_CHOICES)
    assert (
        len(toy_grid.cells.option_indices),
        len(toy_grid.universes),
        toy_grid.cells.sampling_frame_size,
    ) == (
        24,
        12,
        None,
    )
    weights = compute_universe_weights(toy_grid)
    assert weights["1pl ignore"] == pytest.approx(1 / 6)
    assert weights["1pl partial(cutoff=0.08)"] == weights["1pl separate mean-mean"] == pytest.approx(1 / 12)
    assert weights["1pl separate haebara(power=1)"] == pytest.approx(1 / 24)
    assert toy_grid.universes[0].options["linking"].name == "mean-mean"
    assert set(toy_grid.universes[0].options) == set(TOY_CATALOG)
    assert toy_grid.untested == ()


def test_empty_choices_give_one_universe():
    for toy_grid in (build_toy_grid({}), build_toy_grid({}, smoke=True), build_toy_grid({}, sample=3)):
        assert [universe.id for universe in toy_grid.universes] == [toy_grid.reference_id]
        assert toy_grid.cells.compute_weights().tolist() == [1]


def test_ids_depend_only_on_resolved_options():
    explicit_grid = build_toy_grid({"dif": [{"partial": {"cutoff": 0.12}}], "irf": ["1pl"]})
    implicit_grid = build_toy_grid({"irf": "1pl", "omitted": "wrong", "linking": "haebara", "dif": "partial"})
    assert explicit_grid.reference_id == implicit_grid.reference_id
    assert len({universe.id for universe in build_toy_grid(SMALL_CHOICES).universes}) == 12


def test_limit_counts_universes_not_cells(monkeypatch):
    monkeypatch.setattr("multiverse.spec.grid.builder.MAX_UNIVERSES", 12)
    assert len(build_toy_grid(SMALL_CHOICES).cells.option_indices) == 24
    monkeypatch.setattr("multiverse.spec.grid.builder.MAX_UNIVERSES", 11)
    with pytest.raises(SpecError, match=r"24 cells make more universes than the limit of 11.*sample"):
        build_toy_grid(SMALL_CHOICES)


def test_id_prefix_selects_one_universe():
    full_grid = build_toy_grid(SMALL_CHOICES)
    expected = full_grid.universes[1]
    for selection in ({}, {"sample": 1}):
        toy_grid = build_toy_grid(SMALL_CHOICES, universe=expected.id[:6], **selection)
        assert (toy_grid.universes, toy_grid.reference_id) == ((expected,), full_grid.reference_id)
        assert toy_grid.cells.universe_indices.tolist() == [0, 0, 0]
    with pytest.raises(SpecError, match="No universe has"):
        build_toy_grid(SMALL_CHOICES, universe="xyz")
    with pytest.raises(SpecError, match="Several ids"):
        build_toy_grid(LARGE_CHOICES, universe="a")
