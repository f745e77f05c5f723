"""The model, which maps (group, item) to a parameter set, and the estimation problem: a model with data."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.irf.nuisance_models import NuisanceModel, OmissionModel, get_base_irf
from multiverse.irt.irf.response_functions import ItemResponseFunction, cap_slopes, group_by_irf
from multiverse.irt.kernels import unidimensional as kernel
from multiverse.irt.latent import normal
from multiverse.irt.latent.distribution import LatentDistribution
from multiverse.irt.patterns import ResponsePatterns

SLOPE_BOUND = 20.0
EMPTY_CATEGORY_LOGIT = 50.0


@dataclass(frozen=True)
class Model:
    """A multi-group IRT model.

    `parameter_sets[group, item]` indexes the parameter sets from 0, with -1 where a group has none for an
    item. Groups with equal `scales[group]` share a scale, on which their equally weighted mixture has mean 0
    and, if slopes are estimated, SD 1. With `has_fixed_items`, only the groups' distributions are estimated,
    without constraints. `countries[group]` identifies the groups that may share country-specific parameter
    sets. Responses to an item are ignored unless `is_counted[item]`.

    The last `unlinked_set_count` sets each belong to one of the `adaptive_groups`, and are estimated even
    with `has_fixed_items`; see `unlinked_items`.
    """

    irfs: tuple[ItemResponseFunction, ...]
    parameter_sets: IntArray
    scales: IntArray
    countries: IntArray
    is_counted: BoolArray
    has_fixed_items: bool = False
    population: LatentDistribution = field(default_factory=LatentDistribution)
    adaptive_groups: tuple[int, ...] = ()
    unlinked_set_count: int = 0

    @cached_property
    def is_adaptive(self) -> BoolArray:
        """[group]: whether students were routed to items by their responses."""
        return np.isin(np.arange(len(self.scales)), self.adaptive_groups)

    @cached_property
    def linked_set_count(self) -> int:
        return int(self.parameter_sets.max()) + 1 - self.unlinked_set_count

    @cached_property
    def linked_sets(self) -> IntArray:
        """`parameter_sets`, with -1 in place of the unlinked sets."""
        return np.where(self.parameter_sets < self.linked_set_count, self.parameter_sets, -1)

    @property
    def has_estimated_items(self) -> bool:
        return not self.has_fixed_items or self.unlinked_set_count > 0

    @cached_property
    def set_groups_and_items(self) -> tuple[IntArray, IntArray]:
        """The first group and the item of each parameter set."""
        set_indices, first_positions = np.unique(self.parameter_sets, return_index=True)
        return np.divmod(first_positions[set_indices >= 0], self.parameter_sets.shape[1])

    @cached_property
    def set_items(self) -> IntArray:
        return self.set_groups_and_items[1]

    @cached_property
    def set_scales(self) -> IntArray:
        return self.scales[self.set_groups_and_items[0]]

    @cached_property
    def set_max_scores(self) -> IntArray:
        return np.array([irf.max_score for irf in self.irfs])[self.set_items]

    @cached_property
    def set_parameter_counts(self) -> IntArray:
        return np.array([irf.parameter_count for irf in self.irfs])[self.set_items]

    @cached_property
    def base_parameter_counts(self) -> IntArray:
        """[set]: the number of parameters that describe the response function of ability."""
        return np.array([get_base_irf(irf).parameter_count for irf in self.irfs])[self.set_items]

    @cached_property
    def sets_by_irf(self) -> dict[ItemResponseFunction, IntArray]:
        """The indices of the parameter sets of each item response function."""
        items_by_irf = group_by_irf(self.irfs)
        return {irf: np.flatnonzero(np.isin(self.set_items, items)) for irf, items in items_by_irf.items()}

    @cached_property
    def group_runs(self) -> list[slice]:
        """[group]: the run of adjacent groups that have the same parameter sets, and so share a table."""
        run_starts = [
            0,
            *(1 + np.flatnonzero(np.diff(self.parameter_sets, axis=0).any(axis=1))).tolist(),
            len(self.parameter_sets),
        ]
        runs = starmap(slice, pairwise(run_starts))
        return [run for run in runs for _ in range(run.start, run.stop)]

    @cached_property
    def max_parameter_count(self) -> int:
        return max(irf.parameter_count for irf in self.irfs)

    @cached_property
    def has_fixed_slopes(self) -> bool:
        return all(irf.has_fixed_slope for irf in self.irfs)

    @cached_property
    def mixture_weights(self) -> FloatArray:
        """[group, scale]: each group's weight in the mixture that identifies its scale."""
        is_member = self.scales[:, None] == np.arange(self.scales.max() + 1)
        return is_member / is_member.sum(axis=0)


@dataclass(frozen=True)
class Parameters:
    """`items[..., set, parameter]` and `groups[..., group, parameter]`; see `irf` and `latent`."""

    items: FloatArray
    groups: FloatArray

    def to_vector(self) -> FloatArray:
        """Concatenate the item and group parameters along the last axis."""
        leading_shape = self.items.shape[:-2]
        return np.concatenate(
            [self.items.reshape(*leading_shape, -1), self.groups.reshape(*leading_shape, -1)], axis=-1
        )

    def unpack_vector(self, vector: FloatArray) -> Parameters:
        """Invert `to_vector`, using the shapes of these parameters."""
        item_shape, group_shape = self.items.shape[-2:], self.groups.shape[-2:]
        leading_shape, item_size = vector.shape[:-1], item_shape[0] * item_shape[1]
        return Parameters(
            vector[..., :item_size].reshape(*leading_shape, *item_shape),
            vector[..., item_size:].reshape(*leading_shape, *group_shape),
        )


@dataclass(frozen=True)
class Problem:
    """A model with response patterns, their row `weights`, and the `code_totals` under those weights."""

    model: Model
    patterns: ResponsePatterns
    weights: FloatArray
    code_totals: FloatArray

    @cached_property
    def outcome_starts(self) -> IntArray:
        """[set + 1]: the index of each parameter set's first outcome. A set has one for each code but 0."""
        return np.r_[0, self.patterns.code_counts[self.model.set_items].cumsum()]

    def map_pattern_outcomes(self, group: int) -> IntArray:
        """Return the outcomes [pattern, position] that the patterns denote in `group`, with -1 for none."""
        patterns = self.patterns
        return kernel.map_codes_to_outcomes(
            self._first_outcomes[group], patterns.blocks, patterns.pattern_blocks, patterns.codes
        )

    @cached_property
    def _first_outcomes(self) -> IntArray:
        sets = self.model.parameter_sets
        return np.where((sets >= 0) & self.model.is_counted, self.outcome_starts[sets], -1)

    @cached_property
    def is_administered(self) -> BoolArray:
        """[group, item]: whether any response enters the likelihood."""
        return self.code_totals.any(axis=2) & self.model.is_counted & (self.model.parameter_sets >= 0)

    @cached_property
    def is_linked(self) -> BoolArray:
        """[group, item]: `is_administered`, without the unlinked sets."""
        return self.is_administered & (self.model.linked_sets >= 0)

    @cached_property
    def set_fractions(self) -> FloatArray:
        return self.patterns.fractions[self.model.set_items]

    @cached_property
    def set_totals(self) -> FloatArray:
        """The weight of each code but 0, as [set, outcome]."""
        totals = np.zeros((len(self.model.set_items), self.code_totals.shape[2] - 1))
        np.add.at(
            totals,
            self.model.parameter_sets[self.is_administered],
            self.code_totals[self.is_administered][:, 1:],
        )
        return totals

    @cached_property
    def score_totals(self) -> FloatArray:
        """The weight of each score, as [set, score]."""
        totals = np.zeros((len(self.set_totals), self.patterns.max_scores.max() + 1))
        for irf, sets in self.model.sets_by_irf.items():
            whole, fractional = np.split(self.set_totals[sets], [irf.category_count], axis=1)
            totals[sets, : irf.max_score + 1] = whole @ irf.build_score_matrix()
            shares = self.set_fractions[sets, None]
            totals[sets, :2] += fractional.sum(axis=1, keepdims=True) * np.c_[1 - shares, shares]
        return totals

    @cached_property
    def has_all_scores(self) -> BoolArray:
        """[set]: whether every score has a response."""
        return (self.score_totals > 0).sum(axis=1) > self.model.set_max_scores

    @cached_property
    def is_estimable(self) -> BoolArray:
        """[set, parameter]. Intercepts of unobserved scores and of the lowest observed score are not."""
        model, is_observed = self.model, self.score_totals > 0
        has_variation = is_observed.sum(axis=1, keepdims=True) > 1
        is_estimable = has_variation & (
            np.arange(model.max_parameter_count) < model.set_parameter_counts[:, None]
        )
        is_score = np.arange(is_observed.shape[1]) <= model.set_max_scores[:, None]
        is_above_lowest = is_observed & (is_observed.cumsum(axis=1) > 1)
        is_estimable[:, 1 : is_observed.shape[1]] &= (is_above_lowest | ~is_score)[:, 1:]
        is_estimable[:, 0] &= ~np.array([irf.has_fixed_slope for irf in model.irfs])[model.set_items]
        columns = np.arange(model.max_parameter_count)
        is_nuisance = (columns >= model.base_parameter_counts[:, None]) & (
            columns < model.set_parameter_counts[:, None]
        )
        has_effect = np.asarray(
            has_variation if self.patterns.has_testlets else self.set_totals.sum(axis=1, keepdims=True) > 0
        )
        if self.ties is not None:
            has_effect = has_effect & (self.ties >= 0)[:, None]
        return np.where(is_nuisance, has_effect, is_estimable)

    @cached_property
    def is_estimated(self) -> BoolArray:
        """[set, parameter]: `is_estimable`, without the linked sets and tied parameters of fixed items."""
        model = self.model
        if not model.has_fixed_items:
            return self.is_estimable
        is_estimated, tied_sets = self.is_estimable.copy(), self.tied_sets[0]
        is_estimated[: model.linked_set_count] = False
        is_estimated[tied_sets, model.set_parameter_counts[tied_sets] - 1] = False
        return is_estimated

    @cached_property
    def ties(self) -> IntArray | None:
        """[set]: the index of the equality constraint on the last parameter, within a scale.

        It is -1 where no group has two of a testlet's items, so that the testlet SD is 0.
        """
        model, ties = self.model, self.patterns.ties
        if ties is None:
            return None
        is_member = ties[:, None] == np.arange(ties.max() + 1)
        is_identified = (
            model.mixture_weights.T
            @ (self.is_administered.astype(int) @ is_member > self.patterns.has_testlets)
            > 0
        )
        tie_coordinates = model.set_scales, ties[model.set_items]
        return np.where(
            is_identified[tie_coordinates], np.ravel_multi_index(tie_coordinates, is_identified.shape), -1
        )

    @cached_property
    def tied_sets(self) -> tuple[IntArray, IntArray]:
        """The parameter sets whose last parameter is estimated under an equality constraint, and their
        `ties`.
        """
        if self.ties is None:
            return np.empty(0, int), np.empty(0, int)
        sets = np.flatnonzero(
            self.is_estimable[np.arange(len(self.ties)), self.model.set_parameter_counts - 1]
        )
        return sets, self.ties[sets]

    @property
    def free_parameter_count(self) -> int:
        """The number of item parameters that are estimated, less the constraints on the scales."""
        model = self.model
        ties = self.tied_sets[1]
        constraint_count = (model.scales.max() + 1) * (
            2 - model.has_fixed_slopes + len(model.population.centered_columns)
        )
        return int(self.is_estimable.sum() - len(ties) + len(np.unique(ties)) - constraint_count)

    def exclude_items(self, item_mask: BoolArray) -> Problem:
        return replace(self, model=replace(self.model, is_counted=self.model.is_counted & ~item_mask))

    def reweight_students(self, student_weights: FloatArray) -> Problem:
        weights = self.patterns.sum_row_weights(student_weights)
        return replace(self, weights=weights, code_totals=self.patterns.compute_code_totals(weights))

    def replace_model(self, model: Model) -> Problem:
        return replace(self, model=model)


def assign_parameter_sets(owners: IntArray, is_administered: BoolArray) -> IntArray:
    """Return the map [group, item] in which groups with equal `owners[group, item]` share a parameter set.

    Parameter sets without a response get -1.
    """
    keys = owners * owners.shape[1] + np.arange(owners.shape[1])
    used_keys = np.unique(keys[is_administered])
    return np.where(np.isin(keys, used_keys), np.searchsorted(used_keys, keys), -1)


def compute_starting_values(problem: Problem) -> Parameters:
    """Return standard normal groups, and items that roughly reproduce their score frequencies."""
    model, totals = problem.model, problem.score_totals
    items = np.zeros((len(totals), model.max_parameter_count))
    is_observed = totals > 0
    lowest_totals = totals[np.arange(len(totals)), is_observed.argmax(axis=1), None]
    with np.errstate(divide="ignore", invalid="ignore"):
        logits = np.where(is_observed, 1.15 * np.log(totals / lowest_totals), -EMPTY_CATEGORY_LOGIT)
    logits += np.where(is_observed & ~is_observed[:, :1], EMPTY_CATEGORY_LOGIT, 0)
    for irf, sets in model.sets_by_irf.items():
        items[sets, : irf.parameter_count] = irf.compute_starting_values(logits[sets, 1 : irf.max_score + 1])
        if isinstance(irf, OmissionModel):
            items[sets, irf.base.parameter_count] = irf.compute_starting_intercepts(problem.set_totals[sets])
    return Parameters(items, model.population.build_starting_values(len(model.scales)))


def complete_parameters(problem: Problem, start: Parameters) -> Parameters:
    """Pad the group parameters of `start` with their defaults, and set unidentified testlet SDs to 0."""
    model, items = problem.model, start.items.copy()
    groups = model.population.build_starting_values(len(model.scales))
    groups[:, : start.groups.shape[1]] = start.groups
    if problem.ties is not None and not model.has_fixed_items:
        items[problem.ties < 0, model.set_parameter_counts[problem.ties < 0] - 1] = 0
    return Parameters(items, groups)


def standardize_scales(model: Model, parameters: Parameters) -> tuple[Parameters, FloatArray, FloatArray]:
    """Impose each scale's identification constraint; also return the shifts and factors [...,
    scale] removed.
    """
    means, log_sds = parameters.groups[..., 0], parameters.groups[..., 1]
    shift, factor = normal.compute_mixture_moments(means, np.exp(2 * log_sds), model.mixture_weights)
    if model.has_fixed_slopes:
        factor = np.ones_like(factor)
    scales = model.set_scales
    items = parameters.items.copy()
    for irf, sets in model.sets_by_irf.items():
        index = (..., sets, slice(irf.parameter_count))
        items[index] = irf.rescale_parameters(
            items[index], shift[..., scales[sets]], factor[..., scales[sets]]
        )
    group_shift, group_factor = shift[..., model.scales], factor[..., model.scales]
    groups = parameters.groups.copy()
    groups[..., 0], groups[..., 1] = (means - group_shift) / group_factor, log_sds - np.log(group_factor)
    return Parameters(items, groups), shift, factor


def drop_nuisance_parameters(model: Model, items: FloatArray) -> FloatArray:
    """Return `items[..., set, parameter]` without the parameters of nuisance models."""
    width = model.base_parameter_counts.max()
    return items[..., :width] * (np.arange(width) < model.base_parameter_counts[:, None])


def get_nuisance_parameters(model: Model, items: FloatArray) -> dict[str, FloatArray]:
    """Return the parameters [set] of nuisance models, by name."""
    by_name: dict[str, FloatArray] = {}
    for irf, sets in model.sets_by_irf.items():
        if not isinstance(irf, NuisanceModel):
            continue
        for name, values in irf.describe_parameters(items[sets]).items():
            by_name.setdefault(name, np.full(len(items), np.nan))[sets] = values
    return by_name


def clip_to_bounds(model: Model, parameters: Parameters) -> Parameters:
    """Return the nearest parameters within the bounds on slopes, means and SDs."""
    items = cap_slopes(parameters.items, model.set_max_scores, SLOPE_BOUND)
    groups = parameters.groups.copy()
    groups[..., :2] = np.clip(groups[..., :2], normal.LOWER_BOUNDS, normal.UPPER_BOUNDS)
    return Parameters(items, groups)


def is_slope_at_bound(items: FloatArray) -> BoolArray:
    return np.abs(items[..., 0]) >= 0.999 * SLOPE_BOUND


def is_group_at_bound(groups: FloatArray) -> BoolArray:
    """Return a mask [group, parameter]. Only the mean and SD of ability have bounds."""
    is_at_bound = (groups[:, :2] <= normal.LOWER_BOUNDS + 1e-3) | (
        groups[:, :2] >= normal.UPPER_BOUNDS - 1e-3
    )
    return np.pad(is_at_bound, ((0, 0), (0, groups.shape[1] - 2)))


def index_parameters_by_scale(model: Model) -> IntArray:
    """Return the indices [scale, slot] of each scale's parameters in `Parameters.to_vector`, padded
    with -1.
    """
    scales = np.r_[
        np.repeat(model.set_scales, model.max_parameter_count),
        np.repeat(model.scales, model.population.parameter_count),
    ]
    sizes = np.bincount(scales)
    slots = np.full((len(sizes), sizes.max()), -1)
    slots[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(scales, kind="stable")
    return slots
