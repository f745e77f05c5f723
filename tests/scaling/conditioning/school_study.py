"""A 12-item study of students in schools, and the statistics that a secondary analysis computes from it."""

import numpy as np
import pandas as pd
from scipy.special import expit

import multiverse

ITEM_COUNT = 12


def simulate_schools(school_sizes, school_sd, seed, countries=("A",), context=0.3, skew=0.0):
    """Return the `data` section. Weights depend on the school effect, and 5% lack the covariate `ses`.

    `context` is the effect of a school's latent `ses`, and `skew` the weight of its squared effect.
    """
    generator = np.random.default_rng(seed)
    school = np.repeat(np.arange(len(school_sizes)), school_sizes)
    slopes, difficulties = np.linspace(0.8, 1.5, ITEM_COUNT), np.resize(np.linspace(-1.5, 1.5, 4), ITEM_COUNT)
    tables = []
    for country in countries:
        school_ses, school_effect = generator.standard_normal((2, len(school_sizes)))[:, school]
        ses = 0.5 * (context != 0) * school_ses + generator.normal(0, 0.85, len(school))
        sex = generator.integers(2, size=len(school))
        ability = (
            0.3 * ses
            + 0.4 * (sex - 0.5)
            + context * school_ses
            + school_sd * (school_effect + skew * (school_effect**2 - 1))
            + generator.normal(0, 0.7, len(school))
        )
        is_correct = generator.random((len(school), ITEM_COUNT)) < expit(
            slopes * (ability[:, None] - difficulties)
        )
        columns = {
            "country": country,
            "school": school,
            "weight": np.where(school_effect > 0, 1.0, 2.0) * generator.uniform(0.8, 1.2, len(school)),
            "ses": np.where(generator.random(len(school)) < 0.05, np.nan, ses),
            "sex": sex,
            "ability": ability,
        }
        tables.append(pd.DataFrame(columns).join(pd.DataFrame(is_correct.astype(int)).add_prefix("I")))
    return {
        "responses": pd.concat(tables, ignore_index=True),
        "items": {"columns": "I*"},
        "country": "country",
        "school": "school",
        "weight": "weight",
        "background": {"ses": "ses", "sex": "sex"},
    }


def compute_statistics(students, values):
    """Return one country's slope and gap, in per cent of the SD of `values`, and the between-school share."""
    weights, values = students["weight"].to_numpy(), np.asarray(values)
    centered = values - np.average(values, weights=weights)
    standardized = centered / np.sqrt(np.average(centered**2, weights=weights))
    schools = pd.factorize(students["school"])[0]
    school_means = (np.bincount(schools, weights * standardized) / np.bincount(schools, weights))[schools]

    def compute_slope(column):
        regressor = students[column].to_numpy(dtype=float)
        is_known = ~np.isnan(regressor)
        return np.polyfit(regressor[is_known], standardized[is_known], 1, w=np.sqrt(weights[is_known]))[0]

    return 100 * np.array(
        [compute_slope("ses"), compute_slope("sex"), np.average(school_means**2, weights=weights)]
    )


def compare_with_truth(data, spec_keys=(), **arguments):
    """Return [true or estimated, country, statistic], from the abilities and from the plausible values."""
    scores = multiverse.scores(
        {"data": data, "errors": [], **dict(spec_keys)}, replicates=False, cache=False, **arguments
    )
    plausible_values = scores.filter(regex=r"^pv\d").to_numpy()
    pairs = [
        (
            compute_statistics(students, students["ability"]),
            np.mean(
                [compute_statistics(students, values) for values in plausible_values[students.index].T],
                axis=0,
            ),
        )
        for _, students in data["responses"].groupby("country")
    ]
    return np.swapaxes(pairs, 0, 1)


def compute_true_statistics(students, population=None):
    """Return the true abilities' statistics, on a scale where `population` has mean 500 and SD 100."""
    population = students if population is None else population
    mean = np.average(population["ability"], weights=population["weight"])
    sd = np.sqrt(np.cov(population["ability"], aweights=population["weight"], ddof=0))
    students = students.assign(score=500 + 100 * (students["ability"] - mean) / sd)
    complete = students.dropna(subset="ses")
    covariances = np.cov(complete["ses"], complete["score"], aweights=complete["weight"])
    lower, upper = np.quantile(
        students["score"], [0.1, 0.9], weights=students["weight"], method="inverted_cdf"
    )
    school_sums = students.eval("total = weight * score").groupby("school")[["total", "weight"]].sum()
    school_variance = np.cov(
        school_sums["total"] / school_sums["weight"], aweights=school_sums["weight"], ddof=0
    )
    return {
        "p90-p10": upper - lower,
        "above_600": 100 * np.average(students["score"] >= 600, weights=students["weight"]),
        "slope_ses": covariances[0, 1] / covariances[0, 0],
        "r_squared_ses": 100 * covariances[0, 1] ** 2 / covariances.diagonal().prod(),
        "between_school": 100
        * school_variance
        / np.cov(students["score"], aweights=students["weight"], ddof=0),
    }
