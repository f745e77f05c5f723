"""Replicate designs: from replicate weights, from jackknife zones, or drawn as balanced half-samples."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import xxhash
from scipy.sparse import csr_array

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.preparation.conversion import normalize_name, rank_ids
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import Cycle, Replicates
from multiverse.data.survey.country_designs import (
    CountryDesign,
    read_country_designs,
    rescale_to_common_multiplier,
    reset_unused_replicates,
)
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_names
from multiverse.spec.schema.data import ReplicateSpec

HALF_SAMPLE_COUNT = 80
_FAY_FACTOR = 0.5
# With more zones, they are assumed to be numbered across countries and are renumbered within each.
_MAX_SHARED_ZONES = 250
_MAX_ZONES = 1000
_CLUSTERING_CONSEQUENCE = "If students were sampled by school, the sampling errors are too small."


def build_replicates(
    raw_cycle: RawCycle, cycle: Cycle, item_names: Sequence[str], seed: int
) -> tuple[Replicates, list[Notice]]:
    """Return the replicate design of `cycle`, whose items are `item_names`, and notices about it."""
    design = raw_cycle.spec.replicates
    if design is None:
        return _draw_half_samples(cycle, item_names, seed, raw_cycle.location)
    if raw_cycle.replicate_factors is None:
        factors, country_designs = _build_jackknife_factors(raw_cycle, cycle, design)
    else:
        factors, country_designs = _read_replicate_factors(
            raw_cycle, raw_cycle.replicate_factors, cycle, design
        )
    notices = _check_factors_match_design(factors, cycle, design, country_designs, raw_cycle)
    factors, multiplier = rescale_to_common_multiplier(factors, cycle.country, country_designs)
    country_dfs = np.array([country_design.degrees_of_freedom for country_design in country_designs])
    median_df, df_notices = _pool_degrees_of_freedom(country_dfs, cycle, raw_cycle.location)
    methods = {country_design.method for country_design in country_designs}
    method = methods.pop() if len(methods) == 1 else design.method
    return Replicates(
        method, factors, multiplier / 2 if design.full else multiplier, median_df
    ), notices + df_notices


def _read_replicate_factors(
    raw_cycle: RawCycle, factors: FloatArray, cycle: Cycle, design: ReplicateSpec
) -> tuple[FloatArray, list[CountryDesign]]:
    """Return the validated `factors` of the file's replicate weights, and each country's design."""
    if design.method == "by-country":
        country_designs = read_country_designs(raw_cycle, cycle, design, factors.shape[1])
        factors = reset_unused_replicates(factors, cycle.country, country_designs)
    else:
        replicate_count = max(1, factors.shape[1] // (2 if design.full else 1))
        country_designs = [CountryDesign(design.method, replicate_count, design.factor)] * len(
            cycle.countries
        )
    _check_factors_are_valid(raw_cycle, factors)
    return factors, country_designs


def _pool_degrees_of_freedom(country_dfs: IntArray, cycle: Cycle, location: str) -> tuple[int, list[Notice]]:
    """Return the median of `country_dfs`, so that one small country does not widen all intervals."""
    median_df = max(1, int(np.median(country_dfs)))
    low_df_countries = {
        country: f"{country} ({count})"
        for country, count in zip(cycle.countries, country_dfs, strict=True)
        if count < min(20, median_df / 2)
    }
    notice = Notice(
        f"Sampling errors{location} have few degrees of freedom in {format_list(low_df_countries.values())}. "
        f"Intervals assume {median_df}, and are too narrow there.",
        "warning",
        "Differences that involve these groups are called significant too readily.",
        groups=format_group_names(low_df_countries, cycle.name),
    )
    return median_df, [notice] if low_df_countries else []


def _check_factors_are_valid(raw_cycle: RawCycle, factors: FloatArray) -> None:
    if not (factors.min() >= 0 and np.isfinite(factors.max())):
        is_invalid = ~np.isfinite(factors.sum(axis=1)) | (factors.min(axis=1) < 0)
        invalid_entries = ~(np.isfinite(factors[is_invalid]) & (factors[is_invalid] >= 0))
        columns = [
            raw_cycle.replicate_columns[index]
            for index in np.flatnonzero(invalid_entries.any(axis=0)).tolist()
        ]
        example = (factors[is_invalid] * raw_cycle.weights[is_invalid, None])[invalid_entries][0]
        raise DataError(
            f"Replicate weights are missing or negative for {is_invalid.sum():,} "
            f"student(s){raw_cycle.location}: {format_list(raw_cycle.format_country_counts(is_invalid))}, "
            f"in {format_list(columns)}{'' if np.isnan(example) else f', such as {example:g}'}. "
            "Fill them in, or remove `replicates` to resample schools."
        )


def _build_jackknife_factors(
    raw_cycle: RawCycle, cycle: Cycle, design: ReplicateSpec
) -> tuple[FloatArray, list[CountryDesign]]:
    """Return jackknife factors [student, replicate] from zones, and each country's design.

    In JK2, replicate h doubles the students of zone h whose indicator is 1 and drops the rest of that zone.
    With `design.full`, the complementary replicates follow. In JK1, replicate h drops zone h, and multiplies
    the other weights of a country with G zones by G / (G - 1).
    """
    zone = rank_ids(raw_cycle.ids["replicates.zone"])
    indicator = raw_cycle.ids.get("replicates.indicator", np.zeros(len(zone)))
    is_invalid_indicator = (indicator != 0) & (indicator != 1)
    invalid_indicators = format_list(
        (
            "empty" if np.isnan(value) else f"{value:g}"
            for value in np.unique(indicator[is_invalid_indicator])
        ),
        4,
    )
    checks = [
        (zone < 0, f"The jackknife zone '{design.zone}' is empty"),
        (
            is_invalid_indicator,
            f"The jackknife indicator '{design.indicator}' is not 0 or 1, but {invalid_indicators},",
        ),
    ]
    problems = [
        f"{defect} for {is_invalid.sum():,} student(s){raw_cycle.location}: "
        f"{format_list(raw_cycle.format_country_counts(is_invalid))}. Correct it, or remove `replicates` to "
        "resample schools."
        for is_invalid, defect in checks
        if is_invalid.any()
    ]
    if problems:
        raise DataError(*problems)
    has_zone = np.zeros((len(cycle.countries), zone.max() + 1), dtype=bool)
    has_zone[cycle.country, zone] = True
    if has_zone.shape[1] > _MAX_SHARED_ZONES:
        zone = (has_zone.cumsum(axis=1) - 1)[cycle.country, zone]
        has_zone = np.arange(zone.max() + 1) < has_zone.sum(axis=1, keepdims=True)
    zone_count = int(zone.max()) + 1
    if zone_count > _MAX_ZONES:
        raise DataError(
            f"'{design.zone}' has {zone_count:,} values in one country{raw_cycle.location}, and the limit is "
            f"{_MAX_ZONES:,} jackknife zones. Is it the column of zones?"
        )
    factors = np.ones((len(zone), zone_count * (2 if design.full else 1)), dtype=np.float32)
    zone_counts = has_zone.sum(axis=1, keepdims=True)
    if design.method == "jk1":
        factors[:] = np.where(has_zone, zone_counts / np.maximum(zone_counts - 1, 1), 1)[cycle.country]
    factors[np.arange(len(zone)), zone] = 2 * indicator
    if design.full:
        factors[np.arange(len(zone)), zone_count + zone] = 2 * (1 - indicator)
    return factors, [CountryDesign(design.method, int(count)) for count in zone_counts[:, 0]]


def _check_factors_match_design(
    factors: FloatArray,
    cycle: Cycle,
    design: ReplicateSpec,
    country_designs: Sequence[CountryDesign],
    raw_cycle: RawCycle,
) -> list[Notice]:
    """Detect factors that contradict `design`, which would rescale every sampling error; return notices."""
    location = raw_cycle.location
    countries, student_indices = np.array(cycle.countries), np.arange(len(factors))
    normalized_weights = cycle.weights / np.bincount(cycle.country, cycle.weights)[cycle.country]
    totals = csr_array((normalized_weights.astype(np.float32), (cycle.country, student_indices))) @ factors
    emptied_countries = countries[(totals == 0).any(axis=1)].tolist()
    if emptied_countries:
        empty_replicates = np.flatnonzero((totals == 0).any(axis=0)).tolist()
        cause = (
            f"the column(s) {format_list(raw_cycle.replicate_columns[index] for index in empty_replicates)} "
            "hold only zeros there"
            if raw_cycle.replicate_columns
            else f"all its students are in one zone of '{design.zone}'"
        )
        raise DataError(
            f"A replicate leaves no student in {format_list(emptied_countries)}{location}: {cause}. Check "
            "`replicates`, or remove it to resample schools."
        )
    if not design.columns:
        return []
    mismatched_countries = countries[np.abs(np.log(np.median(totals, axis=1))) > np.log(1.25)].tolist()
    if mismatched_countries:
        raise DataError(
            f"The replicate weights of {format_list(mismatched_countries)}{location} do not add up to about "
            "the same total as `weight`. `replicates.columns` must name whole weights (not factors) "
            "that belong to that weight."
        )
    notices = []
    for country_design in dict.fromkeys(country_designs):
        has_design = np.array([other == country_design for other in country_designs])
        students = np.flatnonzero(has_design[cycle.country])
        sampled_factors = factors[
            students[:: max(1, len(students) // 2000)], : country_design.replicate_count
        ]
        groups = format_group_names(countries[has_design].tolist(), cycle.name)
        notices += _check_perturbations(sampled_factors, country_design, location, groups)
    has_variation = np.bincount(cycle.country, np.ptp(factors, axis=1) > 1e-5) > 0
    if not has_variation.all():
        notices.append(
            Notice(
                f"The replicate weights of {format_list(countries[~has_variation])}{location} "
                "never vary, so no "
                "error from sampling those students is counted.",
                "warning",
                "Unless these groups are censuses, their sampling errors are too small.",
                groups=format_group_names(countries[~has_variation].tolist(), cycle.name),
            )
        )
    return notices


def _check_perturbations(
    factors: FloatArray, design: CountryDesign, location: str, groups: tuple[str, ...]
) -> list[Notice]:
    """Return a notice if the median of |factor - 1| is not that of `design`."""
    median_perturbation = float(np.median(np.abs(factors - 1)))
    expected_perturbations = {
        "fay": 1 - design.fay_factor,
        "jk1": 1 / max(design.degrees_of_freedom, 1),
        "jk2": 0,
    }
    if abs(median_perturbation - expected_perturbations[design.method]) <= 0.15:
        return []
    declared = f"Fay's factor {design.fay_factor:g}" if design.method == "fay" else design.method
    return [
        Notice(
            f"Replicate weights{location} typically differ from the weight by "
            f"{median_perturbation:.0%}, which "
            f"does not fit {declared}. If `replicates` is wrong, so is every sampling error.",
            "serious",
            "The sampling errors may be off by a constant factor.",
            groups=groups,
        )
    ]


@cache
def build_balanced_signs() -> FloatArray:
    """Return 79 orthogonal rows of 80 balanced signs: Paley's Hadamard matrix without its constant row."""
    prime = HALF_SAMPLE_COUNT - 1
    residue_signs = np.where(np.isin(np.arange(prime), np.arange(prime) ** 2 % prime), 1.0, -1.0)
    circulant = residue_signs[(np.arange(prime)[:, None] - np.arange(prime)) % prime]
    return np.column_stack([-np.ones(prime), circulant])


def draw_half_sample_factors(unit_count: int, generator: np.random.Generator) -> FloatArray:
    """Return factors [sampling unit, replicate] of one group, for the multiplier 1 / (80 * 0.5**2).

    Each unit gets a row of signs, and each replicate is centered over the units, so that it preserves the
    group size whether that is odd or even. Scaled to mean square 1, the signs give a total its
    with-replacement variance, n / (n - 1) * sum((y - mean(y))**2): exactly for up to 79 units, and in
    expectation for more, where units share rows with opposite signs. All factors are positive.
    """
    if unit_count == 1:
        return np.ones((1, HALF_SAMPLE_COUNT), dtype=np.float32)
    rows = build_balanced_signs()[generator.permutation(HALF_SAMPLE_COUNT - 1)].astype(np.float32)
    signs = np.concatenate([rows, -rows])[generator.permutation(unit_count) % (2 * len(rows))]
    signs -= signs.mean(axis=0)
    return 1 + signs * np.float32((1 - _FAY_FACTOR) / np.sqrt(np.mean(signs**2, dtype=np.float64)))


def _draw_half_samples(
    cycle: Cycle, item_names: Sequence[str], seed: int, location: str
) -> tuple[Replicates, list[Notice]]:
    """Draw half-samples of schools, or else of students.

    Each group's generator is seeded with a hash of its responses, so the result does not depend on country
    names or on the order of rows and items.
    """
    response_hashes = np.zeros(len(cycle.country), dtype=np.uint64)
    for name, responses in zip(item_names, cycle.responses, strict=True):
        item_hash = np.uint64(xxhash.xxh3_64_intdigest(normalize_name(name).encode()))
        response_hashes += item_hash * (responses + 1).astype(np.uint64)
    tie_breakers = () if cycle.plausible_values is None else (cycle.plausible_values.max(axis=1),)
    canonical_order = np.lexsort((*tie_breakers, cycle.weights, response_hashes, cycle.country))
    groups = np.split(canonical_order, np.cumsum(np.bincount(cycle.country))[:-1])

    factors = np.empty((len(response_hashes), HALF_SAMPLE_COUNT), dtype=np.float32)
    country_dfs, single_school_countries, draw_counts = [], [], Counter[int]()
    for country, student_indices in zip(cycle.countries, groups, strict=True):
        sampling_units = np.arange(len(student_indices))
        if cycle.school is not None and np.ptp(cycle.school[student_indices]):
            sampling_units = cycle.school[student_indices] - cycle.school[student_indices].min()
        elif cycle.school is not None:
            single_school_countries.append(country)
        group_hash = xxhash.xxh3_64_intdigest(np.unique(response_hashes[student_indices]).tobytes())
        draw_counts[group_hash] += 1
        generator = np.random.default_rng([seed % 2**64, group_hash, draw_counts[group_hash]])
        factors[student_indices] = draw_half_sample_factors(int(sampling_units.max()) + 1, generator)[
            sampling_units
        ]
        country_dfs.append(min(int(sampling_units.max()), HALF_SAMPLE_COUNT - 1))

    median_df, notices = _pool_degrees_of_freedom(np.array(country_dfs), cycle, location)
    if cycle.school is None:
        notices.append(
            Notice(
                f"With no `replicates` or `school`{location}, sampling errors come from half-samples of "
                "students. They ignore clustering, and are a lower bound.",
                "warning",
                _CLUSTERING_CONSEQUENCE,
                groups=format_group_names(cycle.countries, cycle.name),
            )
        )
    elif single_school_countries:
        notices.append(
            Notice(
                f"There is only one school in {format_list(single_school_countries)}{location}. "
                "Sampling errors "
                "there come from half-samples of students, and are a lower bound.",
                "warning",
                _CLUSTERING_CONSEQUENCE,
                groups=format_group_names(single_school_countries, cycle.name),
            )
        )
    method = "students" if cycle.school is None or len(single_school_countries) == len(groups) else "schools"
    return Replicates(method, factors, 1 / (HALF_SAMPLE_COUNT * (1 - _FAY_FACTOR) ** 2), median_df), notices
