"""Reduction of paths to file names, for text that is stored in shareable output."""

import re

# A directory name may contain spaces and apostrophes, but neither ends in one nor spans `: ` or `; `.
_WORD = r"""[^\s\\/'"`]++(?:'\w[^\s\\/'"`]*+)*+"""
_NOT_AFTER_ROOT = r"(?<![\s=][A-Za-z]:)(?<![\s=]\.\.)(?<![\s=][~.])(?<!=)"  # A second path starts there.
_DIRECTORY_NAME = rf"{_WORD}(?:(?<![:;]) ++{_WORD})*+{_NOT_AFTER_ROOT}"
_ROOT = r"(?:file://|[A-Za-z]:|~[\w.-]*|\.\.?)?[\\/]++"
_LEADING_DIRECTORIES = re.compile(rf"(?<![\w.:\\/<)\]*-]){_ROOT}(?:{_DIRECTORY_NAME}[\\/]++)+")


def get_file_name(path: str) -> str:
    """Return the last component of a POSIX or Windows path, whichever platform this is."""
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]


def redact_paths(text: str) -> str:
    """Remove the directories from each path in `text` that starts at a root, a drive, `~`, `.` or `..`."""
    return _LEADING_DIRECTORIES.sub("", text)
