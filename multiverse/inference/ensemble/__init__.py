"""Weights, summaries, ranks, sensitivity and claims across universes."""
