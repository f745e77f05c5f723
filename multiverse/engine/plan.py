"""The plan of a run: a validated spec, its data, its universes and the calibrations that they need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.data.formats.table_cache import use_table_cache
from multiverse.data.loading import load_study
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.study import Study
from multiverse.data.survey.associations import check_associations
from multiverse.data.survey.subgroups import add_subgroups
from multiverse.engine.cache import get_cache_directory
from multiverse.errors import SpecError, format_list
from multiverse.files.inputs import track_inputs
from multiverse.inference.ensemble.claims import parse_claim
from multiverse.inference.estimates.degrees_of_freedom import compute_degrees_of_freedom, list_link_units
from multiverse.inference.layout import Layout
from multiverse.notices import Notice, sort_by_severity
from multiverse.scaling.calibration.spec import PlannedCalibration
from multiverse.scaling.catalog import CHOICES, StudyRules
from multiverse.scaling.options.dif import DifOption
from multiverse.scaling.resamples import Resamples, build_resamples
from multiverse.scaling.study_design import StudyDesign, build_study_design
from multiverse.scaling.universe import RequiredCalibrations, plan_required_calibrations
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.grid.builder import build_grid
from multiverse.spec.grid.bundles import FIRST_TIMSS_INDICATOR_YEAR, select_bundles
from multiverse.spec.grid.universes import Grid, Universe
from multiverse.spec.loading import Spec, load_spec
from multiverse.spec.requests import WHOLE_GROUP
lazy from multiverse.diagnostics.catalog import DIAGNOSTICS


@dataclass(frozen=True, repr=False)
class Plan:
    """Everything that is known about a run before the first fit.

    `multiverse.plan` returns one, which prints as an overview and can be passed to `multiverse.run`.

    Attributes
    ----------
    spec : Spec
        The validated spec.
    study : Study
        The loaded data: the item table, and each cycle's responses, weights and replicates.
    study_design : StudyDesign
        The cycles, the countries, and the items administered in each group.
    grid : Grid
        The universes (`grid.universes`), the reference's id (`grid.reference_id`), and the grid's cells.
    resamples : Resamples
        The full sample, the replicates and the unit jackknife, in the order of the resample axis.
    layout : Layout
        The groups, trends and statistics that each universe estimates, with their degrees of freedom.
    input_paths : tuple of pathlib.Path
        The files that were read, which no output may replace.
    is_smoke : bool
        Whether the universes are those of a smoke run.
    """

    spec: Spec
    study: Study
    study_design: StudyDesign
    grid: Grid
    resamples: Resamples
    layout: Layout
    input_paths: tuple[Path, ...] = ()
    is_smoke: bool = False

    @cached_property
    def configs(self) -> dict[str, UniverseConfig]:
        """The options of each universe, by universe id."""
        return {
            universe.id: UniverseConfig.from_options(universe.options) for universe in self.grid.universes
        }

    @cached_property
    def required_calibrations(self) -> dict[str, RequiredCalibrations]:
        """The calibrations that each universe requires, by universe id."""
        by_options: dict[tuple[object, ...], RequiredCalibrations] = {}
        by_universe = {}
        for universe_id, config in self.configs.items():
            # The linking function does not affect the calibrations.
            key = tuple(option for option in config.options if option is not config.linking)
            if key not in by_options:
                by_options[key] = plan_required_calibrations(self.study_design, config)
            by_universe[universe_id] = by_options[key]
        return by_universe

    @cached_property
    def calibrations(self) -> dict[str, PlannedCalibration]:
        """The distinct calibrations of all universes, by calibration id."""
        return {
            planned.id: planned
            for required_calibrations in self.required_calibrations.values()
            for planned in required_calibrations.calibrations
        }

    @property
    def reference(self) -> Universe:
        """The reference universe, which every full or smoke plan contains."""
        return next(universe for universe in self.grid.universes if universe.id == self.grid.reference_id)

    @property
    def deviation_bytes(self) -> int:
        """The size in bytes of all universes' deviations, stored as 32-bit floats."""
        estimate_count = (len(self.layout.groups) + len(self.layout.trends)) * len(self.layout.statistics)
        return 4 * len(self.grid.universes) * estimate_count * (len(self.resamples) - 1)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The notices from loading the data and building the grid, most severe first."""
        return tuple(sort_by_severity([*self.study.notices, *self.grid.notices]))


def build_plan(
    source: str | Path | Mapping[str, Any],
    *,
    sample: int | None = None,
    smoke: bool = False,
    universe: str | None = None,
    cache: bool = True,
    reports_groups: bool = True,
    exports_replicates: bool = False,
) -> Plan:
    """Load and validate the spec and its data, and build the grid. See `multiverse.plan` and `load_study`."""
    with track_inputs() as input_paths, use_table_cache(get_cache_directory() if cache else None):
        spec = load_spec(source, CHOICES, lambda: DIAGNOSTICS)
        estimation_flags = _collect_estimation_flags(spec)
        study = load_study(
            spec.data,
            spec.directory,
            spec.request,
            estimates_items=True in estimation_flags,
            fixes_items=False in estimation_flags,
            reports_groups=reports_groups,
            exports_replicates=exports_replicates,
        )
    spec = spec.replace_plausible_values(study.plausible_value_pattern)
    study, request = add_subgroups(study, spec.request, spec.by) if spec.by else (study, spec.request)
    study, request = check_associations(study, request)
    spec = replace(spec, request=request)
    study_design = build_study_design(study)
    grid = build_grid(
        spec,
        CHOICES,
        build_study_rules(spec, study, study_design),
        sample=sample,
        smoke=smoke,
        universe_id_prefix=universe,
        bundles=select_bundles(spec.bundles, _find_latest_year(study, input_paths)),
    )
    resamples = build_resamples(list(study.cycles), study.items.units, spec.request.errors)
    layout = _build_layout(spec, study, study_design, resamples, _find_selected_items(study, grid))

    problems = _check_published_metric(spec, grid)
    cycles_without_school = [cycle.name for cycle in study.cycles if cycle.school is None]
    if spec.request.needs_held_out and cycles_without_school:
        problems.append(
            "Stacking holds out schools, so `data` needs `school` for the cycle "
            f"{format_list(cycles_without_school)}."
        )
    for claim in spec.claims:
        try:
            parse_claim(claim, layout)
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(*dict.fromkeys(problems))
    return Plan(spec, study, study_design, grid, resamples, layout, tuple(input_paths), is_smoke=smoke)


def build_study_rules(spec: Spec, study: Study, study_design: StudyDesign) -> StudyRules:
    item_sets = tuple(entry.option for entry in spec.choices.get("item_set", ()))
    return StudyRules(study_design, "calibration_groups" in spec.choices, study.cycles, item_sets)


def _find_latest_year(study: Study, input_paths: Iterable[Path]) -> int | None:
    """Return the last cycle's year, from its name, the IEA's file names, or its response indicators."""
    last_cycle = study.cycles[-1]
    if len(last_cycle.name) == 4 and last_cycle.name.isdecimal():
        return int(last_cycle.name)
    years = [PRESETS[name].parse_cycle_year(path.name) for path in input_paths for name in ("timss", "pirls")]
    indicator_year = FIRST_TIMSS_INDICATOR_YEAR if last_cycle.response_indicators else None
    return max(map(int, filter(None, years)), default=indicator_year)


def _check_published_metric(spec: Spec, grid: Grid) -> list[str]:
    """Return a problem if `scale` has an intercept and a slope, and a universe estimates item parameters."""
    if not spec.request.scale.linear_map:
        return []
    causes = {f"the bundle {name}" for name in spec.bundles}
    for universe in grid.universes if not causes else ():
        config = UniverseConfig.from_options(universe.options)
        if config.dif.estimates_items:
            causes.add(f"`dif: {config.dif.name}`")
        elif config.trend.links_each_country:
            causes.add(f"`trend: {config.trend.name}`")
    if not causes:
        return []
    return [
        "`scale.intercept` and `scale.slope` apply only to the metric of `dif: fixed`, but item parameters "
        f"are estimated under {format_list(sorted(causes))}. Run those in another spec, or use "
        "`scale: {plausible_values: PATTERN}`."
    ]


def _collect_estimation_flags(spec: Spec) -> set[bool]:
    """Return the values of `estimates_items` in the grid. It is true for the default `dif` and bundles."""
    dif_options = [entry.option for entry in spec.choices.get("dif", ())]
    flags = {option.estimates_items for option in dif_options if isinstance(option, DifOption)}
    return flags | {True} if spec.bundles or not flags else flags


def _find_selected_items(study: Study, grid: Grid) -> BoolArray:
    """Return the mask [item] of the items that any universe of `grid` selects."""
    options_by_item_set = {universe.options["item_set"]: universe.options for universe in grid.universes}
    item_sets = [UniverseConfig.from_options(options).item_set for options in options_by_item_set.values()]
    return np.logical_or.reduce([item_set.select_items(study.items) for item_set in item_sets])


def _build_layout(
    spec: Spec, study: Study, study_design: StudyDesign, resamples: Resamples, item_mask: BoolArray
) -> Layout:
    """Build the layout of the estimates.

    If one country alone defines the reporting scale, its mean and SD are fixed by construction.
    """
    sampling_df, linking_df, contrast_df = compute_degrees_of_freedom(study, study_design, item_mask)
    scale = spec.request.scale
    scale_countries = scale.countries or study_design.countries[0]
    has_fixed_moments = len(scale_countries) == 1 and not (scale.plausible_values or scale.linear_map)
    return Layout(
        groups=study_design.groups,
        trends=tuple(
            (country, study_design.cycles[earlier], study_design.cycles[later])
            for (earlier, later), countries in study_design.cycle_pairs.items()
            for country in countries
        ),
        statistics=spec.request.statistics,
        errors=spec.request.errors,
        replicate_cycles=resamples.replicate_cycles,
        units=resamples.units,
        sampling_df=sampling_df,
        linking_df=linking_df,
        contrast_df=contrast_df,
        fixed=tuple(
            (study_design.countries[0].index(scale_countries[0]), statistic.name)
            for statistic in spec.request.statistics
            if has_fixed_moments
            and statistic.definition.is_scale_moment
            and statistic.subgroup == WHOLE_GROUP
        ),
        suppressed_subgroups=spec.request.suppressed_subgroups,
        undefined_statistics=spec.request.undefined_statistics,
        link_units=list_link_units(study_design) if spec.request.errors.linking else (),
    )
