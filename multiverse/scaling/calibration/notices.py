"""Notices about degenerate or boundary estimates in a fit that converged."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.errors import format_list
from multiverse.irt.estimation.em import Fit
from multiverse.irt.irf.response_functions import compute_step_difficulties, group_by_irf
from multiverse.irt.model import (
    SLOPE_BOUND,
    Problem,
    is_group_at_bound,
    is_slope_at_bound,
)
from multiverse.notices import Notice, Severity
from multiverse.scaling.calibration.spec import CalibrationSpec
from multiverse.scaling.linking.methods import LinkingOption, MeanMeanLinking
from multiverse.scaling.sample import Sample

_MAX_ABS_DIFFICULTY = 10
_DIFFICULTY_LINK_CONSEQUENCE = "The results of these groups may be off by tens of points."


def build_fit_notices(
    sample: Sample, spec: CalibrationSpec, is_complete: BoolArray, item_fit: Fit, last_fit: Fit
) -> tuple[Notice, ...]:
    """Return the notices on the items of `item_fit` and the groups of `last_fit`.

    `is_complete[set]` is true if every score category of the parameter set has a response.
    """
    return (*_iter_group_notices(sample, last_fit), *_iter_item_notices(sample, spec, is_complete, item_fit))


def is_relevant_to_link(notice: Notice, linking: LinkingOption) -> bool:
    """Return whether a calibration's `notice` applies under `linking`. Links on curves use no difficulty."""
    return not (linking.matches_curves and notice.consequence == _DIFFICULTY_LINK_CONSEQUENCE)


def build_group_notice(
    sample: Sample, group_mask: BoolArray, template: str, severity: Severity, consequence: str
) -> Notice:
    """Return a notice on the groups of `group_mask`, whose names replace `{}` in `template`."""
    names = sample.get_group_names(group_mask)
    return Notice(template.format(format_list(names)), severity, consequence, groups=names)


def build_item_notice(
    sample: Sample, problem: Problem, set_mask: BoolArray, template: str, severity: Severity, consequence: str
) -> Notice:
    """Return a notice on the parameter sets of `set_mask`, whose names replace `{}` in `template`.

    It concerns only the groups that were administered the item: a scale that spans several cycles also
    assigns the set to groups that were not.
    """
    model, labels = problem.model, []
    concerned_mask = np.zeros_like(problem.is_administered)
    for set_index in np.flatnonzero(set_mask):
        item = model.set_items[set_index]
        group_mask = problem.is_administered[:, item] & (model.parameter_sets[:, item] == set_index)
        concerned_mask[:, item] |= group_mask
        name, group_names = sample.items.names[sample.item_indices[item]], sample.get_group_names(group_mask)
        labels.append(f"{name} in {group_names[0]}" if len(group_names) == 1 else name)
    return Notice(
        template.format(format_list(dict.fromkeys(labels))),
        severity,
        consequence,
        groups=sample.get_group_names(concerned_mask.any(axis=1)),
        items=sample.get_item_names(concerned_mask.any(axis=0)),
    )


def _iter_group_notices(sample: Sample, fit: Fit) -> Iterator[Notice]:
    is_extreme = _find_extreme_groups(fit.problem)
    if is_extreme.any():
        yield build_group_notice(
            sample,
            is_extreme,
            "Every response is right, or every one wrong, in {}: its results are arbitrary.",
            "serious",
            "The results of these groups are arbitrary, as is the reporting scale if they define it.",
        )
    is_at_bound = is_group_at_bound(fit.parameters.groups).any(axis=1)
    if is_at_bound.any():
        yield build_group_notice(
            sample,
            is_at_bound,
            "The mean or SD stopped at its bound: {}.",
            "serious",
            "The results of these groups are set by the bound, and may distort the reporting scale.",
        )
    is_skew_at_limit = fit.problem.model.population.is_skew_at_limit(fit.parameters.groups)
    if is_skew_at_limit.any():
        yield build_group_notice(
            sample,
            is_skew_at_limit,
            "The skew is near its limit: {}.",
            "warning",
            "These groups may be more skewed than the model allows, which affects their outer percentiles.",
        )


def _iter_item_notices(
    sample: Sample, spec: CalibrationSpec, is_complete: BoolArray, fit: Fit
) -> Iterator[Notice]:
    problem, parameters = fit.problem, fit.parameters.items
    build_notice = partial(build_item_notice, sample, problem)
    if not is_complete.all():
        yield build_notice(
            ~is_complete,
            "A score has no response, and is given probability 0: {}.",
            "warning",
            "These items tell less about ability there, and take no part in a link.",
        )
    has_bounded_slope = is_slope_at_bound(parameters)
    if has_bounded_slope.any():
        yield build_notice(
            has_bounded_slope,
            f"The slope stopped at its bound of {SLOPE_BOUND:g}: {{}}.",
            "serious",
            "These items dominate the fit, so the means, SDs and errors of these groups may be biased.",
        )
    max_abs_difficulties = np.nanmax(
        np.abs(compute_step_difficulties(parameters, problem.model.set_max_scores)), axis=1
    )
    has_extreme_difficulty = (
        is_complete
        & (parameters[:, 0] >= MeanMeanLinking.min_slope)
        & (max_abs_difficulties > _MAX_ABS_DIFFICULTY)
    )
    if spec.dif.links_countries and has_extreme_difficulty.any():
        yield build_notice(
            has_extreme_difficulty,
            f"A difficulty beyond {_MAX_ABS_DIFFICULTY} logits can dominate a link on difficulties: "
            "{}. Raise `min_slope`, or compare with `haebara`.",
            "serious",
            _DIFFICULTY_LINK_CONSEQUENCE,
        )
    is_nonmonotonic = np.zeros(len(parameters), bool)
    for irf, set_indices in problem.model.sets_by_irf.items():
        is_nonmonotonic[set_indices] = irf.is_nonmonotonic(parameters[set_indices])
    if is_nonmonotonic.any():
        yield build_notice(
            is_nonmonotonic,
            "The curve turns within 2 SD of the mean, so more ability can score less: "
            "{}. The likelihood may then have several maxima.",
            "serious",
            "The scale may measure something other than ability, which would bias means and SDs.",
        )


def _find_extreme_groups(problem: Problem) -> BoolArray:
    """Return [group]: whether all responses have their item's lowest score, or all its highest."""
    model = problem.model
    # Rows: has a score above the lowest; has a score below the highest.
    has_other_score = np.zeros((2, problem.patterns.group_count), bool)
    for irf, items in group_by_irf(model.irfs).items():
        totals = (problem.code_totals[:, items, 1:] * problem.is_administered[:, items, None]).sum(axis=1)
        has_score = totals[:, : irf.category_count] @ irf.build_score_matrix() > 0
        has_other_score |= np.stack([has_score[:, 1:].any(axis=1), has_score[:, :-1].any(axis=1)])
    return ~(has_other_score[0] & has_other_score[1])
