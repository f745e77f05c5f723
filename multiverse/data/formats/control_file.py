"""Parser of the SPSS syntax for a fixed-width file: DATA LIST, labels and missing values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from multiverse.data.formats.source import USER_MISSING, Labels
from multiverse.data.preparation.conversion import normalize_code, normalize_name
from multiverse.errors import DataError

MAX_CONTROL_CHARACTERS = 20_000_000
MAX_FIELD_POSITION = 100_000
_MAX_LABELS = 2_000_000

# SPSS accepts command keywords abbreviated to three or more letters.
_COMMANDS = {
    "fields": r"dat\w*\s+lis\w*",
    "descriptions": r"var\w*\s+lab\w*",
    "labels": r"(?:add\s+)?val\w*\s+lab\w*",
    "missing": r"mis\w*\s+val\w*",
    "other": r"(?:exe|execute|save|formats?|recode|compute|comment)(?=[\s.]|$)|\*",
}
_RANGE_KEYWORDS = ("thru", "lo", "hi", "lowest", "highest")
_COMMAND_START = re.compile(
    "|".join(rf"\s*(?P<{name}>{words})" for name, words in _COMMANDS.items()), re.IGNORECASE
)
_TOKEN = re.compile(
    r"""(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*")|(?P<comment>/\*.*?(?:\*/|$))"""
    r"|(?P<number>[0-9]+(?:\.[0-9]+)?)|(?P<name>[^\W\d][\w@#$]*(?:\.\w+)*)|(?P<mark>[-/()=])"
)


class Token(NamedTuple):
    kind: str
    text: str
    line: int


@dataclass(frozen=True)
class FixedWidthField:
    """The slice `start:end` of a line. A number without a decimal point has `decimals` implied decimals."""

    start: int
    end: int
    decimals: int = 0


@dataclass(frozen=True)
class ControlFile:
    """A parsed control file. `data_file` is the file name in DATA LIST, without the directory."""

    data_file: str
    fields: dict[str, FixedWidthField]
    descriptions: dict[str, str]
    labels: dict[str, Labels]


def parse_control_file(text: str, file_name: str) -> ControlFile:
    """Parse SPSS syntax, skipping other commands and labels of variables that are not in DATA LIST."""
    if len(text) > MAX_CONTROL_CHARACTERS:
        raise DataError(
            f"{file_name} is longer than a control file may be ({MAX_CONTROL_CHARACTERS:,} characters)."
        )
    commands = list(_tokenize_commands(text))
    layouts = [tokens for name, tokens in commands if name == "fields"]
    if len(layouts) != 1:
        raise DataError(
            f"{file_name} has {len(layouts)} DATA LIST commands, and `control` needs SPSS syntax with one."
        )
    data_file, fields = _parse_data_list(layouts[0], file_name)
    index_by_name = {normalize_name(name): index for index, name in enumerate(fields)}
    names = list(fields)

    descriptions: dict[str, str] = {}
    labels: dict[str, dict[str, str]] = {}
    remaining_labels = _MAX_LABELS
    for command, tokens in commands:
        for variables, values in _iter_entries(tokens) if command != "fields" else ():
            selected_names = [names[index] for index in _resolve_variable_indices(variables, index_by_name)]
            remaining_labels -= len(selected_names) * max(1, len(values))
            if remaining_labels < 0:
                raise DataError(f"{file_name} has more than {_MAX_LABELS:,} labels, which is the limit.")
            if command == "labels" and selected_names and len(values) % 2:
                raise DataError(
                    f"{file_name}, line {variables[0].line}: a value of {selected_names[0]} lacks its label."
                )
            for name in selected_names:
                variable_labels = labels.setdefault(name, {})
                if command == "descriptions":
                    descriptions[name] = "".join(values).strip()
                elif command == "labels":
                    variable_labels |= zip(
                        map(normalize_code, values[::2]), map(str.strip, values[1::2]), strict=True
                    )
                else:
                    variable_labels |= {
                        code: USER_MISSING
                        for code in map(normalize_code, values)
                        if code not in variable_labels
                    }
    return ControlFile(data_file, fields, descriptions, dict(labels))


def _tokenize_commands(text: str) -> Iterator[tuple[str, list[Token]]]:
    """Yield (command, tokens). A command ends at a line-final period or, in edited files, at the next one."""
    name, tokens = "other", list[Token]()
    for line_number, line in enumerate([*text.splitlines(), "*"], start=1):
        start = _COMMAND_START.match(line)
        if start:
            if name != "other":
                yield name, tokens
            name, tokens, line = str(start.lastgroup), [], line[start.end() :]
        if name == "other":
            continue
        for token in _TOKEN.finditer(line):
            kind, word = str(token.lastgroup), token[0]
            if kind != "comment":
                value = word[1:-1].replace(word[0] * 2, word[0]) if kind == "text" else word
                tokens.append(Token(kind, value, line_number))
        if line.rstrip().endswith("."):
            yield name, tokens
            name = "other"


def _is_punctuation(token: Token, mark: str) -> bool:
    return token.kind == "mark" and token.text == mark


def _parse_data_list(tokens: Sequence[Token], file_name: str) -> tuple[str, dict[str, FixedWidthField]]:
    """Return the data file name and the fields of a DATA LIST command."""
    slash_index = next(
        (token_index for token_index, token in enumerate(tokens) if _is_punctuation(token, "/")), len(tokens)
    )
    path = next((token.text for token in tokens[:slash_index] if token.kind == "text"), "")
    body = tokens[slash_index + 1 :]
    body = body[1:] if body and body[0].text == "1" else body
    # Encode each token as one character, so that a regular expression can express the grammar.
    class_by_kind = {"name": "N", "number": "9", "text": "t"}
    token_classes = "".join(class_by_kind.get(token.kind, token.text) for token in body)
    entry_pattern = re.compile(r"(N+)(9)(?:-(9))?(?:\(([N9]{0,2})\))?")
    fields: dict[str, FixedWidthField] = {}
    seen_names: set[str] = set()
    token_index = 0
    while token_index < len(body) or not fields:
        match = entry_pattern.match(token_classes, token_index)
        location = f"{file_name}, line {body[token_index].line}" if body else file_name
        if not match or not all(
            body[index].text.isdigit() and len(body[index].text) < 10
            for index in range(*match.span())
            if token_classes[index] == "9"
        ):
            raise DataError(
                f"{location}: DATA LIST needs entries like `NAME 12 - 14 (A)`, on one record per student."
            )
        names = _expand_name_range([token.text for token in body[slice(*match.span(1))]])
        first_column, last_column = (
            int(body[match.start(2)].text),
            int(body[match.start(3 if match[3] else 2)].text),
        )
        width, remainder = divmod(last_column - first_column + 1, len(names))
        if not 1 <= first_column <= last_column <= MAX_FIELD_POSITION or remainder:
            raise DataError(
                f"{location}: {first_column} - {last_column} cannot be the columns of {', '.join(names[:3])}."
            )
        format_text = " ".join(token.text for token in body[slice(*match.span(4))]) if match[4] else ""
        decimals = re.fullmatch(r"(?:[FN]\d*[ .])?(\d{1,2})", format_text, re.IGNORECASE)
        for name_index, name in enumerate(names):
            if normalize_name(name) in seen_names:
                raise DataError(f"{location}: DATA LIST has {name} twice.")
            seen_names.add(normalize_name(name))
            start = first_column - 1 + name_index * width
            fields[name] = FixedWidthField(start, start + width, int(decimals[1]) if decimals else 0)
        token_index = match.end()
    return re.split(r"[\\/]", path)[-1], fields


def _expand_name_range(words: list[str]) -> list[str]:
    """Expand a DATA LIST range: `W1 TO W3` becomes W1, W2 and W3."""
    series = re.fullmatch(r"(\D+)(\d{1,4}) to \1(\d{1,4})", " ".join(words), re.IGNORECASE)
    if not series or int(series[2]) > int(series[3]):
        return words
    return [f"{series[1]}{number:0{len(series[2])}}" for number in range(int(series[2]), int(series[3]) + 1)]


def _iter_entries(tokens: Sequence[Token]) -> Iterator[tuple[list[Token], list[str]]]:
    """Yield each run of variable names with the values and strings that follow it."""
    variables: list[Token] = []
    values: list[str] = []
    sign = ""
    for token in tokens:
        is_variable = token.kind == "name" and normalize_name(token.text) not in _RANGE_KEYWORDS
        if _is_punctuation(token, "/") or _is_punctuation(token, ")") or (is_variable and values):
            yield variables, values
            variables, values = [], []
        if is_variable:
            variables.append(token)
        elif token.kind in ("text", "number"):
            values.append(sign + token.text)
        sign = "-" if _is_punctuation(token, "-") else ""
    yield variables, values


def _resolve_variable_indices(variables: Sequence[Token], index_by_name: dict[str, int]) -> list[int]:
    """Return the indices of `variables`. Outside DATA LIST, `A TO B` spans A to B in file order."""
    words = [normalize_name(token.text) for token in variables]
    indices = {index_by_name[word] for word in words if word in index_by_name}
    for first, word, last in zip(words, words[1:], words[2:], strict=False):
        if word == "to" and first in index_by_name and last in index_by_name:
            indices.update(range(index_by_name[first], index_by_name[last]))
    return sorted(indices)
