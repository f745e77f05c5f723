"""Inference of a spec for tables without a preset, from column names and values."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from multiverse.data.drafting.cycles import group_by_cycle, infer_cycles
from multiverse.data.drafting.duplicate_items import exclude_duplicate_items
from multiverse.data.drafting.generic_items import (
    MAX_DISTINCT_CODES,
    collect_codes,
    infer_items,
    select_domain,
    select_non_score_codes,
)
from multiverse.data.drafting.inferred_spec import DataFile, InferredSpec, get_paths
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import normalize_code, normalize_name
from multiverse.data.preparation.reshaping import pivot_to_wide
from multiverse.data.validation.scores import suggest_missing_codes
from multiverse.errors import DataError, format_list
from multiverse.spec.schema.data import LongSpec

_COLUMN_NAMES_BY_ROLE = {
    "country": ("country", "cnt", "cntry", "cty", "idcntry", "nation", "system", "group"),
    "cycle": ("cycle", "year", "wave"),
    "weight": (
        "weight",
        "wgt",
        "w_fstuwt",
        "totwgt",
        "totwgts",
        "student_weight",
        "stuwgt",
        "weights",
        "wt",
        "w",
    ),
    "school": ("school", "schoolid", "school_id", "idschool", "cntschid"),
    "zone": ("jkzone", "jkzones", "jk_zone", "zone"),
    "indicator": ("jkrep", "jkreps", "jk_rep", "half"),
    "student": ("student", "student_id", "studentid", "idstud", "stidstd", "cntstuid", "person", "id"),
    "response": ("response", "resp", "score", "value"),
}
_WEIGHT_NAME = re.compile(
    r"(?:stu|fin|tot|samp|pers)[a-z _.]*(?:weight|wgt|wght|wt)s?"
    r"|(?:weight|wgt|wt|w)[ _.]?(?:stu|fin|tot)[a-z]*"
)
_SINGLE_COUNTRY_NAME = "all"
_REPLICATE_NAME = re.compile(r"(\w*(?:rw|rep|wgt|weight|fstr|wt)\D*)\d+", re.IGNORECASE)
_MIN_REPLICATES = 16


def _find_role_column(role: str, sources: Sequence[Source]) -> str | None:
    """Return the first conventional column name for `role` that all `sources` have."""
    return next(
        (
            sources[0].find_column(name)
            for name in _COLUMN_NAMES_BY_ROLE[role]
            if all(source.find_column(name) for source in sources)
        ),
        None,
    )


def infer_generic_spec(files: Sequence[DataFile], country: str | None, domain: str | None) -> InferredSpec:
    """Infer the spec of plain tables. `country` is the column of countries, or "none" if there is one."""

    def has_country(file: DataFile) -> bool:
        return any(map(file.source.find_column, [country] if country else _COLUMN_NAMES_BY_ROLE["country"]))

    item_tables = [file for file in files if file.source.find_column("item") and not has_country(file)]
    files = [file for file in files if file not in item_tables]
    sources = [file.source for file in files]
    if len(item_tables) > 1 or not files:
        raise DataError(
            "init needs the files of responses, with a column of countries, and at most one item table."
        )
    is_declared_single = country == "none" and not sources[0].find_column("none")
    country = None if is_declared_single else country or _find_role_column("country", sources)
    inferred = InferredSpec(files[0].path.name.split(".")[0])
    _add_files(inferred, files, _find_role_column("cycle", sources))
    if country:
        inferred.add_key("country", country)
    else:
        inferred.add_key("country_name", _SINGLE_COUNTRY_NAME, "ONE COUNTRY: no column names the countries.")
    student, response = _find_role_column("student", sources), _find_role_column("response", sources)
    cycle = None if inferred.cycles else _find_role_column("cycle", sources)
    item_column = sources[0].find_column("item")
    if student and response and item_column:
        layout = {"student": student, "item": item_column, "response": response}
        inferred.add_key("long", layout, "There is one row for each student and item.")
        sources = [
            pivot_to_wide(source, LongSpec.model_validate(layout), list(filter(None, [country, cycle])))
            for source in sources
        ]
    _add_survey_design(inferred, sources)

    codes_by_column = collect_codes(sources)
    if cycle and len(codes_by_column[normalize_name(cycle)]) > 1:
        inferred.add_key("cycle", cycle)
    design_columns = {normalize_name(name) for names in _COLUMN_NAMES_BY_ROLE.values() for name in names}
    design_columns |= {normalize_name(name) for name in (country, inferred.data["weight"]) if name}
    candidates = {name: codes for name, codes in codes_by_column.items() if name not in design_columns}
    if item_tables:
        inferred.add_key("items", item_tables[0].path)
        column = item_tables[0].source.find_column("item") or ""
        listed_items = {
            normalize_name(name)
            for chunk in item_tables[0].source.iter_chunks([column], ())
            for name in chunk[column]
        }
        items = listed_items & set(codes_by_column)
        if domain:
            raise DataError(f"--domain cannot select from {item_tables[0].path.name}. Edit that item table.")
    else:
        inferred.items = select_domain(inferred, infer_items(inferred, sources, candidates), domain)
        items = {normalize_name(row["item"]) for row in inferred.items}
    if not country and not is_declared_single:
        _check_is_single_country(sources, candidates, items)
    codes = suggest_missing_codes(
        {code for item in items for code in select_non_score_codes(codes_by_column[item])}
    )
    if codes:
        inferred.add_key(
            "codes", codes, "A GUESS from the values alone. Check it against the codebook: studies differ."
        )
    if inferred.items:
        exclude_duplicate_items(inferred, sources, codes)
    return inferred


def _add_files(inferred: InferredSpec, files: Sequence[DataFile], cycle_column: str | None) -> None:
    dated_files = infer_cycles(files)
    has_explicit_cycles = any(file.cycle for file in files)
    cycles = (
        {}
        if cycle_column and not has_explicit_cycles and _needs_cycle_column(cycle_column, dated_files)
        else group_by_cycle(dated_files)
    )
    if len(cycles) > 1:
        inferred.cycles = {name: InferredSpec() for name in cycles}
        for name, cycle_files in cycles.items():
            _add_responses(inferred.cycles[name], cycle_files)
    elif len(files) > 1 and not cycle_column:
        _add_responses(
            inferred, files, "Taken as ONE cycle. If they are several, run init again with --cycle."
        )
    else:
        _add_responses(inferred, files)


def _needs_cycle_column(column: str, files: Sequence[DataFile]) -> bool:
    """Return whether grouping by file name would leave a file unassigned or pool two values of `column`."""
    if not all(file.cycle for file in files):
        return True
    values_by_cycle: dict[str | None, set[str]] = defaultdict(set)
    for file in files:
        name = file.source.find_column(column) or column
        for chunk in file.source.iter_chunks([name], ()):
            values_by_cycle[file.cycle].update(map(normalize_code, chunk[name].dropna().unique()))
    return any(len(values) > 1 for values in values_by_cycle.values())


def _add_responses(inferred: InferredSpec, files: Sequence[DataFile], reason: str = "") -> None:
    inferred.add_key("responses", get_paths(files), reason)
    if files[0].control:
        inferred.add_key("control", files[0].control)


def _add_survey_design(inferred: InferredSpec, sources: Sequence[Source]) -> None:
    weight = _find_weight_column(sources)
    school, zone, indicator = (_find_role_column(role, sources) for role in ("school", "zone", "indicator"))
    other_weights = [
        name for name in sources[0].columns if re.search(r"(weight|wgt|wt)\D*$", name.casefold())
    ]
    hint = f" Set it if it is one of {format_list(other_weights)}." if other_weights else ""
    inferred.add_key(
        "weight", weight, "" if weight else f"UNWEIGHTED: no one column is named like a student weight.{hint}"
    )
    if school:
        inferred.add_key("school", school)
    matches = map(_REPLICATE_NAME.fullmatch, sources[0].columns)
    stem_counts = Counter(match[1] for match in matches if match)
    stem, count = next(iter(stem_counts.most_common(1)), ("", 0))
    if zone and indicator:
        inferred.add_key(
            "replicates", {"method": "jk2", "zone": zone, "indicator": indicator}, "Jackknife zones."
        )
    elif (
        weight and count >= _MIN_REPLICATES and all(source.match_columns([f"{stem}*"]) for source in sources)
    ):
        design = {"method": "fay", "columns": f"{stem}*", "factor": 0.5}
        inferred.add_key(
            "replicates", design, f"{count} replicate weights. The method and the factor are a GUESS."
        )


def _find_weight_column(sources: Sequence[Source]) -> str | None:
    """Return the column with a conventional name, or else the only one named like a student weight."""
    candidates = [
        name
        for name in sources[0].columns
        if _WEIGHT_NAME.fullmatch(normalize_name(name))
        and all(source.find_column(name) for source in sources)
    ]
    return _find_role_column("weight", sources) or (candidates[0] if len(candidates) == 1 else None)


def _check_is_single_country(
    sources: Sequence[Source], codes_by_column: Mapping[str, set[str]], items: Collection[str]
) -> None:
    """Raise `DataError` if a column that is neither an item nor a known variable could hold the countries."""
    candidates = [
        name
        for name, codes in codes_by_column.items()
        if name not in items
        and len(codes) > 1
        and (len(codes) <= MAX_DISTINCT_CODES or not any(code[-1].isdigit() for code in codes))
    ]
    if candidates or len(sources) > 1:
        raise DataError(
            f"No column of {format_list(source.name for source in sources)} is called "
            f"{format_list(_COLUMN_NAMES_BY_ROLE['country'])}. Name the column of countries with --country, "
            f"or give `--country none` if there is one country. The columns are "
            f"{format_list(sources[0].columns, 12)}."
        )
