"""The background variables that the presets define: `sex`, `escs` and `books`, with common levels."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from multiverse.data.formats.source import Labels, Source

# The studies' indices lie within ±20, and their missing codes start at 95.
_MAX_INDEX_MAGNITUDE = 90.0
_BOOK_LEVELS_BY_UPPER_BOUND = {
    "10": "0 to 10",
    "25": "11 to 25",
    "100": "26 to 100",
    "200": "101 to 200",
    "500": "201 to 500",
}
_SIX_BOOK_LEVELS = (*_BOOK_LEVELS_BY_UPPER_BOUND.values(), "over 500")
_FIVE_BOOK_LEVELS = (*_SIX_BOOK_LEVELS[:4], "over 200")


@dataclass(frozen=True)
class VariableColumn:
    """A column that holds a background variable, and its recoding.

    `levels` maps normalized codes to level names; other values are missing unless `parse_label` maps their
    text to a level. Without `levels`, values are kept, except numbers beyond ±`max_magnitude`. If the name
    `column` is another question in other cycles, `years` lists those in which it is this variable.
    """

    column: str
    levels: Mapping[str, str] = field(default_factory=dict)
    parse_label: Callable[[str], str | None] | None = None
    max_magnitude: float | None = None
    years: tuple[str, ...] = ()


type PresetVariables = Mapping[str, tuple[VariableColumn, ...]]


def find_preset_column(
    candidates: tuple[VariableColumn, ...], source: Source, year: str | None
) -> VariableColumn | None:
    """Return the first of `candidates` that `source` has, preferring one whose value labels confirm it.

    Value labels override the official codes, which a conversion may have changed.
    """
    present = [(candidate, source.find_column(candidate.column) or "") for candidate in candidates]
    present = [(candidate, column) for candidate, column in present if column]
    for candidate, column in present:
        levels = _parse_labels(candidate, source.labels.get(column, {}))
        if len(set(levels.values())) > 1:
            return VariableColumn(column, levels, candidate.parse_label)
    for candidate, column in present:
        if not candidate.years or year in candidate.years:
            return VariableColumn(column, candidate.levels, candidate.parse_label, candidate.max_magnitude)
    return None


def _parse_labels(candidate: VariableColumn, labels: Labels) -> dict[str, str]:
    if candidate.parse_label is None:
        return {}
    levels = {code: candidate.parse_label(label) for code, label in labels.items()}
    return {code: level for code, level in levels.items() if level in candidate.levels.values() and level}


def _parse_sex_label(female: str, male: str, label: str) -> str | None:
    word = re.sub("[^a-z]", "", label.casefold())
    if word in ("female", "girl", "girls", "woman", "women"):
        return female
    return male if word in ("male", "boy", "boys", "man", "men") else None


def _parse_books_label(label: str) -> str | None:
    text = label.casefold()
    numbers = re.findall(r"\d+", text)
    if "no books" in text:
        return _BOOK_LEVELS_BY_UPPER_BOUND["10"]
    if not numbers or "book" not in text:
        return None
    if "more than" in text:
        return f"over {numbers[-1]}" if numbers[-1] in ("200", "500") else None
    return _BOOK_LEVELS_BY_UPPER_BOUND.get(numbers[-1])


def _define_sex(
    column: str,
    *years: str,
    codes: tuple[str, str] = ("1", "2"),
    names: tuple[str, str] = ("girls", "boys"),
) -> VariableColumn:
    """Define a column of sex. `codes` and `names` are in the order female, male."""
    levels = dict(zip(codes, names, strict=True))
    return VariableColumn(column, levels, partial(_parse_sex_label, *names), years=years)


def _define_books(column: str, names: tuple[str, ...], *years: str, first_code: int = 1) -> VariableColumn:
    levels = {str(code): name for code, name in enumerate(names, first_code)}
    return VariableColumn(column, levels, _parse_books_label, years=years)


def _define_index(*columns: str) -> tuple[VariableColumn, ...]:
    return tuple(VariableColumn(column, max_magnitude=_MAX_INDEX_MAGNITUDE) for column in columns)


# PISA 2000 has no ESCS, and its categories of books do not nest in the later ones.
PISA2000_VARIABLES: PresetVariables = {
    "sex": (_define_sex("ST04Q01", "2006", "2009", "2012"), _define_sex("ST03Q01", "2000", "2003")),
    "escs": _define_index("ESCS"),
    "books": tuple(
        _define_books(column, _SIX_BOOK_LEVELS, year)
        for year, column in {
            "2003": "ST19Q01",
            "2006": "ST15Q01",
            "2009": "ST22Q01",
            "2012": "ST28Q01",
        }.items()
    ),
}
PISA2015_VARIABLES: PresetVariables = {
    "sex": (_define_sex("ST004D01T"),),
    "escs": _define_index("ESCS"),
    "books": (
        _define_books("ST013Q01TA", _SIX_BOOK_LEVELS),
        # Since 2022, "no books" is a category.
        _define_books("ST255Q01JA", (_SIX_BOOK_LEVELS[0], *_SIX_BOOK_LEVELS)),
    ),
}
IEA_VARIABLES: PresetVariables = {
    "sex": (_define_sex("ITSEX"),),
    "escs": _define_index("BSBGHER", "ASBGHRL"),
    "books": tuple(
        _define_books(grade + question, _FIVE_BOOK_LEVELS)
        for question in ("SBGBOOK", "S4GBOOK", "SBG04")
        for grade in "AB"
    ),
}
ICILS_VARIABLES: PresetVariables = {
    "sex": (_define_sex("S_SEX", codes=("1", "0")),),
    "escs": _define_index("S_NISB", "NISB"),
    "books": (_define_books("S_HOMLIT", _FIVE_BOOK_LEVELS, first_code=0),),
}
PIAAC_VARIABLES: PresetVariables = {
    "sex": (_define_sex("GENDER_R", codes=("2", "1"), names=("women", "men")),),
    "books": (_define_books("J_Q08", _SIX_BOOK_LEVELS),),
}
