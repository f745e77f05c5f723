"""The public exception classes, and the formatting functions that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

OUT_OF_MEMORY_MESSAGE = (
    "The run is out of memory. Earlier results are kept, and finished fits stay cached. Repeat it with fewer "
    "`--workers`, or with more memory for each."
)
_CONTROL_CHARACTER_ESCAPES = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"
}


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that text from an input file cannot send commands to a terminal."""
    return text.translate(_CONTROL_CHARACTER_ESCAPES)


class MultiverseError(Exception):
    """Base class of every error that multiverse raises for invalid input or a failed run.

    Parameters
    ----------
    *problems : str
        One message per problem, naming its cause and, where there is one, the fix.

    Attributes
    ----------
    problems : tuple of str
        The messages, with control characters escaped. ``str(error)`` joins them with newlines.
    """

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(map(escape_control_characters, problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class SpecError(MultiverseError):
    """A spec, cluster file or argument that is malformed, or refers to something that does not exist.

    Attributes
    ----------
    problems : tuple of str
        One message per problem. Those from a spec file start with its path, the line and the key.
    """


class DataError(MultiverseError):
    """Input data that cannot be read, or that fail validation and cannot be scaled.

    Attributes
    ----------
    problems : tuple of str
        One message per problem.
    """


class ResultsError(MultiverseError):
    """Results that cannot be read, an output that cannot be written, or a query for something absent.

    Attributes
    ----------
    problems : tuple of str
        One message per problem.
    """


class ClusterError(MultiverseError):
    """A Dask cluster that cannot be reached or used, or a worker that is out of memory.

    Attributes
    ----------
    problems : tuple of str
        One message per problem.
    """


class ScalingError(MultiverseError):
    """An estimation failure in one universe. The universe is recorded as failed, and the run continues.

    Attributes
    ----------
    problems : tuple of str
        One message per problem.
    """


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `valid_names`, or lists them if none is close."""
    names_by_casefold = {candidate.casefold(): candidate for candidate in valid_names}
    close_matches = get_close_matches(name.casefold(), names_by_casefold, n=1, cutoff=0.5)
    if close_matches:
        return f"Did you mean '{names_by_casefold[close_matches[0]]}'?"
    return f"Valid: {format_list(names_by_casefold.values(), max_count=12)}."


def format_list(values: Iterable[object], max_count: int = 8) -> str:
    """Join `values` with commas, truncating a long list and appending the count of the remainder."""
    texts = [str(value) for value in values]
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix
