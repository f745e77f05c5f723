"""The `Notice`: a finding about the data, the grid or a fit that is reported with the results."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

type Severity = Literal["serious", "warning", "info"]

SEVERITIES: tuple[Severity, ...] = ("serious", "warning", "info")
NO_EFFECT = "No reported number is affected."
ITEMS_LEFT_OUT = "The results rest on the other items."


@dataclass(frozen=True)
class Notice:
    """A finding that does not stop the run.

    Attributes
    ----------
    text : str
        What was found, and the fix where there is one. It may abbreviate lists of groups and items.
    severity : {"serious", "warning", "info"}
        `serious` if a reported number may be biased. `warning` if a number is missing or imprecise, or is
        right only under an assumption that the analyst should check. `info` otherwise.
    consequence : str
        One sentence, in plain English, on what the finding means for the reported numbers.
    groups : tuple of str
        Every group that it concerns, as `format_group_name` writes them. Empty if it concerns none in
        particular.
    items : tuple of str
        Every item that it concerns. Empty if it concerns none in particular.
    """

    text: str
    severity: Severity
    consequence: str
    groups: tuple[str, ...] = ()
    items: tuple[str, ...] = ()

    def __str__(self) -> str:
        """Return the text, marked and followed by its consequence if the notice is serious."""
        return f"Serious: {self.text} {self.consequence}" if self.severity == "serious" else self.text


def sort_by_severity(notices: Iterable[Notice]) -> list[Notice]:
    """Return the distinct `notices`, most severe first, and otherwise in their original order."""
    return sorted(dict.fromkeys(notices), key=lambda notice: SEVERITIES.index(notice.severity))


def format_group_name(country: str, cycle: str) -> str:
    """Return the country and the cycle, or the country alone if the study has no named cycles."""
    return country if cycle == "all" else f"{country} {cycle}"


def format_group_names(countries: Iterable[str], cycle: str) -> tuple[str, ...]:
    return tuple(format_group_name(country, cycle) for country in countries)
