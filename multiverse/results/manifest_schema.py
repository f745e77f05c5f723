"""The keys and types of a manifest, so that a damaged one is refused before anything reads it."""

from collections.abc import Iterator, Mapping
from typing import Any

# A schema is a type, a list of one schema for all elements, or a dict of schemas by key. The key "*" stands
# for every key, and one that ends in "?" may be absent.
_NUMBER = int | float
_COMMON_SCHEMA = {
    "files": [str],
    "digest": str,
    "checksums?": {"*": str},
    "title?": str | None,
    "name?": str | None,
    "created?": str,
    "spec_text?": str | None,
    "spec?": dict | None,
    "versions?": {"*": str},
    "fingerprints?": {"*": str},
    "replicates?": {"*": str},
}
_LAYOUT_SCHEMA = {
    "groups": [[str]],
    "trends": [[str]],
    "statistics": [
        {"name": str, "kind": str, "value": _NUMBER, "arguments?": list, "subgroup": str, "minus": str | None}
    ],
    "errors": dict.fromkeys(("sampling", "linking", "corrected", "refit"), bool),
    "replicate_cycles": [str],
    "units": [str],
    **{name: [_NUMBER | None] for name in ("sampling_df", "linking_df", "contrast_df")},
    "fixed": [list],
    "undefined_statistics?": [[str]],
    "suppressed_subgroups?": [[str]],
    "link_units?": [{"from_cycle": str, "to_cycle": str, "units": [str]}],
}
RUN_SCHEMA = _COMMON_SCHEMA | {
    "layout": _LAYOUT_SCHEMA,
    "levels": {"*": [{"label": str, "name": str}]},
    "defaults?": {"*": str},
    "reference": str | None,
    "reference_cell": int | list | None,
    "cells": int,
    "excluded_cells": _NUMBER,
    "sampled_from": _NUMBER | None,
    "untested": [{"choice": str, "option": str | None, "reason": str}],
    "declared": dict | None,
    "notices": [str],
    "weighting": str,
    "claims": [str],
    "seed": int,
    "chunk_size": int,
    "official?": {"plausible_values": {"*": str}, "is_on_reporting_scale": bool, "closest": str | None},
}
_ANALYSIS_SCHEMA = {"label": str, "settings": dict, "tables": [str], "notices": [str], "failure": str | None}
DIAGNOSTICS_SCHEMA = _COMMON_SCHEMA | {
    "title": str,
    "created": str,
    "responses": str,
    "reference": [str],
    "analyses": {"*": _ANALYSIS_SCHEMA},
}


def iter_schema_violations(value: Any, schema: Any, key_path: str = "") -> Iterator[str]:
    """Yield a phrase for each key of `value` that is missing, or has another type than in `schema`."""
    expected_type = type(schema) if isinstance(schema, dict | list) else schema
    if not isinstance(value, expected_type):
        yield f"'{key_path}' has the wrong type"
    elif isinstance(schema, list):
        for element in value:
            yield from iter_schema_violations(element, schema[0], key_path)
    elif isinstance(schema, dict):
        yield from _iter_key_violations(value, schema, f"{key_path}." if key_path else "")


def _iter_key_violations(value: Any, schema: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for pattern, member_schema in schema.items():
        for key in value if pattern == "*" else [pattern.removesuffix("?")]:
            if key in value:
                yield from iter_schema_violations(value[key], member_schema, prefix + key)
            elif not pattern.endswith("?"):
                yield f"'{prefix}{key}' is missing"
