"""Replicate designs whose variance multiplier differs by country, expressed with one common multiplier."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.preparation.conversion import convert_to_codes
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import Cycle
from multiverse.errors import DataError, format_list
from multiverse.spec.schema.data import ReplicateSpec


@dataclass(frozen=True)
class CountryDesign:
    """One country's replication `method` (jk1, jk2 or fay), number of replicates and Fay's factor."""

    method: str
    replicate_count: int
    fay_factor: float = 0.0

    @property
    def multiplier(self) -> float:
        """The multiplier of the sum of squared deviations: (R - 1) / R, 1 or 1 / (R (1 - k)**2)."""
        match self.method:
            case "jk1":
                return (self.replicate_count - 1) / self.replicate_count
            case "jk2":
                return 1.0
            case _:
                return 1 / (self.replicate_count * (1 - self.fay_factor) ** 2)

    @property
    def degrees_of_freedom(self) -> int:
        return self.replicate_count - 1 if self.method == "jk1" else self.replicate_count


def read_country_designs(
    raw_cycle: RawCycle, cycle: Cycle, design: ReplicateSpec, column_count: int
) -> list[CountryDesign]:
    """Return each country's design from the columns that `design` names; it has `column_count` weights."""
    methods = _read_country_values(raw_cycle, cycle, design, "method_column", "")
    counts = _read_country_values(raw_cycle, cycle, design, "count_column", str(column_count))
    factors = _read_country_values(raw_cycle, cycle, design, "factor_column", str(design.factor))
    designs, problems = [], []
    for country, method, count, factor in zip(cycle.countries, methods, counts, factors, strict=True):
        location = f"{country}{raw_cycle.location}"
        # A converted file may hold a label, such as "JK2 - Jackknife 2".
        method_name = method[:3]
        fay_factor = float(pd.to_numeric(factor, errors="coerce")) if method_name == "fay" else 0.0
        if method_name not in ("jk1", "jk2", "brr", "fay"):
            problems.append(
                f"'{design.method_column}' is '{method}' for {location}, not JK1, JK2, BRR or FAY."
            )
        elif not (count.isdecimal() and 2 <= int(count) <= column_count):
            problems.append(
                f"'{design.count_column}' is '{count}' for {location}, but must be from 2 to {column_count}, "
                "the number of `replicates.columns`."
            )
        elif not 0 <= fay_factor < 1:
            problems.append(f"'{design.factor_column}' is '{factor}' for {location}, but must be in [0, 1).")
        else:
            designs.append(CountryDesign(method_name.replace("brr", "fay"), int(count), fay_factor))
    if problems:
        raise DataError(*problems)
    return designs


def _read_country_values(
    raw_cycle: RawCycle, cycle: Cycle, design: ReplicateSpec, key: str, default: str
) -> list[str]:
    """Return each country's one code in the column of `replicates.KEY`, or `default` if there is none."""
    if getattr(design, key) is None:
        return [default] * len(cycle.countries)
    codes = convert_to_codes(raw_cycle.ids[f"replicates.{key}"])
    pairs = pd.DataFrame({"country": cycle.country, "code": codes}).dropna().drop_duplicates()
    values = [pairs["code"][pairs["country"] == index].tolist() for index in range(len(cycle.countries))]
    conflicts = [
        f"{country} ({format_list(country_values)})"
        for country, country_values in zip(cycle.countries, values, strict=True)
        if len(country_values) > 1
    ]
    if conflicts:
        raise DataError(
            f"'{getattr(design, key)}' varies within {format_list(conflicts)}{raw_cycle.location}. Set "
            "`country` to a column that separates these samples."
        )
    return [country_values[0] if country_values else "" for country_values in values]


def reset_unused_replicates(
    factors: FloatArray, country: IntArray, designs: list[CountryDesign]
) -> FloatArray:
    """Return `factors[student, replicate]` with 1 in the columns beyond each country's replicate count."""
    counts = np.array([design.replicate_count for design in designs])[country]
    return np.where(np.arange(factors.shape[1]) < counts[:, None], factors, np.float32(1))


def rescale_to_common_multiplier(
    factors: FloatArray, country: IntArray, designs: list[CountryDesign]
) -> tuple[FloatArray, float]:
    """Return factors and one multiplier c that give each country the variance of its own multiplier c_g.

    A factor f becomes 1 + (f - 1) sqrt(c_g / c). This is exact for linear statistics, and for others to the
    first order. c is the largest c_g, so no factor becomes negative.
    """
    multipliers = np.array([design.multiplier for design in designs])
    common_multiplier = float(multipliers.max())
    if multipliers.min() == common_multiplier:
        return factors, common_multiplier
    shrinkage = np.sqrt(multipliers / common_multiplier).astype(np.float32)
    return 1 + (factors - 1) * shrinkage[country, None], common_multiplier
