"""Each linking function against sirt's stored output, an independent minimizer, or a closed form."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from multiverse.irt.irf.response_functions import PartialCredit
from multiverse.scaling.linking import methods
from multiverse.scaling.linking.link import LinkInput, link_scales
from multiverse.scaling.resamples import Resamples
from tests.scaling.linking import reference_linking

PEERS = Path(__file__).parents[2] / "peers"
MU, SIGMA = np.array([0.1, 0.5, -0.7, 0.1]), np.exp([0, 0.2, -0.3, 0.1])
ORACLES = {
    methods.MeanMeanLinking(): partial(reference_linking.link_moments, name="mean-mean"),
    methods.MeanGeometricMeanLinking(): partial(reference_linking.link_moments, name="mean-geometric-mean"),
    methods.MeanSigmaLinking(): partial(reference_linking.link_moments, name="mean-sigma"),
    **{
        methods.HabermanLinking(power=power, form=form): partial(
            reference_linking.link_haberman, power=power, form=form
        )
        for power in (2, 1, 0.5)
        for form in ("difficulties", "intercepts")
    },
    **{
        methods.HaebaraLinking(power=power): partial(reference_linking.link_haebara, power=power)
        for power in (2, 1, 0.5)
    },
    methods.StockingLordLinking(): reference_linking.link_stocking_lord,
    **{
        methods.AlignmentLinking(power=power): partial(reference_linking.link_alignment, power=power)
        for power in (2, 1, 0.5)
    },
}
parametrize_methods = pytest.mark.parametrize(
    "method",
    ORACLES,
    ids=lambda method: f"{method.name}{getattr(method, 'power', '')}{getattr(method, 'form', '')}",
)


def simulate_items(seed=0, dif=1.0, shifts_only=False, has_missing_items=True):
    """Return slopes [group, item] and steps [group, item, step] of six binary and two polytomous items."""
    generator, sigma = np.random.default_rng(seed), np.ones(4) if shifts_only else SIGMA
    slopes = generator.lognormal(0.1, 0.25, 8) * sigma[:, None] * generator.lognormal(0, 0.1 * dif, (4, 8))
    steps = generator.uniform(-1.5, 1.5, (8, 3))
    steps[np.arange(3) >= np.array([1, 1, 1, 1, 1, 1, 2, 3])[:, None]] = np.nan
    effects = generator.normal(0, 0.12, (4, 8, 3)) + (generator.random((4, 8, 1)) < 0.1)
    steps = (steps + dif * effects - MU[:, None, None]) / sigma[:, None, None]
    slopes = np.ones_like(slopes) if shifts_only else slopes
    if has_missing_items:
        slopes[[0, 1, 1, 3], [2, 6, 0, 4]] = steps[[0, 1, 1, 3], [2, 6, 0, 4]] = np.nan
    return slopes, steps


def run_link(method, slopes, steps, shifts_only=False, has_all_scores=None):
    is_administered, max_scores = ~np.isnan(slopes), (~np.isnan(steps)).sum(axis=2).max(axis=0)
    parameters = np.concatenate([slopes[..., None], -slopes[..., None] * steps.cumsum(axis=2)], axis=2)
    link_input = LinkInput(
        names=tuple(f"C{group}" for group in range(len(slopes))),
        parameters=np.nan_to_num(parameters)[None],
        is_administered=is_administered,
        has_all_scores=is_administered if has_all_scores is None else has_all_scores,
        irfs=tuple(PartialCredit(max_score, shifts_only) for max_score in max_scores.tolist()),
        item_units=tuple(map(str, range(slopes.shape[1]))),
        resamples=Resamples(),
    )
    return link_scales(method, link_input)


def compute_mu_sigma(*args, **kwargs):
    result = run_link(*args, **kwargs)
    return np.array([result.shift[0], result.scale[0]])


@parametrize_methods
@pytest.mark.parametrize("shifts_only", [False, True], ids=["2pl", "1pl"])
def test_against_an_independent_minimizer(method, shifts_only):
    slopes, steps = simulate_items(shifts_only=shifts_only)
    expected = ORACLES[method](slopes, steps, shifts_only=shifts_only)
    # 0.002 points: general solvers on numerical derivatives get no closer.
    assert_allclose(compute_mu_sigma(method, slopes, steps, shifts_only), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "power"), [("haberman", 2), ("haberman", 1), ("haebara", 2), ("haebara", 1)]
)
def test_against_sirt(name, power):
    parameter_table = pd.read_csv(PEERS / "link_parameters.csv")
    slopes, steps = (
        parameter_table.pivot(index="group", columns="item", values=value).to_numpy() for value in "ab"
    )
    method = {"haberman": methods.HabermanLinking, "haebara": methods.HaebaraLinking}[name](power=power)
    mu, sigma = compute_mu_sigma(method, slopes, steps[..., None])
    sirt = pd.read_csv(PEERS / "sirt_links.csv").query("linking == @name and power == @power")
    # sirt fixes the first group. That changes the unit of Haberman's residuals, and so the effect of the
    # smoothing under power 1; otherwise only its optimiser's stopping rule is left.
    tolerance = 2e-3 if (name, power) == ("haberman", 1) else 2e-4
    assert_allclose(
        [(mu - mu[0]) / sigma[0], sigma / sigma[0]], [sirt["shift"], sirt["scale"]], atol=tolerance
    )


@parametrize_methods
def test_the_true_link_is_recovered_without_dif(method):
    assert_allclose(compute_mu_sigma(method, *simulate_items(dif=0)), [MU, SIGMA], atol=1e-6)  # convergence


@parametrize_methods
def test_the_order_of_groups_and_items_is_irrelevant(method):
    slopes, steps = simulate_items(seed=1, dif=2)
    groups, items = [2, 0, 3, 1], [7, 3, 0, 5, 6, 1, 4, 2]
    shuffled = compute_mu_sigma(method, slopes[groups][:, items], steps[groups][:, items])
    assert_allclose(shuffled, compute_mu_sigma(method, slopes, steps)[:, groups], atol=1e-6)  # convergence


@pytest.mark.parametrize("method", list(ORACLES)[:3], ids=lambda method: method.name)
def test_two_scales_follow_the_textbook_formulas(method):
    slopes, steps = (values[:2] for values in simulate_items(has_missing_items=False))
    first, second = (group_steps[~np.isnan(group_steps)] for group_steps in steps)
    ratio = {
        "mean-mean": slopes[1].mean() / slopes[0].mean(),
        "mean-geometric-mean": np.exp(np.log(slopes[1] / slopes[0]).mean()),
        "mean-sigma": first.std() / second.std(),
    }[method.name]
    mu, sigma = compute_mu_sigma(method, slopes, steps)
    expected = [ratio, first.mean() - ratio * second.mean()]
    assert_allclose([sigma[1] / sigma[0], (mu[1] - mu[0]) / sigma[0]], expected, atol=1e-7)  # convergence


@parametrize_methods
def test_unusable_items_are_listed_and_treated_as_not_administered(method):
    slopes, steps = simulate_items(has_missing_items=False)
    has_all_scores = np.ones(slopes.shape, bool)
    slopes[0, 1], steps[0, 1, 0], slopes[2, 3], has_all_scores[3, 7] = -0.01, -77, 15, False
    result = run_link(method, slopes, steps, has_all_scores=has_all_scores)
    assert {exclusion[:2] for exclusion in result.exclusions} == {(0, 1), (2, 3), (3, 7)}
    slopes[[0, 2, 3], [1, 3, 7]] = steps[[0, 2, 3], [1, 3, 7]] = np.nan
    assert_allclose([result.shift[0], result.scale[0]], compute_mu_sigma(method, slopes, steps), atol=1e-9)


def test_international_parameters_are_means_on_the_common_scale():
    slopes, steps = simulate_items()
    result = run_link(methods.HaebaraLinking(), slopes, steps)
    a, b = reference_linking.compute_international(slopes, steps, result.shift[0], result.scale[0])
    expected = np.c_[a, -a[:, None] * b.cumsum(axis=1)]
    assert_allclose(
        result.international_parameters[0][~np.isnan(expected)], expected[~np.isnan(expected)], atol=1e-12
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_stocking_lord_is_near_the_free_minimizer_only_where_that_is_determined(seed):
    def compute_distances(has_missing_items):
        slopes, steps = simulate_items(seed, has_missing_items=has_missing_items)
        actual = compute_mu_sigma(methods.StockingLordLinking(), slopes, steps)
        free = np.array(reference_linking.link_free_stocking_lord(slopes, steps))
        return (
            np.abs(actual - free).max(),
            np.abs(actual - [MU, SIGMA]).max(),
            np.abs(free - [MU, SIGMA]).max(),
        )

    assert (
        compute_distances(has_missing_items=False)[0] < 0.01
    )  # one point, where DIF moves both by 10 and more
    _, actual_error, free_error = compute_distances(has_missing_items=True)
    assert actual_error < free_error
