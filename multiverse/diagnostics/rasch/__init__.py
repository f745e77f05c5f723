"""Conditional inference in the Rasch and partial credit models, after Kreiner (2011)."""
