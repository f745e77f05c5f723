"""The Cartesian product of the listed options, and the universes that it merges into."""
