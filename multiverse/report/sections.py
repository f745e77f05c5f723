"""The definition of a report section."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from multiverse.report.sheets import TableSpec


@dataclass(frozen=True)
class Section:
    """A section of the HTML report.

    Parameters
    ----------
    name : str
        The section's anchor in the page.
    title : str
        Its heading, which also appears in the navigation.
    sheets : mapping of str to TableSpec, optional
        Its tables by anchor, as returned by `plain_sheet`.
    template : str, default "tables"
        The name of a Jinja template in html/templates/sections/. The default shows all `sheets` in order.
    context : mapping, optional
        Values that the template reads as `section.context`.
    payload : mapping, optional
        JSON-serializable entries to add to the data that the page's scripts read.
    """

    name: str
    title: str
    sheets: Mapping[str, TableSpec] = field(default_factory=dict)
    template: str = "tables"
    context: Mapping[str, Any] = field(default_factory=dict)
    payload: Mapping[str, Any] = field(default_factory=dict)
