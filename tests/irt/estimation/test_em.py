"""The convergence check of a fit, and its construction at a known solution."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from multiverse.errors import ScalingError
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.irf.response_functions import PartialCredit
from multiverse.irt.model import Model, Problem
from multiverse.irt.patterns import ScoredResponses, compress_responses


@pytest.fixture(scope="module")
def fitted() -> Fit:
    """A Rasch fit of two groups on separate scales."""
    generator = np.random.default_rng(0)
    is_correct = generator.logistic(size=(5, 400)) < generator.normal(size=400)
    scored = ScoredResponses((1 + is_correct).astype(np.uint8), np.ones(5, int), np.zeros(5))
    patterns = compress_responses(scored, np.repeat([0, 1], 200))
    irfs, groups = (PartialCredit(1, True),) * 5, np.arange(2)
    model = Model(irfs, np.arange(10).reshape(2, 5), groups, groups, np.ones(5, bool))
    weights = patterns.sum_row_weights(np.ones(400))
    return fit_model(Problem(model, patterns, weights, patterns.compute_code_totals(weights)))


def test_convergence_check_names_the_subject_or_the_unconverged_groups(fitted: Fit):
    assert fitted.require_convergence("the items") is fitted
    unconverged = replace(fitted, is_converged=np.array([True, False]))
    with pytest.raises(ScalingError, match="The fit of the items did not converge"):
        unconverged.require_convergence("the items")
    with pytest.raises(ScalingError, match="The fit of FRA did not converge"):
        unconverged.require_convergence(["DEU", "FRA"])


def test_moving_to_a_solution_uses_its_posterior_sums_and_leaves_the_original_unchanged(fitted: Fit):
    original_sums = fitted.expectation.posterior_sums.copy()
    moved = fitted.move_to_solution(fitted.problem, fitted.parameters, 1.01 * original_sums)
    assert_array_equal(moved.expectation.posterior_sums, 1.01 * original_sums)
    assert_array_equal(moved.expectation.joint_posterior_sums, 1.01 * original_sums)
    assert_array_equal(fitted.expectation.posterior_sums, original_sums)
