"""The response-time model's data, item response function and likelihood table."""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.estimation.joint_likelihoods import FactoredTable
from multiverse.irt.estimation.likelihoods import EMPTY_MATRIX, LikelihoodTable, RowRange
from multiverse.irt.irf.nuisance_models import OmissionModel
from multiverse.irt.irf.response_functions import Shape
from multiverse.irt.patterns import ScoredResponses
from multiverse.irt.response_times.density import ResponseTimeDensity, Timings
from multiverse.irt.response_times.population import compute_term_products

_MIN_EXPONENT = -400.0
_TIMED_ROWS_PER_CHUNK = 64  # their factors stay in the CPU cache


@dataclass(frozen=True)
class ResponseTimes:
    """`log_times[item, student]`, NaN where unknown. The code after an item's scores is an omission."""

    log_times: FloatArray

    def select_rows(self, scored: ScoredResponses, students: IntArray) -> _RowResponseTimes:
        """Return the known times of `students` in compressed row form."""
        rows, items = np.nonzero(~np.isnan(self.log_times[:, students].T))
        is_omitted = scored.codes[items, students[rows]] == scored.max_scores[items] + 2
        starts = np.searchsorted(rows, np.arange(len(students) + 1))
        log_times = self.log_times[items, students[rows]].astype(float)
        return _RowResponseTimes(starts, 2 * items + is_omitted, log_times)


class _RowResponseTimes(Timings):
    @property
    def table_class(self) -> type[LikelihoodTable]:
        return ResponseTimeTable


@dataclass(frozen=True, kw_only=True)
class TimedOmission(OmissionModel):
    """The last four parameters are b and log a (see `density`) for answering, and then for omitting."""

    @property
    def nuisance_shapes(self) -> tuple[Shape, ...]:
        times = [
            shape
            for kind in ("answering", "omitting")
            for shape in (Shape(f"{kind}_log_time", 3.5, 3.0), Shape(f"{kind}_log_precision", 0.0, 1.0))
        ]
        return (*super().nuisance_shapes, *times)


class ResponseTimeTable(FactoredTable):
    """A factored table in which each row is also multiplied by the density of its response times."""

    def accumulate_rows(self, rows: RowRange) -> tuple[FloatArray, FloatArray]:
        posterior_sums, density = np.zeros(self.priors.shape[1]), self._build_density(rows)
        log_likelihoods, products = self._process_timed_rows(
            rows, density, self.priors[rows.group], posterior_sums, EMPTY_MATRIX
        )
        is_administered, (sets, columns) = (
            self.problem.is_administered[rows.group],
            self._index_time_parameters(rows.group),
        )
        sums = density.sum_item_derivatives(products, rows.weights).reshape(2, -1, 4)
        self.auxiliary_derivatives.items[:, sets[is_administered], columns[is_administered]] += sums[
            :, is_administered
        ]
        self.auxiliary_derivatives.groups[0, rows.group] += rows.weights @ self._compute_group_gradients(
            density, products
        )
        return posterior_sums, log_likelihoods

    def compute_posteriors(
        self, rows: RowRange, prior: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        posteriors = np.empty((len(rows.weights), self.priors.shape[1]))
        prior = self.priors[rows.group] if prior is None else prior
        return posteriors, self._process_timed_rows(
            rows, self._build_density(rows), prior, np.empty(0), posteriors
        )[0]

    def compute_row_gradients(self, rows: RowRange, log_gradients: FloatArray) -> FloatArray:
        posteriors, density = np.empty((len(rows.weights), self.priors.shape[1])), self._build_density(rows)
        products = self._process_timed_rows(rows, density, self.priors[rows.group], np.empty(0), posteriors)[
            1
        ]
        return posteriors @ log_gradients.T + self._compute_group_gradients(density, products)

    def _process_timed_rows(
        self,
        rows: RowRange,
        density: ResponseTimeDensity,
        prior: FloatArray,
        posterior_sums: FloatArray,
        posteriors: FloatArray,
    ) -> tuple[FloatArray, FloatArray]:
        """Return each row's log-likelihood, and its posterior mean of x x'."""
        second = self.problem.model.population.second_variable
        terms = compute_term_products(second, self.parameters.groups[[rows.group]], self.nodes)[0]
        log_likelihoods, products = density.constants.copy(), np.empty((len(rows.weights), len(terms)))
        for start in range(0, len(log_likelihoods), _TIMED_ROWS_PER_CHUNK):
            stop = start + _TIMED_ROWS_PER_CHUNK
            chunk = slice(start, stop)
            factors = density.exponents[chunk] @ terms
            np.exp(np.maximum(factors, _MIN_EXPONENT, out=factors), out=factors)
            chunk_rows = replace(rows, starts=rows.starts[start : stop + 1], weights=rows.weights[chunk])
            log_likelihoods[chunk] += self._process_rows(
                chunk_rows, prior, posterior_sums, posteriors[chunk], factors
            )
            products[chunk] = factors @ terms.T
        return log_likelihoods, products.reshape(-1, 3, 3)

    def _build_density(self, rows: RowRange) -> ResponseTimeDensity:
        patterns, group = self.problem.patterns, rows.group
        assert isinstance(patterns.auxiliary, _RowResponseTimes)
        items = self.parameters.items[self._index_time_parameters(group)].reshape(-1, 2, 2)
        row_indices = np.r_[rows.indices]
        return ResponseTimeDensity(
            patterns.auxiliary,
            row_indices,
            items,
            self.problem.is_administered[group],
            self.parameters.groups[group],
        )

    def _index_time_parameters(self, group: int) -> tuple[IntArray, IntArray]:
        """Return the sets [item, 1] and columns [item, 4] of a group's response-time parameters."""
        sets = self.problem.model.parameter_sets[group, :, None]
        return sets, self.problem.model.set_parameter_counts[sets] + np.arange(-4, 0)

    def _compute_group_gradients(self, density: ResponseTimeDensity, products: FloatArray) -> FloatArray:
        ability, speeds = density.compute_group_gradients(products)
        padding_count = self.problem.model.population.parameter_count - ability.shape[1] - speeds.shape[1]
        return np.c_[ability, np.zeros((len(products), padding_count)), speeds]
