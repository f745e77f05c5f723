import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multiverse
from multiverse.data.examples import list_example_specs
from multiverse.diagnostics import examine_rasch
from multiverse.diagnostics.rasch import work_budget
from multiverse.diagnostics.rasch.estimation import fit_cml
from multiverse.diagnostics.rasch.graphical import (
    compute_adjusted_means,
    compute_log_odds_ratio,
    select_graphical_model,
)
from multiverse.errors import DataError, SpecError
from tests.diagnostics.rasch.simulated_responses import THRESHOLDS, build_frames, simulate_responses

FAST_SETTINGS = {"graphical": "none", "purify": False}


@pytest.fixture(scope="module")
def violating_responses():
    return simulate_responses(
        np.random.default_rng(1), students=1500, dif={(2, 1): 0.9}, dependence={(6, 7): 1.2}
    )


@pytest.fixture(scope="module")
def findings(violating_responses):
    return examine_rasch(*build_frames(violating_responses), "country", level=0.01)


def test_andersen_test_rejects_and_output_is_marked_unweighted(findings):
    tests = findings.tables["rasch_tests"].set_index("test")
    assert tests["df"].to_dict() == {"score": 11, "country": 22}
    assert tests.loc["country", "p"] < 1e-10
    assert not tests["weighted"].any()
    assert "unweighted" in findings.notices[0]


def test_simulated_dif_and_dependence_have_the_largest_statistics(findings):
    tables = findings.tables
    for column in ("dif_statistic", "country_statistic"):
        assert tables["rasch_items"].set_index("item")[column].idxmax() == "i3"
    assert tables["rasch_residuals"].set_index(["item", "country"])["z"].idxmax() == ("i3", "B")
    assert tables["rasch_dependence"].set_index(["item", "other"])["statistic"].idxmax() == ("i7", "i8")
    curves = tables["rasch_curves"].query("item == 'i3' and country == 'B'")
    assert (curves["observed"] > curves["expected"]).all()
    assert curves["ability"].is_monotonic_increasing


def test_purification_drops_the_dif_item_and_one_of_the_pair(findings):
    dropped = findings.tables["rasch_purification"]["item"].tolist()
    assert dropped in (["i3", "i7"], ["i3", "i8"])
    assert findings.tables["rasch_purified_tests"].eval("clean and p > 0.01").all()
    assert set(findings.tables["rasch_items"].query("not kept_by_purification")["item"]) == set(dropped)


def test_model_selection_recovers_exactly_the_simulated_terms(violating_responses, findings):
    fit, tests = select_graphical_model(violating_responses, 0.01)
    assert set(tests) == fit.terms == {(2,), (6, 7)}
    assert compute_log_odds_ratio(fit, (6, 7)) == pytest.approx(1.2, abs=0.25)
    terms = findings.tables["rasch_graphical_terms"][["scope", "kind", "item", "other"]]
    assert terms.to_numpy().tolist() == [["u1", "dif", "i3", ""], ["u2", "dependence", "i7", "i8"]]


def test_adjusted_means_remove_the_gap_due_to_dif():
    responses = simulate_responses(
        np.random.default_rng(2), students=20_000, means=(0, 0), dif={(1, 1): 1, (2, 1): 1}
    )
    observed, adjusted = compute_adjusted_means(fit_cml(responses, frozenset({(1,), (2,)})))
    assert np.diff(observed) > 0.5
    assert abs(np.diff(adjusted)) < 0.08  # under three standard errors
    assert_allclose(*compute_adjusted_means(fit_cml(responses)))


def test_the_order_of_students_and_items_is_irrelevant():
    table, items = build_frames(simulate_responses(np.random.default_rng(3), THRESHOLDS[:6], booklets=3))
    original = examine_rasch(table, items, "country", **FAST_SETTINGS).tables
    permuted = examine_rasch(table[::-1], items[::-1], "country", **FAST_SETTINGS).tables
    pd.testing.assert_frame_equal(original["rasch_tests"], permuted["rasch_tests"], atol=1e-6)
    pd.testing.assert_frame_equal(
        original["rasch_items"], permuted["rasch_items"][::-1].reset_index(drop=True), atol=1e-4
    )


def test_exceeding_the_work_budget_falls_back_to_score_tests_with_notices(
    monkeypatch, violating_responses, findings
):
    monkeypatch.setattr(work_budget, "_MAX_WORK", 1)
    limited = examine_rasch(*build_frames(violating_responses), "country")
    assert sum("exhaustive: true" in notice for notice in limited.notices) == 4
    assert not {"rasch_dependence", "rasch_purification", "rasch_adjusted"} & set(limited.tables)
    items = limited.tables["rasch_items"]
    assert set(items["dif_test"]) == {"score"}
    assert_allclose(items["dif_statistic"], findings.tables["rasch_items"]["dif_statistic"], rtol=0.03)


def test_one_country_has_no_country_test(violating_responses):
    tests = examine_rasch(*build_frames(violating_responses), "country", countries="A").tables["rasch_tests"]
    assert tests["p"].isna().tolist() == [False, True]


def test_invalid_settings_are_reported_together(violating_responses):
    with pytest.raises(SpecError, match=r"(?s)Did you mean 'level'.*score_groups: expected"):
        examine_rasch(*build_frames(violating_responses), "country", levl=0.1, score_groups=1)
    with pytest.raises(SpecError, match="'Z' is not a country"):
        examine_rasch(*build_frames(violating_responses), "country", countries=["A", "Z"])
    with pytest.raises(DataError, match="No student has scores on all 10 items"):
        examine_rasch(
            *build_frames(simulate_responses(np.random.default_rng(4), booklets=3)), "country", complete=True
        )


def test_cycles_are_tested_separately_with_the_reference_scoring(tmp_path):
    rng = np.random.default_rng(5)
    (first, items), (second, _) = (
        build_frames(simulate_responses(rng, THRESHOLDS[:6], 200)) for _ in range(2)
    )
    omitted = second.assign(i1=second["i1"].mask(rng.random(len(second)) < 0.2, 9))
    data = {"cycles": {"1": {"responses": first}, "2": {"responses": omitted}}, "items": items}
    spec = {
        "data": data | {"country": "country", "codes": {"omitted": [9]}},
        "choices": {"omitted": ["ignored", "wrong"]},
        "diagnostics": ["rasch", {"subsets": {"simulations": 19, "by": "unit"}}],
    }
    diagnostics = multiverse.diagnose(spec, out=tmp_path, cache=False)
    single_cycle = examine_rasch(omitted.replace({"i1": {9: np.nan}}), items, "country", **FAST_SETTINGS)
    assert_allclose(
        diagnostics.rasch_tests.query("cycle == '2'")["statistic"],
        single_cycle.tables["rasch_tests"]["statistic"],
    )
    assert len(pd.read_csv(tmp_path / "diagnostics" / "rasch_tests.csv")) == 4
    page = (tmp_path / "report.html").read_text()
    assert "Tests of the Rasch model" in page
    assert "Ranks by subsets of items" in page


def test_kreiners_conclusions_hold_for_denmark_and_the_uk():
    diagnostics = multiverse.diagnose(list_example_specs()["kreiner_denmark_uk"], cache=False)
    assert diagnostics.rasch_tests.eval("items == 27 and p < 0.0005").all()
    assert "R055Q03" in diagnostics.rasch_graphical_terms.query("kind == 'dif'")["item"].tolist()
