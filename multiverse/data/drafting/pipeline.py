"""Drafting of a spec and its item tables from data files, with a trial load."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from multiverse.data.drafting.cycles import infer_cycles
from multiverse.data.drafting.generic_files import infer_generic_spec
from multiverse.data.drafting.inferred_spec import InferredSpec
from multiverse.data.drafting.input_files import InputFiles, classify_files
from multiverse.data.drafting.item_workbooks import read_item_workbook
from multiverse.data.drafting.official_files import DraftOptions, infer_official_spec
from multiverse.data.drafting.yaml_writer import format_data_section, format_spec
from multiverse.data.loading import load_study
from multiverse.data.presets.application import detect_preset
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.study import Study
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.notices import sort_by_severity
from multiverse.spec.requests import EstimationRequest, ScaleRequest
from multiverse.spec.schema.data import DataSpec, FileFormatSpec

_ITEM_COLUMNS = (
    *("item", "column", "unit", "format", "options", "max_score", "scores"),
    *("content_domain", "cognitive_domain", "label"),
)
_EXCLUSION_COLUMNS = ("cycle", "kind", "name", "reason")
_EXCLUSION_PHRASES = frozendict(
    file="file(s) not used", column="column(s) not taken as items", link="item(s) not linked"
)
_MAX_PRINTED_REASONS = 12
_OPTION_EXAMPLES = frozendict(encoding="cp1252", delimiter="';'", decimal="','", table="NAME")


@dataclass(frozen=True)
class Draft:
    """A drafted spec: the text of `files` by path, `findings` to print, and `problems` that prevent a run."""

    files: dict[Path, str]
    findings: list[str]
    problems: tuple[str, ...]


def draft_spec(
    patterns: Sequence[tuple[str | None, str]], spec_file: Path, options: DraftOptions, keys: FileFormatSpec
) -> Draft:
    """Draft `spec_file`, its item tables and its exclusions, and try to load the data. No file is written.

    `patterns` holds (cycle, glob pattern) pairs; the cycle is None unless the user specified it.
    """
    spec_file = spec_file.resolve()
    input_files = classify_files(patterns)
    try:
        inferred = _infer_spec(input_files, options, keys)
    except DataError as error:
        raise DataError(*map(_add_option_hint, error.problems)) from error
    for path, reason in input_files.unused.items():
        inferred.exclude("file", [path.name], reason)
    for key, value in keys.model_dump(exclude_none=True).items():
        inferred.add_key(key, value)
    tables: dict[Path, pd.DataFrame] = {}

    def build_data_section(inferred_section: InferredSpec, stem: str) -> dict[str, Any]:
        """Return the section for the trial load, with each item table as a DataFrame instead of a path."""
        section = dict(inferred_section.data)
        if inferred_section.items:
            file = spec_file.with_name(f"{stem}.csv")
            section["items"] = tables[file] = _build_table(inferred_section.items, _ITEM_COLUMNS)
            reason = "Check the items' units and scoring."
            inferred_section.add_key("items", {"file": file} if keys.encoding else file, reason)
        if inferred_section.cycles:
            section["cycles"] = {
                name: build_data_section(cycle, f"{stem}_{name}")
                for name, cycle in inferred_section.cycles.items()
            }
        return section

    def load_draft(*, exclude_redundant: bool) -> Study:
        data = DataSpec.model_validate(build_data_section(inferred, f"{spec_file.stem}_items"))
        request = EstimationRequest(scale=ScaleRequest(plausible_values=inferred.plausible_values))
        return load_study(data, Path(), request, exclude_redundant=exclude_redundant)

    study = None
    problems: tuple[str, ...] = ()
    try:
        trial_study = load_draft(exclude_redundant=True)
        _exclude_redundant_items(inferred, trial_study)
        study = load_draft(exclude_redundant=False) if trial_study.redundant_items else trial_study
    except DataError as error:
        problems = (*error.problems, *_suggest_mode_link(inferred, options))
    if study:
        _exclude_unscaled_items(inferred, study)
    exclusions = [
        {"cycle": cycle, **asdict(exclusion)}
        for cycle, section in {"": inferred, **inferred.cycles}.items()
        for exclusion in section.exclusions
    ]
    if exclusions:
        exclusion_file = spec_file.with_name(f"{spec_file.stem}_excluded.csv")
        tables[exclusion_file] = _build_table(exclusions, _EXCLUSION_COLUMNS)
        counts = Counter(row["kind"] for row in exclusions)
        summary = ", ".join(
            f"{counts[kind]:,} {text}" for kind, text in _EXCLUSION_PHRASES.items() if counts[kind]
        )
        inferred.remarks.append(f"{exclusion_file.name} gives the reasons for: {summary}.")

    files = {spec_file: format_spec(inferred, study, spec_file.parent)}
    files |= {file: _format_csv(table) for file, table in tables.items()}
    return Draft(files, _summarize_findings(inferred, exclusions, study, spec_file.parent), problems)


def _exclude_redundant_items(inferred: InferredSpec, study: Study) -> None:
    """Remove from each inferred item table the items that `study` excluded there as redundant."""
    for cycle_name, section in {"": inferred, **inferred.cycles}.items():
        cycles = [cycle for cycle in study.cycles if cycle_name in ("", cycle.name)]
        scaled_names = {study.items.names[item] for cycle in cycles for item in cycle.items}
        redundant_names = study.redundant_items.keys() - scaled_names
        for row in section.items:
            if row["item"] in redundant_names:
                section.exclude(
                    "column", [row.get("column") or row["item"]], study.redundant_items[row["item"]]
                )
        section.items = [row for row in section.items if row["item"] not in redundant_names]


def _infer_spec(input_files: InputFiles, options: DraftOptions, keys: FileFormatSpec) -> InferredSpec:
    if options.preset is not None and options.preset not in PRESETS:
        raise DataError(f"There is no preset '{options.preset}'. {suggest_name(options.preset, PRESETS)}")
    files = input_files.open_files(input_files.data, keys)
    preset_name = options.preset or next(filter(None, (detect_preset(file.source) for file in files)), None)
    if preset_name:
        workbooks = [read_item_workbook(path, input_files.cycles[path]) for path in input_files.workbooks]
        inferred = infer_official_spec(files, [book for book in workbooks if book.rows], preset_name, options)
        if inferred:
            if options.country:
                inferred.add_key("country", options.country)
            other_workbooks = [book.path.name for book in workbooks if not book.rows]
            inferred.exclude("file", other_workbooks, "no sheet has the columns Item ID and Scaling Status")
            return inferred
    no_items_message = (
        f"{files[0].path.name} has no items with the value labels that the preset {preset_name} "
        "scores them by."
    )
    if preset_name and (options.preset or options.domain or any(file.source.labels for file in files)):
        raise DataError(
            f"{no_items_message} Name the file of cognitive responses too, or give an item table with "
            "`key` and `scores`."
        )
    if options.link_modes:
        raise DataError("--link-modes needs official files of TIMSS or PIRLS, with their value labels.")
    # A converted official file keeps its name, which still identifies its cycle.
    files = infer_cycles(files, PRESETS[preset_name].title) if preset_name else files
    files += input_files.open_files(input_files.workbooks, keys)
    inferred = infer_generic_spec(files, options.country, options.domain)
    if preset_name:
        inferred.remarks.insert(0, f"{no_items_message} Its values are taken as scores.")
    return inferred


def _exclude_unscaled_items(inferred: InferredSpec, study: Study) -> None:
    """List the items of the drafted tables that the trial load left out."""
    for name, section in (inferred.cycles or {"": inferred}).items():
        loaded_items = {
            study.items.names[item].casefold()
            for cycle in study.cycles
            if name in ("", cycle.name)
            for item in cycle.items
        }
        columns = [
            row.get("column", row["item"])
            for row in section.items
            if row["item"].casefold() not in loaded_items
        ]
        section.exclude(
            "column", columns, "in the item table, but fewer than two scores occur in these files"
        )


def _add_option_hint(problem: str) -> str:
    """Append the option of `init` for a file key that `problem` names, since there is no spec to edit yet."""
    match = re.search(f"`({'|'.join(_OPTION_EXAMPLES)})[`:]", problem)
    return f"{problem} For init, give `--{match[1]} {_OPTION_EXAMPLES[match[1]]}`." if match else problem


def _suggest_mode_link(inferred: InferredSpec, options: DraftOptions) -> list[str]:
    """Return a hint at --link-modes if the draft has both paper and digital items of TIMSS or PIRLS."""
    prefixes = {row["item"][:2] for section in (inferred, *inferred.cycles.values()) for row in section.items}
    has_both_modes = bool(prefixes & {"ME", "SE", "RE"}) and len(prefixes - {"MQ", "SQ", "E0"}) > 1
    if options.link_modes or inferred.data.get("preset") not in ("timss", "pirls") or not has_both_modes:
        return []
    return [
        "Paper and digital forms are separate items. If countries or cycles share no item for that reason, "
        "run init again with --link-modes, which assumes that the mode has no effect."
    ]


def _build_table(rows: Iterable[Any], columns: Sequence[str]) -> pd.DataFrame:
    """Return `rows` as a table of text with those of `columns` that are not empty."""
    table = pd.DataFrame(list(rows), columns=list(columns), dtype="str").fillna("")
    return table.loc[:, (table != "").any()]


def _format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, escaping texts from the data files that a spreadsheet would run as formulas."""
    free_text_columns = table.columns.intersection(["label", "content_domain", "cognitive_domain", "name"])
    escaped = {
        name: table[name].str.replace(r"^(\s*[=+@-])", r"'\1", regex=True) for name in free_text_columns
    }
    return str(table.assign(**escaped).to_csv(index=False, lineterminator="\n"))


def _summarize_findings(
    inferred: InferredSpec, exclusions: Sequence[dict[str, str]], study: Study | None, directory: Path
) -> list[str]:
    findings = ["data:", *format_data_section(inferred, directory)]
    if inferred.plausible_values:
        findings.append(f"scale: the official one, from {inferred.plausible_values}")
    findings += ["", *inferred.remarks]
    names_by_reason: dict[tuple[str, str], dict[str, None]] = {}
    for row in exclusions:
        names_by_reason.setdefault((row["kind"], row["reason"]), {})[row["name"]] = None
    reason_lines = [f"  {reason}: {format_list(names, 3)}" for (_, reason), names in names_by_reason.items()]
    findings += reason_lines[:_MAX_PRINTED_REASONS] + ["  ..."] * (len(reason_lines) > _MAX_PRINTED_REASONS)
    for cycle in study.cycles if study else ():
        findings.append(
            f"Read{'' if cycle.name == 'all' else f' in cycle {cycle.name}'}: {len(cycle.country):,} "
            f"students, {len(cycle.items)} items, in {format_list(cycle.countries)}."
        )
    return findings + [str(notice) for notice in sort_by_severity(study.notices if study else ())]
