"""Item response functions."""
