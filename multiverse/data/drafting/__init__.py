"""Drafting of a spec and an item table from data files, for `multiverse init`."""

from multiverse.data.drafting.official_files import DraftOptions
from multiverse.data.drafting.pipeline import draft_spec

__all__ = ["DraftOptions", "draft_spec"]
