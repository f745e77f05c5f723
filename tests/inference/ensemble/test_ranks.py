import numpy as np
import pytest
from scipy import stats

from multiverse.inference.ensemble.ranks import DRAW_COUNT, compute_ranks
from multiverse.spec.requests import ErrorRequest
from tests.results.synthetic import (
    BOTH_ERRORS,
    filter_rows,
    get_single_row,
    make_grid,
    make_layout,
    make_outcomes,
    make_weighted_tables,
)

SHARE_TOLERANCE = 3 * 0.5 / np.sqrt(DRAW_COUNT)


def test_ties_share_the_best_rank_within_each_cycle():
    layout = make_layout("ABCD", statistics=["mean"])
    values = np.random.default_rng(0).integers(0, 3, (20, 12, 1)).astype(float)
    expected = stats.rankdata(-values.reshape(20, 3, 4), "min", axis=2)
    np.testing.assert_array_equal(compute_ranks(layout, values).reshape(20, 3, 4), expected)


def test_ranks_follow_the_weights_of_the_universes():
    grid, layout = make_grid({"irf": ["2pl", "1pl"]}), make_layout("AB", ["all"], ["mean"])
    outcomes = make_outcomes(
        grid, layout, lambda labels: {"estimates": [[500], [400 if labels["irf"] == "2pl" else 600]]}
    )
    table = filter_rows(make_weighted_tables(grid, layout, outcomes, {"irf": {"2pl": 3}}).ranks, country="A")
    np.testing.assert_allclose(
        table[["rank", "share", "share_with_errors"]], [[1, 0.75, 0.75], [2, 0.25, 0.25]]
    )


def compute_first_rank_share(deviations, errors=BOTH_ERRORS, seed=1):
    grid, layout = make_grid({}), make_layout("AB", ["all"], ["mean"], errors, replicates=1, units=1)
    fields = {"estimates": [[505], [500]], "deviations": np.array(deviations)[:, None]}
    table = make_weighted_tables(grid, layout, make_outcomes(grid, layout, lambda _: fields), seed=seed).ranks
    return get_single_row(table, country="A", rank=1).share_with_errors


def test_draws_keep_the_correlation_between_countries():
    assert compute_first_rank_share([[30, 40], [30, 40]]) == pytest.approx(1)
    assert compute_first_rank_share([[3, 44], [0, 40]]) == pytest.approx(
        stats.norm.cdf(1), abs=SHARE_TOLERANCE
    )


def test_draws_use_the_corrected_linking_error():
    share = compute_first_rank_share([[0, 53, 12], [0, 40, 0]], ErrorRequest(corrected_linking=True))
    assert share == pytest.approx(stats.norm.cdf(1), abs=SHARE_TOLERANCE)


def test_draws_are_seeded():
    first, repeated, other = (compute_first_rank_share([[3, 4], [0, 0]], seed=seed) for seed in (1, 1, 2))
    assert first == repeated != other


def test_an_unknown_error_gives_no_draws():
    assert np.isnan(compute_first_rank_share([[3, np.nan], [0, 0]]))
