from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata

from multiverse.diagnostics import examine_subsets
from multiverse.diagnostics.subsets import search
from multiverse.diagnostics.subsets.null_distribution import simulate_item_means
from multiverse.errors import DataError, SpecError
from tests.diagnostics.rasch.simulated_responses import build_frames, simulate_responses

MEANS = np.linspace(-0.2, 0.2, 12)


def test_the_extremes_match_enumeration_with_ties():
    points = np.random.default_rng(1).integers(0, 6, (7, 9))
    ranks = [rankdata(-points[:, subset].sum(axis=1), "min") for subset in combinations(range(9), 3)]
    extremes = search.find_extreme_ranks(points / 10, 3)
    assert extremes.ranks.tolist() == [np.min(ranks, axis=0).tolist(), np.max(ranks, axis=0).tolist()]


def test_heuristic_search_approximates_enumeration_and_its_subsets_reproduce_its_ranks(monkeypatch):
    rng = np.random.default_rng(2)
    means = rng.normal(0, 0.05, (20, 1)) + rng.normal(0, 0.04, (20, 18))
    exact_ranks = search.find_extreme_ranks(means, 6).ranks
    monkeypatch.setattr(search, "_MAX_SUBSETS", 0)
    extremes = search.find_extreme_ranks(means, 6)
    assert np.abs(extremes.ranks - exact_ranks).mean() < 0.4
    assert (extremes.subsets.sum(axis=2) == 6).all()
    for ranks, subsets in zip(extremes.ranks, extremes.subsets, strict=True):
        assert ranks.tolist() == rankdata(-means @ subsets.T, "min", axis=0).diagonal().tolist()


def test_null_draws_preserve_country_totals():
    responses = simulate_responses(np.random.default_rng(3))
    for null_means in simulate_item_means(responses, 3, 1):
        assert_allclose(null_means.sum(axis=1), responses.item_means.sum(axis=1))


def test_search_p_value_has_nominal_size_and_fixed_subset_p_value_does_not():
    rng, search_p_values, naive_p_values = np.random.default_rng(4), [], []
    for seed in range(30):
        responses = simulate_responses(rng, students=300, means=MEANS, booklets=5 * (seed % 2))
        extremes = search.find_extreme_ranks(responses.item_means, 3)
        draws = list(simulate_item_means(responses, 99, seed))
        null_best_ranks = np.array(
            [search.find_extreme_ranks(null_means, 3).ranks[0] for null_means in draws]
        )
        null_fixed_ranks = np.array(
            [search.rank_countries(null_means, extremes.subsets[0]).diagonal() for null_means in draws]
        )
        search_p_values.append((1 + np.sum(null_best_ranks <= extremes.ranks[0], axis=0)) / 100)
        naive_p_values.append((1 + np.sum(null_fixed_ranks <= extremes.ranks[0], axis=0)) / 100)
    assert np.mean(np.array(search_p_values) <= 0.05) < 0.06
    assert np.mean(np.array(naive_p_values) <= 0.05) > 0.2


def test_a_country_favored_by_dif_is_detected():
    dif = {(item, 2): 0.7 for item in (0, 2, 4)} | {(item, 2): -0.7 for item in (5, 6, 7)}
    table, items = build_frames(
        simulate_responses(np.random.default_rng(5), students=1500, means=2 * MEANS, dif=dif)
    )
    named = ["easy = i1 + i3 + i5", "i*"]
    tables = examine_subsets(table, items, "country", size=3, named=named, by="unit", simulations=199).tables
    favored_country = tables["subset_extremes"].set_index("country").loc["C"]
    assert (favored_country["best_rank"], favored_country["best_p"]) == (1, 1 / 200)
    assert favored_country["best_items"] == "i1 + i3 + i5"
    ranks = tables["subset_ranks"].set_index(["subset", "country"])
    assert_allclose(
        ranks.loc["easy", "mean"], table.groupby("country")[["i1", "i3", "i5"]].mean().sum(axis=1)
    )
    assert set(ranks.index.levels[0]) == {"easy", "i*", "unit=u1", "unit=u2"}
    assert ranks.loc[("easy", "C"), "p"] == 1 / 200
    assert (ranks["p"] >= ranks["p_prespecified"]).all()
    assert (ranks.loc["i*", "p"] == 1).all()


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"named": "i1 + i22"}, SpecError, "No item is called 'i22'"),
        ({"named": ["a = i1", "a = i2"]}, SpecError, "Two subsets are called 'a'"),
        ({"by": "units"}, SpecError, "Did you mean 'unit'"),
        ({"size": 10}, DataError, "less than the 10 items"),
        ({"countries": "A"}, DataError, "two countries or more"),
    ],
)
def test_invalid_settings_are_rejected(settings, error, message):
    with pytest.raises(error, match=message):
        examine_subsets(
            *build_frames(simulate_responses(np.random.default_rng(6), students=50)), "country", **settings
        )
