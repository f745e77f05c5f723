"""Data without sampling error: every response pattern, weighted by its probability in the population.

An estimator's error on such data is its asymptotic bias. The model is the simulator's 2PL without DIF, drift
or missing responses.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_softmax, softmax

from multiverse.data.simulation.forms import (
    build_booklet_positions,
    build_testlets,
    compute_booklet_probabilities,
    compute_country_levels,
    compute_routing_logits,
)

NODE_COUNT = 61


def replace_sample_by_population(simulated):
    """Return `simulated` with responses whose weighted pattern frequencies are the population's.

    A pattern of probability p gets max(1, round(p * students)) rows, so that unweighted counts resemble a
    sample's. Its rows take the simulated students' weights, rescaled to sum to p times the group's total.
    """
    settings, groups = simulated.settings, simulated.groups
    item_pool = simulated.parameters.assign(max_score=simulated.items["max_score"])
    country_levels = _get_country_levels(simulated)
    tables = []
    for cycle_index, (cycle, cycle_groups) in enumerate(groups.groupby("cycle", sort=False)):
        items = item_pool[
            item_pool["item"].isin(simulated.effects["item"][simulated.effects["cycle"] == cycle])
        ]
        is_adaptive = settings.is_adaptive(cycle_index)
        if is_adaptive:
            forms, scores, form_probabilities = _enumerate_adaptive_patterns(settings, items)
        else:
            forms, scores = _enumerate_booklet_patterns(settings, items)
        for group in cycle_groups.itertuples():
            if not is_adaptive:
                country_level = country_levels.get(group.country, 0)
                form_probabilities = compute_booklet_probabilities(settings, items, country_level)[forms]
            probabilities = form_probabilities * _integrate_likelihoods(
                items, scores, group.mean_logit, group.sd_logit
            )
            pattern_indices, weights = _expand_patterns(probabilities, _get_weights(simulated, group))
            columns = {"cycle": cycle, "country": group.country, "booklet": forms[pattern_indices] + 1}
            columns |= {"weight": weights, "school": np.arange(len(weights)) % settings.schools + 1}
            columns |= {
                item: pd.arrays.IntegerArray(item_scores, item_scores < 0)
                for item, item_scores in zip(items["item"], scores[pattern_indices].T, strict=True)
            }
            tables.append(pd.DataFrame(columns))
    return replace(
        simulated,
        settings=settings.model_copy(update={"replicates": "none"}),
        responses=pd.concat(tables, ignore_index=True),
    )


def _get_country_levels(simulated):
    if simulated.settings.booklet_targeting and simulated.settings.entering_countries:
        raise ValueError("`booklet_targeting` needs the first-cycle means that `entering_countries` lack")
    first_cycle = simulated.groups[simulated.groups["cycle"] == simulated.groups["cycle"][0]]
    return dict(
        zip(first_cycle["country"], compute_country_levels(first_cycle["mean_logit"].to_numpy()), strict=True)
    )


def _get_weights(simulated, group):
    responses = simulated.responses
    return responses["weight"][
        (responses["cycle"] == group.cycle) & (responses["country"] == group.country)
    ].to_numpy()


def _expand_patterns(probabilities, sample_weights):
    """Return each row's pattern index and weight."""
    row_counts = np.maximum(np.rint(probabilities * len(sample_weights)), 1).astype(int)
    pattern_indices = np.repeat(np.arange(len(probabilities)), row_counts)
    weights = np.resize(np.random.default_rng(0).permutation(sample_weights), len(pattern_indices))
    factors = probabilities * sample_weights.sum() / np.bincount(pattern_indices, weights)
    return pattern_indices, weights * factors[pattern_indices]


def _enumerate_scores(items, item_indices):
    """Return [pattern, item] with every combination of scores on `item_indices`, and -1 elsewhere."""
    combinations = list(
        product(*(range(max_score + 1) for max_score in items["max_score"].iloc[item_indices]))
    )
    scores = np.full((len(combinations), len(items)), -1, dtype=np.int8)
    scores[:, item_indices] = combinations
    return scores


def _enumerate_booklet_patterns(settings, items):
    """Return the booklet indices [pattern] and the scores [pattern, item]."""
    booklet_scores = [
        _enumerate_scores(items, np.flatnonzero(positions >= 0))
        for positions in build_booklet_positions(settings, items)
    ]
    return np.repeat(np.arange(settings.booklets), list(map(len, booklet_scores))), np.vstack(booklet_scores)


def _enumerate_adaptive_patterns(settings, items):
    """Return the form indices [pattern], the scores [pattern, item], and P(form | scores) [pattern]."""
    stages = build_testlets(settings, items)
    forms, scores, probabilities = [], [], []
    for form, testlet_indices in enumerate(product(*(range(len(testlets)) for testlets in stages))):
        route = [testlets[index] for testlets, index in zip(stages, testlet_indices, strict=True)]
        form_scores = _enumerate_scores(items, np.concatenate(route))
        route_probability = np.full(len(form_scores), 1 / len(stages[0]))
        for stage in range(1, len(stages)):
            earlier_items = np.concatenate(route[:stage])
            points_earned = form_scores[:, earlier_items].sum(axis=1)
            logits = compute_routing_logits(items, stages[stage], earlier_items[None], points_earned)
            route_probability *= softmax(logits, axis=1)[:, testlet_indices[stage]]
        forms.append(np.full(len(form_scores), form))
        scores.append(form_scores)
        probabilities.append(route_probability)
    return np.concatenate(forms), np.vstack(scores), np.concatenate(probabilities)


def _integrate_likelihoods(items, scores, mean, sd):
    """Integrate P(scores | ability) [pattern] over N(mean, sd^2) by Gauss-Hermite quadrature."""
    nodes, node_weights = hermegauss(NODE_COUNT)
    log_likelihoods = np.zeros((len(scores), NODE_COUNT))
    for item, item_scores in zip(items.itertuples(), scores.T, strict=True):
        steps = np.array([item.step_1, item.step_2])[: item.max_score]
        step_logits = item.slope * (mean + sd * nodes - steps[:, None])
        log_probabilities = log_softmax(np.vstack([np.zeros(NODE_COUNT), step_logits.cumsum(axis=0)]), axis=0)
        is_administered = item_scores >= 0
        log_likelihoods[is_administered] += log_probabilities[item_scores[is_administered]]
    return np.exp(log_likelihoods) @ node_weights / node_weights.sum()
