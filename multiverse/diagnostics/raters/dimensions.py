"""Compare the unidimensional model with one dimension per item class, with the item parameters fixed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from multiverse.arrays import BoolArray, FloatArray
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED
from multiverse.diagnostics.marginal import add_information_criteria
from multiverse.diagnostics.raters.bivariate import BivariateModel, build_fine_nodes
from multiverse.inference.information_criteria import compute_gilula_haberman_penalty
from multiverse.irt.estimation.e_step import build_likelihood_table, compute_ability_likelihoods
from multiverse.irt.estimation.em import Fit
from multiverse.scaling.sample import Sample
from multiverse.scaling.scaled_groups import compute_equal_mixture_moments

REPORTING_MEAN, REPORTING_SD = 500.0, 100.0
MIN_STUDENTS = 50
_MIN_ITEMS = 2


@dataclass(frozen=True)
class BivariateFit:
    """One country's estimates, in the parameterization of `BivariateModel`, with their covariance."""

    parameters: FloatArray
    covariance: FloatArray
    log_likelihood: float


def fit_bivariate_models(
    sample: Sample, unidimensional_fit: Fit, is_rated: BoolArray
) -> dict[int, BivariateFit]:
    """Fit each country in which `MIN_STUDENTS` have responses to both the rated and the other items."""
    problem, start = unidimensional_fit.problem, unidimensional_fit.parameters
    patterns, groups, codes = problem.patterns, sample.reweighting.groups, sample.scored.codes
    nodes = unidimensional_fit.nodes
    fine_nodes = build_fine_nodes(nodes, np.exp(start.groups[:, 1].min()))
    rated_problem, other_problem = problem.exclude_items(~is_rated), problem.exclude_items(is_rated)
    rated_table = build_likelihood_table(rated_problem, start, nodes)
    other_table = build_likelihood_table(other_problem, start, fine_nodes)
    student_counts = np.bincount(groups, codes[is_rated].any(axis=0) & codes[~is_rated].any(axis=0))
    item_counts = np.minimum(
        rated_problem.is_administered.sum(axis=1), other_problem.is_administered.sum(axis=1)
    )
    replicates = sample.sources[0].replicates
    fits = {}
    for group in np.flatnonzero((student_counts >= MIN_STUDENTS) & (item_counts >= _MIN_ITEMS)).tolist():
        begin, end = patterns.group_starts[group : group + 2]
        rated_likelihoods, rated_log_scales = compute_ability_likelihoods(
            rated_problem, rated_table, group, begin, end
        )
        other_likelihoods, other_log_scales = compute_ability_likelihoods(
            other_problem, other_table, group, begin, end
        )
        weights = problem.weights[begin:end]
        model = BivariateModel(
            rated_likelihoods, other_likelihoods, weights / weights.sum(), nodes, fine_nodes
        )
        parameters = model.maximize_likelihood(start.groups[group], sample.group_names[group])
        students = np.flatnonzero(groups == group)
        influences = model.compute_influences(parameters)[patterns.student_rows[students] - begin]
        influences *= sample.reweighting.weights[students, None] / weights.sum()
        if replicates:
            influences = replicates.multiplier**0.5 * (replicates.factors[students].T - 1) @ influences
        likelihoods = model.integrate_likelihoods(model.compute_prior(parameters))
        log_likelihoods = np.log(likelihoods) + rated_log_scales + other_log_scales
        fits[group] = BivariateFit(parameters, influences.T @ influences, float(weights @ log_likelihoods))
    return fits


def build_country_table(
    sample: Sample, unidimensional_fit: Fit, is_rated: BoolArray, bivariate_fits: dict[int, BivariateFit]
) -> pd.DataFrame:
    """Tabulate in points, where the unidimensional equal mixture of the countries has mean 500 and SD 100."""
    groups = unidimensional_fit.parameters.groups
    means, sds = groups[:, 0], np.exp(groups[:, 1])
    pooled_mean, pooled_sd = compute_equal_mixture_moments(means, sds)
    parameters, covariances = np.full((len(means), 5), np.nan), np.full((len(means), 5, 5), np.nan)
    for group, fit in bivariate_fits.items():
        parameters[group], covariances[group] = fit.parameters, fit.covariance
    rated_means, rated_log_sds, other_means, other_log_sds, fisher_z = parameters.T
    scale, correlations = REPORTING_SD / pooled_sd, np.tanh(fisher_z)
    gap_variances = covariances[:, 0, 0] + covariances[:, 2, 2] - 2 * covariances[:, 0, 2]
    return pd.DataFrame(
        {
            "country": sample.sources[0].countries,
            "students": np.bincount(sample.reweighting.groups),
            "mean": REPORTING_MEAN + scale * (means - pooled_mean),
            "sd": scale * sds,
            "rated_mean": REPORTING_MEAN + scale * (rated_means - pooled_mean),
            "other_mean": REPORTING_MEAN + scale * (other_means - pooled_mean),
            "gap": scale * (rated_means - other_means),
            "gap_se": scale * np.sqrt(gap_variances),
            "rated_sd": scale * np.exp(rated_log_sds),
            "other_sd": scale * np.exp(other_log_sds),
            "correlation": correlations,
            "correlation_se": (1 - correlations**2) * np.sqrt(covariances[:, 4, 4]),
        }
        | _compute_missing_rates(sample, is_rated)
    )


def build_model_table(
    sample: Sample,
    unidimensional_fit: Fit,
    bivariate_fits: dict[int, BivariateFit],
    item_parameter_count: int,
) -> pd.DataFrame:
    """Compare the independence, one- and two-dimensional models, with weights that sum to the sample size.

    The independence model has each item's score frequencies. The Gilula-Haberman penalty is
    AIC / (2 responses), and `improvement` is a model's proportion of its decrease from independence to two
    dimensions.
    """
    problem, student_count = unidimensional_fit.problem, len(sample.reweighting.weights)
    score_totals, weight_factor = problem.score_totals, student_count / problem.weights.sum()
    # Log-likelihoods; those of the two IRT models are by country.
    independence = special.xlogy(score_totals, score_totals / score_totals.sum(axis=1, keepdims=True)).sum()
    unidimensional = problem.patterns.sum_by_group(
        problem.weights * unidimensional_fit.expectation.log_likelihoods
    )
    bivariate = [
        bivariate_fits[group].log_likelihood if group in bivariate_fits else log_likelihood
        for group, log_likelihood in enumerate(unidimensional)
    ]
    parameter_count = item_parameter_count + 2 * len(unidimensional)
    models = pd.DataFrame(
        {
            "model": ["independence", "one dimension", "two dimensions"],
            "students": student_count,
            "parameters": [
                np.count_nonzero(score_totals) - len(score_totals),
                parameter_count,
                parameter_count + 3 * len(bivariate_fits),
            ],
            "deviance": -2 * weight_factor * np.array([independence, unidimensional.sum(), sum(bivariate)]),
        }
    )
    models = add_information_criteria(models)
    response_count = float(weight_factor * score_totals.sum())
    penalty = compute_gilula_haberman_penalty(models["aic"].to_numpy(), response_count)
    return models.assign(
        gilula_haberman=penalty, improvement=(penalty[0] - penalty) / (penalty[0] - penalty[2])
    )


def _compute_missing_rates(sample: Sample, is_rated: BoolArray) -> dict[str, FloatArray]:
    """Return weighted omitted and not-reached rates by country and class; NaN if the code never occurs."""
    cycle, responses = (
        sample.sources[0],
        sample.gather_item_values(lambda cycle: cycle.responses, NOT_ADMINISTERED),
    )
    country_weights = sparse.csr_array((cycle.weights, (cycle.country, np.arange(len(cycle.weights)))))
    rates = {}
    for kind, code in {"omitted": OMITTED, "not_reached": NOT_REACHED}.items():
        is_code_used = (responses == code).any()
        for item_class, class_responses in {
            "rated": responses[is_rated],
            "other": responses[~is_rated],
        }.items():
            administered = country_weights @ (class_responses != NOT_ADMINISTERED).sum(axis=0)
            missing = country_weights @ (class_responses == code).sum(axis=0)
            rates[f"{item_class}_{kind}"] = missing / np.where(
                is_code_used & (administered > 0), administered, np.nan
            )
    return rates
