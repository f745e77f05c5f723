"""Assignment of files to cycles, and detection of items that cannot link cycles."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from multiverse.data.drafting.inferred_spec import DataFile, InferredSpec
from multiverse.data.preparation.conversion import make_natural_sort_key, normalize_name
from multiverse.data.preparation.item_table import MODEL_COLUMNS
from multiverse.data.presets.definitions import PRESETS
from multiverse.errors import DataError, format_list

CYCLE_OPTION_HINT = 'Name the files of each cycle: --cycle "2019=old/*.sav" --cycle "2023=new/*.sav".'


def infer_cycles(files: Sequence[DataFile], study_title: str | None = None) -> list[DataFile]:
    """Set each unspecified cycle to the year of the official file name, or else to a year in the path.

    Directories that are common to all files are ignored, since they do not distinguish them.
    """
    # Not os.path.commonpath, which raises for files on two Windows drives.
    names_by_depth = zip(*(file.path.parent.parts for file in files), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, names_by_depth)))

    def infer_cycle(path: Path) -> str | None:
        official_years = (
            preset.parse_cycle_year(path.name) for preset in PRESETS.values() if preset.title == study_title
        )
        years_in_parts = (
            re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", part) for part in path.parts[common_depth:][::-1]
        )
        return next(filter(None, official_years), None) or next(
            (years[0] for years in years_in_parts if len(years) == 1), None
        )

    non_numeric_cycles = {file.cycle for file in files if file.cycle and not file.cycle.isdecimal()}
    unassigned_files = [file.path.name for file in files if not file.cycle]
    if non_numeric_cycles and unassigned_files:
        raise DataError(
            f"Nothing tells whether {format_list(sorted(non_numeric_cycles))} came before or after "
            f"{format_list(unassigned_files)}. {CYCLE_OPTION_HINT}"
        )
    return [replace(file, cycle=file.cycle or infer_cycle(file.path)) for file in files]


def group_by_cycle(files: Sequence[DataFile]) -> dict[str, list[DataFile]]:
    """Group `files` by cycle, earliest first: numeric names are sorted, and others keep their given order."""
    names = list(dict.fromkeys(file.cycle for file in files if file.cycle))
    if len(names) < 2:
        return {names[0] if names else "": list(files)}
    unassigned_files = [file.path.name for file in files if not file.cycle]
    if unassigned_files:
        raise DataError(
            f"The files are of the cycles {format_list(names)}, but nothing tells that of "
            f"{format_list(unassigned_files)}. {CYCLE_OPTION_HINT}"
        )
    if all(name.isdecimal() for name in names):
        names.sort(key=make_natural_sort_key)
    return {name: [file for file in files if file.cycle == name] for name in names}


def unlink_changed_items(cycles: Mapping[str, InferredSpec]) -> None:
    """Rename an item from the cycle in which its maximum score or format changes, and list it as excluded.

    Under one name it would be a link item, although its scores are no longer comparable.
    """
    versions: dict[str, list[dict[str, str]]] = {}
    for cycle, inferred in cycles.items():
        rows = [dict(row) for row in inferred.items]
        for row in rows:
            earlier_versions = versions.setdefault(normalize_name(row["item"]), [])
            matching_version = next(
                (version for version in earlier_versions if _is_same_version(version, row)), None
            )
            if matching_version:
                matching_version |= row | {"item": matching_version["item"]}
                row["item"] = matching_version["item"]
                continue
            if earlier_versions:
                reason = f"the highest score or the format changed, so the name ends in _{cycle}"
                inferred.exclude("link", [row["item"]], reason)
                row["item"] = f"{row['item']}_{cycle}"
            earlier_versions.append(dict(row))
        inferred.items = list(rows)


def _is_same_version(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    return all(first[key] == second[key] for key in MODEL_COLUMNS if first.get(key) and second.get(key))
