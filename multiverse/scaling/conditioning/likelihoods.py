"""Each group's likelihoods over ability at fixed item parameters, optionally tempered and weighted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import FloatArray, IntArray, sum_by_label
from multiverse.irt.estimation.e_step import build_likelihood_table, compute_ability_likelihoods
from multiverse.irt.estimation.em import Fit
from multiverse.irt.fit_statistics.person_statistics import (
    collect_item_curves,
    compute_person_fit,
    compute_person_fit_terms,
    compute_person_fit_weights,
)
from multiverse.irt.latent import normal as population
from multiverse.irt.latent.regression import StudentLikelihoods
from multiverse.irt.latent.tempering import UnitJackknife, compute_posterior_moments, temper_likelihoods
from multiverse.irt.model import Parameters, Problem
from multiverse.irt.unlinked_items import exclude_from_links
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.sample import Sample


@dataclass(frozen=True)
class GroupMembers:
    """A group's student indices, and their pattern `rows` relative to its row range `start_row`:`end_row`."""

    students: IntArray
    rows: IntArray
    start_row: int
    end_row: int


@dataclass(frozen=True)
class LikelihoodEvaluator:
    """An evaluator of every group's `StudentLikelihoods` under a calibration's last `fit` to `sample`.

    `offsets[group, level, 2]` locate each subgroup's distribution: its mean relative to the group's, in SDs,
    and its log SD ratio.
    """

    conditioning: ConditioningSpec
    sample: Sample
    fit: Fit
    offsets: FloatArray

    @cached_property
    def members(self) -> list[GroupMembers]:
        patterns, groups = self.fit.problem.patterns, self.sample.reweighting.groups
        group_members = []
        for group in range(patterns.group_count):
            students = np.flatnonzero(groups == group)
            start_row, end_row = patterns.group_starts[group : group + 2]
            rows = patterns.student_rows[students] - start_row
            group_members.append(GroupMembers(students, rows, start_row, end_row))
        return group_members

    @cached_property
    def codes(self) -> list[IntArray]:
        """By group, the scored responses [row, item]."""
        patterns = self.fit.problem.patterns
        representatives = np.empty(patterns.row_count, int)  # one student for each row
        representatives[patterns.student_rows] = np.arange(len(self.sample.reweighting.groups))
        return [
            np.ascontiguousarray(
                self.sample.scored.codes[:, representatives[members.start_row : members.end_row]].T
            )
            for members in self.members
        ]

    @cached_property
    def _full_jackknives(self) -> list[UnitJackknife]:
        return self.compute_jackknives(self.fit.parameters)

    def evaluate_full_sample(self) -> Iterator[tuple[StudentLikelihoods, FloatArray]]:
        return self.evaluate_likelihoods(self.fit.parameters, self.sample.reweighting.weights)

    def evaluate_likelihoods(
        self,
        parameters: Parameters,
        weights: FloatArray,
        excluded_unit: str | None = None,
        jackknives: list[UnitJackknife] | None = None,
    ) -> Iterator[tuple[StudentLikelihoods, FloatArray]]:
        """Yield each group's likelihoods, with the log of the factor by which each row was scaled down.

        The `jackknives`, by default those of the full sample, are pooled under `weights`, without the terms
        of `excluded_unit`. In an adaptive group, that unit is unlinked and keeps its terms.
        """
        nodes, conditioning = self.fit.nodes, self.conditioning
        problem = self._build_unit_problem(excluded_unit)
        table = build_likelihood_table(problem, parameters, nodes)
        priors = problem.model.population.compute_ability_weights(parameters.groups, nodes)
        if conditioning.misfit_cutoff is not None:
            terms = compute_person_fit_terms(collect_item_curves(problem, table), nodes)

        for group, members in enumerate(self.members):
            likelihoods, log_scales = compute_ability_likelihoods(
                problem, table, group, members.start_row, members.end_row
            )
            student_weights = summing_weights = weights[members.students]
            if conditioning.misfit_cutoff is not None:
                abilities = compute_posterior_moments(likelihoods, priors[group], nodes)[0]
                set_indices = np.where(
                    problem.is_administered[group], problem.model.parameter_sets[group], len(terms) - 1
                )
                person_fit = compute_person_fit(self.codes[group], set_indices, terms, nodes, abilities)
                fit_weights = compute_person_fit_weights(person_fit, conditioning.misfit_cutoff)
                summing_weights = student_weights * fit_weights[members.rows]
            if conditioning.prior_units is not None:
                row_weights = sum_by_label(members.rows, student_weights, len(likelihoods))
                jackknife = (jackknives or self._full_jackknives)[group]
                deleted_unit = None if problem.model.is_adaptive[group] else excluded_unit
                ratios = jackknife.compute_ratios(row_weights, conditioning.prior_units, deleted_unit)
                likelihoods = temper_likelihoods(likelihoods, ratios)
            mean, log_sd = parameters.groups[group, :2]
            shape_ratios = self._compute_shape_ratios(parameters.groups[group], self.offsets[group])
            yield (
                StudentLikelihoods(
                    likelihoods,
                    members.rows,
                    student_weights,
                    summing_weights,
                    nodes,
                    mean,
                    np.exp(log_sd),
                    shape_ratios,
                ),
                log_scales,
            )

    def compute_jackknives(
        self, parameters: Parameters, excluded_unit: str | None = None
    ) -> list[UnitJackknife]:
        """Return each group's jackknife over units, which costs one pass over the data per unit."""
        nodes, units = self.fit.nodes, self._item_units
        problem = self._build_unit_problem(excluded_unit)
        priors = problem.model.population.compute_ability_weights(parameters.groups, nodes)

        def compute_moments(subproblem: Problem) -> list[FloatArray]:
            table = build_likelihood_table(subproblem, parameters, nodes)
            return [
                compute_posterior_moments(
                    compute_ability_likelihoods(subproblem, table, group, members.start_row, members.end_row)[
                        0
                    ],
                    prior,
                    nodes,
                )
                for group, (members, prior) in enumerate(zip(self.members, priors, strict=True))
            ]

        moments_by_unit = {
            unit: compute_moments(problem.exclude_items(units == unit))
            for unit in np.unique(units[problem.is_administered.any(axis=0)])
        }
        return [
            UnitJackknife.from_moments(
                full_moments, {unit: moments[group] for unit, moments in moments_by_unit.items()}
            )
            for group, full_moments in enumerate(compute_moments(problem))
        ]

    def _compute_shape_ratios(self, group_parameters: FloatArray, offsets: FloatArray) -> FloatArray:
        """Return [level, node]: the ratio of the group's density to the normal, at each level's offset."""
        level_parameters = np.tile(group_parameters, (len(offsets), 1))
        level_parameters[:, :2] += offsets * [np.exp(group_parameters[1]), 1]
        densities = self.fit.problem.model.population.compute_ability_weights(
            level_parameters, self.fit.nodes
        )
        normal_densities = population.compute_prior_weights(level_parameters, self.fit.nodes)
        return np.divide(densities, normal_densities, out=np.ones_like(densities), where=normal_densities > 0)

    def _build_unit_problem(self, excluded_unit: str | None) -> Problem:
        problem = self.fit.problem
        return (
            problem
            if excluded_unit is None
            else exclude_from_links(problem, self._item_units == excluded_unit)
        )

    @cached_property
    def _item_units(self) -> np.ndarray:
        return np.array(self.sample.items.units)[self.sample.item_indices]
