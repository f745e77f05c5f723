"""The linking errors that official reports and the literature compute from item effects.

Effects have the leading resample axis described in `item_effects`. Every variance here is a quadratic form q
in them, so the sampling variance that it contains is the sum of q over the replicates' deviations.
Subtracting that sum gives each formula a corrected version.
"""

from collections.abc import Iterator
from math import nan

import numpy as np
from scipy import linalg, sparse

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.study import Items
from multiverse.inference.estimates.item_effects import CycleItems, compute_drift
from multiverse.inference.universe_result import ClosedFormLinkingError


def compute_group_errors(items: Items, cycle: CycleItems) -> Iterator[ClosedFormLinkingError]:
    """Yield each country's linking errors by equations 39 and 40 of Robitzsch and Lüdtke (2022).

    With DIF of SD tau, equation 39 is tau sqrt(sum a_i^2) / sum a_i, and equation 40 is tau / sqrt(I). They
    are stated for dichotomous items. In the first, a polytomous item's slope counts once per score point.
    """
    period = (cycle.cycle,)
    for country_index, country in enumerate(cycle.countries):
        item_indices, dif_effects = cycle.compute_dif(country_index)
        if len(item_indices) < 2:
            continue
        counts = _count_items_and_units(items, item_indices)
        weights = cycle.international_slopes[item_indices] * items.max_scores[item_indices]
        factors = {
            "equation-39": np.linalg.norm(weights) / weights.sum(),
            "equation-40": len(item_indices) ** -0.5,
        }
        for is_corrected, variance in _iter_variance_versions(dif_effects.var(axis=1, ddof=1)):
            dif_sd = _compute_sd(variance)
            for formula, factor in factors.items():
                error = float(factor * dif_sd)
                yield ClosedFormLinkingError(
                    country, period, formula, is_corrected, error, *counts, dif_sd, nan, nan
                )


def compute_trend_errors(
    items: Items, earlier: CycleItems, later: CycleItems, recalibration_error: float
) -> Iterator[ClosedFormLinkingError]:
    """Yield the linking errors of each country's trend. PISA's two formulas do not depend on the country."""
    period = (earlier.cycle, later.cycle)
    link_items, drifts = compute_drift(earlier, later, items.max_scores)
    countries = [country for country in earlier.countries if country in later.countries]
    earlier_indices = [earlier.countries.index(country) for country in countries]
    later_indices = [later.countries.index(country) for country in countries]
    is_paired = (earlier.is_usable[earlier_indices] & later.is_usable[later_indices])[:, link_items]
    components = estimate_variance_components(
        earlier.difficulties[:, earlier_indices][..., link_items],
        later.difficulties[:, later_indices][..., link_items],
        is_paired,
    )
    unit_variances = compute_monseur_berezner_variance(
        drifts, items.max_scores[link_items], np.array(items.units)[link_items]
    )
    pisa_errors = [
        ("monseur-berezner", is_corrected, _compute_sd(variance))
        for is_corrected, variance in _iter_variance_versions(unit_variances)
    ]
    pisa_errors.append(("recalibration", False, recalibration_error))
    link_counts = _count_items_and_units(items, link_items)

    for country, earlier_index, later_index, paired_mask in zip(
        countries, earlier_indices, later_indices, is_paired, strict=True
    ):
        for formula, is_corrected, error in pisa_errors:
            yield ClosedFormLinkingError(
                country, period, formula, is_corrected, error, *link_counts, nan, nan, nan
            )
        if not paired_mask.any():
            continue
        item_counts = (
            int(paired_mask.sum()),
            int(earlier.is_usable[earlier_index].sum()),
            int(later.is_usable[later_index].sum()),
        )
        paired_counts = _count_items_and_units(items, link_items[paired_mask])
        for is_corrected, component_variances in _iter_variance_versions(components):
            dif_sd, drift_sd, cycle_dif_sd = map(_compute_sd, component_variances)
            sds = dif_sd, drift_sd, cycle_dif_sd
            original, marginal = compute_trend_variances(*sds, *item_counts)
            for formula, variance in {"original-trend": original, "marginal-trend": marginal}.items():
                error = _compute_sd(variance)
                yield ClosedFormLinkingError(
                    country, period, formula, is_corrected, error, *paired_counts, *sds
                )


def compute_monseur_berezner_variance(
    changes: FloatArray, score_points: IntArray, units: np.ndarray
) -> FloatArray:
    """Compute PISA's squared linking error of 2006 to 2012 from difficulty `changes[..., item]`.

    It is sum_j m_j^2 (c_j - c)^2 / (K (K - 1) m^2) over K units, where unit j has m_j score points, m is
    their mean, and c_j and c are the mean changes of the unit and of all items, weighted by score points.
    It is NaN if K < 2.
    """
    points_by_item_and_unit = (units[:, None] == np.unique(units)) * score_points[:, None]
    unit_count, unit_points = points_by_item_and_unit.shape[1], points_by_item_and_unit.sum(axis=0)
    if unit_count < 2:
        return np.full(changes.shape[:-1], np.nan)
    unit_totals = changes @ points_by_item_and_unit
    centered = unit_totals - unit_totals.sum(axis=-1, keepdims=True) * unit_points / unit_points.sum()
    return (centered**2).sum(axis=-1) / (unit_count * (unit_count - 1) * unit_points.mean() ** 2)


def estimate_variance_components(earlier: FloatArray, later: FloatArray, is_paired: BoolArray) -> FloatArray:
    """Estimate the variances [resample, 3] of DIF, drift and cycle-specific DIF.

    `earlier` and `later` are the link items' difficulties [resample, country, item]. A change in difficulty
    is the difference of two drifts, which countries share, plus that of two cycle-specific DIF effects, which
    they do not. The mean of the two difficulties contains the DIF and the mean of those two effects. The
    estimates are unbiased for any `is_paired[country, item]`, and so may be negative.
    """
    countries, items = np.nonzero(is_paired)
    changes, means = (later - earlier)[:, is_paired], (later + earlier)[:, is_paired] / 2
    cycle_dif_variance = _compute_residual_variance(changes, countries, items) / 2
    dif_variance = _compute_residual_variance(means, countries, items) - cycle_dif_variance / 2
    drift_variance = _compute_residual_variance(changes, countries) / 2 - cycle_dif_variance
    return np.stack([dif_variance, drift_variance, cycle_dif_variance], axis=-1)


def compute_trend_variances(
    dif_sd: float, drift_sd: float, cycle_dif_sd: float, link_count: int, earlier_count: int, later_count: int
) -> tuple[float, float]:
    """Return the squared linking errors of an original and a marginal trend (1PL, mean-mean linking).

    The cycles have `earlier_count` and `later_count` items, of which they share `link_count`. DIF cancels on
    the link items, so it enters a trend only through the other items.
    """
    original = (
        2 * drift_sd**2 / link_count
        + dif_sd**2 * (earlier_count + later_count - 2 * link_count) / (earlier_count * later_count)
        + cycle_dif_sd**2 * (1 / earlier_count + 1 / later_count)
    )
    marginal = 2 * (drift_sd**2 + cycle_dif_sd**2) / link_count
    return original, marginal


def _compute_residual_variance(values: FloatArray, *factors: IntArray) -> FloatArray:
    """Return the residual mean square of `values[resample, entry]` on additive `factors`; NaN with 0 df."""
    entry_count = values.shape[1]
    if not entry_count:
        return np.full(len(values), np.nan)
    entries = np.arange(entry_count)
    design = sparse.hstack(
        [sparse.csr_array((np.ones(entry_count), (entries, levels))) for levels in factors]
    )
    inverse, rank = linalg.pinvh((design.T @ design).toarray(), rtol=1e-10, return_rank=True)
    residuals = values.T - design @ (inverse @ (design.T @ values.T))
    return (residuals**2).sum(axis=0) / (entry_count - rank or np.nan)


def _iter_variance_versions(variances: FloatArray) -> Iterator[tuple[bool, FloatArray]]:
    """Yield (False, observed variance) and, if there are replicates, (True, corrected variance)."""
    yield False, variances[0]
    if len(variances) > 1:
        yield True, variances[0] - variances[1:].sum(axis=0)


def _compute_sd(variance: FloatArray | float) -> float:
    return float(np.sqrt(np.maximum(variance, 0)))


def _count_items_and_units(items: Items, item_indices: IntArray) -> tuple[int, int]:
    return len(item_indices), len({items.units[item] for item in item_indices})
