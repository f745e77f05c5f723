"""Percentiles and shares, against closed forms and against posteriors on 401 nodes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.stats import norm

from multiverse.inference.estimates.statistics import SmoothDistribution
from tests.irt.internals import pack_calibration, run_calibration
from tests.irt.oracle import Oracle, build_credit
from tests.scaling.studies import run_spec, simulate_gpcm_study

PERCENTS = [1, 5, 10, 50, 90, 99]
CUTOFFS = [262, 407, 500, 626]
# items, students per country, range of slopes, irf
STUDIES = {
    "short 2pl": (6, 400, (0.8, 2), "2pl"),
    "short 1pl": (6, 400, (0.8, 1.2), "1pl"),
    "steep 1pl": (30, 300, (2, 3), "1pl"),
    "flat 1pl": (30, 300, (0.3, 0.5), "1pl"),
    "typical 2pl": (30, 300, (0.8, 2), "2pl"),
    "long 1pl": (150, 200, (0.8, 1.2), "1pl"),
    "long 2pl": (300, 200, (0.8, 2), "2pl"),
}


def test_a_normal_distribution_is_recovered_from_few_nodes():
    nodes = np.linspace(-7, 7, 29)
    distribution = SmoothDistribution(norm.pdf(nodes, 0.3, 1.1)[None], nodes)
    for probability in (0.01, 0.1, 0.5, 0.975):
        point = norm.ppf(probability, 0.3, 1.1)
        assert distribution.compute_quantile(probability) == pytest.approx(point, abs=1e-4)  # 0.01 points
        assert distribution.compute_cdf(np.array([point]), (np.array([0]),)) == pytest.approx(
            probability, abs=1e-5
        )


@pytest.mark.parametrize("name", STUDIES)
def test_percentiles_and_shares_agree_with_401_nodes(name):
    item_count, student_count, slopes, irf = STUDIES[name]
    generator = np.random.default_rng(item_count)
    steps = [np.sort(generator.normal(0, 1, 1 + (item % 4 == 0))) for item in range(item_count)]
    data = simulate_gpcm_study(
        generator.uniform(*slopes, item_count), steps, [0, 0.7, -0.8], [1, 0.7, 1.1], student_count
    )
    statistics = [*(f"p{percent}" for percent in PERCENTS), *({"below": cutoff} for cutoff in CUTOFFS)]
    results = run_spec(data, {"irf": irf}, statistics=statistics, scale={"mean": 500, "sd": 100})
    actual = results.estimates.pivot(index="country", columns="statistic", values="estimate")

    fitted, max_scores = run_calibration(data, {"irf": irf}), data["items"]["max_score"].to_numpy()
    credit = build_credit(data["responses"][data["items"]["item"]].to_numpy(), max_scores)
    nodes = np.linspace(-6, 6, 401) * np.sqrt(
        np.mean(fitted.posteriors.prior_sds**2) + fitted.posteriors.prior_means.var()
    )
    group = np.repeat(np.arange(3), student_count)
    oracle = Oracle(credit, max_scores, max_scores + 1, group, np.ones(len(group)), nodes)
    shares = oracle.compute_distributions(pack_calibration(oracle, fitted))
    center = shares.mean(axis=0) @ nodes
    points = 500 + 100 * (nodes - center) / np.sqrt(shares.mean(axis=0) @ (nodes - center) ** 2)
    dense_points = np.linspace(points[0], points[-1], 40001)
    cdf = CubicSpline(points, shares, axis=1).antiderivative()(dense_points)
    cdf *= 100 / cdf[:, -1:]

    percentiles = [np.interp(PERCENTS, row, dense_points) for row in cdf]
    percent_below = [np.interp(CUTOFFS, dense_points, row) for row in cdf]
    # Both tolerances are the accuracy that the manual promises.
    assert_allclose(actual[statistics[: len(PERCENTS)]], percentiles, rtol=0, atol=0.1)
    assert_allclose(actual[[f"below_{cutoff}" for cutoff in CUTOFFS]], percent_below, rtol=0, atol=0.05)
