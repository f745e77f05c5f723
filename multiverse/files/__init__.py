"""Safe file output: atomic replacement, protection of inputs, and removal of paths from shared text."""
