"""Stepwise selection of a graphical loglinear Rasch model, and country means adjusted for its DIF."""

from itertools import combinations

import numpy as np
from scipy.special import roots_hermitenorm, softmax
lazy from scipy.optimize import minimize

from multiverse.arrays import FloatArray
from multiverse.diagnostics.rasch.estimation import CmlFit, fit_cml
from multiverse.diagnostics.rasch.likelihood_ratios import ChiSquareTest, adjust_p_values, run_kelderman_test
from multiverse.diagnostics.rasch.model import Term, find_blocks
from multiverse.diagnostics.rasch.responses import ResponseMatrix

# The response patterns of a block are enumerated, once per country if it has DIF.
MAX_BLOCK_PATTERNS = 4096
# A larger estimate is diverging, because a combination of scores never occurs.
_MAX_FINITE_ESTIMATE = 15
_NODES, _NODE_WEIGHTS = roots_hermitenorm(41)
_NODE_WEIGHTS = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()


def select_graphical_model(
    responses: ResponseMatrix, level: float
) -> tuple[CmlFit, dict[Term, ChiSquareTest]]:
    """Select a model for complete `responses`. Return its fit, and the test of removing each of its terms.

    Each iteration tests all absent terms at the false discovery rate `level`, adds the significant ones from
    the strongest down, and drops any term whose p exceeds `level`. It stops when a model recurs.
    """
    fit = fit_cml(responses)
    visited_models: set[frozenset[Term]] = set()
    tests: dict[Term, ChiSquareTest] = {}
    while fit.terms not in visited_models:
        visited_models.add(fit.terms)
        fit, tests = _drop_terms(_add_terms(fit, level), level)
    return fit, tests


def _add_terms(fit: CmlFit, level: float) -> CmlFit:
    items = range(len(fit.responses.items))
    candidates: list[Term] = [*((item,) for item in items), *combinations(items, 2)]
    tests = {term: run_kelderman_test(fit, term)[0] for term in candidates if _can_add_term(fit, term)}
    is_significant = adjust_p_values(test.p for test in tests.values()) <= level
    critical_p = level * is_significant.sum() / max(sum(test.df > 0 for test in tests.values()), 1)
    pending = {term: test for index, (term, test) in enumerate(tests.items()) if is_significant[index]}
    # One true term makes others spuriously significant, so a term enters only if it is still the strongest
    # when retested against the current model. The others keep their last test, which saves a sweep per term.
    while pending:
        term = max(pending, key=lambda term: pending[term].z)
        del pending[term]
        if not _can_add_term(fit, term):
            continue
        test, extended_fit = run_kelderman_test(fit, term)
        if not test.p <= critical_p:
            continue
        if any(other.z > test.z + 1e-6 for other in pending.values()):
            pending[term] = test
        else:
            fit = extended_fit
    return fit


def _drop_terms(fit: CmlFit, level: float) -> tuple[CmlFit, dict[Term, ChiSquareTest]]:
    while fit.terms:
        reduced_fits = {term: fit_cml(fit.responses, fit.terms - {term}, fit) for term in sorted(fit.terms)}
        tests = {term: run_kelderman_test(reduced, term)[0] for term, reduced in reduced_fits.items()}
        weakest_term = min(tests, key=lambda term: tests[term].z)
        if tests[weakest_term].p <= level:
            return fit, tests
        fit = reduced_fits[weakest_term]
    return fit, {}


def _can_add_term(fit: CmlFit, term: Term) -> bool:
    """Check that an anchor item without DIF remains, and that no block exceeds `MAX_BLOCK_PATTERNS`."""
    responses, terms = fit.responses, fit.terms | {term}
    if term in fit.terms or sum(len(term) == 1 for term in terms) == len(responses.items):
        return False
    block = next(block for block in find_blocks(terms) if term[0] in block)
    copy_count = len(responses.countries) if any((item,) in terms for item in block) else 1
    return bool(copy_count * np.prod(responses.max_scores[block] + 1.0) <= MAX_BLOCK_PATTERNS)


def compute_log_odds_ratio(fit: CmlFit, pair: Term) -> float:
    """Return the mean log odds ratio of adjacent categories of two dependent items, given ability."""
    interactions = fit.parameters[fit.design.term_columns[pair]]
    top_interaction = interactions[-1]
    if abs(top_interaction) < _MAX_FINITE_ESTIMATE:
        return float(top_interaction / len(interactions))
    return float(top_interaction * np.inf)


def compute_adjusted_means(fit: CmlFit) -> tuple[FloatArray, FloatArray]:
    """Return each country's observed mean total, and its mean equated to the items of the average country.

    With T_c(theta) the expected total in country c, the adjustment is the mean of mean_d T_d - T_c over the
    normal ability distribution fitted to c's totals. It is 0 without DIF. Every country must have students.
    """
    responses, design = fit.responses, fit.design
    polynomials = np.split(fit.coefficients, design.offsets[1:-1])
    gammas = []
    for country in range(len(responses.countries)):
        gamma = np.ones(1)
        for index in np.flatnonzero(np.isin(design.polynomial_country, (-1, country))):
            gamma = np.convolve(gamma, polynomials[index])
        gammas.append(gamma)
    log_gammas = np.log(np.clip(gammas, 1e-300, None))
    totals = np.arange(log_gammas.shape[1])
    observed, adjustments = np.zeros((2, len(gammas)))
    for country, log_gamma in enumerate(log_gammas):
        counts = np.bincount(responses.totals[responses.country == country], minlength=len(totals))
        proportions = counts / counts.sum()
        abilities = _fit_ability_nodes(log_gamma, proportions)
        probabilities = softmax(log_gammas[:, None] + abilities[:, None] * totals, axis=2)
        expected_totals = probabilities @ totals @ _NODE_WEIGHTS
        observed[country] = proportions @ totals
        adjustments[country] = expected_totals.mean() - expected_totals[country]
    return observed, observed + adjustments


def _fit_ability_nodes(log_gamma: FloatArray, proportions: FloatArray) -> FloatArray:
    """Return the quadrature nodes of the ML normal distribution, with P(r | theta) ~ gamma_r exp(r theta)."""
    totals = np.arange(len(proportions))

    def compute_loss(mean_and_sd: FloatArray) -> float:
        abilities = mean_and_sd[0] + mean_and_sd[1] * _NODES
        probabilities = _NODE_WEIGHTS @ softmax(log_gamma + abilities[:, None] * totals, axis=1)
        return -proportions @ np.log(probabilities + 1e-300)

    mean, sd = minimize(
        compute_loss, [0.0, 1.0], method="L-BFGS-B", bounds=[(-30, 30), (0.05, 6)], tol=1e-10
    ).x
    return mean + sd * _NODES
