"""Readers for the supported file formats, behind the common `Source` interface."""

from multiverse.data.formats.opening import open_sources, wrap_dataframe

__all__ = ["open_sources", "wrap_dataframe"]
