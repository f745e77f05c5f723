"""Inference of a spec for official files that match a preset."""

from collections.abc import Sequence
from dataclasses import dataclass

from multiverse.data.drafting.cycles import group_by_cycle, infer_cycles, unlink_changed_items
from multiverse.data.drafting.file_selection import CycleFiles, find_student_keys, select_files
from multiverse.data.drafting.inferred_spec import DataFile, InferredSpec, format_recode, get_paths
from multiverse.data.drafting.item_workbooks import ItemWorkbook, add_workbook_columns, get_scaling_status
from multiverse.data.formats.source import Source
from multiverse.data.presets.application import apply_preset, detect_preset, detect_preset_items, get_domain
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.presets.forms import FORM_SEPARATOR, merge_labels
from multiverse.data.presets.variables import collect_variables
from multiverse.errors import DataError, format_list
from multiverse.spec.schema.data import CycleSpec


@dataclass(frozen=True)
class DraftOptions:
    """The options of `init` that cannot be inferred, or that override the inference."""

    preset: str | None = None
    domain: str | None = None
    country: str | None = None
    link_modes: bool = False


def infer_official_spec(
    files: Sequence[DataFile], workbooks: Sequence[ItemWorkbook], preset_name: str, options: DraftOptions
) -> InferredSpec | None:
    """Return the inferred spec, or None if no file has items that a preset can score.

    Unless `options.preset` is set, the preset detected for a cycle's files overrides `preset_name`.
    """
    study_title = PRESETS[preset_name].title
    domain = options.domain or next(iter(PRESETS[preset_name].domains))
    presets = {file.path: options.preset or detect_preset(file.source) for file in files}
    studies = {PRESETS[detected].title for detected in presets.values() if detected}
    if len(studies) > 1:
        raise DataError(
            f"The files are of different studies: {format_list(sorted(studies))}. Draft one at a time."
        )
    if options.link_modes and preset_name not in ("timss", "pirls"):
        raise DataError(f"--link-modes applies to TIMSS and PIRLS; the forms of {study_title} always link.")

    def build_spec(name: str) -> CycleSpec:
        return CycleSpec.model_construct(preset=name, domain=domain, link_modes=options.link_modes)

    def has_students(file: DataFile) -> bool:
        name = presets[file.path] or preset_name
        has_keys = any(find_student_keys(preset, file.source) for preset in PRESETS.values())
        return has_keys or bool(detect_preset_items(build_spec(name), [file.source])[0])

    # A table of items or schools may belong to no cycle.
    student_files = [file for file in infer_cycles(files, study_title) if has_students(file)]
    cycles, years_without_items = {}, []
    for year, year_files in group_by_cycle(student_files).items():
        preset = next(filter(None, (presets[file.path] for file in year_files)), preset_name)
        cycle = select_files(year_files, build_spec(preset))
        if cycle:
            cycles[year] = cycle
        else:
            years_without_items.append(year)
    if not cycles:
        return None
    if years_without_items:
        raise DataError(
            f"No file of {format_list(years_without_items)} has {domain} items that can be scored by their "
            "value labels. Name that cycle's file of cognitive responses too, or leave its files out."
        )

    sources = [file.source for cycle in cycles.values() for file in cycle.responses]
    sections = {year: _infer_cycle_section(cycle, sources) for year, cycle in cycles.items()}
    for year, cycle in cycles.items():
        # Scaling status differs between cycles; a workbook of unknown cycle gives it only if there is one.
        cycle_workbooks = [
            workbook
            for workbook in workbooks
            if workbook.cycle == year or (len(cycles) == 1 and not (workbook.cycle and year))
        ]
        _add_items(sections[year], cycle, cycle_workbooks, workbooks)
    inferred = next(iter(sections.values())) if len(sections) == 1 else _merge_cycle_sections(sections)
    inferred.title = " ".join(filter(None, [study_title, domain.replace("-", " "), ", ".join(cycles)]))
    student_paths = {file.path for file in student_files}
    inferred.exclude(
        "file", [file.path.name for file in files if file.path not in student_paths], "has no student id"
    )
    return inferred


def _infer_cycle_section(cycle: CycleFiles, all_sources: Sequence[Source]) -> InferredSpec:
    preset, spec, responses = cycle.preset, cycle.spec, cycle.responses
    sources = [file.source for file in responses]
    design = preset.replicates
    other_domains = [other for other in preset.domains if other != spec.domain]
    school_clause = f", school ({preset.school})" if preset.school else ""
    inferred = InferredSpec()
    inferred.add_key(
        "preset",
        spec.preset,
        f"Sets the missing codes, country ({apply_preset(spec, sources, all_sources).country}), weight "
        f"({preset.weight}){school_clause} and {design.method} replicates.",
    )
    inferred.add_key(
        "domain",
        spec.domain,
        f"For {' or '.join(other_domains)}, run init again with --domain." if other_domains else "",
    )
    inferred.add_key("responses", get_paths(responses))
    if responses[0].control:
        inferred.add_key("control", responses[0].control)
    if spec.where:
        inferred.add_key("where", spec.where, cycle.mode_reason)
    joined = cycle.joined
    if joined:
        keys = find_student_keys(preset, joined[0].source, *sources) or preset.keys[0]
        control = {"control": joined[0].control} if joined[0].control else {}
        inferred.add_key("join", {"file": get_paths(joined), "keys": keys} | control)
    weight_files = joined if joined and not sources[0].find_column(preset.weight) else responses
    if not weight_files[0].source.find_column(preset.weight):
        inferred.add_key(
            "weight",
            None,
            f"UNWEIGHTED: no file has {preset.weight}. Run init again with the student file too.",
        )
    plausible_values = get_domain(spec)[1]
    if all(file.source.match_columns([plausible_values]) for file in weight_files):
        inferred.plausible_values = plausible_values
    for path, reason in cycle.unused.items():
        inferred.exclude("file", [path.name], reason)
    return inferred


def _add_items(
    inferred: InferredSpec,
    cycle: CycleFiles,
    cycle_workbooks: Sequence[ItemWorkbook],
    all_workbooks: Sequence[ItemWorkbook],
) -> None:
    """Set the item table of `inferred`, and list the item-like columns that are not in it."""
    sources = [file.source for file in cycle.responses]
    rows, excluded = detect_preset_items(cycle.spec, sources, get_scaling_status(cycle_workbooks))
    labels = {variable.name: variable.labels for variable in collect_variables(sources)}
    inferred.items = []
    for row in add_workbook_columns(rows, [*cycle_workbooks, *all_workbooks]):
        form_labels = [labels[column] for column in row["column"].split(FORM_SEPARATOR)]
        inferred.items.append(
            {**row, "scores": row.get("scores") or format_recode(merge_labels(form_labels))}
        )
    for reason, names in excluded.items():
        inferred.exclude("column", names, reason)


def _merge_cycle_sections(cycles: dict[str, InferredSpec]) -> InferredSpec:
    """Combine the cycles' sections; the first cycle defines the scale.

    Each cycle keeps its own item table, since columns and codes change between cycles.
    """
    first = next(iter(cycles.values()))
    inferred = InferredSpec(cycles=cycles, plausible_values=first.plausible_values)
    for key in ("preset", "domain"):
        if all(cycle.data[key] == first.data[key] for cycle in cycles.values()):
            inferred.add_key(key, first.data[key], first.reasons.get(key, ""))
            for cycle in cycles.values():
                del cycle.data[key]
    unlink_changed_items(cycles)
    return inferred
