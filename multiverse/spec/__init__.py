"""The spec: its schema, loading with line numbers, and the grid of universes."""
