"""Refit a calibration under every resample, and with schools held out.

Decisions to free or drop an item stay as they were made on the full sample.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.estimation.e_step import run_e_step
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.estimation.information import Linearization, can_linearize
from multiverse.irt.estimation.warm_start import (
    WarmStartSolution,
    build_nonlinearity_check,
    refit_scales,
    solve_by_newton,
)
from multiverse.irt.model import Parameters, Problem
from multiverse.irt.replicate_weights import ReplicateWeighting
from multiverse.irt.unlinked_items import exclude_from_links, replace_linked_items
from multiverse.scaling.calibration.degeneracy import find_degenerate_groups
from multiverse.scaling.calibration.unlinked_units import restore_set_axes, solve_with_unlinked_items
from multiverse.scaling.resamples import ResampledFits, Resamples
from multiverse.scaling.sample import find_identification_failure

_RELATIVE_TOLERANCE = 2e-3  # of EM's last step, relative to the distance from the starting values

type ProblemTransform = Callable[[Problem], Problem]
type LikelihoodFunction = Callable[[Parameters, FloatArray], FloatArray]


@dataclass(frozen=True)
class Resampler:
    """A solver for resamples of `fits`: the first estimates the items, and later ones hold them fixed.

    With `refit`, every resample is fitted by EM in full and no information matrix is used.
    `is_indicator[item]` marks response indicators, which do not count toward identification.
    """

    fits: tuple[Fit, ...]
    reweighting: ReplicateWeighting
    item_units: tuple[str, ...]
    refit: bool
    is_indicator: BoolArray | np.bool = np.False_
    _solutions_by_unit: dict[str, list[WarmStartSolution] | None] = field(default_factory=dict, init=False)

    def fit_resamples(self, resamples: Resamples) -> ResampledFits:
        """Solve every resample."""
        full_solutions = [
            WarmStartSolution(fit.parameters, fit.expectation.posterior_sums) for fit in self.fits
        ]
        resample_solutions = [full_solutions, *self._solve_replicates()]
        crossed_solutions: list[list[WarmStartSolution] | None] = []
        for unit in resamples.units:
            excluded_mask = np.array(self.item_units) == unit
            if unit not in self._solutions_by_unit:
                self._solutions_by_unit[unit] = self._solve_without_items(excluded_mask)
            unit_solutions = self._solutions_by_unit[unit]
            resample_solutions.append(unit_solutions)
            if resamples.crossed and unit_solutions:
                unit_resampler = self._move_to_solutions(excluded_mask, unit_solutions)
                crossed_solutions += unit_resampler._solve_replicates()
            elif resamples.crossed:
                crossed_solutions += [None] * resamples.replicate_count
        resample_solutions, unlinked_parameters = restore_set_axes(
            self.fits, resamples, self.item_units, resample_solutions + crossed_solutions
        )
        by_fit = zip(*(solutions or full_solutions for solutions in resample_solutions), strict=True)
        is_valid = np.array([solutions is not None for solutions in resample_solutions])
        return ResampledFits(resamples, tuple(map(_stack_solutions, by_fit)), is_valid, unlinked_parameters)

    def compute_trace_terms(self) -> list[FloatArray]:
        """Return each fit's `Linearization.compute_trace_terms`, or none without linearized replicates."""
        if not self._is_linearized or not self.reweighting.replicate_count:
            return []
        return [linearization.compute_trace_terms() for linearization in self._linearizations]

    def compute_held_out_likelihoods(
        self, folds: IntArray, evaluate: LikelihoodFunction | None = None
    ) -> FloatArray:
        """Return each student's log-likelihood under the fit to the other folds; NaN if that fit fails.

        If passed, `evaluate` computes the log-likelihoods from that fit's parameters and student weights.
        """
        last_fit = self.fits[-1]
        log_likelihoods = np.full(len(folds), np.nan, np.float32)
        for fold in np.unique(folds):
            is_held_out = folds == fold
            weights = self.reweighting.weights * ~is_held_out
            # Restore the total weight, so that the full-sample information gives the correct step length.
            weights *= self.reweighting.weights.sum() / weights.sum()
            solutions = self._solve_perturbed(_build_reweighting(weights))
            if solutions and evaluate:
                log_likelihoods[is_held_out] = evaluate(solutions[-1].parameters, weights)[is_held_out]
            elif solutions:
                expectation = run_e_step(last_fit.problem, solutions[-1].parameters, last_fit.nodes)
                rows = last_fit.problem.patterns.student_rows[is_held_out]
                log_likelihoods[is_held_out] = expectation.log_likelihoods[rows]
        return log_likelihoods

    @property
    def _is_linearized(self) -> bool:
        return not self.refit and can_linearize(self.fits[0].problem)

    @cached_property
    def _linearizations(self) -> list[Linearization]:
        return [
            Linearization(fit, self.reweighting if self.reweighting.replicate_count else None)
            for fit in self.fits
        ]

    def _solve_replicates(self) -> list[list[WarmStartSolution] | None]:
        """Return each replicate's solutions, one for each fit, or None where it has no valid estimate.

        That is where a refit does not converge, or is degenerate in a group in which the full sample is not.
        """
        is_linearized = self._is_linearized and self.reweighting.replicate_count
        replicate_solutions = self._linearize_replicates() if is_linearized else self._refitted_replicates
        was_degenerate = [find_degenerate_groups(fit.problem, fit.parameters) for fit in self.fits]

        def has_diverged(solutions: list[WarmStartSolution]) -> bool:
            return any(
                (find_degenerate_groups(fit.problem, solution.parameters) & ~group_mask).any()
                for fit, solution, group_mask in zip(self.fits, solutions, was_degenerate, strict=True)
            )

        return [
            solutions if solutions and not has_diverged(solutions) else None
            for solutions in replicate_solutions
        ]

    def _linearize_replicates(self) -> list[list[WarmStartSolution] | None]:
        """Solve each replicate by one Newton step, and refit the scales for which that step is too large."""
        newton_steps = [self._linearizations[0].solve_replicates()]
        newton_steps += [
            linearization.solve_replicates(newton_steps[0][0].items)
            for linearization in self._linearizations[1:]
        ]
        replicate_solutions: list[list[WarmStartSolution] | None] = []
        for replicate in range(self.reweighting.replicate_count):
            solutions = [
                WarmStartSolution(
                    Parameters(parameters.items[replicate], parameters.groups[replicate]),
                    posterior_sums[replicate],
                )
                for parameters, posterior_sums in newton_steps
            ]
            checks = zip(self._nonlinearity_checks, solutions, strict=True)
            if any(has_large_change(solution.parameters).any() for has_large_change, solution in checks):
                reweight = _build_reweighting(self.reweighting.compute_weights(replicate))
                replicate_solutions.append(self._solve_perturbed(reweight, solutions[0]))
            else:
                replicate_solutions.append(solutions)
        return replicate_solutions

    @cached_property
    def _refitted_replicates(self) -> list[list[WarmStartSolution] | None]:
        replicates = range(self.reweighting.replicate_count)
        return [
            self._solve_perturbed(_build_reweighting(self.reweighting.compute_weights(replicate)))
            for replicate in replicates
        ]

    @cached_property
    def _nonlinearity_checks(self) -> list[Callable[[Parameters], BoolArray]]:
        return [build_nonlinearity_check(fit) for fit in self.fits]

    def _solve_without_items(self, excluded_mask: BoolArray) -> list[WarmStartSolution] | None:
        """Return the solutions without the masked items, or None if unidentified or not converged."""
        is_counted = ~(excluded_mask | self.is_indicator)
        if any(
            find_identification_failure(fit.problem.model, fit.problem.is_administered & is_counted)
            for fit in self.fits
        ):
            return None
        if self.fits[0].problem.model.adaptive_groups:
            return solve_with_unlinked_items(self.fits, excluded_mask, refit=self.refit)
        return self._solve_perturbed(lambda problem: problem.exclude_items(excluded_mask))

    def _solve_perturbed(
        self, transform: ProblemTransform, first_solution: WarmStartSolution | None = None
    ) -> list[WarmStartSolution] | None:
        """Solve each fit's problem after `transform`, from a warm start; return None if EM does not converge.

        `first_solution` is the solution of the first fit, if Newton steps have already computed it.
        """
        solutions: list[WarmStartSolution] = []
        for fit_index, fit in enumerate(self.fits):
            problem = transform(fit.problem)
            start = fit.parameters
            if fit_index:
                items = replace_linked_items(problem.model, start.items, solutions[0].parameters.items)
                start = replace(start, items=items)
            solution = None if fit_index else first_solution
            if self._is_linearized and solution is None:
                solution = solve_by_newton(problem, start, self._linearizations[fit_index], fit.nodes)
            if solution and fit_index == 0:
                is_nonlinear = self._nonlinearity_checks[0](solution.parameters)
                if is_nonlinear.any():
                    # A single Newton step can overshoot into the basin of another maximum.
                    refit_start = start if first_solution else solution.parameters
                    solution = refit_scales(problem, solution, is_nonlinear, refit_start, fit.nodes)
            if solution is None:
                refitted = fit_model(
                    problem,
                    start,
                    fit.nodes,
                    keep_nodes=True,
                    relative_tolerance=0 if self.refit else _RELATIVE_TOLERANCE,
                )
                if not refitted.has_converged:
                    return None
                solution = WarmStartSolution(refitted.parameters, refitted.expectation.posterior_sums)
            solutions.append(solution)
        return solutions

    def _move_to_solutions(self, excluded_mask: BoolArray, solutions: list[WarmStartSolution]) -> Resampler:
        """Return a resampler whose fits exclude the masked items and are located at `solutions`."""
        fits = []
        for fit, solution in zip(self.fits, solutions, strict=True):
            problem = exclude_from_links(fit.problem, excluded_mask)
            fits.append(fit.move_to_solution(problem, solution.parameters, solution.posterior_sums))
        return replace(self, fits=tuple(fits))


def _build_reweighting(weights: FloatArray) -> ProblemTransform:
    return lambda problem: problem.reweight_students(weights)


def _stack_solutions(solutions: tuple[WarmStartSolution, ...]) -> WarmStartSolution:
    items = np.stack([solution.parameters.items for solution in solutions])
    groups = np.stack([solution.parameters.groups for solution in solutions])
    return WarmStartSolution(
        Parameters(items, groups), np.stack([solution.posterior_sums for solution in solutions])
    )
