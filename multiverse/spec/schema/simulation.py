"""The settings of `data: {simulate: ...}`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from multiverse.spec.schema.base import SpecModel

MAX_GIGABYTES = 8

Proportion = Annotated[float, Field(ge=0, le=1)]
EffectSize = Annotated[float, Field(ge=0, le=5)]
Seed = Annotated[int, Field(ge=0)]


class SimulateSpec(SpecModel):
    """A simulated study. Effects are in logits, on a scale where students of a country have an SD near 1."""

    countries: Annotated[int, Field(ge=1, le=200)] = 6
    """Countries in the study."""
    entering_countries: Annotated[int, Field(ge=0)] = 0
    """How many of them, counted from the last, are absent from the first cycle."""
    leaving_countries: Annotated[int, Field(ge=0)] = 0
    """How many of them, counted from the first, are absent from the last cycle."""
    cycles: Annotated[int, Field(ge=1, le=12)] = 1
    """Cycles, named 1, 2, ..."""
    students: Annotated[int, Field(ge=8, le=1_000_000)] = 1000
    """Students per country and cycle."""
    schools: Annotated[int, Field(ge=2)] = 40
    """Schools per country and cycle."""
    intraclass_correlation: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of a country's variance that lies between schools."""
    weight_sd: Annotated[float, Field(ge=0, le=2)] = 0.3
    """SD of the log weights within a country."""
    population_ratio: Annotated[float, Field(ge=1, le=1e6)] = 1
    """The last country's expected sum of weights over the first's, with a geometric sequence between them."""
    replicates: Literal["jk2", "fay", "none"] = "jk2"
    """The replicate design, over pairs of schools."""
    link_units: Annotated[int, Field(ge=0, le=200)] = 6
    """Units that every cycle has."""
    unique_units: Annotated[int, Field(ge=0, le=200)] = 2
    """Further units in each cycle, which no other has."""
    items_per_unit: Annotated[int, Field(ge=1, le=50)] = 4
    """Items in a unit."""
    booklets: Annotated[int, Field(ge=1, le=100)] = 4
    """Booklets, each of two neighbouring clusters of units. With 1, everybody takes every item."""
    booklet_targeting: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of easier booklets in the weakest country minus that in the strongest: 0.4 is 70% and 30%."""
    stages: Annotated[int, Field(ge=1, le=6)] = 1
    """With 2 or more, a multistage adaptive test takes the place of the booklets."""
    linear_cycles: Annotated[int, Field(ge=0)] = 0
    """How many cycles, counted from the first, use booklets although `stages` is 2 or more."""
    testlet_units: Annotated[int, Field(ge=1, le=200)] = 2
    """Units that a student takes in each stage of an adaptive test."""
    irf: Literal["1pl", "2pl", "3pl"] = "2pl"
    """The model that generates the responses."""
    multiple_choice: Proportion = 0.5
    """The share of items that are multiple choice, with four options."""
    polytomous: Proportion = 0.3
    """The share of constructed-response items that are scored 0, 1, 2."""
    weak_item_slope: Annotated[float, Field(gt=0, le=5)] | None = None
    """Makes the first link item dichotomous, without guessing, with this slope and `weak_item_difficulty`."""
    weak_item_difficulty: Annotated[float, Field(ge=-50, le=50)] = -8
    """The difficulty of the item that has `weak_item_slope`."""
    country_sd: EffectSize = 0.4
    """SD of the country means."""
    trend_sd: EffectSize = 0.1
    """SD of a country's change from one cycle to the next."""
    common_trend: Annotated[float, Field(ge=-200, le=200)] = 0
    """Added to every country's mean in each later cycle, in points of the default reporting scale."""
    dif_sd: EffectSize = 0.15
    """Size of country DIF in difficulty, which is the same in every cycle."""
    dif_level: Literal["item", "unit"] = "item"
    """Whether each item has its own DIF and drift, or the items of a unit share them."""
    dif_pattern: Literal["normal", "sparse", "unbalanced"] = "normal"
    """`normal` DIF has SD `dif_sd`. Otherwise some items shift by `dif_sd`: either way, or all harder."""
    dif_share: Proportion = 0.2
    """The share of a country's items with sparse or unbalanced DIF."""
    drift_sd: EffectSize = 0.05
    """SD of an item's shift in a cycle, in all countries alike."""
    cycle_dif_sd: EffectSize = 0.05
    """SD of an item's shift in one country and cycle."""
    omitted: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    """The chance that a student of ability 0 omits an item."""
    omission_slope: EffectSize = 0.5
    """How much the log odds of omitting fall per logit of ability."""
    not_reached: Proportion = 0.1
    """The share of students who stop somewhere in the last third of their booklet."""
    gap: Annotated[float, Field(ge=-1, le=1)] | None = None
    """Adds the column `subgroup`, 0 or 1 with equal chances. The mean of 1 is higher by this much."""
    covariate: Annotated[float, Field(ge=-1, le=1)] | None = None
    """Adds the standard normal column `covariate`, with this correlation with ability within a group."""
    times: bool = False
    """Adds log-normal response times, which are unrelated to ability."""
    positions: bool = False
    """Adds each item's cluster and the order of the clusters in the booklets. Position has no effect."""
    seed: Seed = 1
    """Seeds the items and the countries' distributions, and the rest unless that has its own seed."""
    dif_seed: Seed | None = None
    """Seeds DIF and drift."""
    student_seed: Seed | None = None
    """Seeds schools, students and responses."""

    def is_adaptive(self, cycle_index: int) -> bool:
        """Return whether the cycle with the zero-based `cycle_index` has a multistage test."""
        return self.stages > 1 and cycle_index >= self.linear_cycles

    @model_validator(mode="after")
    def _check_cycles(self) -> Self:
        changing_country_count = self.entering_countries + self.leaving_countries
        if self.cycles == 1 and (changing_country_count or self.common_trend):
            raise ValueError(
                "`entering_countries`, `leaving_countries` and `common_trend` need `cycles` of 2 or more"
            )
        if changing_country_count >= self.countries:
            raise ValueError(
                f"`entering_countries` and `leaving_countries` sum to {changing_country_count}, which must "
                f"be less than `countries` ({self.countries})"
            )
        if self.linear_cycles and (self.stages == 1 or self.linear_cycles >= self.cycles):
            raise ValueError(
                f"`linear_cycles` of {self.linear_cycles} needs `stages` of 2 or more and `cycles` of "
                f"{self.linear_cycles + 1} or more, not {self.stages} and {self.cycles}"
            )
        return self

    @model_validator(mode="after")
    def _check_targeting_and_weak_item(self) -> Self:
        if self.booklet_targeting and (self.booklets < 3 or self.is_adaptive(0)):
            raise ValueError("`booklet_targeting` needs 3 or more `booklets`, and a cycle that uses them")
        if self.booklet_targeting and self.positions:
            raise ValueError(
                "`positions` need the same clusters in every cycle, but `booklet_targeting` regroups them"
            )
        if self.weak_item_slope is not None and (self.link_units == 0 or self.irf == "1pl"):
            raise ValueError("`weak_item_slope` needs `link_units` of 1 or more, and `irf` 2pl or 3pl")
        return self

    @model_validator(mode="after")
    def _check_design(self) -> Self:
        unit_count = self.link_units + self.unique_units
        min_unit_count = self.stages * self.testlet_units
        if self.stages > 1 and unit_count < min_unit_count:
            raise ValueError(
                f"{self.stages} stages of {self.testlet_units} unit(s) need at least {min_unit_count} units "
                f"in a cycle, not {unit_count}"
            )
        if self.stages > 1 and self.positions:
            raise ValueError("`positions` are those of clusters in booklets, which `stages` replaces")
        if not self.is_adaptive(0) and unit_count < self.booklets:
            raise ValueError(
                f"{self.booklets} booklets need at least as many units in a cycle, not {unit_count}"
            )
        if self.students < self.schools:
            raise ValueError(f"{self.schools} schools need at least as many students, not {self.students}")
        item_count = (self.link_units + self.cycles * self.unique_units) * self.items_per_unit
        # A score and its mask take 2 bytes, a response time 4, and each student-level column 8.
        student_column_count = 90 if self.replicates == "fay" else 10
        row_bytes = item_count * (6 if self.times else 2) + 8 * student_column_count
        gigabytes = self.countries * self.cycles * self.students * row_bytes / 1e9
        if gigabytes > MAX_GIGABYTES:
            raise ValueError(
                f"the table would take {gigabytes:,.1f} GB, and the limit is {MAX_GIGABYTES}. "
                "Reduce `students`, `countries`, `cycles` or the number of items"
            )
        return self
