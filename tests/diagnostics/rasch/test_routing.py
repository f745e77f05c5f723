"""Tests that routing by score is distinguished from random assignment of booklets."""

import numpy as np
import pytest

import multiverse
from multiverse.data.adaptivity import detect_targeting
from multiverse.data.simulation import simulate
from multiverse.diagnostics import examine_rasch, examine_subsets
from multiverse.errors import DataError
from tests.diagnostics.rasch.simulated_responses import build_frames, simulate_responses, wrap_scores

CORE, EASY, HARD = range(6), range(6, 12), range(12, 18)
THRESHOLDS = np.repeat([0, -1, 1], 6)[:, None] + np.tile(np.linspace(-0.5, 0.5, 6), 3)[:, None]
FAST_SETTINGS = {"graphical": "none", "purify": False}


def simulate_two_stage_test(route):
    """Simulate Rasch data where `route(core score, uniform draw, country)` selects the second stage."""
    rng = np.random.default_rng(1)
    complete_responses = simulate_responses(rng, THRESHOLDS.tolist(), students=700, means=(-1, 0, 1))
    is_hard_stage = route(
        complete_responses.scores[:, CORE].sum(axis=1),
        rng.random(len(complete_responses.scores)),
        complete_responses.country,
    )
    scores = complete_responses.scores.copy()
    scores[np.ix_(is_hard_stage, EASY)] = scores[np.ix_(~is_hard_stage, HARD)] = -1
    return wrap_scores(scores, complete_responses.country, complete_responses.max_scores)


def is_targeted(responses):
    scores = responses.scores.T
    return detect_targeting(scores, scores >= 0, responses.max_scores, responses.country) is not None


def route_by_score(core, uniform, country):
    return (core > 3) ^ (uniform < 0.1)


@pytest.mark.parametrize("examine", [examine_rasch, examine_subsets])
@pytest.mark.parametrize("complete", [False, True])
def test_routing_by_score_raises_data_error(examine, complete):
    with pytest.raises(DataError, match=r"harder items .* Name the `items` of one stage"):
        examine(*build_frames(simulate_two_stage_test(route_by_score)), "country", complete=complete)


def test_routing_causes_a_false_rejection_but_a_single_stage_fits():
    table, items = build_frames(simulate_two_stage_test(route_by_score))
    forced = examine_rasch(table, items, "country", targeted=True, **FAST_SETTINGS)
    assert "The tests hold only if" in " ".join(forced.notices)
    assert forced.tables["rasch_tests"]["p"].min() < 1e-4
    core = examine_rasch(table, items[: len(CORE)], "country", **FAST_SETTINGS)
    assert core.tables["rasch_tests"]["p"].min() > 0.01


def test_booklets_targeted_by_country_are_not_flagged():
    responses = simulate_two_stage_test(lambda core, uniform, country: uniform < 0.1 + 0.4 * country)
    assert not is_targeted(responses)


def test_short_booklets_of_unequal_difficulty_are_not_flagged():
    responses = simulate_responses(
        np.random.default_rng(3), [[-2], [-1], [0], [0], [1], [2]], students=5000, booklets=6
    )
    assert not is_targeted(responses)


def test_estimation_error_in_weakly_linked_booklets_is_not_flagged():
    rng, items = np.random.default_rng(2), np.arange(42)
    for _ in range(5):
        complete_responses = simulate_responses(rng, rng.normal(size=(len(items), 1)).tolist(), students=1000)
        first_items = 4 * (np.arange(len(complete_responses.scores))[:, None] % 10)
        scores = np.where((items >= first_items) & (items < first_items + 6), complete_responses.scores, -1)
        responses = wrap_scores(scores, complete_responses.country, complete_responses.max_scores)
        assert not is_targeted(responses)


def test_a_simulated_multistage_test_fails_the_analysis_with_that_reason():
    spec = {"data": simulate(stages=3, link_units=16).data(), "errors": [], "diagnostics": ["rasch"]}
    assert "adaptive test" in multiverse.diagnose(spec, cache=False).failed["rasch"]
