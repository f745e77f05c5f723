"""Serialization of an inferred spec as commented YAML."""

import json
import os
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from multiverse.data.drafting.inferred_spec import InferredSpec
from multiverse.data.study import NOT_ADMINISTERED, NOT_REACHED, OMITTED, Study

_PLAIN_SCALAR = re.compile(r"(?!null$)[\w./][\w./*?-]*", re.IGNORECASE)
_MISSING_RESPONSE_CHOICES = frozendict(
    omitted=(OMITTED, ("wrong", "ignored")), not_reached=(NOT_REACHED, ("ignored", "wrong"))
)
# A rarer kind of missing response would double the grid and hardly move a result.
_MIN_MISSING_SHARE = 0.005
_MAX_CHOICES = 5


def _format_flow_value(value: Any, directory: Path) -> str:
    """Format `value` as flow YAML. Paths that share a top directory with `directory` are relative."""
    if isinstance(value, Mapping):
        entries = (
            f"{_format_flow_value(key, directory)}: {_format_flow_value(member, directory)}"
            for key, member in value.items()
        )
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_format_flow_value(member, directory) for member in value)}]"
    if isinstance(value, Path):
        has_common_root = value.parts[:2] == directory.parts[:2]
        value = Path(os.path.relpath(value, directory) if has_common_root else value).as_posix()
    return (
        value
        if isinstance(value, str) and _PLAIN_SCALAR.fullmatch(value)
        else json.dumps(value, ensure_ascii=False)
    )


def _format_comment(text: str, indent: str = "") -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(printable, 110, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}#   ")


def _suggest_choices(study: Study | None) -> dict[str, list[str]]:
    """Return a small initial grid of the choices that affect these data."""
    choices = {"irf": ["2pl", "1pl"]}
    cycles = study.cycles if study else ()
    administered_count = sum(np.count_nonzero(cycle.responses != NOT_ADMINISTERED) for cycle in cycles)
    for choice, (code, options) in _MISSING_RESPONSE_CHOICES.items():
        if (
            sum(np.count_nonzero(cycle.responses == code) for cycle in cycles)
            > _MIN_MISSING_SHARE * administered_count
        ):
            choices[choice] = list(options)
    country_count = max((len(cycle.countries) for cycle in cycles), default=0)
    if country_count > 1:
        # `partial` keeps an item shared by two countries, so with only two it could free none.
        choices["dif"] = ["ignore", "partial" if country_count > 2 else "separate"]
    if len(cycles) > 1:
        choices |= {"linking": ["haebara", "mean-mean"], "trend": ["original", "concurrent"]}
    if len(choices) > _MAX_CHOICES:
        del choices["not_reached"]
    return choices


def format_data_section(inferred: InferredSpec, directory: Path, indent: str = "  ") -> list[str]:
    """Return the lines of the `data:` section, with each key's reason as a comment above it."""
    lines = []
    for key, value in inferred.data.items():
        lines += [
            *_format_comment(inferred.reasons.get(key, ""), indent),
            f"{indent}{key}: {_format_flow_value(value, directory)}",
        ]
    if inferred.cycles:
        lines += [
            *_format_comment("Earliest first. Items of the same name link them.", indent),
            f"{indent}cycles:",
        ]
    for name, cycle in inferred.cycles.items():
        lines += [
            f"{indent}  {_format_flow_value(name, directory)}:",
            *format_data_section(cycle, directory, f"{indent}    "),
        ]
    return lines


def format_spec(inferred: InferredSpec, study: Study | None, directory: Path) -> str:
    """Return the YAML text of `inferred`. `study` is the result of loading it, or None if that failed."""
    lines = [
        f"title: {_format_flow_value(inferred.title, directory)}",
        "data:",
        *format_data_section(inferred, directory),
    ]
    lines += ["# Every combination is run. `multiverse choices` lists all that can be added.", "choices:"]
    lines += [
        f"  {choice}: {_format_flow_value(options, directory)}"
        for choice, options in _suggest_choices(study).items()
    ]
    lines.append("statistics: [mean, sd]")
    if inferred.plausible_values:
        lines.append("# The official scale. For one of your own, write {mean: 500, sd: 100}.")
        lines.append(
            f"scale: {_format_flow_value({'plausible_values': inferred.plausible_values}, directory)}"
        )
    if inferred.remarks:
        lines += ["", *(line for remark in inferred.remarks for line in _format_comment(remark))]
    return "\n".join([*lines, ""])
