"""The second step of a calibration: fit the full sample under the DIF treatment."""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.data.study import Cycle
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.unlinked_items import transfer_items
from multiverse.scaling.calibration.scoring import build_item_sample, build_sample
from multiverse.scaling.calibration.spec import CalibrationSpec
from multiverse.scaling.options.calibrate_on import score_remaining_groups
from multiverse.scaling.options.dif import DifResult
from multiverse.scaling.sample import Sample


@dataclass(frozen=True)
class FullSampleFit:
    """The `fits` of a calibration: those of `dif_result`, then any group fit to rescored responses.

    `sample` is the one that the last of `fits` was fitted to.
    """

    sample: Sample
    dif_result: DifResult
    fits: tuple[Fit, ...]

    @property
    def item_units(self) -> tuple[str, ...]:
        return tuple(self.sample.items.units[position] for position in self.sample.item_indices)

    @property
    def selected_item_units(self) -> tuple[str, ...]:
        return self.item_units[: len(self.sample.selected_item_indices)]


def fit_full_sample(spec: CalibrationSpec, sample: Sample, cycles: list[Cycle]) -> FullSampleFit:
    """Estimate the items and groups of `sample`, or raise `ScalingError` if a fit does not converge."""
    item_sample = build_item_sample(spec, sample)
    dif_result = _apply_dif_treatment(spec, item_sample, cycles)
    fits = dif_result.fits
    if spec.not_reached.wrong_for_groups and not spec.not_reached.wrong_for_items:
        sample = build_sample(spec, sample.items, list(sample.sources), not_reached_wrong=True)
    if sample is not item_sample:
        fits += (_fit_with_fixed_items(sample, fits[-1]),)
    _require_convergence(sample, fits)
    return FullSampleFit(sample, dif_result, fits)


def _apply_dif_treatment(spec: CalibrationSpec, sample: Sample, whole_cycles: list[Cycle]) -> DifResult:
    """Apply `spec.dif` to the calibrating countries, then fit the others with the items fixed.

    If countries are fitted separately, the non-calibrating ones are excluded later, at linking.
    """
    if not spec.non_calibrating_countries or spec.dif.links_countries:
        return spec.dif.calibrate(sample)
    is_calibrating = ~np.isin(
        [name for cycle in whole_cycles for name in cycle.countries], spec.non_calibrating_countries
    )[sample.parent_country_indices]
    country_masks = [is_calibrating[sample.cycles == cycle_index] for cycle_index in range(len(whole_cycles))]
    cycles = [cycle.select_countries(mask) for cycle, mask in zip(sample.sources, country_masks, strict=True)]
    calibration_sample = build_sample(spec, sample.items, cycles, False)
    weights = sample.reweighting.weights[is_calibrating[sample.reweighting.groups]]
    dif_result = spec.dif.calibrate(
        replace(calibration_sample, reweighting=replace(calibration_sample.reweighting, weights=weights))
    )
    _require_convergence(calibration_sample, dif_result.fits)
    return score_remaining_groups(sample, is_calibrating, dif_result)


def _fit_with_fixed_items(sample: Sample, item_fit: Fit) -> Fit:
    model = replace(item_fit.problem.model, has_fixed_items=True)
    problem = sample.build_problem(model.scales, has_group_parameters=len(model.set_items) > len(model.irfs))
    problem = problem.replace_model(model)
    items = transfer_items(item_fit.problem, item_fit.parameters.items, problem)
    return fit_model(problem, replace(item_fit.parameters, items=items), item_fit.nodes)


def _require_convergence(sample: Sample, fits: tuple[Fit, ...]) -> None:
    for fit in fits:
        fit.require_convergence(sample.group_names)
