"""Simulated assessments with known true parameters."""

from multiverse.data.simulation.simulator import Simulated, simulate

__all__ = ["Simulated", "simulate"]
