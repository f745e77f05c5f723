"""Responses drawn from a graphical loglinear Rasch model, and its probabilities by enumeration."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from multiverse.diagnostics.rasch.responses import build_response_matrix

THRESHOLDS = [[-1.2], [-0.6, 0.4], [0.3], [0.5, -0.2], [-0.4], [0.9], [-1.0], [0.0], [1.3], [-0.2]]


def simulate_responses(
    rng, steps=THRESHOLDS, students=400, means=(-0.4, 0.0, 0.5), dif=None, dependence=None, booklets=0
):
    """Simulate responses with thresholds `steps[item]` and one country for each of `means`.

    `dif[item, country]` makes an item easier. `dependence[pair]` is the log odds ratio of two items.
    With `booklets`, each student lacks one of that many sets of items.
    """
    country = np.repeat(np.arange(len(means)), students)
    ability = rng.normal(np.array(means)[country])
    easiness = [np.cumsum([0, *(-np.array(item_steps))]) for item_steps in steps]
    dependence, scores = dependence or {}, np.zeros((len(country), len(steps)), np.int8)
    dependent_items = {item for pair in dependence for item in pair}
    for block in [*dependence, *((item,) for item in range(len(steps)) if item not in dependent_items)]:
        patterns = np.array(list(product(*(range(len(easiness[item])) for item in block))))
        logits = ability[:, None] * patterns.sum(axis=1) + dependence.get(block, 0) * patterns.prod(axis=1)
        for item, item_scores in zip(block, patterns.T, strict=True):
            shifts = np.array([(dif or {}).get((item, index), 0) for index in range(len(means))])
            logits += easiness[item][item_scores] + shifts[country, None] * item_scores
        pattern_indices = (
            softmax(logits, axis=1).cumsum(axis=1)[:, :-1] < rng.random((len(country), 1))
        ).sum(axis=1)
        scores[:, block] = patterns[pattern_indices]
    if booklets:
        scores[np.arange(len(country))[:, None] % booklets == np.arange(len(steps)) % booklets] = -1
    return wrap_scores(scores, country, [len(item_steps) for item_steps in steps])


def wrap_scores(scores, country, max_scores):
    names = tuple(f"i{index + 1}" for index in range(scores.shape[1]))
    units = tuple(f"u{index // 5 + 1}" for index in range(len(names)))
    countries = tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: country.max() + 1])
    return build_response_matrix(names, units, np.array(max_scores), countries, scores, country)


def build_frames(responses):
    """Return the responses and the item table as DataFrames."""
    table = pd.DataFrame(responses.scores, columns=responses.items).where(responses.scores >= 0)
    table["country"] = np.array(responses.countries)[responses.country]
    return table, pd.DataFrame({"item": responses.items, "unit": responses.units})


def enumerate_patterns(responses, student):
    """Return every pattern that has this student's form and total, with -1 for the items outside the form."""
    student_scores = responses.scores[student]
    ranges = [
        range(max_score + 1) if score >= 0 else [-1]
        for score, max_score in zip(student_scores, responses.max_scores, strict=True)
    ]
    patterns = np.array(list(product(*ranges)))
    return patterns[patterns.clip(0).sum(axis=1) == student_scores.clip(0).sum()]


def compute_sufficient_statistics(responses, terms, patterns, country):
    """Return the sufficient statistics [pattern, parameter], directly from the model formula."""
    columns = []
    for term in [
        *((item,) for item in range(len(responses.items))),
        *(term for term in terms if len(term) == 2),
    ]:
        for scores in product(*(range(1, responses.max_scores[item] + 1) for item in term)):
            columns.append((patterns[:, term] == scores).all(axis=1))
            if len(term) == 1 and term in terms:
                columns += [
                    columns[-1] * (country == other_country)
                    for other_country in range(1, len(responses.countries))
                ]
    return np.array(columns, float).T


def maximize_by_enumeration(responses, terms):
    """Return the maximum conditional log-likelihood, and the number of free parameters."""
    keys = np.column_stack([responses.country, responses.form, responses.totals])
    _, first_students, counts = np.unique(keys, axis=0, return_index=True, return_counts=True)
    designs = [
        compute_sufficient_statistics(
            responses, terms, enumerate_patterns(responses, student), responses.country[student]
        )
        for student in first_students
    ]
    observed = compute_sufficient_statistics(responses, terms, responses.scores, responses.country).sum(
        axis=0
    )
    parameters = np.zeros(len(observed))
    for _ in range(10):
        gradient, information = observed.copy(), 0
        for design, count in zip(designs, counts, strict=True):
            probabilities = softmax(design @ parameters)
            centered = design - probabilities @ design
            gradient -= count * probabilities @ design
            information += count * centered.T * probabilities @ centered
        parameters += np.linalg.pinv(information, rcond=1e-10) @ gradient
    log_normalizers = counts @ [logsumexp(design @ parameters) for design in designs]
    return observed @ parameters - log_normalizers, np.linalg.matrix_rank(information, tol=1e-6)
