"""Sampling and linking variances, confidence intervals and significance tests, from deviations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from multiverse.arrays import BoolArray, FloatArray
from multiverse.inference.layout import Layout
from multiverse.spec.requests import ErrorRequest

TAIL_PROBABILITY = 0.025
"""Confidence intervals are at 95%, and tests are two-sided at 5%."""


def get_deviation_slices(layout: Layout) -> tuple[slice, slice, slice]:
    """Return the slices of the deviation axis for replicates, units, and units crossed with replicates."""
    replicate_count = len(layout.replicate_cycles) if layout.errors.sampling else 0
    unit_count = len(layout.units) if layout.errors.linking else 0
    crossed_start = replicate_count + unit_count
    crossed_count = replicate_count * unit_count if layout.errors.corrected_linking else 0
    return (
        slice(0, replicate_count),
        slice(replicate_count, crossed_start),
        slice(crossed_start, crossed_start + crossed_count),
    )


def has_errors(layout: Layout) -> bool:
    return layout.errors.sampling or layout.errors.linking


def sum_squares(deviations: FloatArray) -> FloatArray:
    return np.einsum("...d,...d->...", deviations, deviations, dtype=np.float64)


@dataclass(frozen=True)
class ErrorVariances:
    """Squared errors, as arrays of one shape. A variance is 0 if it was not requested, and NaN if unknown.

    `unit_counts` counts the units with a nonzero deviation. A narrow item set has fewer than the layout.
    """

    request: ErrorRequest
    sampling: FloatArray
    linking: FloatArray
    linking_uncorrected: FloatArray
    unit_counts: FloatArray

    @property
    def total(self) -> FloatArray:
        return self.sampling + self.linking

    @property
    def total_error(self) -> FloatArray:
        """sqrt(se^2 + le^2) over the requested errors; NaN if none was requested."""
        is_requested = self.request.sampling or self.request.linking
        return np.sqrt(self.total) if is_requested else np.full(np.shape(self.sampling), np.nan)

    def build_error_columns(self) -> dict[str, FloatArray]:
        """Return the columns `se` and `le` (NaN unless requested), and `le_uncorrected` if corrected."""
        missing = np.full(np.shape(self.sampling), np.nan)
        columns = {
            "se": np.sqrt(self.sampling) if self.request.sampling else missing,
            "le": np.sqrt(self.linking) if self.request.linking else missing,
        }
        if self.request.corrected_linking:
            columns["le_uncorrected"] = np.sqrt(self.linking_uncorrected)
        return columns

    def compute_satterthwaite_df(self, sampling_df: FloatArray, linking_df: FloatArray) -> FloatArray:
        """Return (se^2 + le^2)^2 / (se^4 / sampling_df + le^4 / linking_df), floored at the smaller df.

        A corrected le^2 varies as much as the uncorrected one, so the denominator uses the latter.
        """
        sampling_df, linking_df = _replace_missing_df(sampling_df), self._cap_linking_df(linking_df)
        denominator = self.sampling**2 / sampling_df + self.linking_uncorrected**2 / linking_df
        with np.errstate(divide="ignore", invalid="ignore"):
            df = np.where(denominator == 0, np.inf, self.total**2 / denominator)
        return np.maximum(df, np.minimum(sampling_df, linking_df))

    def compute_interval(
        self, estimate: FloatArray, sampling_df: FloatArray, linking_df: FloatArray
    ) -> dict[str, FloatArray]:
        """Return the columns `df`, `lower` and `upper` of the 95% t interval with variance se^2 + le^2."""
        df = self.compute_satterthwaite_df(sampling_df, linking_df)
        if not (self.request.sampling or self.request.linking):
            df = np.full_like(df, np.nan)
        half_width = stdtrit(df, 1 - TAIL_PROBABILITY) * np.sqrt(self.total)
        return {"df": df, "lower": estimate - half_width, "upper": estimate + half_width}

    def is_significant(
        self, estimate: FloatArray, sampling_df: FloatArray, linking_df: FloatArray
    ) -> BoolArray:
        """Return whether the confidence interval excludes 0; False where an error is unknown."""
        squared_estimate, total = estimate**2, self.total
        min_df = np.minimum(_replace_missing_df(sampling_df), self._cap_linking_df(linking_df))
        strictest_quantile = stdtrit(np.min(min_df, initial=np.inf), TAIL_PROBABILITY)
        is_significant = squared_estimate > strictest_quantile**2 * total

        # The t distribution is slow, so it is evaluated only between the normal and the strictest quantile.
        borderline = np.nonzero((squared_estimate > ndtri(TAIL_PROBABILITY) ** 2 * total) & ~is_significant)
        borderline_variances = ErrorVariances(
            self.request,
            self.sampling[borderline],
            self.linking[borderline],
            self.linking_uncorrected[borderline],
            self.unit_counts[borderline],
        )
        df = borderline_variances.compute_satterthwaite_df(
            np.broadcast_to(sampling_df, total.shape)[borderline],
            np.broadcast_to(linking_df, total.shape)[borderline],
        )
        t_values = np.sqrt(squared_estimate[borderline] / borderline_variances.total)
        is_significant[borderline] = stdtr(df, -t_values) < TAIL_PROBABILITY
        return is_significant

    def _cap_linking_df(self, max_df: FloatArray) -> FloatArray:
        return np.minimum(_replace_missing_df(max_df), _replace_missing_df(self.unit_counts - 1))


def compute_error_variances(
    layout: Layout, deviations: FloatArray, reducer: Callable[[FloatArray], FloatArray] = sum_squares
) -> ErrorVariances:
    """Compute the squared errors from `deviations[..., deviation]`, flooring a corrected le^2 at 0.

    A custom `reducer` maps [..., row, statistic, deviation] to [..., statistic, pair of rows].
    """
    sampling, uncorrected, crossed = (reducer(deviations[..., part]) for part in get_deviation_slices(layout))
    linking = np.maximum(uncorrected - crossed, 0) if layout.errors.corrected_linking else uncorrected
    unit_deviations = deviations[..., get_deviation_slices(layout)[1]]
    unit_counts = np.count_nonzero(unit_deviations, axis=-1).astype(float)
    if reducer is not sum_squares:
        unit_counts[np.isnan(unit_deviations.sum(axis=-1))] = (
            0  # NaN is nonzero, but is no evidence of a unit.
        )
        unit_counts = unit_counts.max(axis=-2)[..., None]
    unit_counts = np.broadcast_to(unit_counts, np.shape(uncorrected))
    return ErrorVariances(layout.errors, sampling, linking, uncorrected, unit_counts)


def compute_universe_linking_df(
    layout: Layout, rows: slice | list[int], deviations: FloatArray
) -> FloatArray:
    """Return the df [..., row, statistic] from `deviations[..., row, statistic, deviation]` of `rows`.

    `layout.linking_df` counts the link units of all universes. A unit that one excludes has deviation 0.
    """
    row_periods = [(layout.groups[0][1], cycle) for _, cycle in layout.groups]
    row_periods += [(earlier, later) for _, earlier, later in layout.trends]
    periods = np.array(row_periods)[rows]
    is_nonzero = deviations[..., get_deviation_slices(layout)[1]] != 0
    df = np.broadcast_to(layout.linking_df[rows, None], deviations.shape[:-1]).copy()
    for earlier, later, units in layout.link_units:
        row_mask = (periods == (earlier, later)).all(axis=1)
        unit_counts = is_nonzero[..., row_mask, :, :][..., np.isin(layout.units, units)].sum(axis=-1)
        link_df = np.where(unit_counts > 0, np.maximum(unit_counts - 1, 1), np.inf)
        df[..., row_mask, :] = np.minimum(df[..., row_mask, :], link_df)
    return df


def _replace_missing_df(df: FloatArray) -> FloatArray:
    """Replace a df that is not positive by infinity: its error was not computed, and its term is 0."""
    return np.where(df > 0, df, np.inf)
