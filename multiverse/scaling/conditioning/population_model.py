"""The last stage of a calibration: each group's distribution, given the items and students' background.

As in operational scaling, the item parameters stay fixed, in each resample at that resample's estimates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.errors import ScalingError, format_list
from multiverse.irt.estimation.em import Fit
from multiverse.irt.latent import normal as population
from multiverse.irt.latent.regression import (
    LinearizedRegression,
    RegressionDesign,
    RegressionState,
    StudentLikelihoods,
    fit_latent_regression,
    get_solution,
)
from multiverse.irt.latent.tempering import UnitJackknife
from multiverse.irt.model import Parameters
from multiverse.notices import Notice
from multiverse.scaling.conditioning.likelihoods import LikelihoodEvaluator
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.resamples import ResampledFits
from multiverse.scaling.sample import Sample

# The size of the last Newton step without a unit, in standard errors of one student. That step is applied,
# and leaves an error of a few percent of its size. Crossed resamples all start there, so need more precision.
_UNIT_TOLERANCE, _CROSSED_TOLERANCE = 2e-3, 1e-6
_MIN_SD_MARGIN = 1.2
# Below this log SD ratio, a skewed tail would dominate the normal factor that initializes the fit.
_MIN_LOG_SD_OFFSET = -0.2
# Up to this unit count, the within-student jackknife is recomputed without each unit, at quadratic cost.
FEW_UNITS = 16


@dataclass(frozen=True)
class _GroupRegression:
    """One group's regression on the full sample, without its students' likelihoods."""

    coefficients: FloatArray
    posterior_sums: FloatArray
    linearized: LinearizedRegression
    log_likelihood: float
    is_near_min_sd: bool


@dataclass(frozen=True)
class ConditioningModel:
    """The regressions of a calibration's groups, one for each of `designs`."""

    evaluator: LikelihoodEvaluator
    designs: list[RegressionDesign]

    @staticmethod
    def from_fit(
        conditioning: ConditioningSpec, sample: Sample, last_fit: Fit, designs: list[RegressionDesign]
    ) -> ConditioningModel:
        """Build the model. Skewed subgroups need a preliminary fit to estimate their offsets."""
        offsets = np.zeros((len(designs), designs[0].level_count, 2))
        initial_model = ConditioningModel(
            LikelihoodEvaluator(conditioning, sample, last_fit, offsets), designs
        )
        if conditioning.by is None or not last_fit.problem.model.population.is_skewed:
            return initial_model
        offsets = np.array([_compute_offsets(state) for state, _ in initial_model.fit_regressions()])
        return ConditioningModel(replace(initial_model.evaluator, offsets=offsets), designs)

    def fit_regressions(self) -> Iterator[tuple[RegressionState, FloatArray]]:
        """Yield each group's fitted regression on the full sample, with the log scales of its likelihoods."""
        for group, (likelihoods, log_scales) in enumerate(self.evaluator.evaluate_full_sample()):
            design, is_requested = self.designs[group], self.evaluator.conditioning.is_requested
            state = (
                fit_latent_regression(design, likelihoods)
                if is_requested
                else RegressionState(design, likelihoods, np.zeros(2))
            )
            if state is None:
                name = self.evaluator.sample.group_names[group]
                raise ScalingError(f"The population model of {name} did not converge.")
            yield state, log_scales

    def fit_resamples(self, resampled: ResampledFits, *, refit: bool) -> tuple[FloatArray, BoolArray]:
        """Return the summed posteriors [resample, group, level, node] and the validity mask [resample].

        A replicate takes one Newton step from its parent; a resample without a unit iterates to convergence.
        """
        resamples, is_valid = resampled.resamples, resampled.is_valid.copy()
        posterior_sums = np.repeat(
            [[group.posterior_sums for group in self._regressions]], len(resamples), axis=0
        )
        starts = {0: [group.coefficients for group in self._regressions]}
        evaluate_resample = self.build_resample_evaluator(resampled, refit)
        unit_tolerance = _CROSSED_TOLERANCE if resamples.crossed else _UNIT_TOLERANCE
        for resample, parent in enumerate(resamples.parents.tolist()):
            is_valid[resample] &= is_valid[parent]
            if resample == 0 or not is_valid[resample]:
                continue
            tolerance = np.inf if resamples.replicate_indices[resample] >= 0 else unit_tolerance
            solutions = [
                get_solution(fit_latent_regression(group.linearized.design, likelihoods, start))
                if refit
                else group.linearized.solve_perturbed(likelihoods, start, tolerance)
                for group, start, (likelihoods, _) in zip(
                    self._regressions, starts[parent], evaluate_resample(resample), strict=True
                )
            ]
            if any(group is None for group in solutions):
                is_valid[resample] = False
                continue
            coefficients, posterior_sums[resample] = zip(*filter(None, solutions), strict=True)
            if resamples.replicate_indices[resample] < 0:
                starts[resample] = list(coefficients)
        return posterior_sums, is_valid

    def build_resample_evaluator(
        self, resampled: ResampledFits, refit: bool
    ) -> Callable[[int], Iterator[tuple[StudentLikelihoods, FloatArray]]]:
        """Return a function from a resample index to its likelihoods under that resample's parameters."""
        resamples, get_parameters = resampled.resamples, resampled.get_last_parameters
        evaluator, reweighting = self.evaluator, self.evaluator.sample.reweighting
        units = [[*resamples.units, None][unit] for unit in resamples.unit_indices]
        should_recompute = evaluator.conditioning.prior_units is not None and (
            refit or len(resamples.units) <= FEW_UNITS
        )

        @lru_cache(maxsize=1)
        def compute_jackknives(resample: int) -> list[UnitJackknife] | None:
            return (
                evaluator.compute_jackknives(get_parameters(resample), units[resample])
                if should_recompute and resample
                else None
            )

        def evaluate(resample: int) -> Iterator[tuple[StudentLikelihoods, FloatArray]]:
            weights, origin, replicate = reweighting.weights, resample, resamples.replicate_indices[resample]
            if replicate >= 0:
                weights = reweighting.compute_weights(replicate)
                origin = resample if refit else int(resamples.parents[resample])
            return evaluator.evaluate_likelihoods(
                get_parameters(resample), weights, units[resample], compute_jackknives(origin)
            )

        return evaluate

    @property
    def has_likelihood(self) -> bool:
        """Whether the stage changes the response model; tempering and fit weights alone do not."""
        return self.evaluator.conditioning.response_model.is_requested

    @property
    def log_likelihoods(self) -> FloatArray:
        """The log-likelihood [group] given the regressors, without tempering or fit weights."""
        return np.array([group.log_likelihood for group in self._likelihood_model._regressions])

    @property
    def added_parameter_count(self) -> int:
        """The number of added parameters. Intercepts replace a group's mean and SD unless it is skewed."""
        replaced_count = 0 if self.evaluator.fit.problem.model.population.is_skewed else 2
        return sum(len(design.ridge) - replaced_count for design in self.designs)

    def compute_held_out_likelihoods(self, parameters: Parameters, weights: FloatArray) -> FloatArray:
        """Return each student's log-likelihood, with regressions fitted under `weights`; NaN on failure."""
        model, log_likelihoods = self._likelihood_model, np.full(len(weights), np.nan)
        for group, (likelihoods, log_scales) in enumerate(
            model.evaluator.evaluate_likelihoods(parameters, weights)
        ):
            start = model._regressions[group].coefficients
            state = fit_latent_regression(self.designs[group], likelihoods, start)
            if state:
                log_likelihoods[model.evaluator.members[group].students] = _compute_log_likelihoods(
                    state, log_scales
                )
        return log_likelihoods

    @property
    def notices(self) -> tuple[Notice, ...]:
        names = self.evaluator.sample.group_names
        groups_near_bound = [
            name for name, group in zip(names, self._regressions, strict=True) if group.is_near_min_sd
        ]
        notice = Notice(
            f"The SD of ability that the population model leaves unexplained is near its lower bound in "
            f"{format_list(groups_near_bound)}, which may be due to a small subgroup or to many covariates.",
            "serious",
            "The SD, percentiles and subgroup differences of these groups may be biased.",
            groups=tuple(groups_near_bound),
        )
        return (notice,) if groups_near_bound else ()

    @cached_property
    def _regressions(self) -> list[_GroupRegression]:
        return [
            _GroupRegression(
                state.coefficients,
                state.posterior_sums,
                LinearizedRegression.from_state(state),
                float(state.students.weights @ _compute_log_likelihoods(state, log_scales)),
                _is_near_min_sd(state),
            )
            for state, log_scales in self.fit_regressions()
        ]

    @property
    def _likelihood_model(self) -> ConditioningModel:
        return self._untempered or self

    @cached_property
    def _untempered(self) -> ConditioningModel | None:
        conditioning = self.evaluator.conditioning
        untempered = ConditioningModel(
            replace(self.evaluator, conditioning=conditioning.response_model), self.designs
        )
        return None if conditioning.prior_units is None else untempered


def _compute_log_likelihoods(state: RegressionState, log_scales: FloatArray) -> FloatArray:
    return np.log(state.marginals) + log_scales[state.students.rows]


def _compute_offsets(state: RegressionState) -> FloatArray:
    """Return a group's `LikelihoodEvaluator.offsets` [level, 2], which are 0 for an empty level."""
    likelihoods, is_nonempty = state.students, state.posterior_sums.sum(axis=1) > 0
    means, variances = population.compute_moments(state.posterior_sums[is_nonempty], likelihoods.nodes)
    offsets = np.zeros((len(is_nonempty), 2))
    offsets[is_nonempty, 0] = (means - likelihoods.mean) / likelihoods.sd
    offsets[is_nonempty, 1] = np.maximum(np.log(np.sqrt(variances) / likelihoods.sd), _MIN_LOG_SD_OFFSET)
    return offsets


def _is_near_min_sd(state: RegressionState) -> bool:
    """Return whether a residual SD is near its bound, ignoring the unreported level of missing values."""
    design = state.design
    is_reported = design.levels < max(design.level_count - 1, 1)
    return bool((state.sds[is_reported] < _MIN_SD_MARGIN * state.students.min_sd).any())
