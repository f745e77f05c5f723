"""Analyses that show why a ranking moves: Rasch tests, item subsets, invariance, raters and instruction."""

# The imports are lazy: every run imports this package, and must not wait for the analyses.
lazy from multiverse.diagnostics.instruction.frames import instructional_sensitivity
lazy from multiverse.diagnostics.invariance.analysis import examine_invariance
lazy from multiverse.diagnostics.rasch.analysis import examine_rasch
lazy from multiverse.diagnostics.raters.agreement import rater_agreement
lazy from multiverse.diagnostics.raters.analysis import examine_raters
lazy from multiverse.diagnostics.subsets.analysis import examine_subsets

__all__ = [
    "examine_invariance",
    "examine_rasch",
    "examine_raters",
    "examine_subsets",
    "instructional_sensitivity",
    "rater_agreement",
]


def __dir__() -> list[str]:
    return __all__
