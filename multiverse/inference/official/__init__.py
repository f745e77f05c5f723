"""The official results: their statistics, and their comparison with the universes."""
