"""The statistics of a group, each defined once for the universes and for the official results."""
