"""Simulation studies and checks on real data that are too slow for the tests."""
