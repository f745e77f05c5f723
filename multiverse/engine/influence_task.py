"""The task that finds the units and items on which the reference universe's estimates rest."""

from dataclasses import dataclass, field

from multiverse.arrays import FloatArray
from multiverse.engine.tasks import ResultReceiver, ResultTask, RunContext, TaskFailure
from multiverse.inference.estimates.deviations import compute_resampled_estimates
from multiverse.inference.estimates.influence import (
    attribute_unit_effects,
    build_item_linker,
    compute_unit_effects,
    list_candidate_items,
)
from multiverse.inference.estimates.statistics import StatisticCalculator
from multiverse.inference.universe_result import UnitInfluence
from multiverse.scaling.scale_linker import ScaleLinker
from multiverse.scaling.universe import RequiredCalibrations, scale_universe
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.options import Option


@dataclass(frozen=True)
class InfluenceTask(ResultTask[UnitInfluence]):
    """The task that computes the effect of each unit on one universe, and attributes it to items."""

    config: UniverseConfig
    required_calibrations: RequiredCalibrations = field(compare=False)

    @property
    def inputs(self) -> object:
        return self.config

    @property
    def options(self) -> tuple[Option, ...]:
        return self.config.options

    def compute_result(
        self, context: RunContext, linker: ScaleLinker, calculator: StatisticCalculator
    ) -> UnitInfluence:
        unit_effects = self._compute_effects(context, linker, calculator)
        item_names = list_candidate_items(linker, unit_effects, self.required_calibrations.item_mask)
        item_effects = unit_effects[:0]
        if item_names:
            item_linker = build_item_linker(linker, self.calibrations, item_names)
            # `calculator` caches by object identity, so it must not see short-lived calibrations.
            item_effects = self._compute_effects(
                context, item_linker, StatisticCalculator(calculator.statistics)
            )
        return attribute_unit_effects(linker, unit_effects, item_names, item_effects)

    def deliver_result(self, result: UnitInfluence | TaskFailure, receiver: ResultReceiver) -> None:
        receiver.receive_influence(result)

    def _compute_effects(
        self, context: RunContext, linker: ScaleLinker, calculator: StatisticCalculator
    ) -> FloatArray:
        """Return the effects [unit, row, statistic] of excluding each unit of `linker`."""
        required = self.required_calibrations
        # Only the resamples under the full-sample weights are used, and they share its target moments.
        mean, sd = (moments[:1].repeat(len(linker.resamples), axis=0) for moments in context.target_moments)
        scaled = scale_universe(linker, self.config, required, context.request.scale, (mean, sd))
        estimates = compute_resampled_estimates(
            linker.design, required, scaled, calculator, context.is_suppressed
        )[0]
        return compute_unit_effects(estimates, linker.resamples)
