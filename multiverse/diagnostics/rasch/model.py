"""The design of a graphical loglinear Rasch model (Kelderman 1984; Kreiner 2011).

    P(x | theta, country) is proportional to
    exp(sum_i [theta * x_i + easiness_i(x_i) + dif_i(x_i, country)] + sum_ij dependence_ij(x_i, x_j))

with every parameter 0 at the score 0. Without interaction terms this is the Rasch or partial credit model.
The total score is always sufficient for theta. Items connected by terms form a *block*, which enters the
symmetric functions as one polynomial in its subtotal, or as one per country if it has DIF.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray, concatenate_ranges, sum_by_label
from multiverse.diagnostics.rasch.responses import ResponseMatrix

# An interaction term: one item for its DIF by country, or two in ascending order for their local dependence.
type Term = tuple[int, ...]


@dataclass(frozen=True)
class LoglinearDesign:
    """The design matrix and sufficient statistics of the conditional likelihood.

    A *row* is one response pattern of one block, in one country if the block has DIF. Its log weight is
    `matrix[row, parameter] @ parameters`, its frequency is `observed[row]`, and it contributes to the
    polynomial coefficient `coefficient_index[row]`. The parameters are the easinesses that
    `step_mask[item, score]` marks, followed by those of each term in `term_columns`: [score, score] for
    dependence, and [country, score] for DIF. `polynomial_country[polynomial]` is -1 if all countries share
    the polynomial. The other fields are defined in `symmetric_functions`.
    """

    matrix: FloatArray
    observed: FloatArray
    coefficient_index: IntArray
    step_mask: BoolArray
    term_columns: Mapping[Term, slice]
    offsets: IntArray
    polynomial_country: IntArray
    is_administered: BoolArray
    groups: IntArray
    totals: IntArray
    counts: FloatArray

    def compute_weights(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log weights [row], normalized within each polynomial, and the coefficients."""
        log_weights = self.matrix @ parameters
        polynomial = np.searchsorted(self.offsets, self.coefficient_index, side="right") - 1
        log_weights -= np.log(sum_by_label(polynomial, np.exp(log_weights)))[polynomial]
        return log_weights, sum_by_label(self.coefficient_index, np.exp(log_weights))


def find_blocks(terms: frozenset[Term]) -> list[list[int]]:
    """Return the connected components, under local dependence, of the items in `terms`."""
    blocks: list[set[int]] = []
    for term in sorted(terms):
        merged = set(term).union(*(block for block in blocks if block & set(term)))
        blocks = [block for block in blocks if not block & merged] + [merged]
    return [sorted(block) for block in blocks]


def build_loglinear_design(responses: ResponseMatrix, terms: frozenset[Term]) -> LoglinearDesign:
    """Build the design of the model with `terms`. Every student must have scores on all their items."""
    max_scores, country_count = responses.max_scores, len(responses.countries)
    has_scores = responses.forms.sum(axis=0) > 0
    categories = np.arange(max_scores.max() + 1)
    step_mask = has_scores[:, None] & (categories > 0) & (categories <= max_scores[:, None])
    step_columns = np.where(step_mask, step_mask.cumsum().reshape(step_mask.shape) - 1, -1)
    term_columns, parameter_count = {}, int(step_mask.sum())
    for term in sorted(terms):
        term_size = int(max_scores[list(term)].prod()) * (country_count if len(term) == 1 else 1)
        term_columns[term] = slice(parameter_count, parameter_count + term_size)
        parameter_count += term_size
    blocks = find_blocks(terms)
    has_no_term = has_scores.copy()
    has_no_term[[item for block in blocks for item in block]] = False

    category_counts = max_scores[has_no_term] + 1
    row_items = np.repeat(np.flatnonzero(has_no_term), category_counts)
    row_scores = concatenate_ranges(np.zeros_like(category_counts), category_counts)
    matrices = [_build_indicators(step_columns[row_items, row_scores][None], parameter_count)]
    observed = [responses.counts.sum(axis=0)[row_items, row_scores]]
    coefficient_indices = [np.arange(len(row_items))]
    polynomial_lengths, polynomial_countries = category_counts.tolist(), [-1] * len(category_counts)
    for block in blocks:
        copy_count = country_count if any((item,) in terms for item in block) else 1
        shape = (copy_count, *(max_scores[block] + 1))
        country, *patterns = np.indices(shape).reshape(len(shape), -1)
        scores = dict(zip(block, patterns, strict=True))
        active_columns = [step_columns[item, scores[item]] for item in block]
        for term in (term for term in term_columns if term[0] in block):
            outer_index = country if len(term) == 1 else scores[term[0]] - 1
            inner_index = scores[term[-1]] - 1
            column = term_columns[term].start + outer_index * max_scores[term[-1]] + inner_index
            active_columns.append(np.where((outer_index >= 0) & (inner_index >= 0), column, -1))
        matrices.append(_build_indicators(np.array(active_columns), parameter_count))
        rows = np.ravel_multi_index((responses.country % copy_count, *responses.scores[:, block].T), shape)
        observed.append(np.bincount(rows, minlength=len(country)).astype(float))
        length = int(max_scores[block].sum()) + 1
        coefficient_indices.append(sum(polynomial_lengths) + country * length + np.sum(patterns, axis=0))
        polynomial_lengths += [length] * copy_count
        polynomial_countries += [-1] if copy_count == 1 else range(copy_count)

    has_dif = max(polynomial_countries) >= 0
    strata = responses.form_country_strata if has_dif else responses.form_strata
    group_keys, groups = np.unique(strata.groups, return_inverse=True)
    group_form, group_country = np.divmod(group_keys, country_count if has_dif else 1)
    polynomial_country = np.array(polynomial_countries)
    is_administered = (polynomial_country < 0) | (polynomial_country == group_country[:, None])
    is_administered[:, : len(category_counts)] = responses.forms[:, has_no_term][group_form]
    return LoglinearDesign(
        matrix=np.concatenate(matrices),
        observed=np.concatenate(observed),
        coefficient_index=np.concatenate(coefficient_indices),
        step_mask=step_mask,
        term_columns=term_columns,
        offsets=np.cumsum([0, *polynomial_lengths]),
        polynomial_country=polynomial_country,
        is_administered=is_administered,
        groups=groups,
        totals=strata.totals,
        counts=strata.counts,
    )


def _build_indicators(active_columns: IntArray, parameter_count: int) -> FloatArray:
    """Return a matrix [row, parameter] with 1 in the columns `active_columns[:, row]`, skipping -1."""
    matrix = np.zeros((active_columns.shape[1], parameter_count + 1))
    matrix[np.arange(active_columns.shape[1]), active_columns] = 1
    return matrix[:, :-1]
