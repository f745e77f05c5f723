"""The population model of exported scores: the universe's, plus background variables and the school."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.study import Background, Cycle
from multiverse.data.survey.missing_codes import find_outlying_codes
from multiverse.errors import ScalingError
from multiverse.irt.latent.regression import RegressionDesign, RegressionState, fit_latent_regression
from multiverse.irt.latent.school_effects import compute_school_means, fit_school_effects
from multiverse.scaling.conditioning.regressors import (
    MIN_STUDENTS_PER_REGRESSOR,
    build_design_matrix,
    encode_numeric,
    select_components,
    standardize_columns,
)

# Numbers with at most this many distinct values may be codes, and so also enter as categories.
_MAX_CODE_COUNT = 12
_MAX_CATEGORY_COUNT = 100
_PATTERN_VARIANCE_SHARE = 0.9


@dataclass(frozen=True)
class FullConditioning:
    """The regressors that are added in one cycle. All arrays are [student].

    The `named` variables enter directly, and the `matched` ones, which patterns select, through their
    principal components. Numbers enter as categories too if their name is in `categorical`.
    """

    named: Mapping[str, Background]
    matched: Mapping[str, Background]
    categorical: frozenset[str]
    schools: IntArray | None

    @staticmethod
    def from_cycle(
        cycle: Cycle, requested_columns: Sequence[str], categorical_patterns: Sequence[str]
    ) -> FullConditioning:
        """Collect all variables of `cycle`. `requested_columns` are the spec's names and patterns."""
        named = dict(cycle.details.variables) if cycle.details else {}
        defined_keys, requested_keys = (
            set(map(str.casefold, named)),
            set(map(str.casefold, requested_columns)),
        )
        columns = {
            name: column
            for name, column in cycle.match_background(*requested_columns).items()
            if name.casefold() not in defined_keys
        }
        named |= {name: column for name, column in columns.items() if name.casefold() in requested_keys}
        matched = {name: column for name, column in columns.items() if name not in named}
        categorical = frozenset(map(str.casefold, cycle.match_background(*categorical_patterns)))
        return FullConditioning(
            _mask_outlying_codes(named), _mask_outlying_codes(matched), categorical, cycle.school
        )

    def extend_regression(
        self, state: RegressionState, students: IntArray, group_name: str
    ) -> RegressionState:
        """Refit the regression `state` of the cycle's `students` with the added regressors and the school."""
        weight_shares = state.students.weights / state.students.weights.sum()
        blocks = [
            select_components(
                self._encode_variables(variables, students, weight_shares), weight_shares, share
            )
            for variables, share in ((self.named, 1.0), (self.matched, _PATTERN_VARIANCE_SHARE))
            if variables
        ]
        if blocks:
            design = _add_regressors(state.design, blocks, weight_shares)
            state = _require_converged(fit_latent_regression(design, state.students), group_name)
        if self.schools is None:
            return state
        schools = np.unique(self.schools[students], return_inverse=True)[1]
        school_sizes = np.bincount(schools)
        if not 1 < len(school_sizes) < len(schools):
            return state
        # A school's effect correlates with its composition and its size, which a random intercept denies.
        context = np.column_stack([compute_school_means(state.means, schools), np.log(school_sizes)[schools]])
        design = _add_regressors(state.design, [standardize_columns(context, weight_shares)], weight_shares)
        state = _require_converged(fit_latent_regression(design, state.students), group_name)
        return _require_converged(fit_school_effects(state, schools), group_name)

    def _encode_variables(
        self, variables: Mapping[str, Background], students: IntArray, weight_shares: FloatArray
    ) -> FloatArray:
        """Return the standardized columns [student, column] of `variables`. Rare categories are pooled."""
        blocks: list[FloatArray] = [np.empty((len(students), 0))]
        for name, variable in variables.items():
            codes = variable.codes[students]
            values, counts = np.unique(codes, return_counts=True)
            if variable.numbers is not None:
                blocks.append(encode_numeric(variable.numbers[students], weight_shares))
            has_few_values = np.count_nonzero(values >= 0) <= _MAX_CODE_COUNT
            if variable.numbers is None or has_few_values or name.casefold() in self.categorical:
                frequent = np.argsort(-counts, kind="stable")[:_MAX_CATEGORY_COUNT]
                frequent = frequent[counts[frequent] >= MIN_STUDENTS_PER_REGRESSOR]
                blocks.append((codes[:, None] == values[frequent]).astype(float))
        return standardize_columns(np.hstack(blocks), weight_shares)


def _mask_outlying_codes(variables: Mapping[str, Background]) -> dict[str, Background]:
    """Return `variables` with NaN for codes such as 9999, which would attenuate their slopes."""
    masked_variables = dict(variables)
    for name, variable in variables.items():
        if variable.numbers is not None:
            is_code = np.isin(variable.numbers, find_outlying_codes(variable.numbers))
            masked_variables[name] = replace(variable, numbers=np.where(is_code, np.nan, variable.numbers))
    return masked_variables


def _add_regressors(
    design: RegressionDesign, blocks: Sequence[FloatArray], weight_shares: FloatArray
) -> RegressionDesign:
    return replace(design, location=build_design_matrix([design.location, *blocks], weight_shares))


def _require_converged(state: RegressionState | None, group_name: str) -> RegressionState:
    if state is None:
        raise ScalingError(
            f"The regression on the school and the background variables did not converge in {group_name}. "
            "Remove variables from `data.background`, or pass `--conditioning universe`."
        )
    return state
