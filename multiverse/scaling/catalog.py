"""The catalog of choices, and the data-dependent rules for a grid of them."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import cast

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.data.study import Cycle
from multiverse.scaling.linking import methods
from multiverse.scaling.options import (
    behaviour,
    calibrate_on,
    calibration_groups,
    conditioning,
    dependence,
    dif,
    fixed_parameters,
    item_sets,
    latent,
    populations,
    response_functions,
    scoring,
    student_weights,
    trend,
)
from multiverse.scaling.options.base import ScalingOption
from multiverse.scaling.study_design import StudyContext, StudyDesign
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.options import Catalog, Cell, Choice, Option

CHOICES: Catalog = {
    choice.name: choice
    for choice in (
        Choice(
            "irf",
            "The item response function.",
            (
                response_functions.TwoParameterOption,
                response_functions.OneParameterOption,
                response_functions.ThreeParameterOption,
                response_functions.FourParameterOption,
                response_functions.WeightedSlopesOption,
                response_functions.ComplementaryLogLogOption,
                response_functions.LogLogOption,
                response_functions.GeneralizedLogisticOption,
                response_functions.HeteroscedasticOption,
                response_functions.QuadraticLogitOption,
                response_functions.MonotonePolynomialOption,
            ),
        ),
        Choice(
            "omitted",
            "The scoring of responses that a student skipped.",
            (
                scoring.OmittedWrong,
                scoring.OmittedIgnored,
                scoring.OmittedFractional,
                scoring.OmittedIndicator,
                latent.OmittedPropensity,
                latent.OmittedMislevyWu,
                latent.OmittedSpeedModel,
            ),
        ),
        Choice(
            "not_reached",
            "The scoring of items that a student did not get to.",
            (
                scoring.NotReachedIgnored,
                scoring.NotReachedWrong,
                scoring.NotReachedTwoStep,
                conditioning.NotReachedCovariate,
            ),
        ),
        Choice(
            "dif",
            "The treatment of items that work differently across countries.",
            (
                dif.IgnoreDif,
                dif.AnchoredCalibration,
                dif.PartialInvariance,
                dif.ItemPurification,
                dif.SeparateCalibration,
                fixed_parameters.FixedItemParameters,
            ),
        ),
        Choice(
            "linking",
            "The function that joins separately fitted countries, and cycles.",
            (
                methods.HaebaraLinking,
                methods.MeanMeanLinking,
                methods.MeanGeometricMeanLinking,
                methods.MeanSigmaLinking,
                methods.HabermanLinking,
                methods.StockingLordLinking,
                methods.AlignmentLinking,
            ),
            original_default=methods.MeanMeanLinking,
        ),
        Choice(
            "trend",
            "What a change between two cycles is measured on.",
            (trend.OriginalTrend, trend.MarginalTrend, trend.NationalTrend, trend.ConcurrentTrend),
        ),
        Choice(
            "item_set",
            "The items that are scaled.",
            (
                item_sets.AllItems,
                item_sets.ItemsWhere,
                item_sets.ItemsWithout,
                item_sets.ItemsWithoutEach,
                item_sets.ItemsByPosition,
            ),
        ),
        Choice(
            "student_weights",
            "How much each student, and so each country, counts in a fit.",
            (student_weights.SenateWeights, student_weights.PopulationWeights, student_weights.EqualWeights),
        ),
        Choice(
            "calibrate_on",
            "The countries whose responses set the item parameters.",
            (calibrate_on.AllCountries, calibrate_on.CommonCountries, calibrate_on.NamedCountries),
        ),
        Choice(
            "calibration_groups",
            "Whether a country is one group in the fit, or several.",
            (calibration_groups.WholeCountries, calibration_groups.SplitCountries),
        ),
        Choice(
            "dependence",
            "The treatment of items that share a stimulus.",
            (
                dependence.LocalIndependence,
                dependence.UnitScores,
                latent.TestletDependence,
                conditioning.UnitJackknifeDependence,
            ),
        ),
        Choice(
            "population",
            "The distribution of ability within a group.",
            (
                populations.NormalPopulation,
                populations.SkewedPopulation,
                conditioning.LatentRegressionPopulation,
            ),
        ),
        Choice(
            "behaviour",
            "The treatment of the way in which students take the test.",
            (
                behaviour.IgnoreBehaviour,
                behaviour.RapidGuessing,
                latent.DeclineBehaviour,
                latent.PersonFitBehaviour,
            ),
        ),
    )
}


def build_default_config() -> UniverseConfig:
    """Return the universe that has the default option of every choice."""
    return UniverseConfig.from_options({name: choice.option_types[0]() for name, choice in CHOICES.items()})


class StudyRules:
    """The `GridRules` for one study: the options' hooks, and the rules that span several choices.

    `splits` and `cycles` are as in `StudyContext`.
    `listed_item_sets` are the spec's entries for `item_set`.
    """

    def __init__(
        self,
        design: StudyDesign,
        splits_countries: bool = False,
        cycles: tuple[Cycle, ...] = (),
        listed_item_sets: tuple[Option, ...] = (),
    ) -> None:
        self._design = design
        self._context = StudyContext(design, splits_countries, cycles)
        self._listed_item_sets = cast(tuple[item_sets.ItemSetOption, ...], listed_item_sets)
        self._get_inactive_for_items = cache(self._find_inactive_for_items)
        self._merges_guessable_items = cache(self._has_only_merged_guessable_items)

    # The grid passes on the options of `CHOICES`, which it knows only by their base class `Option`.
    def expand_option(self, option: Option) -> tuple[Option, ...]:
        scaling_option = cast(ScalingOption, option)
        scaling_option.validate(self._design)
        return scaling_option.expand(self._design)

    def get_effective_option(self, option: Option) -> Option:
        return cast(ScalingOption, option).canonicalize(self._context)

    def find_inactive_choices(self, cell: Cell) -> Mapping[str, str]:
        return self._find_inactive_for_config(UniverseConfig.from_options(cell))

    def find_incompatibility(self, cell: Cell) -> str | None:
        config = UniverseConfig.from_options(cell)
        irf = config.irf
        two_dimensional = [option.name for option in config.options if option.uses_second_dimension]
        if len(two_dimensional) > 1:
            return f"{' and '.join(two_dimensional)} each need the one latent variable beside ability"
        is_linkable = config.linking.matches_curves or not irf.requires_curve_linking
        if not is_linkable and "linking" not in self._find_inactive_for_config(config):
            return (
                f"{irf.name} items have no slope and difficulty to match, and need haebara or stocking-lord"
            )
        if irf.requires_guessable_items and self._merges_guessable_items(config.item_set, config.dependence):
            return f"{irf.name} has no item to act on once the multiple-choice items are in unit scores"
        return next(filter(None, (option.find_incompatibility(config) for option in config.options)), None)

    def _find_inactive_for_config(self, config: UniverseConfig) -> Mapping[str, str]:
        inactive = self._get_inactive_for_items(config.item_set, config.irf, config.omitted)
        if not config.dif.estimates_items:
            unused_choices = (
                ["calibrate_on"] if config.trend.links_each_country else ["calibrate_on", "irf", "linking"]
            )
            return {**inactive, **dict.fromkeys(unused_choices, "the item parameters are fixed")}
        links_countries = config.dif.links_countries and not self._context.has_one_country
        links_cycles = len(self._design.cycles) > 1 and not config.trend.is_concurrent
        if links_countries or links_cycles:
            return inactive
        return {**inactive, "linking": "nothing is linked"}

    def _has_only_merged_guessable_items(
        self, item_set: item_sets.ItemSetOption, dependence_option: dependence.DependenceOption
    ) -> bool:
        """Return whether `item_set` has guessable items, and `dependence_option` merges them all."""
        if not dependence_option.merges_items:
            return False
        design = self._design
        item_mask = item_set.select_items(design.items) & design.is_administered.any(axis=0)
        merged_names = tuple(
            name for names in dependence_option.find_merged_items(design, item_mask) for name in names
        )
        is_guessable = item_mask & response_functions.find_guessable_items(design.items)
        return bool(0 < is_guessable.sum() == is_guessable[design.get_item_indices(merged_names)].sum())

    @cached_property
    def _listed_item_mask(self) -> BoolArray:
        """The union [item] of the listed item sets."""
        item_mask = np.zeros(len(self._design.items.names), bool)
        for item_set in self._listed_item_sets:
            item_mask |= item_set.select_items(self._design.items)
        return item_mask

    def _find_inactive_for_items(
        self, item_set: item_sets.ItemSetOption, irf: ScalingOption, omitted: ScalingOption
    ) -> Mapping[str, str]:
        """Return the choices that have no effect on `item_set`, each with the reason.

        An option that every item set reduces to the default is inactive, and so loses its label.
        """
        design = self._design
        item_mask = item_set.select_items(design.items)
        union_mask = design.is_administered & (item_mask | self._listed_item_mask)
        reduced_choices = {
            choice: f"the item set has no item that {option.name} acts on"
            for choice, option in (("irf", irf), ("omitted", omitted))
            if option.canonicalize_for_items(design, union_mask)
            == CHOICES[choice].option_types[0]()
            != option.canonicalize_for_items(design, design.is_administered)
        }
        conditions = {
            "omitted": ((design.has_omitted & item_mask).any(), "no response is omitted"),
            "not_reached": (
                (design.has_not_reached & item_mask).any(),
                "no response is marked as not reached",
            ),
            "dependence": (
                len(design.get_units(item_mask)) < item_mask.sum(),
                "no unit has more than one item",
            ),
            "trend": (len(design.cycles) > 1, "there is only one cycle"),
        }
        if isinstance(omitted, scoring.OmittedIndicator) and (design.has_omitted & item_mask).any():
            reduced_choices["not_reached"] = "the response indicators cover not-reached responses"
        return reduced_choices | {
            choice: reason for choice, (is_active, reason) in conditions.items() if not is_active
        }
