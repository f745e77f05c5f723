"""Parsing of a spec into a tree of mappings, lists and strings, with the line number of every key.

Every scalar remains the string that was typed, and only the schema converts it to a number or a boolean.
The country `040` therefore keeps its leading zero, and `NO` is never false.
"""

import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.error import MarkedYAMLError

from multiverse.errors import SpecError
from multiverse.files.inputs import record_input
from multiverse.spec.problems import KeyPath, ProblemCollector, SourceMap

MAX_BYTES = 250_000
MAX_VALUES = 50_000
MAX_DEPTH = 20

_NULL_SCALARS = ("", "~", "null", "Null", "NULL")
_UNPRINTABLE_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# Text pasted from a web page can contain no-break spaces, which YAML does not treat as whitespace.
_NO_BREAK_SPACE_IN_LAYOUT = re.compile(r"^[ -]*(\w+:)?\xa0", re.MULTILINE)
_DEPTH_LIMIT_MESSAGE = f"the spec is nested more than {MAX_DEPTH} levels deep, which is the limit."
_VALUE_LIMIT_MESSAGE = f"the spec has more than {MAX_VALUES:,} values, aliases expanded, which is the limit."


class MappingKey(str):
    """A key that is itself a mapping, as in `{{haebara: {power: 1}}: 2}`. `tree` is that mapping."""

    tree: Mapping[str, Any]


@dataclass(frozen=True)
class YamlTree:
    """A parsed spec or cluster file: the `root` value, its YAML `text` and the locations of its keys."""

    root: Any
    text: str
    source_map: SourceMap


def list_entries(value: Any, key: KeyPath) -> list[tuple[Any, KeyPath]]:
    """Return the elements of a list with their key paths. Any other value counts as a list of one."""
    if isinstance(value, list):
        return [(element, (*key, index)) for index, element in enumerate(value)]
    return [(value, key)]


def parse_yaml_file(path: Path) -> tuple[YamlTree, ProblemCollector]:
    """Parse a YAML file. Non-fatal problems, such as duplicate keys, are collected instead of raised."""
    text = _read_text(path)
    no_break_space = _NO_BREAK_SPACE_IN_LAYOUT.search(text)
    if no_break_space:
        line_number = text.count("\n", 0, no_break_space.start()) + 1
        raise SpecError(
            f"{path}, line {line_number}: this line has a no-break space (U+00A0). Replace it with a space."
        )
    parser = _YamlEventParser(text, str(path))
    try:
        root = parser.parse_stream()
    except MarkedYAMLError as error:
        raise SpecError(_format_syntax_error(error, path)) from None
    # ruamel.yaml asserts on an invalid %YAML version, and lets chr() fail on an invalid escape.
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise SpecError(f"{path}: this is not valid YAML: {' '.join(str(error).split())}") from None
    return YamlTree(root, text, parser.problems.source_map), parser.problems


def _read_text(path: Path) -> str:
    record_input(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError(f"{path}: cannot read the spec: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise SpecError(f"{path}: a spec may have at most {MAX_BYTES:,} bytes. Is this the right file?")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise SpecError(
            f"{path}, line {line_number}: this is not UTF-8 text. Save the spec as UTF-8."
        ) from None


def _format_syntax_error(error: MarkedYAMLError, path: Path) -> str:
    mark = error.problem_mark or error.context_mark
    message = f"{path}, line {mark.line + 1}: this is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context}, from line {error.context_mark.line + 1})"
    if "'\\t'" in str(error.problem):
        return f"{message}. Indent with spaces, not tabs."
    if "double-quoted" in str(error.context):
        return f"{message}. Put a path with backslashes in single quotes."
    return f"{message}. Check the indentation and brackets, and quote text that has `: ` or starts with `*`."


class _AnchoredNode(NamedTuple):
    value: Any
    value_count: int
    depth: int


class _YamlEventParser:
    """A tree builder over parser events, which enforces the size limits before it follows an alias.

    The methods for nodes, sequences and mappings return the value and its nesting depth.
    """

    def __init__(self, text: str, file_name: str) -> None:
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._line_numbers: dict[KeyPath, int] = {}
        self._anchors: dict[str, _AnchoredNode] = {}
        self._value_count = 0
        self.problems = ProblemCollector(SourceMap(file_name, self._line_numbers))

    def parse_stream(self) -> Any:
        """Return the root value of the only YAML document, or None if the stream is empty."""
        roots: list[Any] = []
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                if roots:
                    self._raise_error(event, "a second YAML document starts here. Keep one spec per file.")
                root, _ = self._parse_node(next(self._events), ())
                roots.append(root)
        return roots[0] if roots else None

    def _raise_error(self, event: Any, message: str) -> NoReturn:
        file_name = self.problems.source_map.file_name
        raise SpecError(f"{file_name}, line {event.start_mark.line + 1}: {message}")

    def _parse_node(self, event: Any, key: KeyPath) -> tuple[Any, int]:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                self._raise_error(
                    event,
                    f"`*{event.anchor}` is an alias of an undefined anchor. Quote it if it is a pattern.",
                )
            anchored = self._anchors[str(event.anchor)]
            self._count_values(event, anchored.value_count, len(key) + anchored.depth)
            return anchored.value, anchored.depth
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self._raise_error(event, "a spec is plain data, with no tags. Quote text that starts with `!`.")
        initial_value_count = self._value_count
        self._count_values(event, 1, len(key))
        value: Any
        if isinstance(event, events.ScalarEvent):
            value, depth = self._parse_scalar(event), 0
        elif isinstance(event, events.SequenceStartEvent):
            value, depth = self._parse_sequence(key)
        else:
            value, depth = self._parse_mapping(key)
        if event.anchor:
            self._anchors[event.anchor] = _AnchoredNode(value, self._value_count - initial_value_count, depth)
        return value, depth

    def _count_values(self, event: Any, value_count: int, depth: int) -> None:
        """Add `value_count` to the total, and enforce `MAX_VALUES` and `MAX_DEPTH`."""
        self._value_count += value_count
        if self._value_count > MAX_VALUES:
            self._raise_error(event, _VALUE_LIMIT_MESSAGE)
        if depth > MAX_DEPTH:
            self._raise_error(event, _DEPTH_LIMIT_MESSAGE)

    def _parse_scalar(self, event: Any) -> str | None:
        if _UNPRINTABLE_CHARACTER.search(event.value):
            self._raise_error(event, "this text has a control character. Put backslashes in single quotes.")
        is_null = not event.style and not event.tag and event.value in _NULL_SCALARS
        return None if is_null else str(event.value)

    def _parse_sequence(self, key: KeyPath) -> tuple[list[Any], int]:
        elements: list[Any] = []
        max_depth = 0
        for event in self._events:
            if isinstance(event, events.SequenceEndEvent):
                break
            element_key = (*key, len(elements))
            self._line_numbers[element_key] = event.start_mark.line + 1
            element, depth = self._parse_node(event, element_key)
            elements.append(element)
            max_depth = max(max_depth, depth)
        return elements, max_depth + 1

    def _parse_mapping(self, key: KeyPath) -> tuple[dict[str, Any], int]:
        mapping: dict[str, Any] = {}
        max_depth = 0
        for event in self._events:
            if isinstance(event, events.MappingEndEvent):
                break
            name = self._parse_key(event, key)
            value_key = (*key, name)
            previous_line_number = self._line_numbers.get(value_key)
            self._line_numbers[value_key] = event.start_mark.line + 1
            if name in mapping:
                self.problems.add(value_key, f"this key is also on line {previous_line_number}. Keep one.")
            mapping[name], depth = self._parse_node(next(self._events), value_key)
            max_depth = max(max_depth, depth)
        for merged, merge_key in list_entries(mapping.pop("<<", []), (*key, "<<")):
            if isinstance(merged, dict):
                mapping |= {name: value for name, value in merged.items() if name not in mapping}
            else:
                self.problems.add(merge_key, "only a mapping can be merged.")
        return mapping, max_depth + 1

    def _parse_key(self, event: Any, parent_key: KeyPath) -> str:
        name, _ = self._parse_node(event, (*parent_key, -1))
        if isinstance(name, dict):
            mapping_key = MappingKey(_format_flow_style(name))
            mapping_key.tree = name
            return mapping_key
        if not isinstance(name, str):
            self._raise_error(event, "a key must be a name, not a list or null.")
        return name


def _format_flow_style(tree: Any) -> str:
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{name}: {_format_flow_style(value)}" for name, value in tree.items()) + "}"
    if isinstance(tree, list):
        return f"[{', '.join(map(_format_flow_style, tree))}]"
    return str(tree)


def convert_mapping(mapping: Mapping[Any, Any]) -> tuple[YamlTree, ProblemCollector]:
    """Convert a Python mapping to the tree that the same spec would give as a file, keeping DataFrames."""
    problems = ProblemCollector(SourceMap("spec"))
    value_count = 0

    def convert_value(value: Any, key: KeyPath) -> tuple[Any, Any]:
        """Return the value for the tree, and the value to dump as YAML text."""
        nonlocal value_count
        value_count += 1
        if len(key) > MAX_DEPTH:
            raise SpecError(f"spec: {_DEPTH_LIMIT_MESSAGE}")
        if value_count > MAX_VALUES:
            raise SpecError(f"spec: {_VALUE_LIMIT_MESSAGE}")
        if hasattr(value, "columns") and key[:1] == ("data",):
            return value, f"<DataFrame of {len(value):,} rows>"
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, Mapping):
            tree_values, yaml_values = {}, {}
            for raw_name, child in value.items():
                name = str(raw_name)
                tree_values[name], yaml_values[name] = convert_value(child, (*key, name))
            if len(tree_values) < len(value) or any(map(_UNPRINTABLE_CHARACTER.search, tree_values)):
                problems.add(key, "keys must be distinct, printable text.")
            return tree_values, yaml_values
        if isinstance(value, list | tuple | range):
            pairs = [convert_value(element, (*key, index)) for index, element in enumerate(value)]
            return [tree_value for tree_value, _ in pairs], [yaml_value for _, yaml_value in pairs]
        if value is None:
            return None, None
        if isinstance(value, bool):
            return str(value).lower(), value
        if isinstance(value, int | float | np.number):
            return str(value), value if type(value) in (int, float) else str(value)
        if isinstance(value, str | os.PathLike) and not _UNPRINTABLE_CHARACTER.search(str(value)):
            return str(value), str(value)
        problems.add(key, f"expected printable text, a number, a list or a mapping, not {value!r:.40}.")
        return None, None

    root, yaml_root = convert_value(mapping, ())
    problems.raise_if_any()
    return YamlTree(root, _dump_yaml(yaml_root), problems.source_map), problems


def _dump_yaml(tree: Any) -> str:
    writer = YAML(typ="safe", pure=True)
    writer.representer.sort_base_mapping_type_on_output = False
    stream = io.StringIO()
    writer.dump(tree, stream)
    return stream.getvalue()
