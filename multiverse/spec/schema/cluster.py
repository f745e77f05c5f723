"""The cluster file: the batch system, and the resources to request from it."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from multiverse.errors import SpecError
from multiverse.spec.problems import SourceMap
from multiverse.spec.schema.base import SpecModel
from multiverse.spec.schema.validation import describe_value, validate_value
from multiverse.spec.yaml_parser import convert_mapping, list_entries, parse_yaml_file

MAX_JOBS = 500


def _parse_duration(value: Any) -> int:
    """Convert `HH:MM:SS` to seconds. Shorter forms are rejected, as batch systems disagree on them."""
    match = re.fullmatch(r"(\d{1,4}):([0-5]\d):([0-5]\d)", value) if isinstance(value, str) else None
    if match is None:
        raise ValueError(
            f"expected hours, minutes and seconds, such as 01:30:00, but found {describe_value(value)}"
        )
    hours, minutes, seconds = map(int, match.groups())
    if not hours + minutes + seconds:
        raise ValueError("expected a duration greater than 00:00:00")
    return 3600 * hours + 60 * minutes + seconds


def _check_memory_unit(value: Any) -> Any:
    if not isinstance(value, str) or not re.fullmatch(r"(?i)[1-9]\d*(\.\d+)? ?[MGT](i?B)?", value):
        raise ValueError(f"expected an amount with its unit, such as 16GB, but found {describe_value(value)}")
    return value


def _check_queue_identifier(text: str) -> str:
    if not re.fullmatch(r"\w[\w.,:@/+*-]*", text):
        raise ValueError(f"expected a name, without spaces or quotes, but found {describe_value(text)}")
    return text


def _check_single_line(text: str) -> str:
    if text.splitlines() != [text]:
        raise ValueError("expected one line of text")
    return text


def _check_directive(text: str) -> str:
    if not text.startswith("-"):
        raise ValueError(
            f"expected an option of the queue, such as --qos=short, but found {describe_value(text)}"
        )
    return text


DurationSeconds = Annotated[int, BeforeValidator(_parse_duration)]
QueueIdentifier = Annotated[str, AfterValidator(_check_queue_identifier)]
SingleLine = Annotated[str, AfterValidator(_check_single_line)]
ExpandedPath = Annotated[SingleLine, AfterValidator(os.path.expanduser)]
AcceptScalar = BeforeValidator(lambda value: [element for element, _ in list_entries(value, ())])


class _ClusterKeys(SpecModel):
    system: Literal["slurm", "pbs", "sge", "lsf"]
    jobs: Annotated[int, Field(ge=1, le=MAX_JOBS)] = 1
    cores: Annotated[int, Field(ge=1)]
    memory: Annotated[ByteSize, BeforeValidator(_check_memory_unit)]
    walltime: DurationSeconds
    queue: QueueIdentifier | None = None
    account: QueueIdentifier | None = None
    directives: Annotated[
        tuple[Annotated[SingleLine, AfterValidator(_check_directive)], ...], AcceptScalar
    ] = ()
    setup: Annotated[tuple[str, ...], AcceptScalar] = ()
    python: ExpandedPath = sys.executable
    interface: str | None = None
    folder: ExpandedPath = "multiverse-jobs"
    wait: DurationSeconds = 3600


class ClusterSpec(_ClusterKeys):
    """A validated cluster file.

    `cores` and `memory` are per job, durations are in seconds, and paths are relative to the base directory.
    """

    base_directory: Path


def load_cluster_spec(source: str | Path | Mapping[str, Any]) -> ClusterSpec:
    """Read and validate a cluster file, or a mapping with its keys. Raises `SpecError` with all problems."""
    if isinstance(source, Mapping):
        parsed, problems = convert_mapping(source)
        problems.source_map = SourceMap("cluster")
        base_directory = Path.cwd()
    elif Path(source).is_file():
        parsed, problems = parse_yaml_file(Path(source))
        base_directory = Path(source).absolute().parent
    else:
        raise SpecError(f"{source}: there is no such cluster file.")
    keys = validate_value(_ClusterKeys, parsed.root, (), problems)
    problems.raise_if_any()
    return ClusterSpec.model_construct(**dict(keys), base_directory=base_directory)
