"""Selection of the columns to read from each file, and of their scoring rules."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from multiverse.data.formats.source import Source
from multiverse.data.named_variables import NamedVariable, resolve_named_variables
from multiverse.data.preparation.background import find_background_columns
from multiverse.data.preparation.conversion import convert_to_texts, make_natural_sort_key, normalize_name
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.preparation.response_times import find_time_columns
from multiverse.data.preparation.scoring import (
    RESPONSE_BY_MISSING_KIND,
    ScoringRule,
    build_scoring_rule,
    map_missing_codes,
)
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.validation.problems import map_collecting_errors
from multiverse.errors import DataError, format_list
from multiverse.spec.requests import ScaleRequest
from multiverse.spec.schema.data import CycleSpec

_COMMA_BESIDE_WORD = re.compile(r"[^\W\d]{2},|,\s*[^\W\d]{2}")


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read besides the responses: cycle, replicates, plausible values and background.

    `details` adds the default student ids and all named background variables that the files have.
    """

    cycle: str | None = None
    replicates: bool = False
    scale: ScaleRequest | None = None
    background: tuple[str, ...] = ()
    details: bool = False


@dataclass(frozen=True)
class FilePlan:
    """The columns to read from one file.

    `single_columns` and `column_sets` are keyed by spec key, and `background` and `variables` by normalized
    name. `rules` (column and scoring rule) and `times` are keyed by item index.
    """

    source: Source
    single_columns: Mapping[str, str]
    column_sets: Mapping[str, Sequence[str]]
    rules: Mapping[int, tuple[str, ScoringRule]]
    background: Mapping[str, str]
    times: Mapping[int, str]
    variables: Mapping[str, NamedVariable]


def get_design_columns(spec: CycleSpec, request: ColumnRequest) -> dict[str, str]:
    """Return the names of the single student-level columns, by spec key."""
    design = spec.replicates if request.replicates else None
    columns = {
        "country": spec.country,
        "cycle": request.cycle,
        "weight": spec.weight,
        "school": spec.school,
        "replicates.zone": design and design.zone,
        "replicates.indicator": design and design.indicator,
        "replicates.method_column": design and design.method_column,
        "replicates.factor_column": design and design.factor_column,
        "replicates.count_column": design and design.count_column,
        "booklets.column": spec.booklets and spec.booklets.column,
    } | {f"student[{index}]": name for index, name in enumerate(spec.student)}
    return {key: name for key, name in columns.items() if isinstance(name, str)}


def get_item_column(row: ItemRow) -> str:
    return row.get("column") or row["item"]


def select_present_items(rows: Sequence[ItemRow], sources: Sequence[Source]) -> list[ItemRow]:
    """Return the item `rows` that have a column in at least one of `sources`."""
    return [row for row in rows if any(source.find_column(get_item_column(row)) for source in sources)]


def get_default_student_columns(spec: CycleSpec, sources: Sequence[Source]) -> tuple[str, ...]:
    """Return the first id columns that all `sources` have: of `long`, of the preset, or of any study."""
    candidates = [spec.long.student] if spec.long else []
    candidates += [PRESETS[name].student for name in ([spec.preset] if spec.preset else PRESETS)]
    return next(
        (
            names
            for names in candidates
            if all(source.find_column(name) for source in sources for name in names)
        ),
        (),
    )


def plan_file(
    source: Source,
    cycle_name: str,
    spec: CycleSpec,
    request: ColumnRequest,
    plausible_value_pattern: str | None,
    items: Sequence[ItemRow],
    unscaled_items: Sequence[ItemRow],
    observed_texts: Collection[str],
) -> FilePlan:
    """Resolve the columns and scoring rules of `source`.

    `unscaled_items` are read only to derive not-reached responses, so their unmapped values count as 0.
    `observed_texts` is the result of `read_texts_with_commas`.
    """
    design_columns = get_design_columns(spec, request)
    if spec.preset and spec.weight and not spec.join and not source.find_column(spec.weight):
        raise DataError(
            f"{source.name} has no weight '{spec.weight}'. Name the student file in `join`, or set `weight: "
            "null` for an unweighted analysis."
        )
    single_columns = dict(
        zip(
            design_columns,
            source.require_columns((name, key) for key, name in design_columns.items()),
            strict=True,
        )
    )
    patterns = {
        "replicates.columns": spec.replicates.columns if spec.replicates and request.replicates else (),
        "scale.plausible_values": [plausible_value_pattern] if plausible_value_pattern else (),
    }
    column_sets = {}
    for key, key_patterns in patterns.items():
        source.require_columns(
            (pattern, key) for pattern in key_patterns if not source.match_columns([pattern])
        )
        matches = [
            name
            for name in source.match_columns(key_patterns)
            if name not in single_columns.values() and source.find_column(name)
        ]
        if key_patterns and len(matches) < (2 if key == "replicates.columns" else 1):
            raise DataError(
                f"`{key}` matches too few columns of {source.name}: "
                f"{format_list(source.match_columns(key_patterns))}."
            )
        if key_patterns:
            column_sets[key] = sorted(matches, key=lambda name: make_natural_sort_key(normalize_name(name)))

    declared_codes = map_missing_codes(spec.codes)
    preset_codes = map_missing_codes(PRESETS[spec.preset].codes) if spec.preset else {}

    def build_rule_entry(item_index: int, row: ItemRow, column: str) -> tuple[int, tuple[str, ScoringRule]]:
        rule = build_scoring_rule(
            row,
            source.labels.get(column, {}) if spec.labels else {},
            declared_codes,
            preset_codes,
            observed_texts,
        )
        return item_index, (column, rule if item_index < len(items) else replace(rule, fallback=0))

    columns = [
        (index, row, source.find_column(get_item_column(row)) or "")
        for index, row in enumerate([*items, *unscaled_items])
    ]
    rules = dict(
        map_collecting_errors(
            lambda entry: build_rule_entry(*entry), (entry for entry in columns if entry[2])
        )
    )
    use_counts = Counter([*(column for column, _ in rules.values()), *set(single_columns.values())])
    reused_columns = [column for column, count in use_counts.items() if count > 1]
    if reused_columns:
        raise DataError(
            f"{format_list(reused_columns)} cannot be read as an item and as something else too. Check "
            "`items`."
        )
    times = find_time_columns(source, spec.times, items)
    item_columns = {*(column for column, _ in rules.values()), *times.values()}
    variables = resolve_named_variables(
        source,
        spec,
        None if request.cycle else cycle_name,
        request.background,
        include_unrequested=request.details,
    )
    column_patterns = [name for name in request.background if normalize_name(name) not in variables]
    return FilePlan(
        source,
        single_columns,
        column_sets,
        rules,
        find_background_columns(source, column_patterns, item_columns),
        times,
        variables,
    )


def read_texts_with_commas(sources: Sequence[Source], rows: Sequence[ItemRow]) -> set[str]:
    """Return the values with a comma, such as `Yes, fully`, of the items whose rules may name one."""
    names = [
        get_item_column(row)
        for row in rows
        if any(_COMMA_BESIDE_WORD.search(row.get(key, "")) for key in ("scores", *RESPONSE_BY_MISSING_KIND))
    ]
    texts: set[str] = set()
    for source in sources:
        columns = list(dict.fromkeys(filter(None, map(source.find_column, names))))
        for chunk in source.iter_chunks(columns, ()) if columns else ():
            for column in columns:
                texts.update(text for text in convert_to_texts(chunk[column]).categories if "," in text)
    return texts


def check_matching_columns(plans: Sequence[FilePlan]) -> None:
    """Raise `DataError` if the files differ in background columns or in the size of a column set."""
    for plan in plans[1:]:
        unshared_columns = sorted(plan.background.keys() ^ plans[0].background.keys())
        if unshared_columns:
            raise DataError(
                f"Only one of {plans[0].source.name} and {plan.source.name} has the background column(s) "
                f"{format_list(unshared_columns)}. The files of a cycle must agree."
            )
        for key, columns in plan.column_sets.items():
            if len(columns) != len(plans[0].column_sets[key]):
                raise DataError(
                    f"`{key}` matches {len(plans[0].column_sets[key])} columns of "
                    f"{plans[0].source.name}, but {len(columns)} of {plan.source.name}. The files of a "
                    "cycle must agree."
                )


def add_max_score(row: ItemRow, item_index: int, plans: Sequence[FilePlan]) -> ItemRow:
    """Return `row` with the `max_score` that its scoring rules define, even if it is never observed."""
    file_by_max_score = {
        plan.rules[item_index][1].max_score: plan.source.name for plan in plans if item_index in plan.rules
    }
    file_by_max_score.pop(0, None)
    if len(file_by_max_score) > 1:
        raise DataError(
            f"The value labels of {row['item']} give different highest scores in "
            f"{format_list(file_by_max_score.values())}. Give one recode in a column `scores` of the "
            "item table."
        )
    return {**row, "max_score": str(*file_by_max_score)} if file_by_max_score else row
