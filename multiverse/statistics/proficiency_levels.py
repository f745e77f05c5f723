"""The lower limits of the studies' proficiency levels, on their official scales.

Source: the R package EdSurvey 4.1.0 (American Institutes for Research). PISA's are in its
inst/extdata/PISAal.rds, PIAAC's in PIAACAL.rds, and the others in R/readTIMSS.R, readPIRLS.R and readICILS.R.
"""

from collections.abc import Mapping

type CutScores = Mapping[str, float]


def _number_levels(*cut_scores: float) -> dict[str, float]:
    return {f"level-{number}": float(cut_score) for number, cut_score in enumerate(cut_scores, 1)}


def _build_pisa_levels(*cut_scores: float, **lower_levels: float) -> CutScores:
    """Return levels 1 to 6 and the `lower_levels`. Level 1 was renamed 1a when those were added."""
    sublevels = {f"level-1{letter}": cut_score for letter, cut_score in lower_levels.items()}
    return _number_levels(*cut_scores) | {"level-1a": cut_scores[0]} | sublevels


_PISA_LEVELS = {
    "reading": _build_pisa_levels(334.75, 407.47, 480.18, 552.89, 625.61, 698.32, b=262.04, c=189.33),
    "mathematics": _build_pisa_levels(357.77, 420.07, 482.38, 544.68, 606.99, 669.30, b=295.47, c=233.17),
    # The source has 707.94 for level 6 until 2015.
    "science": _build_pisa_levels(334.94, 409.54, 484.14, 558.73, 633.33, 707.93, b=260.54),
}
_IEA_BENCHMARKS = {"low": 400.0, "intermediate": 475.0, "high": 550.0, "advanced": 625.0}
_PIAAC_LEVELS = _number_levels(176, 226, 276, 326, 376)

PROFICIENCY_LEVELS: Mapping[str, Mapping[str, CutScores]] = {
    "pisa2000": _PISA_LEVELS,
    "pisa2015": _PISA_LEVELS,
    "timss": {"mathematics": _IEA_BENCHMARKS, "science": _IEA_BENCHMARKS},
    "pirls": {"reading": _IEA_BENCHMARKS},
    # The source adds 0.001 to each, since a level starts just above its limit.
    "icils": {"computer-literacy": _number_levels(407, 492, 576, 661)},
    "piaac": {
        "literacy": _PIAAC_LEVELS,
        "numeracy": _PIAAC_LEVELS,
        "problem-solving": _number_levels(241, 291, 341),
    },
}
"""The cut scores by preset, domain and level."""

FIRST_LEVEL_YEARS = {("pisa2000", "mathematics"): 2003, ("pisa2000", "science"): 2006}
"""The year in which a (preset, domain) got its present scale. Earlier cycles are on another one."""


def get_cut_scores(preset: str, domain: str | None) -> CutScores:
    """Return the cut scores by level, or none if they depend on a `domain` that is None or unknown."""
    by_domain = PROFICIENCY_LEVELS.get(preset, {})
    if domain is None and len(by_domain) == 1:
        return next(iter(by_domain.values()))
    return by_domain.get(domain or "", {})
