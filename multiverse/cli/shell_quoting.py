"""Format a command so that the user can paste it into the shells of this platform."""

import re
import shlex
from collections.abc import Sequence

_WINDOWS_PLAIN_ARGUMENT = re.compile(r"[\w.:\\/-]+")
# Within double quotes, cmd.exe still expands %NAME%, and PowerShell $name, backticks and typographic quotes.
_SPECIAL_IN_DOUBLE_QUOTES = re.compile("[%$`\u201c-\u201e]")
_POWERSHELL_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")


def format_command(arguments: Sequence[str], platform: str) -> dict[str, str]:
    """Return the command line by shell name, or under "" if one line suits every shell of `platform`.

    `arguments` are flags and normalized paths, so on Windows none has a double quote or a final backslash.
    """
    if platform != "win32":
        return {"": shlex.join(arguments)}
    cmd_line = " ".join(map(_quote_for_cmd, arguments))
    if not any(map(_SPECIAL_IN_DOUBLE_QUOTES.search, arguments)):
        return {"": cmd_line}
    return {"cmd.exe": cmd_line, "PowerShell": " ".join(map(_quote_for_powershell, arguments))}


def _quote_for_cmd(argument: str) -> str:
    if _WINDOWS_PLAIN_ARGUMENT.fullmatch(argument):
        return argument
    # A caret escapes only outside quotes, and backslashes before a quote must be doubled.
    return "^%".join('"' + re.sub(r"(\\+)$", r"\1\1", part) + '"' for part in argument.split("%"))


def _quote_for_powershell(argument: str) -> str:
    if _WINDOWS_PLAIN_ARGUMENT.fullmatch(argument):
        return argument
    return "'" + _POWERSHELL_SINGLE_QUOTE.sub(r"\g<0>\g<0>", argument) + "'"
