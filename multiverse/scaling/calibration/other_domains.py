"""Other domains as auxiliary dimensions of the latent regression; only the target domain is reported.

Each is calibrated separately in each cycle, with the universe's student weights and otherwise the default
options.
"""

from dataclasses import replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.data.study import Cycle
from multiverse.errors import ScalingError, format_list
from multiverse.irt.estimation.e_step import build_likelihood_table, compute_ability_likelihoods
from multiverse.irt.estimation.em import Fit
from multiverse.irt.latent import normal as population
from multiverse.irt.latent.other_domains import approximate_normal_likelihoods, estimate_posterior_abilities
from multiverse.irt.latent.regression import RegressionDesign
from multiverse.irt.latent.tempering import compute_posterior_moments
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.calibration.spec import CalibrationSpec
from multiverse.scaling.conditioning.regressors import build_design_matrix
from multiverse.scaling.options.behaviour import IgnoreBehaviour
from multiverse.scaling.options.dependence import LocalIndependence
from multiverse.scaling.options.dif import IgnoreDif
from multiverse.scaling.options.item_sets import AllItems
from multiverse.scaling.options.populations import NormalPopulation
from multiverse.scaling.options.response_functions import TwoParameterOption
from multiverse.scaling.options.scoring import NotReachedIgnored, OmittedWrong
from multiverse.scaling.sample import Sample

_MIN_PRECISION = 1e-9


def add_other_domains(
    designs: list[RegressionDesign], column: str, spec: CalibrationSpec, sample: Sample
) -> list[RegressionDesign]:
    """Extend each group's design by the domains in the item table's `column` that are not scaled."""
    item_domains, item_names = np.array(sample.items.columns[column]), np.array(sample.items.names)
    other_domains = sorted(set(item_domains) - set(item_domains[sample.item_indices]) - {""})
    cycle_moments = []
    for cycle in sample.sources:
        moments = np.zeros((2, len(cycle.weights), len(other_domains)))
        moments[1] = 1
        for domain_index, domain in enumerate(other_domains):
            item_mask = item_domains[cycle.items] == domain
            country_mask = _find_countries_with_two_items(cycle, item_mask)
            if country_mask.any():
                domain_spec = _build_domain_spec(
                    spec, cycle.name, tuple(item_names[cycle.items[item_mask]].tolist())
                )
                domain_sample = prepare_sample(
                    domain_spec, sample.items, [cycle.select_countries(country_mask)]
                )
                (fit,) = domain_spec.dif.calibrate(domain_sample).fits
                fit.require_convergence(f"the domain '{domain}'")
                moments[:, country_mask[cycle.country], domain_index] = _compute_standardized_moments(fit)
        cycle_moments.append(moments)
    weighted_means, precisions = approximate_normal_likelihoods(*np.concatenate(cycle_moments, axis=1))

    groups, weights = sample.reweighting.groups, sample.reweighting.weights
    extended = [
        _extend_design(design, *(array[groups == group] for array in (weighted_means, precisions, weights)))
        for group, design in enumerate(designs)
    ]
    unconverged_groups = [
        name for name, design in zip(sample.group_names, extended, strict=True) if design is None
    ]
    if unconverged_groups:
        raise ScalingError(
            f"The regression of the other domains did not converge in {format_list(unconverged_groups)}."
        )
    return list(filter(None, extended))


def _extend_design(
    design: RegressionDesign, weighted_means: FloatArray, precisions: FloatArray, weights: FloatArray
) -> RegressionDesign | None:
    """Add the other domains' posterior means as regressors of the mean, and variances of the log SD.

    `weighted_means` and `precisions` are [student, domain]. Return None if the estimation does not converge.
    """
    is_informative = precisions.max(axis=0, initial=0) > _MIN_PRECISION
    weight_shares = weights / weights.sum()
    if not is_informative.any():
        return design
    moments = estimate_posterior_abilities(
        weighted_means[:, is_informative], precisions[:, is_informative], design.location, weight_shares
    )
    if moments is None:
        return None
    means, variances = moments
    return replace(
        design,
        location=build_design_matrix([design.location, means], weight_shares),
        spread=build_design_matrix([design.spread, variances], weight_shares),
    )


def _find_countries_with_two_items(cycle: Cycle, item_mask: BoolArray) -> BoolArray:
    item_counts = np.zeros(len(cycle.countries), int)
    for responses in cycle.responses[item_mask]:
        item_counts[np.unique(cycle.country[responses >= 0])] += 1
    return item_counts > 1


def _build_domain_spec(spec: CalibrationSpec, cycle: str, items: tuple[str, ...]) -> CalibrationSpec:
    return CalibrationSpec(
        cycles=(cycle,),
        items=items,
        merged_items=(),
        non_calibrating_countries=(),
        concurrent=False,
        irf=TwoParameterOption(),
        omitted=OmittedWrong(),
        not_reached=NotReachedIgnored(),
        dif=IgnoreDif(),
        student_weights=spec.student_weights,
        item_set=AllItems(),
        dependence=LocalIndependence(),
        behaviour=IgnoreBehaviour(),
        population=NormalPopulation(),
    )


def _compute_standardized_moments(fit: Fit) -> FloatArray:
    """Return the posterior [mean or variance, student], standardized within each student's country."""
    problem, nodes, row_moments = fit.problem, fit.nodes, []
    table, starts = build_likelihood_table(problem, fit.parameters, nodes), problem.patterns.group_starts
    for group, prior in enumerate(population.compute_prior_weights(fit.parameters.groups, nodes)):
        likelihoods = compute_ability_likelihoods(problem, table, group, starts[group], starts[group + 1])[0]
        mean, variance = population.compute_moments(prior, nodes)
        row_moments.append(compute_posterior_moments(likelihoods, prior, (nodes - mean) / np.sqrt(variance)))
    return np.concatenate(row_moments, axis=1)[:, problem.patterns.student_rows]
