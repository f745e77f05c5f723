from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import chi2_contingency

from multiverse.diagnostics.rasch.country_dif import (
    compute_country_moments,
    compute_country_residuals,
    compute_pearson_moments,
    run_contingency_test,
    run_dif_score_tests,
)
from multiverse.diagnostics.rasch.estimation import compute_thresholds, fit_cml
from multiverse.diagnostics.rasch.item_fit import FIT_STATISTICS, compute_conditional_item_fit
from multiverse.diagnostics.rasch.likelihood_ratios import run_andersen_tests, run_kelderman_test
from tests.diagnostics.rasch.simulated_responses import (
    THRESHOLDS,
    enumerate_patterns,
    maximize_by_enumeration,
    simulate_responses,
    wrap_scores,
)

REFERENCE_DIRECTORY = Path(__file__).parents[2] / "peers"


def load_reference_fit(design):
    table = pd.read_csv(REFERENCE_DIRECTORY / "conditional_responses.csv")
    scores = table.filter(regex=r"^i\d").to_numpy(np.int8, copy=True)
    if design == "rotated":
        scores = scores.clip(0, 1)
        for booklet, first in ((1, 0), (2, 3), (3, 6)):
            scores[table["booklet"] == booklet, first : first + 2] = -1
    values = pd.read_csv(REFERENCE_DIRECTORY / "conditional_values.csv").query("design == @design")
    fit = fit_cml(wrap_scores(scores, pd.factorize(table["country"])[0], scores.max(axis=0)))
    return fit, {name: rows.to_numpy() for name, rows in values.groupby("name")["value"]}


@pytest.mark.parametrize("design", ["complete", "rotated"])
def test_estimates_match_psychotools(design):
    fit, values = load_reference_fit(design)
    estimates, standard_errors = compute_thresholds(fit)
    assert_allclose(fit.log_likelihood, values["log_likelihood"], atol=1e-6, rtol=0)
    assert_allclose(estimates, values["threshold"], atol=1e-5)
    assert_allclose(standard_errors, values["se"], atol=1e-5)


@pytest.mark.parametrize(
    ("design", "test"), [("complete", "score"), ("complete", "country"), ("rotated", "country")]
)
def test_andersens_tests_match_erm(design, test):
    fit, values = load_reference_fit(design)
    actual = run_andersen_tests(fit, 2)[test]
    assert_allclose([actual.statistic, actual.df], values[test], atol=1e-4, rtol=0)


def test_keldermans_dif_matches_an_item_split_in_erm():
    fit, values = load_reference_fit("complete")
    test = run_kelderman_test(fit, (1,))[0]
    assert_allclose([test.statistic, test.df], [*values["dif_i2"], 4], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("terms", "booklets"),
    [([], 0), ([], 3), ([(1,)], 0), ([(1, 3)], 0), ([(0, 1), (1, 2), (1,), (4,), (3, 5)], 0)],
)
def test_the_maximum_and_the_parameter_count_match_enumeration(terms, booklets):
    responses = simulate_responses(np.random.default_rng(1), THRESHOLDS[:6], 200, booklets=booklets)
    fit = fit_cml(responses, frozenset(terms))
    assert_allclose(
        [fit.log_likelihood, fit.free_parameter_count],
        maximize_by_enumeration(responses, terms),
        atol=1e-6,
        rtol=0,
    )


@pytest.mark.parametrize("term", [(1,), (1, 3)])
def test_keldermans_tests_in_booklets_match_enumeration(term):
    responses = simulate_responses(np.random.default_rng(2), THRESHOLDS[:6], 400, booklets=4)
    students = responses.select_complete_cases(*term)
    null, extended = maximize_by_enumeration(students, []), maximize_by_enumeration(students, [term])
    test = run_kelderman_test(fit_cml(responses), term)[0]
    assert_allclose(
        [test.statistic, test.df], [2 * (extended[0] - null[0]), extended[1] - null[1]], atol=1e-6
    )


def test_item_fit_and_country_moments_match_enumeration():
    responses = simulate_responses(np.random.default_rng(3), THRESHOLDS[:6], 60, booklets=3)
    fit, item = fit_cml(responses), 1
    students = np.flatnonzero(responses.scores[:, item] >= 0)
    probabilities = []
    for student in students:
        patterns = enumerate_patterns(responses, student)
        weights = softmax(fit.easiness[np.arange(6), patterns.clip(0)].sum(axis=1))
        probabilities.append(np.bincount(patterns[:, item], weights, 3))
    probabilities, scores = np.array(probabilities), responses.scores[students, item]
    means = probabilities @ [0, 1, 2]
    variances = probabilities @ [0, 1, 4] - means**2
    has_variance = variances > 1e-9

    def compute_gamma(probabilities):
        totals, form = responses.totals[students], responses.form[students]
        pairs = (form[:, None] == form) & ~np.eye(len(form), dtype=bool)
        counts = np.zeros(3)
        for first_score, second_score in permutations(range(3), 2):
            signs = np.sign(
                (first_score - second_score) * ((totals - first_score)[:, None] - (totals - second_score))
            )
            counts += np.bincount(
                signs[pairs] + 1,
                np.outer(probabilities[:, first_score], probabilities[:, second_score])[pairs],
                3,
            )
        return (counts[2] - counts[0]) / (counts[2] + counts[0])

    assert_allclose(
        compute_conditional_item_fit(fit).loc[item, ["infit", "outfit", "gamma", "expected_gamma"]],
        [
            np.sum((scores - means) ** 2) / variances.sum(),
            np.mean((scores - means)[has_variance] ** 2 / variances[has_variance]),
            compute_gamma(np.eye(3)[scores]),
            compute_gamma(probabilities),
        ],
    )
    _, expected, covariance = compute_country_moments(fit).aggregate_by_item()
    assert_allclose(expected[:, item], np.bincount(responses.country[students], means))
    assert_allclose(covariance[:, item, item], np.bincount(responses.country[students], variances))


def test_item_by_country_sums_pearsons_statistics():
    responses = simulate_responses(np.random.default_rng(4), THRESHOLDS[:5], 80)
    totals, statistic, df = responses.totals, 0, 0
    for total in np.unique(totals):
        table = pd.crosstab(responses.country[totals == total], responses.scores[totals == total, 1])
        test = chi2_contingency(table, correction=False)
        statistic, df = statistic + test.statistic, df + test.dof
    actual = run_contingency_test(responses, 1)
    assert_allclose([actual["statistic"], actual["df"]], [statistic, df])


@pytest.mark.parametrize(
    ("rows", "columns"),
    [("01", "01"), ("011", "001"), ("012", "001"), ("0011", "0112"), ("001112", "000122")],
)
def test_pearsons_moments_match_all_permutations(rows, columns):
    rows, columns = (np.eye(int(max(text)) + 1)[list(map(int, text))] for text in (rows, columns))
    expected = np.outer(rows.sum(axis=0), columns.sum(axis=0)) / len(rows)
    values = [
        np.sum((rows.T @ np.array(order) - expected) ** 2 / expected) for order in permutations(columns)
    ]
    margins = len(rows), *expected.shape, np.sum(1 / rows.sum(axis=0)), np.sum(1 / columns.sum(axis=0))
    actual = compute_pearson_moments(*np.array(margins)[:, None])
    assert_allclose(actual, [np.mean(values), np.var(values)], atol=1e-12)


def test_200_items_in_one_booklet_are_recovered():
    rng = np.random.default_rng(5)
    steps = [
        [value] if index % 4 else [value - 0.5, value + 0.5]
        for index, value in enumerate(np.linspace(-3.5, 3.5, 200))
    ]
    estimates, standard_errors = compute_thresholds(
        fit_cml(simulate_responses(rng, steps, 1500, means=(-1, 1)))
    )
    truth = np.concatenate(steps)
    z = (estimates - truth + truth.mean()) / standard_errors
    assert np.abs(z).max() < 4
    assert 0.85 < z.std() < 1.15


def test_an_unobserved_category_only_removes_its_parameter():
    responses = simulate_responses(np.random.default_rng(6))
    scores = responses.scores.copy()
    scores[:, 0] = 1
    fit = fit_cml(wrap_scores(scores, responses.country, responses.max_scores))
    reduced_fit = fit_cml(responses.select_items(np.arange(10) > 0))
    assert_allclose(compute_thresholds(fit)[0], [np.nan, *compute_thresholds(reduced_fit)[0]], atol=1e-4)
    actual, expected = run_andersen_tests(fit, 2)["country"], run_andersen_tests(reduced_fit, 2)["country"]
    assert_allclose([actual.statistic, actual.df], [expected.statistic, expected.df], atol=1e-4)


def test_unlinked_booklets_have_no_thresholds_but_do_have_tests():
    fit = fit_cml(simulate_responses(np.random.default_rng(7), booklets=2))
    assert np.isnan(compute_thresholds(fit)[0]).all()
    assert run_andersen_tests(fit, 2)["country"].df == 2 * (12 - 2)


def test_an_item_missing_in_a_country_reduces_the_degrees_of_freedom():
    responses = simulate_responses(np.random.default_rng(8))
    scores = responses.scores.copy()
    scores[responses.country == 0, 1] = -1
    fit = fit_cml(wrap_scores(scores, responses.country, responses.max_scores))
    assert run_andersen_tests(fit, 2)["country"].df == 2 * 11 - 2
    assert run_kelderman_test(fit, (1,))[0].df == run_dif_score_tests(fit)[1].df == 2


def compute_p_values(responses):
    fit = fit_cml(responses)
    fits, items = compute_conditional_item_fit(fit), range(len(responses.items))
    return {
        **{name: [test.p] for name, test in run_andersen_tests(fit, 2).items()},
        **{name: fits[f"{name}_p"] for name in FIT_STATISTICS},
        "item by country": [run_contingency_test(responses, item)["p"] for item in items],
        "residual": compute_country_residuals(fit)["p"],
        "score test": [test.p for test in run_dif_score_tests(fit)],
        "dif": [run_kelderman_test(fit, (item,))[0].p for item in (0, 1)],
        "dependence": [run_kelderman_test(fit, pair)[0].p for pair in ((0, 4), (1, 3))],
    }


def test_type_i_error_rates_are_nominal():
    rng = np.random.default_rng(9)
    draws = [compute_p_values(simulate_responses(rng, booklets=5)) for _ in range(100)]
    for name in draws[0]:
        p = np.concatenate([replication[name] for replication in draws])
        # Three binomial standard errors, in the tail and in the middle.
        for level in (0.05, 0.5):
            assert abs(np.mean(p < level) - level) < 3 * np.sqrt(level * (1 - level) / len(p)), name
