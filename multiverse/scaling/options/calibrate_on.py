"""The choice `calibrate_on`: the countries whose responses set the item parameters."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.errors import SpecError, format_list, suggest_name
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.model import Parameters
from multiverse.irt.unlinked_items import assign_linked_sets, transfer_items
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.options.dif import DifResult
from multiverse.scaling.sample import Sample, require_identified
from multiverse.scaling.study_design import StudyContext, StudyDesign


@dataclass(frozen=True)
class CalibrateOnOption(CalibrationOption):
    """Base class of the options of `calibrate_on`."""

    def select_countries(self, design: StudyDesign) -> frozenset[str]:
        """Return the countries whose responses determine the item parameters."""
        return frozenset(country for country, _ in design.groups)

    def validate(self, design: StudyDesign) -> None:
        selected_countries = self.select_countries(design)
        empty_cycles = [
            cycle
            for cycle, countries in zip(design.cycles, design.countries, strict=True)
            if selected_countries.isdisjoint(countries)
        ]
        if empty_cycles:
            raise SpecError(
                f"'{self.name}' leaves no country to calibrate on in {format_list(empty_cycles)}."
            )

    def canonicalize(self, context: StudyContext) -> CalibrateOnOption:
        includes_all = self.select_countries(context.design) >= AllCountries().select_countries(
            context.design
        )
        return AllCountries() if includes_all else self


@dataclass(frozen=True)
class AllCountries(CalibrateOnOption):
    """Every country of a cycle."""

    name = "all"


@dataclass(frozen=True)
class CommonCountries(CalibrateOnOption):
    """The countries that are in every cycle; the others are scored with their item parameters."""

    name = "common"

    def select_countries(self, design: StudyDesign) -> frozenset[str]:
        return frozenset(design.countries[0]).intersection(*design.countries)


@dataclass(frozen=True)
class NamedCountries(CalibrateOnOption):
    """These countries; the others are scored with their item parameters."""

    name = "countries"
    countries: Annotated[tuple[str, ...], "The countries, as the data write them."]

    def select_countries(self, design: StudyDesign) -> frozenset[str]:
        return frozenset(self.countries)

    def validate(self, design: StudyDesign) -> None:
        available_countries = sorted(super().select_countries(design))
        unknown_countries = [country for country in self.countries if country not in available_countries]
        if unknown_countries:
            raise SpecError(
                *(
                    f"The data have no country '{name}'. {suggest_name(name, available_countries)}"
                    for name in unknown_countries
                )
            )
        super().validate(design)


def score_remaining_groups(sample: Sample, is_calibrating: BoolArray, dif_result: DifResult) -> DifResult:
    """Extend `dif_result`, fitted on `is_calibrating[group]`, to all groups with the items fixed."""
    subset_fit, scales = dif_result.fits[-1], sample.shared_scales
    model = subset_fit.problem.model
    is_freed = (
        np.zeros(model.parameter_sets.shape, bool) if dif_result.is_freed is None else dif_result.is_freed
    )
    subset_sets = np.where(subset_fit.problem.is_linked, model.parameter_sets, -1)
    shared_sets = np.where(is_freed, -1, subset_sets)
    sets_by_scale = np.array([shared_sets[model.scales == scale].max(axis=0) for scale in np.unique(scales)])
    parameter_sets = sets_by_scale[scales]
    parameter_sets[is_calibrating] = np.where(is_freed, subset_sets, parameter_sets[is_calibrating])

    problem = sample.build_problem(scales)
    problem = problem.replace_model(replace(problem.model, has_fixed_items=True))
    problem = require_identified(sample, assign_linked_sets(problem, parameter_sets))
    # An unlinked set of a non-calibrating group starts from that of a calibrating group.
    source_sets = np.tile(model.parameter_sets.max(axis=0), (len(scales), 1))
    source_sets[is_calibrating] = model.parameter_sets
    source_sets = np.where(parameter_sets >= 0, parameter_sets, source_sets)
    items = transfer_items(subset_fit.problem, subset_fit.parameters.items, problem, source_sets)
    group_starts = np.tile(subset_fit.parameters.groups.mean(axis=0), (len(scales), 1))
    group_starts[is_calibrating] = subset_fit.parameters.groups
    scoring_fit = fit_model(problem, Parameters(items, group_starts), subset_fit.nodes)

    def pad_groups(values: FloatArray | BoolArray, fill_value: float) -> np.ndarray:
        padded = np.full((*values.shape[:-2], *parameter_sets.shape), fill_value, values.dtype)
        padded[..., is_calibrating, :] = values
        return padded

    student_mask = is_calibrating[sample.reweighting.groups]
    dropped_item_fit = dif_result.dropped_item_fit
    return DifResult(
        fits=(_reindex_to_full_sample(dif_result.fits[0], student_mask), scoring_fit),
        is_freed=pad_groups(is_freed, False),
        dropped_item_fit=None if dropped_item_fit is None else pad_groups(dropped_item_fit, np.nan),
        notices=dif_result.notices,
    )


def _reindex_to_full_sample(fit: Fit, student_mask: BoolArray) -> Fit:
    """Reindex a `fit` to the students in `student_mask`, so that it accepts the full sample's weights."""
    patterns = fit.problem.patterns
    student_rows = np.full(len(student_mask), patterns.row_count)
    student_rows[student_mask] = patterns.student_rows
    return replace(fit, problem=replace(fit.problem, patterns=replace(patterns, student_rows=student_rows)))
