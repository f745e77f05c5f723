"""Read and write manifest.json, which identifies a results directory and describes its layout and grid.

Keys are written and read explicitly, so that renaming a field cannot change the stored format.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from multiverse.errors import ResultsError, format_list
from multiverse.files.atomic import open_atomic
from multiverse.inference.layout import Layout
from multiverse.results.manifest_schema import DIAGNOSTICS_SCHEMA, RUN_SCHEMA, iter_schema_violations
from multiverse.results.redaction import redact_manifest
from multiverse.spec.grid.universes import Grid, GridOption, UntestedOption
from multiverse.spec.requests import ErrorRequest, StatisticRequest
from multiverse.statistics.catalog import create_statistic, serialize_statistic

MANIFEST_FILE_NAME = "manifest.json"
DEVIATIONS_DIRECTORY_NAME = "deviations"
DIAGNOSTICS_DIRECTORY_NAME = "diagnostics"
DIAGNOSTICS_CONTENT_TYPE = "diagnostics"  # The value of the manifest key "holds".
FORMAT_NAME = "multiverse-results"
FORMAT_VERSION = 2
READABLE_FORMAT_VERSIONS = (1, FORMAT_VERSION)
MANAGED_FILE_PATTERN = re.compile(r"(deviations/)?\w+\.\w+")
_DAMAGE_ADVICE = "Restore it from a copy, or run the spec again with a new output directory."


def build_run_entries(grid: Grid, layout: Layout) -> dict[str, Any]:
    """Return the manifest entries that describe `grid` and `layout`."""
    cells = grid.cells
    return {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "layout": _serialize_layout(layout),
        "levels": {
            choice: [{"label": option.label, "name": option.name} for option in options]
            for choice, options in cells.grid_options.items()
        },
        "defaults": {
            choice: option.name
            for choice, option in grid.universes[0].options.items()
            if choice not in cells.grid_options
        },
        "reference": grid.reference_id,
        "reference_cell": cells.reference_cell,
        "cells": len(cells.option_indices),
        "excluded_cells": grid.excluded_cell_count,
        "objections": [
            {"reason": entry.reason, "cells": entry.cell_count, "estimated": entry.is_estimated}
            for entry in grid.incompatibilities
        ],
        "sampled_from": cells.sampling_frame_size,
        "untested": [
            {"choice": entry.choice, "option": entry.option, "reason": entry.reason}
            for entry in grid.untested
        ],
        "declared": grid.declared_weights,
    }


def list_table_names(manifest: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(name.removesuffix(".parquet") for name in manifest["files"] if name.endswith(".parquet"))


def read_layout(manifest: Mapping[str, Any]) -> Layout:
    serialized = manifest["layout"]
    errors = serialized["errors"]
    return Layout(
        groups=tuple(map(tuple, serialized["groups"])),
        trends=tuple(map(tuple, serialized["trends"])),
        statistics=tuple(
            StatisticRequest(
                name=entry["name"],
                definition=create_statistic(entry["kind"], *entry.get("arguments", [entry["value"]])),
                subgroup=entry["subgroup"],
                base_subgroup=entry["minus"],
            )
            for entry in serialized["statistics"]
        ),
        errors=ErrorRequest(
            sampling=errors["sampling"],
            linking=errors["linking"],
            corrected_linking=errors["corrected"],
            refit=errors["refit"],
        ),
        replicate_cycles=tuple(serialized["replicate_cycles"]),
        units=tuple(serialized["units"]),
        sampling_df=np.array(serialized["sampling_df"], dtype=float),
        linking_df=np.array(serialized["linking_df"], dtype=float),
        contrast_df=np.array(serialized["contrast_df"], dtype=float),
        fixed=tuple(map(tuple, serialized["fixed"])),
        suppressed_subgroups=tuple(map(tuple, serialized.get("suppressed_subgroups", ()))),
        undefined_statistics=tuple(map(tuple, serialized.get("undefined_statistics", ()))),
        link_units=tuple(
            (link["from_cycle"], link["to_cycle"], tuple(link["units"]))
            for link in serialized.get("link_units", ())
        ),
    )


def read_grid_options(manifest: Mapping[str, Any]) -> dict[str, tuple[GridOption, ...]]:
    return {
        choice: tuple(GridOption(label=entry["label"], name=entry["name"]) for entry in entries)
        for choice, entries in manifest["levels"].items()
    }


def read_untested_options(manifest: Mapping[str, Any]) -> tuple[UntestedOption, ...]:
    return tuple(
        UntestedOption(choice=entry["choice"], option=entry["option"], reason=entry["reason"])
        for entry in manifest["untested"]
    )


def _serialize_statistic_request(request: StatisticRequest) -> dict[str, Any]:
    kind, arguments = serialize_statistic(request.definition)
    return {
        "name": request.name,
        "kind": kind,
        "value": request.value,
        "arguments": arguments,
        "subgroup": request.subgroup,
        "minus": request.base_subgroup,
    }


def _serialize_layout(layout: Layout) -> dict[str, Any]:
    errors = layout.errors
    return {
        "groups": layout.groups,
        "trends": layout.trends,
        "statistics": list(map(_serialize_statistic_request, layout.statistics)),
        "errors": {
            "sampling": errors.sampling,
            "linking": errors.linking,
            "corrected": errors.corrected_linking,
            "refit": errors.refit,
        },
        "replicate_cycles": layout.replicate_cycles,
        "units": layout.units,
        "sampling_df": layout.sampling_df,
        "linking_df": layout.linking_df,
        "contrast_df": layout.contrast_df,
        "fixed": layout.fixed,
        "suppressed_subgroups": layout.suppressed_subgroups,
        "undefined_statistics": layout.undefined_statistics,
        "link_units": [
            {"from_cycle": earlier, "to_cycle": later, "units": units}
            for earlier, later, units in layout.link_units
        ],
    }


def write_manifest(directory: Path, manifest: Mapping[str, Any]) -> None:
    """Write manifest.json atomically, without the spec's comments and directories."""
    text = json.dumps(redact_manifest(manifest), indent=1, default=_convert_to_json) + "\n"
    with open_atomic(directory / MANIFEST_FILE_NAME) as file:
        file.write(text.encode())


def has_manifest(directory: Path) -> bool:
    """Return whether `directory` has a multiverse manifest of any version; other tools use the name too."""
    return _parse_manifest(directory) is not None


def hash_relative_path(spec_directory: Path, output_directory: Path) -> str:
    """Hash the relative path from `output_directory` to `spec_directory`.

    The hash discloses no path, and is unchanged if both directories move together.
    """
    target, start = spec_directory.resolve(), output_directory.resolve()
    common_depth = sum(map(target.is_relative_to, (start, *start.parents)))
    relative_path = (len(start.parts) - common_depth, target.parts[common_depth:])
    return hashlib.sha256(ascii(relative_path).encode()).hexdigest()[:12]


def has_results_of_other_spec(directory: Path, spec_path: Path) -> bool:
    """Return whether the results or diagnostics in `directory` are of a spec outside `spec_path.parent`."""
    manifests = (_parse_manifest(path) or {} for path in (directory, directory / DIAGNOSTICS_DIRECTORY_NAME))
    expected_hash = hash_relative_path(spec_path.parent, directory)
    return any(manifest.get("spec_folder", expected_hash) != expected_hash for manifest in manifests)


def has_diagnostics(directory: Path) -> bool:
    """Return whether `directory` itself has a manifest written by `diagnose`."""
    return (_parse_manifest(directory) or {}).get("holds") == DIAGNOSTICS_CONTENT_TYPE


def read_manifest(directory: Path) -> dict[str, Any]:
    """Read and validate the manifest; raise `ResultsError` if it is missing, damaged or unsupported."""
    manifest = _parse_manifest(directory)
    if manifest is None:
        require_parsable_manifest(directory)
        cause = (
            f"it has no readable {MANIFEST_FILE_NAME} of a run"
            if directory.is_dir()
            else "the directory does not exist"
        )
        raise ResultsError(
            f"{directory} contains no multiverse results: {cause}. Pass the output directory of a run."
        )
    if (
        isinstance(manifest.get("format_version"), int)
        and manifest["format_version"] not in READABLE_FORMAT_VERSIONS
    ):
        raise ResultsError(
            f"{directory} contains results in format {manifest.get('format_version')}, and this version "
            f"of multiverse reads formats up to {FORMAT_VERSION}. Upgrade multiverse."
        )
    schema = DIAGNOSTICS_SCHEMA if "holds" in manifest else RUN_SCHEMA
    violations = dict.fromkeys(iter_schema_violations(manifest, schema | {"format_version": int}))
    if not violations and not all(map(MANAGED_FILE_PATTERN.fullmatch, manifest["files"])):
        violations = {"'files' is not a list of valid file names": None}
    if violations:
        raise build_manifest_error(directory, format_list(violations))
    return manifest


def load_manifest(directory: Path) -> dict[str, Any]:
    """Return `read_manifest`, without the comments and directories that format 1 stored."""
    manifest = read_manifest(directory)
    return manifest if manifest["format_version"] == FORMAT_VERSION else redact_manifest(manifest)


def require_parsable_manifest(directory: Path) -> None:
    """Raise `ResultsError` if `directory` has a manifest.json that cannot be read, or is not JSON."""
    path = directory / MANIFEST_FILE_NAME
    if path.exists():
        try:
            json.loads(path.read_bytes())
        except OSError as error:
            raise ResultsError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
        except (ValueError, RecursionError) as error:
            raise build_manifest_error(directory, f"it is not valid JSON ({error})") from error


def build_manifest_error(directory: Path, cause: str) -> ResultsError:
    return ResultsError(f"{directory / MANIFEST_FILE_NAME} is damaged: {cause}. {_DAMAGE_ADVICE}")


def _parse_manifest(directory: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((directory / MANIFEST_FILE_NAME).read_bytes())
    except OSError, ValueError, RecursionError:
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT_NAME else None


def _convert_to_json(value: object) -> object:
    """Convert a value that `json` cannot serialize. NaN and infinity in arrays become null."""
    if isinstance(value, np.ndarray):
        return np.ma.masked_invalid(value).tolist()
    if isinstance(value, np.generic):
        return value.item()
    return dict(value) if isinstance(value, Mapping) else str(value)
