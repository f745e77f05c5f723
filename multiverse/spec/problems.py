"""Source locations of the keys of a spec, and the collection of validation problems."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from multiverse.errors import SpecError

MAX_PROBLEMS = 50

# The mapping keys and list indices that lead from the root of a spec to a value.
type KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class SourceMap:
    """The file that a spec was read from (`spec` for a Python mapping), and the line number of each key."""

    file_name: str
    line_numbers: Mapping[KeyPath, int] = field(default_factory=dict)

    def get_line_number(self, key: KeyPath) -> int:
        """Return the line number of `key` or of its nearest ancestor in the file, or 0 if there is none."""
        for length in range(len(key), 0, -1):
            if key[:length] in self.line_numbers:
                return self.line_numbers[key[:length]]
        return 0

    def format_problem(self, key: KeyPath, message: str) -> str:
        """Prefix `message` with the file name, the line number and the dotted `key`."""
        line_number = self.get_line_number(key)
        location = f"{self.file_name}, line {line_number}" if line_number else self.file_name
        dotted_key = ".".join(part for part in key if isinstance(part, str))
        return ": ".join(part for part in (location, dotted_key, message) if part)


class ProblemCollector:
    """The validation problems of a spec, which are raised together and in file order."""

    def __init__(self, source_map: SourceMap) -> None:
        self.source_map = source_map
        self._line_numbers_by_message: dict[str, int] = {}

    @property
    def count(self) -> int:
        """The number of distinct problems so far."""
        return len(self._line_numbers_by_message)

    def add(self, key: KeyPath, *messages: str) -> None:
        line_number = self.source_map.get_line_number(key)
        for message in messages:
            self._line_numbers_by_message[self.source_map.format_problem(key, message)] = line_number

    def raise_if_any(self) -> None:
        """Raise one `SpecError` with the first `MAX_PROBLEMS` problems, if there are any."""
        messages = sorted(self._line_numbers_by_message, key=self._line_numbers_by_message.__getitem__)
        if len(messages) > MAX_PROBLEMS:
            messages[MAX_PROBLEMS:] = [f"There are {len(messages) - MAX_PROBLEMS:,} more problems."]
        if messages:
            raise SpecError(*messages)
