"""The item response functions as the manual defines them, and studies simulated from them independently."""

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial
from scipy.special import expit, ndtr


def _compute_stukel_link(z, upper, lower):
    def compute_tail(magnitude, alpha):
        if alpha == 0:
            return magnitude
        return (
            (np.exp(alpha * magnitude) - 1) / alpha if alpha > 0 else -np.log(1 - alpha * magnitude) / alpha
        )

    return np.where(z >= 0, compute_tail(abs(z), upper), -compute_tail(abs(z), lower))


def _compute_monotone_polynomial(z, *shapes):
    derivative = Polynomial([1])
    for alpha, tau in np.reshape(shapes, (-1, 2)):
        derivative *= Polynomial([1, alpha]) ** 2 + Polynomial([0, 0, np.exp(tau)])
    return derivative.integ()(z)


_SUCCESS_PROBABILITIES = {
    "weighted": lambda z, theta: expit(z),
    "4pl": lambda z, theta, g=-np.inf, u=np.inf: expit(g) + (expit(u) - expit(g)) * expit(z),
    "cloglog": lambda z, theta: 1 - np.exp(-np.exp(z)),
    "loglog": lambda z, theta: np.exp(-np.exp(-z)),
    "generalized-logistic": lambda z, theta, *tails: expit(_compute_stukel_link(z, *tails)),
    "heteroscedastic": lambda z, theta, delta: expit(z * np.sqrt((1 + np.exp(-delta * z)) / 2)),
    "quadratic": lambda z, theta, q: expit(z + q * theta**2),
    "monotone": lambda z, theta, *shapes: expit(_compute_monotone_polynomial(z, *shapes)),
    "probit": lambda z, theta: ndtr(z),
}
# The shapes of the simulated items alternate between these two.
SHAPES = {
    "4pl": [(-1.2, 2.2), (-2.0, 3.0)],
    "generalized-logistic": [(0.3, -0.4), (-0.3, 0.2)],
    "heteroscedastic": [(0.6,), (-0.6,)],
    "quadratic": [(0.15,), (-0.15,)],
    "monotone": [(0.2, -3.0), (-0.2, -3.0)],
}
SLOPES = np.resize([1.3, 1.6, 1.0], 12)
STEPS = [[value] for value in np.linspace(-1.1, 1.1, 10)] + [[-0.7, 0.4], [-0.9, 0.1, 0.8]]


def compute_curves(irf, slope, difficulties, shapes, abilities):
    """Return probabilities [score, ability]. `irf` gives P(k | score is k - 1 or k)."""
    step_probabilities = np.array(
        [_SUCCESS_PROBABILITIES[irf](slope * (abilities - step), abilities, *shapes) for step in difficulties]
    )
    odds = np.array(
        [
            step_probabilities[:score].prod(axis=0) * (1 - step_probabilities[score:]).prod(axis=0)
            for score in range(len(step_probabilities) + 1)
        ]
    )
    return odds / odds.sum(axis=0)


def compute_true_curves(irf, item, abilities):
    shapes = SHAPES[irf][item % 2] if irf in SHAPES and (irf != "4pl" or len(STEPS[item]) == 1) else ()
    slope = 1.0 if irf in ("cloglog", "loglog") else SLOPES[item]
    return compute_curves(irf, slope, STEPS[item], shapes, abilities)


def simulate_irf_study(irf, means, sds, student_count, cycles=1, seed=0):
    """Simulate a mixed test in four units. Each later cycle is 0.3 higher."""
    generator = np.random.default_rng(seed)
    cycle, country, student = np.indices((cycles, len(means), student_count)).reshape(3, -1)
    ability = generator.normal(np.array(means)[country] + 0.3 * cycle, np.array(sds)[country])
    columns = {"cycle": cycle + 1, "country": [f"C{index}" for index in country], "school": student // 10}
    names = [f"Q{item:02}" for item in range(len(STEPS))]
    for item, name in enumerate(names):
        cumulative = compute_true_curves(irf, item, ability).cumsum(axis=0)[:-1]
        columns[name] = (generator.random(len(ability)) > cumulative).sum(axis=0)
    items = pd.DataFrame({"item": names, "unit": np.resize(list("ABCD"), len(names)), "weight": SLOPES})
    return {
        "responses": pd.DataFrame(columns),
        "items": items.assign(max_score=[len(steps) for steps in STEPS]),
        **{key: key for key in ("country", "cycle", "school")},
    }
