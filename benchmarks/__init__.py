"""Benchmarks and long validation studies. See README.md."""
