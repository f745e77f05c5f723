"""The validated data of a study, as the arrays that all later stages consume."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import compress

import numpy as np
import xxhash

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.notices import Notice

# A response is a non-negative item score or one of these missing codes.
NOT_ADMINISTERED = -1
OMITTED = -2
NOT_REACHED = -3


@dataclass(frozen=True)
class Items:
    """The items of all cycles. Each has at least two observed scores in some cycle, unless all are fixed.

    `multiple_choice` is None if no item format is specified, and `options` is 0 where the number of response
    options is unknown. `columns` holds every column of the item table as text, including `item` and `unit`.
    Within a calibration, the last `indicator_count` items are response indicators.
    """

    names: tuple[str, ...]
    units: tuple[str, ...]
    max_scores: IntArray
    multiple_choice: BoolArray | None
    options: IntArray
    columns: Mapping[str, tuple[str, ...]]
    indicator_count: int = 0


@dataclass(frozen=True)
class Replicates:
    """A replicate design: an estimate's variance is `multiplier` times its sum of squared deviations.

    A replicate's weights are the student weights times one column of the float32 array `factors[student,
    replicate]`. `method` is `fay`, `jk1`, `jk2`, `by-country`, `schools` or `students`; the last ignores
    clustering and gives a lower bound.
    """

    method: str
    factors: FloatArray
    multiplier: float
    degrees_of_freedom: int


@dataclass(frozen=True)
class Background:
    """A categorical background variable: `codes[student]` indexes the sorted `levels`; -1 is missing.

    `numbers[student]` (NaN if missing) is set if every level is numeric. The levels are the union over all
    cycles, so some may not occur in one cycle.
    """

    levels: tuple[str, ...]
    codes: IntArray
    numbers: FloatArray | None


@dataclass(frozen=True)
class StudentDetails:
    """The data that only exported scores use. They are not in the fingerprint, so a run's fits stay valid.

    `student_ids` and `school_ids` are object arrays [student] of text. `variables` are all that
    `data.background` and the preset name, with the levels of this cycle.
    """

    student_ids: np.ndarray | None
    school_ids: np.ndarray | None
    variables: Mapping[str, Background]
    replicates: Replicates | None


@dataclass(frozen=True)
class Cycle:
    """The students of one cycle who have a positive weight, in file order.

    Attributes
    ----------
    country : [student] index into the sorted `countries`.
    items : ascending indices into `Items` of the items administered in this cycle.
    responses : C-contiguous int8 [item, student], in the order of `items`.
    school : [student] school index from 0, unique across countries, ordered by country and school id.
    replicates : None if sampling errors are not requested.
    plausible_values : [student, plausible value]; read for the first cycle only.
    fingerprint : hash of all fields except `rows` and `details`, and of this cycle's entries in `Items`.
    background : the background variables named in the request.
    times : float32 [item, student] response times in seconds, NaN if unknown.
    positions : int8 [item, student] position of the item's cluster in the student's booklet, from 1;
        0 if the item was not administered.
    students : student ids as text, with `/` between the components.
    rows : [student] row index in the cycle's concatenated files, from 0, counting excluded rows.
    parent_countries : if a calibration has replaced `countries` by subgroups of countries, the country
        index of each subgroup.
    adaptive_reason : why the test is taken to be adaptive, or None if it is not.
    details : None unless student scores are exported.
    response_indicators : the files' int8 [student] indicators of a fully answered content domain, by column.
    """

    name: str
    countries: tuple[str, ...]
    country: IntArray
    items: IntArray
    responses: IntArray
    weights: FloatArray
    school: IntArray | None
    replicates: Replicates | None
    plausible_values: FloatArray | None
    fingerprint: str
    background: Mapping[str, Background] = field(default_factory=dict)
    times: FloatArray | None = None
    positions: IntArray | None = None
    students: tuple[str, ...] | None = None
    rows: IntArray | None = None
    parent_countries: IntArray | None = None
    adaptive_reason: str | None = None
    details: StudentDetails | None = None
    response_indicators: Mapping[str, IntArray] = field(default_factory=dict)

    @property
    def parent_country_indices(self) -> IntArray:
        """The index of the country that each entry of `countries` is, or is a subgroup of."""
        return np.arange(len(self.countries)) if self.parent_countries is None else self.parent_countries

    def match_background(self, *patterns: str) -> dict[str, Background]:
        """Return the background variables that match the names or glob `patterns`, ignoring case."""
        return {
            name: column
            for pattern in map(str.casefold, patterns)
            for name, column in self.background.items()
            if name.casefold() == pattern or fnmatchcase(name.casefold(), pattern)
        }

    def get_numeric_variable(self, name: str) -> FloatArray:
        """Return the numbers [student] of the background variable `name`, with NaN where one is missing."""
        numbers = next(iter(self.match_background(name).values())).numbers
        assert numbers is not None, "`check_associations` rejects a variable that holds text"
        return numbers

    def select_countries(self, country_mask: BoolArray) -> Cycle:
        """Return the responses and weights of the countries in `country_mask`, for item calibration."""
        student_mask = country_mask[self.country]
        return Cycle(
            name=self.name,
            countries=tuple(compress(self.countries, country_mask)),
            country=(country_mask.cumsum() - 1)[self.country[student_mask]],
            items=self.items,
            responses=self.responses[:, student_mask],
            weights=self.weights[student_mask],
            school=None,
            replicates=None,
            plausible_values=None,
            fingerprint=self.fingerprint,
            times=None if self.times is None else self.times[:, student_mask],
            positions=None if self.positions is None else self.positions[:, student_mask],
        )


@dataclass(frozen=True)
class Study:
    """The items and cycles of a study, with `cycles` in chronological order.

    `notices` report excluded or suspicious data. `excluded_students` holds (cycle, country, row index, id)
    of each student with a weight of zero or in too small a group. `plausible_value_pattern` is the glob
    pattern of the first cycle's plausible-value columns. `redundant_items` gives the reason for each item
    that was excluded because other items hold the same responses.
    """

    items: Items
    cycles: tuple[Cycle, ...]
    notices: tuple[Notice, ...] = ()
    excluded_students: tuple[tuple[str, str, int, str | None], ...] = ()
    plausible_value_pattern: str | None = None
    redundant_items: Mapping[str, str] = field(default_factory=dict)

    @property
    def responses_fingerprint(self) -> str:
        """A hash of the groups, weights and responses that is independent of any other loaded column."""
        digest = xxhash.xxh3_128(repr(self.items.names).encode())
        for cycle in self.cycles:
            digest.update(repr((cycle.name, cycle.countries)).encode())
            for values in (cycle.country, cycle.items, cycle.responses, cycle.weights):
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()
