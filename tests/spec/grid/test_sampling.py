"""Random samples and smoke runs."""

import numpy as np
import pytest

from multiverse.errors import SpecError
from multiverse.spec.grid.universes import UntestedOption
from tests.spec.grid.toy_grids import (
    HUGE_CHOICES,
    LARGE_CHOICES,
    SMALL_CHOICES,
    compute_universe_weights,
    get_reference_labels,
)
from tests.spec.toy_catalog import build_toy_grid


def test_sample_is_seeded_nested_and_includes_the_reference():
    def sample_ids(size, seed):
        toy_grid = build_toy_grid(LARGE_CHOICES, sample=size, seed=seed)
        assert toy_grid.cells.sampling_frame_size == 3 * 2 * 12 * 11 * 4
        assert len(toy_grid.universes) == size
        assert get_reference_labels(toy_grid)["dif"] == "ignore"
        return {universe.id for universe in toy_grid.universes}

    assert sample_ids(1, 1) < sample_ids(30, 1) == sample_ids(30, 1) < sample_ids(60, 1) != sample_ids(60, 2)


def test_sample_of_all_universes_is_the_full_grid():
    cells = build_toy_grid(SMALL_CHOICES, sample=12).cells
    assert (len(cells.option_indices), cells.sampling_frame_size, cells.expansion_factors) == (24, None, None)


@pytest.mark.parametrize("use_declared", [False, True])
def test_weighted_summaries_of_a_sample_estimate_those_of_the_grid(use_declared):
    spec_keys = {
        "exclude": {"irf": "1pl", "dif": "partial"},
        "weighting": {"declared": {"irf": {"3pl": 4, "2pl": 0}}},
    }

    def compute_option_shares(toy_grid):
        weights = compute_universe_weights(toy_grid, toy_grid.declared_weights if use_declared else None)
        substrings = ("1pl", "3pl", "ignore ", "separate", "haebara", "without")
        return np.array(
            [
                sum(weight for labels, weight in weights.items() if substring in labels)
                for substring in substrings
            ]
        )

    expected = compute_option_shares(build_toy_grid(LARGE_CHOICES, **spec_keys))
    errors = np.array(
        [
            compute_option_shares(build_toy_grid(LARGE_CHOICES, sample=80, seed=seed, **spec_keys)) - expected
            for seed in range(30)
        ]
    )
    # Independent draws would give each share an SD of up to 0.056, and its mean over the seeds 0.01.
    assert np.abs(errors.mean(axis=0)).max() < 0.01
    assert errors.std(axis=0).max() < 0.028


def test_huge_grid_is_rejected_unless_sampled():
    with pytest.raises(SpecError, match=r"3,000,000,000 cells.*sample"):
        build_toy_grid(HUGE_CHOICES)
    toy_grid = build_toy_grid(HUGE_CHOICES, sample=90, exclude={"irf": "3pl"})
    assert (toy_grid.cells.sampling_frame_size, toy_grid.excluded_cell_count) == (
        2_000_000_000,
        1_000_000_000,
    )
    assert abs(sum(universe.labels["irf"] == "1pl" for universe in toy_grid.universes) - 45) <= 3
    assert toy_grid.untested == (UntestedOption("irf", "3pl", "every cell with it is excluded"),)


def test_smoke_run_covers_every_active_option():
    toy_grid = build_toy_grid(LARGE_CHOICES, smoke=True)
    for choice, options in toy_grid.cells.grid_options.items():
        assert {universe.labels[choice] for universe in toy_grid.universes} - {""} == {
            option.label for option in options
        }
    # Eleven linking functions need `separate`, and eleven other DIF options need a universe each.
    assert len(toy_grid.universes) == 22
    assert toy_grid.universes[0].id == toy_grid.reference_id
