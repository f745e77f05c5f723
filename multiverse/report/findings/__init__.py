"""Plain-English findings. The text never calls a share of universes a probability."""

# Lazy, because it loads the options and so Numba, which the figures and the terminal do not need.
lazy from multiverse.report.findings.estimates import build_findings

__all__ = ["build_findings"]
