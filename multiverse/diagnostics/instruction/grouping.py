"""The analysis of one grouping of the students into taught and untaught."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.diagnostics.instruction.anchors import purify_anchors, select_single_anchor
from multiverse.diagnostics.instruction.model import BdiffEstimates, estimate_bdiff
from multiverse.diagnostics.instruction.variance_design import VarianceDesign
from multiverse.irt.patterns import ScoredResponses

AnchorMethod = Literal["purified", "others", "single"]
UNKNOWN = -1
DEFAULT_MIN_RESPONSES = 100
_GROUP_NAMES = ("untaught", "taught")
_MIN_ITEMS = 3  # Needed to identify the slopes.
# Without anchors, a weak prior on the shifts selects one of the equally likely solutions. The choice is
# irrelevant, since the screening estimates are centered afterwards.
_SCREENING_PRIOR_SD, _SCREENING_TOLERANCE = 3.0, 1e-4


@dataclass(frozen=True)
class Grouping:
    """The `exposure[student]` to the topic of the studied items: 1 if taught, 0 if not, or `UNKNOWN`."""

    name: str
    exposure: IntArray
    studied_mask: BoolArray


@dataclass(frozen=True)
class GroupingResult:
    """The estimates of a grouping, and the reason for each studied item that was not tested.

    `student_counts` is [group], `response_counts` is [item, group], and `degrees_of_freedom` is [item]. The
    rows of `estimates` are the steps of the split items: the tested items and rejected anchor candidates.
    """

    student_counts: IntArray
    response_counts: IntArray
    degrees_of_freedom: FloatArray
    skip_reasons: dict[int, str]
    anchors: IntArray = field(default_factory=lambda: np.empty(0, int))
    estimates: BdiffEstimates | None = None


def examine_grouping(
    scored: ScoredResponses,
    design: VarianceDesign,
    grouping: Grouping,
    anchoring: AnchorMethod | BoolArray,
    min_responses: int,
) -> GroupingResult:
    """Fit the two-group model, if any studied item is testable. `anchoring` is a method or an item mask."""
    is_known = grouping.exposure != UNKNOWN
    scored, is_taught = replace(scored, codes=scored.codes[:, is_known]), grouping.exposure[is_known] == 1
    category_counts = _count_codes(scored, is_taught)[..., 1:]
    response_counts = category_counts.sum(axis=2)
    is_score = np.arange(category_counts.shape[2]) <= scored.max_scores[:, None, None]
    is_empty_category = (category_counts == 0) & is_score
    clusters = None if design.clusters is None else design.clusters[is_known]
    cluster_counts = _count_clusters(scored, is_taught, grouping.studied_mask, clusters)

    skip_reasons = {}
    for item in np.flatnonzero(grouping.studied_mask).tolist():
        if not isinstance(anchoring, str) and anchoring[item]:
            skip_reasons[item] = "it is named as an anchor"
        elif response_counts[item].min() < min_responses:
            count, group_name = response_counts[item].min(), _GROUP_NAMES[response_counts[item].argmin()]
            skip_reasons[item] = f"{count} responses from the {group_name}, under {min_responses}"
        elif is_empty_category[item].any():
            group, score = np.argwhere(is_empty_category[item])[0]
            skip_reasons[item] = f"none of the {_GROUP_NAMES[group]} has score {score}"
        elif cluster_counts[item] < 2:
            skip_reasons[item] = "one group's responses all come from one cluster"
    degrees_of_freedom = np.minimum(cluster_counts - 1, design.degrees_of_freedom)
    result = GroupingResult(
        np.bincount(is_taught, minlength=2), response_counts, degrees_of_freedom, skip_reasons
    )
    is_tested = grouping.studied_mask & ~np.isin(np.arange(len(response_counts)), list(skip_reasons))
    if not is_tested.any():
        return result

    has_variance = (category_counts.sum(axis=1) > 0).sum(axis=1) > 1
    is_candidate = has_variance & ~(grouping.studied_mask if isinstance(anchoring, str) else is_tested)
    is_splittable = ~is_empty_category.any(axis=(1, 2))
    data = _TwoGroupData(scored, is_taught, design.select_students(is_known))
    try:
        is_anchor = _select_anchors(data, is_tested, is_candidate, is_splittable, anchoring)
        if not (is_anchor & response_counts.all(axis=1)).any():
            raise _NotEstimableError("no anchor is left that both groups answered; name some in `anchors`")
        estimates = data.fit_model(is_tested | (is_candidate & is_splittable & ~is_anchor), is_anchor)
    except _NotEstimableError as error:
        failures = dict.fromkeys(np.flatnonzero(is_tested).tolist(), str(error))
        return replace(result, skip_reasons=skip_reasons | failures)
    is_degenerate = (
        estimates.is_slope_at_bound[0] | (estimates.slopes[0] <= 0) | ~(estimates.standard_errors[0] > 0)
    )
    for item in estimates.items[is_degenerate & is_tested[estimates.items]].tolist():
        skip_reasons[item] = "its slope is not positive, or has no finite estimate"
    return replace(result, skip_reasons=skip_reasons, anchors=np.flatnonzero(is_anchor), estimates=estimates)


class _NotEstimableError(Exception):
    """The reason why a grouping's model has no estimates."""


@dataclass(frozen=True)
class _TwoGroupData:
    scored: ScoredResponses
    is_taught: BoolArray
    design: VarianceDesign

    def fit_model(self, is_split: BoolArray, is_anchor: BoolArray, **options: float) -> BdiffEstimates:
        """Fit only the split and anchor items. They keep their indices in the result."""
        items = np.flatnonzero(is_split | is_anchor)
        if len(items) < _MIN_ITEMS:
            raise _NotEstimableError(f"fewer than {_MIN_ITEMS} items can be scaled")
        scored = ScoredResponses(
            self.scored.codes[items], self.scored.max_scores[items], self.scored.fractions[items]
        )
        estimates = estimate_bdiff(
            scored, self.is_taught, is_split[items], self.design, samples=None, **options
        )
        if not estimates.is_valid[0]:
            raise _NotEstimableError("the two-group model did not converge")
        return replace(estimates, items=items[estimates.items])


def _select_anchors(
    data: _TwoGroupData,
    is_tested: BoolArray,
    is_candidate: BoolArray,
    is_splittable: BoolArray,
    anchoring: AnchorMethod | BoolArray,
) -> BoolArray:
    """Return the mask of the anchors among the candidates."""
    if not isinstance(anchoring, str):
        return anchoring & is_candidate
    is_screened = is_candidate & is_splittable
    if anchoring == "others" or not is_screened.any():
        return is_candidate
    screening = data.fit_model(
        is_tested | is_screened,
        np.zeros_like(is_tested),
        prior_sd=_SCREENING_PRIOR_SD,
        tolerance=_SCREENING_TOLERANCE,
    )
    is_anchor = purify_anchors(screening, is_screened)
    if not is_anchor.any():
        return is_anchor
    if anchoring == "single":
        return select_single_anchor(screening, is_anchor)
    # An item with an empty category in one group cannot be screened, so there is no evidence against it.
    return is_anchor | (is_candidate & ~is_splittable)


def _count_codes(scored: ScoredResponses, is_taught: BoolArray) -> IntArray:
    """Return the counts [item, group, code]."""
    code_count = int(scored.max_scores.max()) + 3
    counts = [np.bincount(code_count * is_taught + codes, minlength=2 * code_count) for codes in scored.codes]
    return np.array(counts).reshape(-1, 2, code_count)


def _count_clusters(
    scored: ScoredResponses, is_taught: BoolArray, studied_mask: BoolArray, clusters: IntArray | None
) -> FloatArray:
    """Return, for each studied item, the smaller of the groups' cluster counts; infinity if unknown."""
    cluster_counts = np.full(len(studied_mask), np.inf)
    if clusters is not None:
        for item in np.flatnonzero(studied_mask):
            has_response = scored.codes[item] > 0
            cluster_counts[item] = min(
                len(np.unique(clusters[has_response & group_mask])) for group_mask in (is_taught, ~is_taught)
            )
    return cluster_counts
