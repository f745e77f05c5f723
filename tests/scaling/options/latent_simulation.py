"""Small studies drawn from the models with a second latent variable, or a skew."""

import numpy as np
import pandas as pd
from scipy.special import expit

ITEM_COUNT = 12
ITEM_NAMES = [f"Q{index:02}" for index in range(ITEM_COUNT)]
MAX_SCORES = np.array([1, 1, 2] * 4)
UNITS = np.array([0, 0, 0, 1, 1, 2, 3, 3, 3, 4, 4, 4])
CLUSTERS = np.repeat([0, 1, 2], 4)
SLOPES = np.array([1.4, 1.7, 0.9, 1.2, 1.9, 1.1, 1.5, 1.3, 0.8, 1.8, 1.2, 1.0])
INTERCEPTS = np.c_[np.linspace(-1, 1.2, ITEM_COUNT), np.linspace(-1, 1, ITEM_COUNT)]
RESPONSE_INTERCEPTS = np.tile([3.0, 2.0, 1.0, 2.5], 3)
TESTLET_SDS = np.array([1.0, 0.7, 0, 0.5, 1.2])[UNITS]
MEANS, SDS = np.array([0.0, 0.5, -0.5]), np.array([1.0, 0.8, 1.1])
SKEWS = np.array([-0.5, 0.0, 0.4])
# The second variable's mean and SD by country, and its correlation with ability.
SECOND_MOMENTS = {
    "propensity": (np.array([0.5, -0.8, 0.3]), np.array([1.5, 1.8, 1.3]), 0.6),
    "decline": (np.array([-0.2, -0.9, -0.5]), np.array([0.6, 0.7, 0.8]), 0.0),
    "log_alpha": (np.zeros(3), np.array([0.2, 0.3, 0.4]), 0.0),
}
DELTA = -2.0
# For answering and omitting: speed is these times standardised ability, plus a normal residual.
SPEED_SLOPES, SPEED_RESIDUALS = np.array([-0.2, 0.3]), np.array([0.3, 0.4])
LOG_TIMES, TIME_SDS = np.linspace(3.5, 4.5, ITEM_COUNT) - np.array([[0], [1.0]]), np.array([0.4, 0.6])
OPTIONS = {
    "skewed": {"population": "skewed"},
    "propensity": {"omitted": "propensity"},
    "mislevy-wu": {"omitted": "mislevy-wu"},
    "speed-omission": {"omitted": "speed-omission"},
    "decline": {"behaviour": "decline"},
    "person-fit": {"behaviour": "person-fit"},
    "testlet": {"dependence": "testlet"},
}
SECOND_VARIABLES = {
    "propensity": "propensity",
    "mislevy-wu": "propensity",
    "speed-omission": "propensity",
    "decline": "decline",
    "person-fit": "log_alpha",
}


def simulate_latent_study(model, student_count, seed=0, *, omitted=0.0, not_reached=0.0):
    """Return the `data` section of a study of three countries. An unknown `model` gives the 2PL.

    Omissions (code 9) occur at random at the rate `omitted`, and not-reached final items (code 7) at the
    rate `not_reached`.
    """
    generator = np.random.default_rng(seed)
    country = np.repeat(np.arange(3), student_count)
    standardized, noise = generator.normal(size=(2, len(country)))
    if model == "skewed":
        skewed_by_country = pd.Series(np.sinh(np.arcsinh(standardized) + SKEWS[country])).groupby(country)
        standardized = skewed_by_country.transform(
            lambda values: (values - values.mean()) / values.std()
        ).to_numpy()
    ability = MEANS[country] + SDS[country] * standardized
    means, sds, correlation = SECOND_MOMENTS[SECOND_VARIABLES.get(model, "decline")]
    standardized_second = correlation * standardized + np.sqrt(1 - correlation**2) * noise
    second = (means[country] + sds[country] * standardized_second)[:, None]
    booklet = np.arange(len(country)) % 3
    position = (CLUSTERS - booklet[:, None]) % 3

    step_logits = SLOPES * ability[:, None]
    if model == "decline":
        step_logits = step_logits + position / 2 * second
    if model == "testlet":
        step_logits = step_logits + TESTLET_SDS * generator.normal(size=(len(country), 5))[:, UNITS]
    logits = step_logits[..., None] * np.arange(3) + np.c_[np.zeros(ITEM_COUNT), INTERCEPTS]
    if model == "person-fit":
        logits *= np.exp(second)[..., None]
    logits[:, MAX_SCORES == 1, 2] = -np.inf
    scores = (logits + generator.gumbel(size=logits.shape)).argmax(axis=2)
    if SECOND_VARIABLES.get(model) == "propensity":
        response_probabilities = expit(
            second + RESPONSE_INTERCEPTS - DELTA * (model == "mislevy-wu") * scores / MAX_SCORES
        )
        scores[generator.random(scores.shape) > response_probabilities] = 9
    scores[generator.random(scores.shape) < omitted] = 9
    scores[generator.random(len(country)) < not_reached, -2:] = 7

    speeds = SPEED_SLOPES * standardized[:, None] + SPEED_RESIDUALS * generator.normal(size=(len(country), 2))
    is_omitted = (scores == 9) * 1
    log_times = generator.normal(
        LOG_TIMES[is_omitted, np.arange(ITEM_COUNT)] - np.take_along_axis(speeds, is_omitted, 1),
        TIME_SDS[is_omitted],
    )
    log_times[generator.random(scores.shape) < 0.05] = np.nan

    student_indices = np.arange(len(country))
    responses = pd.DataFrame(scores, columns=ITEM_NAMES).assign(
        country=[f"C{index}" for index in country],
        weight=1.0,
        booklet=booklet,
        zone=student_indices // 2 % 6,
        half=student_indices % 2,
        ability=ability,
        **{f"{name}_time": times for name, times in zip(ITEM_NAMES, np.exp(log_times.T), strict=True)},
    )
    items = {
        "item": ITEM_NAMES,
        "max_score": MAX_SCORES,
        "unit": [f"U{unit}" for unit in UNITS],
        "cluster": [f"K{cluster}" for cluster in CLUSTERS],
        "format": np.where(np.arange(ITEM_COUNT) % 3 == 0, "mc", "cr"),
        "options": pd.array([4, None, None] * 4, "Int64"),
    }
    clusters_by_booklet = {
        str(first): [f"K{(first + offset) % 3}" for offset in range(3)] for first in range(3)
    }
    return {
        "responses": responses,
        "items": pd.DataFrame(items),
        "country": "country",
        "weight": "weight",
        "times": "{item}_time",
        "codes": {"omitted": [9], "not_reached": [7]},
        "booklets": {"column": "booklet", "clusters": clusters_by_booklet},
        "replicates": {"method": "jk2", "zone": "zone", "indicator": "half"},
    }
