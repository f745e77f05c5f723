"""Compiled loops over response patterns. They take probability tables, not item response functions."""
