"""The analyses that a spec's `diagnostics:` list can name."""

from multiverse.diagnostics.analysis import Analysis
from multiverse.diagnostics.instruction.analysis import InstructionAnalysis
from multiverse.diagnostics.invariance.analysis import InvarianceAnalysis
from multiverse.diagnostics.rasch.analysis import RaschAnalysis
from multiverse.diagnostics.raters.analysis import RatersAnalysis
from multiverse.diagnostics.subsets.analysis import SubsetsAnalysis
from multiverse.spec.options import Choice

ANALYSES: tuple[type[Analysis], ...] = (
    # In the order of the manual.
    RaschAnalysis,
    SubsetsAnalysis,
    InvarianceAnalysis,
    RatersAnalysis,
    InstructionAnalysis,
)

DIAGNOSTICS = Choice("diagnostics", "Analyses that `multiverse diagnose` runs, and `run` does not.", ANALYSES)
