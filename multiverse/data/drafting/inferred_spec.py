"""Data files, and the spec that is inferred from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from multiverse.data.formats.source import Labels, Source
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.preparation.value_labels import infer_scores


@dataclass(frozen=True)
class DataFile:
    """An open data file, with its control file and cycle if known."""

    path: Path
    source: Source
    control: Path | None = None
    cycle: str | None = None


type ExclusionKind = Literal["file", "column", "link"]


@dataclass(frozen=True)
class Exclusion:
    """A file or an item-like column that a draft does not use, or an item that it does not link."""

    kind: ExclusionKind
    name: str
    reason: str


@dataclass
class InferredSpec:
    """An inferred `data:` section with the reason for each key.

    `items` is the inferred item table, unless the section names one. `cycles` holds the cycle-specific
    sections of a multi-cycle study.
    """

    title: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    items: list[ItemRow] = field(default_factory=list)
    cycles: dict[str, InferredSpec] = field(default_factory=dict)
    plausible_values: str | None = None
    remarks: list[str] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)

    def exclude(self, kind: ExclusionKind, names: Iterable[str], reason: str) -> None:
        self.exclusions += [Exclusion(kind, name, reason) for name in names]

    def add_key(self, key: str, value: Any, reason: str = "") -> None:
        self.data[key] = value
        if reason:
            self.reasons[key] = reason


def get_paths(files: Sequence[DataFile]) -> Path | list[Path]:
    return files[0].path if len(files) == 1 else [file.path for file in files]


def format_recode(labels: Labels) -> str:
    """Format the scores implied by `labels` as an item table `scores` entry, such as `1,2,3=0; 4=1`."""
    scores = infer_scores(labels)
    if any(separator in code for code in scores for separator in ",;="):
        return ""
    return "; ".join(
        f"{','.join(code for code in scores if scores[code] == score)}={score}"
        for score in sorted(set(scores.values()))
    )
