"""Detection of groups whose student weights are very unequal."""

import numpy as np

from multiverse.data.study import Cycle
from multiverse.errors import format_list
from multiverse.notices import Notice, Severity, format_group_names
from multiverse.spec.schema.data import MIN_GROUP_SIZE

_MAX_DESIGN_EFFECT = 5
# One student dominates a group with both this share of its total weight and this multiple of its mean weight.
_DOMINANT_SHARE, _DOMINANT_RATIO = 0.05, 20


def check_weight_variation(cycle: Cycle, location: str) -> list[Notice]:
    """Return notices of the groups whose weights are very unequal.

    The design effect is the number of students divided by Kish's effective sample size, sum(w)^2 / sum(w^2).
    The notice is serious if the effective size is below the limit for a group.
    """
    student_counts, totals = np.bincount(cycle.country), np.bincount(cycle.country, cycle.weights)
    effective_sizes = totals**2 / np.bincount(cycle.country, cycle.weights**2)
    max_weights = np.zeros(len(totals))
    np.maximum.at(max_weights, cycle.country, cycle.weights)
    max_shares = max_weights / totals
    has_dominant_student = (max_shares > _DOMINANT_SHARE) & (max_shares * student_counts > _DOMINANT_RATIO)
    is_unequal = has_dominant_student | (student_counts > _MAX_DESIGN_EFFECT * effective_sizes)

    def build_notice(indices: np.ndarray, severity: Severity, consequence: str) -> Notice:
        descriptions = (
            f"{cycle.countries[index]} ({student_counts[index]:,} students count as "
            f"{effective_sizes[index]:,.0f}, and one has {max_shares[index]:.1%} of the weight)"
            for index in indices
        )
        return Notice(
            f"The weights{location} are very unequal in {format_list(descriptions, 4)}. Check `weight`.",
            severity,
            consequence,
            groups=format_group_names((cycle.countries[index] for index in indices), cycle.name),
        )

    is_tiny = effective_sizes < MIN_GROUP_SIZE
    serious_indices, other_indices = (
        np.flatnonzero(is_unequal & is_tiny),
        np.flatnonzero(is_unequal & ~is_tiny),
    )
    notices = []
    if len(serious_indices):
        consequence = "A few students decide the results of these groups, and can distort those of others."
        notices.append(build_notice(serious_indices, "serious", consequence))
    if len(other_indices):
        consequence = "The results of these groups are far less precise than their sample sizes suggest."
        notices.append(build_notice(other_indices, "warning", consequence))
    return notices
