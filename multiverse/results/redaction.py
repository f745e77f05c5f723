"""Remove the spec's comments and directories from a manifest, which is shared with the results."""

from collections.abc import Mapping
from io import StringIO
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from multiverse.files.paths import get_file_name, redact_paths

type _Keys = tuple[str, ...]

_FILE_KEYS = {
    "data": {"responses", "items", "file", "control", "order", "clusters"},
    "diagnostics": {"topics", "coders", "double_scoring"},
}
# The keys of these mappings are the user's column names, and their values are codes.
_COLUMN_MAPPING_KEYS = {"where", "without", "missing"}
_DIRECTORY_PLACEHOLDER = "."
_YAML_WIDTH = 110


def redact_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return `manifest` with no comment, and with file names in place of paths. Idempotent."""
    redacted = dict(manifest)
    if manifest.get("spec_text"):
        redacted["spec_text"] = redact_spec_text(manifest["spec_text"])
    if manifest.get("spec"):
        redacted["spec"] = _redact_tree(manifest["spec"], ())
    if "notices" in manifest:
        redacted["notices"] = list(map(redact_paths, manifest["notices"]))
    if "analyses" in manifest:
        redacted["analyses"] = {name: _redact_analysis(entry) for name, entry in manifest["analyses"].items()}
    return redacted


def redact_spec_text(text: str) -> str:
    """Return the YAML `text` in its own order and style, redacted; or nothing if it cannot be parsed."""
    yaml, stream = YAML(typ="safe", pure=True), StringIO()
    yaml.width = _YAML_WIDTH
    try:
        root = yaml.compose(text)
        if isinstance(root, ScalarNode):
            return redact_paths(root.value)
        if root is not None:
            _redact_node(root, (), set())
            yaml.serialize(root, stream)
    except YAMLError:
        return ""
    return stream.getvalue()


def _redact_node(node: Node, keys: _Keys, visited: set[tuple[int, _Keys]]) -> None:
    """Redact `node` in place. An alias is redacted under each of its last two keys, and only once."""
    visit = (id(node), (*keys[:1], *keys[-2:]))
    if visit in visited:
        return
    visited.add(visit)
    node.comment = None  # The scanner keeps the comment in the header of a block scalar.
    if isinstance(node, ScalarNode):
        node.value = _redact_string(node.value, keys)
    elif isinstance(node, SequenceNode):
        for element in node.value:
            _redact_node(element, keys, visited)
    elif isinstance(node, MappingNode):
        for key, member in node.value:
            _redact_node(key, (), visited)
            is_named = isinstance(key, ScalarNode) and key.value != "<<"
            _redact_node(member, (*keys, key.value) if is_named else keys, visited)


def _redact_tree(value: Any, keys: _Keys) -> Any:
    if isinstance(value, Mapping):
        return {key: _redact_tree(member, (*keys, key)) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_redact_tree(element, keys) for element in value]
    return _redact_string(value, keys) if isinstance(value, str) else value


def _redact_string(text: str, keys: _Keys) -> str:
    if keys and _COLUMN_MAPPING_KEYS.isdisjoint(keys[-2:]):
        if (keys[0], keys[-1]) == ("data", "folder"):
            return text if text in ("", "null", "~") else _DIRECTORY_PLACEHOLDER
        if keys[-1] in _FILE_KEYS.get(keys[0], ()):
            return get_file_name(text)
    return redact_paths(text)


def _redact_analysis(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Redact the settings of an analysis, and their copies in its label, notices and failure."""
    settings = _redact_tree(entry["settings"], ("diagnostics",))

    def redact_text(text: str) -> str:
        for name, value in entry["settings"].items():
            if isinstance(value, str):
                text = text.replace(value, settings[name])
        return redact_paths(text)

    return {
        **entry,
        "label": redact_text(entry["label"]),
        "settings": settings,
        "notices": list(map(redact_text, entry["notices"])),
        "failure": entry["failure"] and redact_text(entry["failure"]),
    }
