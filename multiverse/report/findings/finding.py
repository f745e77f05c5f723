"""The `Finding`, and the functions that compose its text."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup


@dataclass(frozen=True)
class Finding:
    """A headline with its paragraphs. `key_value` is displayed beside them, labelled by `caption`."""

    headline: str
    paragraphs: tuple[str, ...]
    key_value: str = ""
    caption: str = ""


def format_change(change: pd.Series) -> Markup:
    """Format a row of the table `effects` as `choice: option`."""
    return Markup("<code>{}: {}</code>").format(change.choice, change.option)


def join_sentences(sentences: Iterable[str]) -> Markup:
    """Join `sentences` as HTML: strings are escaped, and `Markup` is kept as it is."""
    return Markup(" ").join(sentences)


def inflect_word(count: float, singular: str, plural: str) -> str:
    return singular if count == 1 else plural
