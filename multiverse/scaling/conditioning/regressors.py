"""Build each group's regressors from its students' background variables.

Every level of a categorical variable has an indicator, and columns are centered and rotated to their
principal axes. So there is no reference level, and collinear columns have no effect.
"""

from collections.abc import Sequence

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, Cycle
from multiverse.errors import ScalingError
from multiverse.irt.latent.regression import RegressionDesign
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.sample import Sample

MAX_CATEGORY_COUNT = 3000
MIN_STUDENTS_PER_COMPONENT = 20
MIN_STUDENTS_PER_REGRESSOR = 5
_VARIANCE_TOLERANCE = 1e-10


def get_subgroup_levels(conditioning: ConditioningSpec, cycle: Cycle) -> tuple[tuple[str, ...], IntArray]:
    """Return the subgroup names and each student's level index; a missing value gets `len(names)`."""
    if conditioning.by is None:
        return (), np.zeros(len(cycle.weights), np.int64)
    column = next(iter(cycle.match_background(conditioning.by).values()))
    return column.levels, np.where(column.codes < 0, len(column.levels), column.codes.astype(np.int64))


def build_regression_designs(conditioning: ConditioningSpec, sample: Sample) -> list[RegressionDesign]:
    """Return each group's regression design, with its students in the order of `sample`."""
    designs: list[RegressionDesign] = []
    for cycle in sample.sources:
        names, levels = get_subgroup_levels(conditioning, cycle)
        direct_regressors = (
            [_compute_not_reached_share(cycle, sample.selected_item_indices)]
            if conditioning.not_reached
            else []
        )
        for country in range(len(cycle.countries)):
            students, group_name = np.flatnonzero(cycle.country == country), sample.group_names[len(designs)]
            weights = sample.reweighting.weights[sample.reweighting.groups == len(designs)]
            weight_shares = weights / weights.sum()
            subgroups = _encode_indicators(levels[students])
            location = [
                subgroups,
                *(encode_numeric(values[students], weight_shares) for values in direct_regressors),
                _encode_covariates(conditioning, cycle, students, weight_shares, group_name),
            ]
            designs.append(
                RegressionDesign(
                    build_design_matrix(location, weight_shares),
                    build_design_matrix([subgroups], weight_shares),
                    levels[students],
                    len(names) + 1,
                )
            )
    return designs


def build_design_matrix(blocks: Sequence[FloatArray], weight_shares: FloatArray) -> FloatArray:
    """Return a column of ones followed by the principal axes of the `blocks` [student, column]."""
    return np.column_stack(
        [np.ones(len(weight_shares)), _compute_principal_axes(np.hstack(blocks), weight_shares)[0]]
    )


def standardize_columns(columns: FloatArray, weight_shares: FloatArray) -> FloatArray:
    """Scale to weighted mean 0 and SD 1, and drop columns that are constant up to rounding error."""
    centered = columns - weight_shares @ columns
    sds = np.sqrt(weight_shares @ centered**2)
    has_variance = sds > _VARIANCE_TOLERANCE * np.abs(columns).max(axis=0, initial=0)
    return centered[:, has_variance] / sds[has_variance]


def _encode_covariates(
    conditioning: ConditioningSpec,
    cycle: Cycle,
    students: IntArray,
    weight_shares: FloatArray,
    group_name: str,
) -> FloatArray:
    categorical = cycle.match_background(*conditioning.categorical)
    columns = cycle.match_background(*conditioning.covariates) | categorical
    numeric_values = {key: column.numbers for key, column in columns.items() if key not in categorical}
    numeric_blocks = [
        encode_numeric(values[students], weight_shares)
        for values in numeric_values.values()
        if values is not None
    ]
    categories = {
        key: column.codes[students] for key, column in columns.items() if numeric_values.get(key) is None
    }
    category_counts = {key: len(np.unique(codes)) for key, codes in categories.items()}
    category_count = sum(category_counts.values())
    if category_count > MAX_CATEGORY_COUNT:
        largest_column = max(category_counts, key=category_counts.__getitem__)
        raise ScalingError(
            f"The covariates have {category_count:,} categories in {group_name}, and at most "
            f"{MAX_CATEGORY_COUNT:,} can be used. '{largest_column}' has "
            f"{category_counts[largest_column]:,}: leave it out, or merge its values."
        )
    encoded = np.hstack(
        [np.empty((len(students), 0)), *numeric_blocks, *map(_encode_indicators, categories.values())]
    )
    if conditioning.components < 1:
        return select_components(
            standardize_columns(encoded, weight_shares), weight_shares, conditioning.components
        )
    axes = _compute_principal_axes(encoded, weight_shares)[0]
    if axes.shape[1] * MIN_STUDENTS_PER_REGRESSOR > len(students):
        raise ScalingError(
            f"The covariates make {axes.shape[1]:,} regressors for the {len(students):,} students of "
            f"{group_name}, and each needs {MIN_STUDENTS_PER_REGRESSOR} students. "
            "List fewer `covariates`, or reduce them with `components: 0.8`."
        )
    return axes


def select_components(columns: FloatArray, weight_shares: FloatArray, variance_share: float) -> FloatArray:
    """Return the leading principal components that explain the share `variance_share` of the variance."""
    axes, variances = _compute_principal_axes(columns, weight_shares)
    if not len(variances):
        return axes
    required_count = (
        np.searchsorted(variances.cumsum(), (variance_share - _VARIANCE_TOLERANCE) * variances.sum()) + 1
    )
    max_count = len(weight_shares) // MIN_STUDENTS_PER_COMPONENT
    # Components of equal variance are defined only up to rotation, so keep all or none of them.
    is_retained = variances >= variances[required_count - 1] * (1 - 1e-8)
    if is_retained.sum() > max_count:
        is_retained = variances > variances[max_count] * (1 + 1e-8)
    return axes[:, is_retained]


def _compute_principal_axes(columns: FloatArray, weight_shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the principal component scores and their nonzero variances, in descending order."""
    centered = columns - weight_shares @ columns
    variances, axes = np.linalg.eigh((centered.T * weight_shares) @ centered)
    axis_indices = np.flatnonzero(variances > _VARIANCE_TOLERANCE)[::-1]
    return centered @ axes[:, axis_indices], variances[axis_indices]


def _encode_indicators(codes: IntArray) -> FloatArray:
    return (codes[:, None] == np.unique(codes)).astype(float)


def encode_numeric(values: FloatArray, weight_shares: FloatArray) -> FloatArray:
    """Return the standardized, mean-imputed `values` and an indicator of missingness."""
    is_missing = np.isnan(values)
    if is_missing.all():
        return np.empty((len(values), 0))
    imputed = np.where(
        is_missing, np.average(values[~is_missing], weights=weight_shares[~is_missing]), values
    )
    return np.column_stack([standardize_columns(imputed[:, None], weight_shares), is_missing])


def _compute_not_reached_share(cycle: Cycle, item_indices: IntArray) -> FloatArray:
    """Return each student's share not reached of the administered scaled items; NaN if none."""
    responses = cycle.responses[np.isin(cycle.items, item_indices)]
    administered_counts = (responses != NOT_ADMINISTERED).sum(axis=0)
    return (responses == NOT_REACHED).sum(axis=0) / np.where(
        administered_counts > 0, administered_counts, np.nan
    )
