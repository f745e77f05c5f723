from dataclasses import replace

import numpy as np
import pytest

from multiverse.errors import SpecError
from multiverse.inference.ensemble.claims import evaluate_claim, parse_claim
from multiverse.inference.ensemble.weights import compute_option_weights
from multiverse.spec.requests import ErrorRequest
from tests.results.synthetic import (
    get_inactive_choices,
    make_ensemble,
    make_grid,
    make_layout,
    make_outcomes,
)

LAYOUT = make_layout(
    ["CAN", "Republic of Korea", "Stoke on Trent (UK)"], ["2013", "2018", "2023"], ["sd", "mean"]
)


@pytest.mark.parametrize(
    ("text", "canonical_text"),
    [
        ("CAN above Republic of Korea", "CAN above Republic of Korea in 2023 on mean"),
        ("CAN below Stoke on Trent (UK) in 2013", "CAN below Stoke on Trent (UK) in 2013 on mean"),
        (
            "sd of Republic of Korea significantly Below CAN",
            "Republic of Korea significantly below CAN in 2023 on sd",
        ),
        (" CAN  fell ", "CAN fell from 2013 to 2023 on mean"),
        ("CAN rose significantly on sd from 2018 to 2023", "CAN significantly rose from 2018 to 2023 on sd"),
    ],
)
def test_claims_are_parsed_with_their_defaults(text, canonical_text):
    claim = parse_claim(text, LAYOUT)
    assert claim.canonical_text == canonical_text
    assert parse_claim(canonical_text, LAYOUT) == replace(claim, text=canonical_text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CAN is great", "cannot be read"),
        ("", "cannot be read"),
        ("CNA fell", "Did you mean 'CAN'"),
        ("CAN above CAN", "itself"),
        ("CAN above Republic of Korea in 2022", "no cycle '2022'"),
        ("CAN fell from 2023 to 2013", "There is one from 2013 to 2018"),
        ("CAN fell on p10", "no statistic 'p10'"),
        ("sd of CAN fell on mean", "two statistics"),
    ],
)
def test_invalid_claims_raise_spec_error(text, message):
    with pytest.raises(SpecError, match=message):
        parse_claim(text, LAYOUT)


def test_all_problems_of_a_claim_are_reported_together():
    with pytest.raises(SpecError, match=r"needs errors(.|\n)*needs two cycles"):
        parse_claim("CAN fell significantly", make_layout(cycles=["all"], errors=ErrorRequest(False, False)))


def get_verdict(text, gap, deviation=lambda labels: 0.0, fails=lambda labels: False, **grid):
    grid, layout = make_grid(find_inactive=get_inactive_choices, **grid), make_layout("AB", ["all"], ["mean"])

    def build_fields(labels):
        return {"estimates": [[500 + gap(labels)], [500]], "deviations": [[[deviation(labels)]], [[0]]]}

    ensemble = make_ensemble(grid, layout, make_outcomes(grid, layout, build_fields, fails))
    return evaluate_claim(
        ensemble, compute_option_weights(grid.cells, ensemble.is_finished), parse_claim(text, layout)
    )


def test_changes_are_counted_over_cells():
    verdict = get_verdict("A above B", lambda labels: -1 if labels["linking"] == "haebara" else 5)
    assert (verdict.holds_everywhere, verdict.holds_in_reference, verdict.holding) == (False, True, 6)
    assert (verdict.fewest_changes, verdict.changes) == (2, "dif: separate; linking: haebara")
    assert verdict.overturned_by == "2pl|separate|haebara"
    assert verdict.share == pytest.approx(5 / 6)


def test_a_merged_universe_is_reached_through_its_nearest_cell_that_is_not_excluded():
    def gap(labels):
        return -1 if (labels["irf"], labels["dif"]) == ("1pl", "ignore") else 5

    assert get_verdict("A above B", gap).changes == "irf: 1pl"
    restricted = get_verdict(
        "A above B", gap, keep=lambda cell: (cell["irf"], cell["linking"]) != ("1pl", "mean-mean")
    )
    assert restricted.changes == "irf: 1pl; linking: haberman"


def test_failed_universes_neither_support_nor_overturn():
    verdict = get_verdict("B below A", lambda _: 5, fails=lambda labels: labels["irf"] == "2pl")
    assert (verdict.holds_everywhere, verdict.share, verdict.universes) == (True, 1, 4)
    assert verdict.fewest_changes is None
    assert verdict.holds_in_reference is None
    assert not get_verdict("B below A", lambda _: 5, fails=lambda _: True).holds_everywhere


def test_a_tie_holds_in_neither_direction():
    assert [get_verdict(text, lambda _: 0).fewest_changes for text in ("A above B", "A below B")] == [0, 0]


def test_a_significant_claim_needs_a_known_and_small_error():
    noisy = get_verdict(
        "A significantly above B", lambda _: 5, lambda labels: 3 if labels["irf"] == "1pl" else 0.1
    )
    assert (noisy.share, noisy.changes) == (pytest.approx(0.5), "irf: 1pl")
    unknown = get_verdict(
        "A significantly above B", lambda _: 5, lambda labels: np.nan if labels["irf"] == "1pl" else 0.1
    )
    assert (unknown.holds_everywhere, unknown.untestable, unknown.fewest_changes) == (False, 4, None)
