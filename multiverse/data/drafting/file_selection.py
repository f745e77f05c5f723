"""The roles of one cycle's official files: responses, tables to join, and unused files with the reason."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from multiverse.data.drafting.cycles import CYCLE_OPTION_HINT
from multiverse.data.drafting.inferred_spec import DataFile
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import convert_to_codes, normalize_name
from multiverse.data.presets.application import detect_preset_items, find_required_codes
from multiverse.data.presets.definitions import PRESETS, Preset
from multiverse.data.presets.pisa_items import PAPER_MODE_CODES, is_scored_pisa
from multiverse.errors import DataError, format_list
from multiverse.spec.schema.data import CycleSpec

# Grade, kind of file, country, sample and cycle, as in bsaautm8.
_IEA_FILE_NAME = re.compile(r"(?<![a-z0-9])([ab])([a-z]{2})(\w{3})([a-z])(\d)(?![a-z0-9])")
_MAIN_SAMPLES = "mri"
_FURTHER_SAMPLE_REASON = "a further sample, such as a bridge, of a country whose main sample is used"


@dataclass
class CycleFiles:
    """One cycle's files by role. `mode_reason` explains `spec.where`, if that is set."""

    spec: CycleSpec
    responses: list[DataFile]
    joined: list[DataFile] = field(default_factory=list)
    unused: dict[Path, str] = field(default_factory=dict)
    mode_reason: str = ""

    @property
    def preset(self) -> Preset:
        return PRESETS[self.spec.preset or ""]

    def narrow_responses(self, retained: Sequence[DataFile], reason: str) -> None:
        """Keep the `retained` response files, if there are any, and record `reason` for the others."""
        if retained:
            self.unused |= {file.path: reason for file in self.responses if file not in retained}
            self.responses = list(retained)


def find_student_keys(preset: Preset, *sources: Source) -> tuple[str, ...] | None:
    """Return the first of the preset's sets of student key columns that all `sources` have."""
    return next(
        (keys for keys in preset.keys if all(source.find_column(key) for source in sources for key in keys)),
        None,
    )


def select_files(files: Sequence[DataFile], spec: CycleSpec) -> CycleFiles | None:
    """Assign the `files` of one cycle to their roles; return None if none has items of `spec.domain`."""
    items = {
        file.path: frozenset(row["column"] for row in detect_preset_items(spec, [file.source])[0])
        for file in files
    }
    cycle = CycleFiles(spec, [file for file in files if items[file.path]])
    if not cycle.responses:
        return None
    weight = cycle.preset.weight
    cycle.narrow_responses(
        [file for file in cycle.responses if not _has_main_sample(file, cycle.responses)],
        _FURTHER_SAMPLE_REASON,
    )
    # Student files carry a few items too, and double-scoring files have the items but no weights.
    max_item_count = max(len(items[file.path]) for file in cycle.responses)
    minor_files = [file for file in cycle.responses if 2 * len(items[file.path]) <= max_item_count]
    cycle.narrow_responses(
        [file for file in cycle.responses if file not in minor_files], "has at most half of the items"
    )
    cycle.narrow_responses(
        [file for file in cycle.responses if file.source.find_column(weight)], f"has items but no {weight}"
    )
    cycle.narrow_responses(
        [file for file in cycle.responses if not any(map(is_scored_pisa, file.source.labels.values()))],
        "the scored file; the raw one distinguishes omissions",
    )
    _check_files_agree(cycle, {items[file.path]: file.path.name for file in cycle.responses})
    _select_mode(cycle)
    has_weight = cycle.responses[0].source.find_column(weight)
    _select_joined_files(
        cycle, [file for file in files if not items[file.path] or (file in minor_files and not has_weight)]
    )
    for file in cycle.joined:
        cycle.unused.pop(file.path, None)
    return cycle


def _has_main_sample(file: DataFile, files: Sequence[DataFile]) -> bool:
    """Return whether `file` is of a further sample of a country whose main sample is among `files`."""
    name = _IEA_FILE_NAME.search(file.path.name.casefold())
    if not name or name[4] in _MAIN_SAMPLES:
        return False
    other_names = filter(None, (_IEA_FILE_NAME.search(other.path.name.casefold()) for other in files))
    return any(
        other.group(1, 2, 3) == name.group(1, 2, 3) and other[4] in _MAIN_SAMPLES for other in other_names
    )


def _check_files_agree(cycle: CycleFiles, name_by_item_set: dict[frozenset[str], str]) -> None:
    """Raise `DataError` if the response files are of different grades, cycles or layouts."""
    name_by_signature = {
        frozenset(map(normalize_name, file.source.match_columns(cycle.preset.signature))): file.path.name
        for file in cycle.responses
    }
    if len(set(filter(None, name_by_signature))) > 1:
        raise DataError(
            f"{format_list(name_by_signature.values())} are of different grades. Draft one at a time."
        )
    # Every cycle has new items, and the files of one cycle share a codebook.
    if len(name_by_item_set) > 1 and not all(file.cycle for file in cycle.responses):
        raise DataError(
            f"{format_list(name_by_item_set.values())} have different items, so they may be of different "
            f"cycles, and their names do not tell. {CYCLE_OPTION_HINT} If they are of one, give --cycle once."
        )
    if len({file.control for file in cycle.responses}) > 1:
        raise DataError(
            f"{format_list(file.path.name for file in cycle.responses)} differ in layout. Draft one."
        )


def _read_rows(source: Source, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the normalized codes of the columns `names` in each row of `source`."""
    columns = source.require_columns((name, "preset") for name in names)
    return [
        row
        for chunk in source.iter_chunks(columns, ())
        for row in zip(*(convert_to_codes(chunk[column]).tolist() for column in columns), strict=True)
    ]


def _select_mode(cycle: CycleFiles) -> None:
    """Set PISA's mode in `cycle.spec` if any student used paper. The computer mode takes precedence."""
    required = cycle.preset.required_values.get(cycle.spec.domain or "")
    sources = [file.source for file in cycle.responses]
    if not required or required.column != "ADMINMODE":
        return
    columns = [required.column, cycle.preset.country[0]]
    if not all(source.find_column(column) for source in sources for column in columns):
        return
    rows = {row for source in sources for row in _read_rows(source, columns)}
    modes = {mode for mode, _ in rows}
    paper_codes, computer_codes = (
        modes & PAPER_MODE_CODES,
        modes & set(find_required_codes(required, sources)),
    )
    if not paper_codes:
        return
    paper_countries = sorted({str(country).upper() for mode, country in rows if mode in paper_codes})
    cycle.mode_reason = (
        f"Leaves out the students who took the test ON PAPER, in {format_list(paper_countries, 100)}. For "
        f"those, remove `items` and set {required.column} to {min(paper_codes)}."
        if computer_codes
        else "No student took the test on computer."
    )
    selected_codes = tuple(sorted(computer_codes or paper_codes))
    cycle.spec = cycle.spec.model_copy(update={"where": {required.column: selected_codes}})


def _select_joined_files(cycle: CycleFiles, files: Sequence[DataFile]) -> None:
    """Join the `files` that have the missing weights, or else those with at most one row for a student."""
    preset, response_sources = cycle.preset, [file.source for file in cycle.responses]
    weight_files = [file for file in files if file.source.find_column(preset.weight)]
    if weight_files and not response_sources[0].find_column(preset.weight):
        # The trial load reports any student whom these files lack.
        student_files = [file for file in weight_files if "STU" in file.path.name.upper()] or weight_files
        cycle.joined = [file for file in student_files if file.control == student_files[0].control]
        cycle.unused |= {
            file.path: "not needed for the weights" for file in files if file not in cycle.joined
        }
        return
    keys = find_student_keys(preset, *response_sources) or ()
    students = (
        {row for source in response_sources for row in _read_rows(source, keys)} if files and keys else set()
    )
    absent_students = set(students)
    for file in files:
        has_keys = keys and all(map(file.source.find_column, keys)) and not file.control
        rows = _read_rows(file.source, keys) if has_keys else []
        if _has_main_sample(file, [*files, *cycle.responses]):
            cycle.unused[file.path] = _FURTHER_SAMPLE_REASON
        elif students.isdisjoint(rows):
            cycle.unused[file.path] = "has none of the students in the response files"
        elif len(set(rows)) < len(rows):
            cycle.unused[file.path] = "has several rows for a student"
        else:
            cycle.joined.append(file)
            absent_students.difference_update(rows)
    if absent_students:
        reason = f"not joined, since no such file has {len(absent_students):,} of the students"
        cycle.unused |= {file.path: reason for file in cycle.joined}
        cycle.joined = []
