from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from multiverse.inference.ensemble.comparisons import Contrast, build_contrast_table
from multiverse.spec.requests import ErrorRequest
from tests.results.synthetic import (
    filter_rows,
    get_single_row,
    make_ensemble,
    make_grid,
    make_layout,
    make_outcomes,
    make_weighted_tables,
)

GRID, LAYOUT = make_grid(), make_layout()
OUTCOMES = make_outcomes(GRID, LAYOUT)
ESTIMATES = np.array([outcome.estimates for outcome in OUTCOMES])
DEVIATIONS = np.array([outcome.deviations for outcome in OUTCOMES], dtype=float)


def compute_expected_errors(estimate, deviations, linking_df):
    sampling, linking = (deviations[..., :6] ** 2).sum(-1), (deviations[..., 6:] ** 2).sum(-1)
    df = (sampling + linking) ** 2 / (sampling**2 / 6 + linking**2 / linking_df)
    return (
        np.sqrt(sampling),
        np.sqrt(linking),
        abs(estimate) > stats.t.ppf(0.975, df) * np.sqrt(sampling + linking),
    )


def test_pairs_match_a_direct_calculation():
    pairs = make_weighted_tables(GRID, LAYOUT, OUTCOMES).pairs
    assert len(pairs) == 2 * 6 * 2
    for first, second in permutations(range(3, 6), 2):
        difference, deviations = (
            values[:, first, 1] - values[:, second, 1] for values in (ESTIMATES, DEVIATIONS)
        )
        is_significant = compute_expected_errors(difference, deviations, linking_df=2)[2]
        row = get_single_row(
            pairs,
            country=LAYOUT.groups[first][0],
            other=LAYOUT.groups[second][0],
            cycle="2023",
            statistic="sd",
        )
        assert (row.estimate, row.me, row.share_above) == pytest.approx(
            (difference.mean(), difference.std(), (difference > 0).mean())
        )
        assert row.share_significantly_above == pytest.approx((is_significant & (difference > 0)).mean())
        assert row.share_significantly_below == pytest.approx((is_significant & (difference < 0)).mean())
        assert (row.se, row.le) == pytest.approx(
            compute_expected_errors(0, deviations.mean(axis=0), 2)[:2], rel=1e-5
        )
    assert pairs["share_significantly_above"].nunique() > 2


def test_trend_shares_match_a_direct_calculation():
    trends = make_weighted_tables(GRID, LAYOUT, OUTCOMES).trend_summary
    change = ESTIMATES[:, 6:]
    is_significant = compute_expected_errors(change, DEVIATIONS[:, 6:], linking_df=3)[2]
    np.testing.assert_allclose(trends["share_rising"], (change > 0).mean(axis=0).ravel())
    np.testing.assert_allclose(
        trends["share_significantly_falling"], (is_significant & (change < 0)).mean(axis=0).ravel()
    )


def test_a_difference_has_its_own_errors_in_each_universe():
    table = build_contrast_table(make_ensemble(GRID, LAYOUT, OUTCOMES), Contrast(2, 0, 0))
    difference, deviations = (values[:, 2, 0] - values[:, 0, 0] for values in (ESTIMATES, DEVIATIONS))
    expected = np.column_stack([difference, *compute_expected_errors(difference, deviations, linking_df=2)])
    np.testing.assert_allclose(table[["estimate", "se", "le", "significant"]].astype(float), expected)


def test_significance_shares_are_missing_without_errors():
    layout = make_layout(errors=ErrorRequest(False, False))
    tables = make_weighted_tables(GRID, layout, make_outcomes(GRID, layout))
    assert tables.pairs["share_significantly_above"].isna().all()
    assert tables.trend_summary["share_significantly_rising"].isna().all()
    assert tables.pairs["share_above"].notna().all()


def test_an_unknown_error_is_untestable():
    outcomes = make_outcomes(GRID, LAYOUT)
    outcomes[0].deviations[0, 0, -1] = np.nan
    pairs = filter_rows(make_weighted_tables(GRID, LAYOUT, outcomes).pairs, cycle="2013", statistic="mean")
    affected, unaffected = (
        get_single_row(pairs, country="CAN", other="FIN"),
        get_single_row(pairs, country="DEU", other="FIN"),
    )
    assert (affected.share_untestable, unaffected.share_untestable) == pytest.approx((1 / 12, 0))
    assert np.isnan([affected.le, affected.se, unaffected.le]).tolist() == [True, False, False]
