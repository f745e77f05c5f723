"""The key `statistics`: its parser and its JSON Schema, which both follow from the classes of the catalog."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any, get_type_hints

from multiverse.errors import format_list
from multiverse.spec.option_parameters import format_parameter_value
from multiverse.spec.problems import KeyPath, ProblemCollector
from multiverse.spec.requests import StatisticRequest
from multiverse.spec.schema.validation import (
    describe_value,
    format_unknown_name,
    get_type_adapter,
    validate_value,
)
from multiverse.spec.yaml_parser import list_entries
from multiverse.statistics.base import Statistic
from multiverse.statistics.builtin import CutScoreStatistic
from multiverse.statistics.catalog import STATISTICS
from multiverse.statistics.proficiency_levels import PROFICIENCY_LEVELS, CutScores, get_cut_scores

MAX_STATISTICS = 200

_LEVEL_NAMES = sorted(
    {name for domains in PROFICIENCY_LEVELS.values() for levels in domains.values() for name in levels}
)


def parse_statistics(
    value: Any, data: Any, has_scale: bool, problems: ProblemCollector
) -> tuple[StatisticRequest, ...]:
    """Parse `value`, resolving named levels by the preset of the unvalidated section `data`.

    `has_scale` says whether a cut score has a meaning without a preset.
    """
    preset, domain = (_get_first_cycle_setting(data, key) for key in ("preset", "domain"))
    cut_scores = get_cut_scores(preset or "", domain)
    statistics: dict[str, StatisticRequest] = {}
    for element, key in list_entries(value, ("statistics",)):
        for statistic in _parse_entry(element, key, cut_scores, problems):
            definitions = [entry.definition for entry in statistics.values()]
            if statistic.name.casefold() in statistics or statistic.definition in definitions:
                problems.add(key, f"'{statistic.name}' is already listed. Keep one.")
            # A preset implies the official scale; loading the data checks that the files have it.
            if statistic.definition.needs_absolute_scale and not (has_scale or preset):
                problems.add(
                    key,
                    "a cut score is undefined on the default scale. Add `scale: {plausible_values: "
                    "PATTERN}` or `scale: {mean: M, sd: S}`.",
                )
            statistics[statistic.name.casefold()] = statistic
            if len(statistics) > MAX_STATISTICS:
                break
    if value == [] or len(statistics) > MAX_STATISTICS:
        problems.add(("statistics",), f"list from 1 to {MAX_STATISTICS} statistics.")
    return tuple(statistics.values())


def check_level_scale(
    statistics: Sequence[StatisticRequest],
    data: Any,
    problems: ProblemCollector,
    *,
    has_stated_moments: bool,
    has_stated_pattern: bool,
) -> None:
    """Report named levels on a scale that may not be the one for which the study defines them.

    The flags say whether the spec sets `scale.mean`, and any pattern of plausible values. The data layer
    checks such a pattern against `data.domain`, but accepts a subscale's if there is no domain.
    """
    level_names = [entry.name for entry in statistics if entry.is_named_level]
    if not level_names:
        return
    names = format_list(level_names)
    if has_stated_moments:
        problems.add(
            ("statistics",),
            f"{names} needs the official scale, and `scale` sets another mean and SD. Remove them, or, if "
            "they are these countries' official ones, give the cut score as a number.",
        )
    elif has_stated_pattern and _get_first_cycle_setting(data, "domain") is None:
        problems.add(
            ("statistics",),
            f"{names} needs `domain` in `data`, to confirm that `plausible_values` are of the scale that has "
            "these levels. For another scale, give the cut score as a number.",
        )


def iter_statistic_schemas() -> Iterator[dict[str, Any]]:
    """Yield the JSON Schema of each form in which a spec can list a statistic."""
    for name, statistic_type in STATISTICS.items():
        described = {"description": (statistic_type.__doc__ or name).splitlines()[0]}
        if statistic_type.pattern:
            pattern = f"^{statistic_type.pattern}$"
            yield described | {"type": "string", "pattern": pattern, "examples": [statistic_type.example]}
        if _is_keyword(statistic_type):
            yield described | {"const": name}
        if _has_argument(statistic_type):
            argument = get_type_adapter(_get_argument_type(statistic_type)).json_schema()
            if issubclass(statistic_type, CutScoreStatistic):
                argument = {"anyOf": [argument, {"enum": _LEVEL_NAMES}]}
            yield described | {
                "type": "object",
                "properties": {name: {"anyOf": [argument, {"type": "array", "items": argument}]}},
                "required": [name],
                "additionalProperties": False,
            }


def _get_first_cycle_setting(data: Any, key: str) -> str | None:
    """Return the text at `key` for the first cycle, which sets the scale."""
    if not isinstance(data, Mapping):
        return None
    cycles = data.get("cycles")
    first_cycle = next(iter(cycles.values()), None) if isinstance(cycles, Mapping) else None
    setting = (first_cycle.get(key) if isinstance(first_cycle, Mapping) else None) or data.get(key)
    return setting if isinstance(setting, str) else None


def _is_keyword(statistic_type: type[Statistic]) -> bool:
    return all(field.default is not MISSING for field in fields(statistic_type))


def _has_argument(statistic_type: type[Statistic]) -> bool:
    return bool(fields(statistic_type)) and statistic_type.pattern is None


def _get_argument_type(statistic_type: type[Statistic]) -> Any:
    return get_type_hints(statistic_type, include_extras=True)[fields(statistic_type)[0].name]


def _parse_entry(
    value: Any, key: KeyPath, cut_scores: CutScores, problems: ProblemCollector
) -> Iterator[StatisticRequest]:
    for name, statistic_type in STATISTICS.items():
        if isinstance(value, str):
            match = statistic_type.pattern and re.fullmatch(statistic_type.pattern, value)
            if match or (value == name and _is_keyword(statistic_type)):
                arguments = tuple(map(float, match.groups())) if match else ()
                yield from _create_request(value, statistic_type, arguments, key, problems)
                return
        elif isinstance(value, dict) and list(value) == [name] and _has_argument(statistic_type):
            if value[name] == []:
                break
            for element, element_key in list_entries(value[name], (*key, name)):
                yield from _parse_argument(statistic_type, element, element_key, cut_scores, problems)
            return
    forms = [
        statistic_type.example or (name if _is_keyword(statistic_type) else f"{{{name}: VALUE}}")
        for name, statistic_type in STATISTICS.items()
    ]
    hint = " The median is p50." if value == "median" else ""
    problems.add(key, f"expected a statistic such as {', '.join(forms)}, not {describe_value(value)}.{hint}")


def _parse_argument(
    statistic_type: type[Statistic],
    value: Any,
    key: KeyPath,
    cut_scores: CutScores,
    problems: ProblemCollector,
) -> Iterator[StatisticRequest]:
    is_level = (
        issubclass(statistic_type, CutScoreStatistic) and isinstance(value, str) and value[:1].isalpha()
    )
    if not is_level:
        argument = validate_value(_get_argument_type(statistic_type), value, key, problems)
        if argument is not None:
            name = f"{statistic_type.name}_{format_parameter_value(argument)}"
            yield from _create_request(name, statistic_type, (argument,), key, problems)
    elif value in cut_scores:
        name = f"{statistic_type.name}_{value}"
        yield from _create_request(name, statistic_type, (cut_scores[value], value), key, problems)
    elif cut_scores:
        problems.add(key, format_unknown_name("level", value, cut_scores))
    else:
        problems.add(
            key,
            f"the level '{value}' needs a `domain` and one of the presets {format_list(PROFICIENCY_LEVELS)} "
            "in `data`. Otherwise give the cut score as a number.",
        )


def _create_request(
    name: str,
    statistic_type: type[Statistic],
    arguments: tuple[object, ...],
    key: KeyPath,
    problems: ProblemCollector,
) -> Iterator[StatisticRequest]:
    try:
        yield StatisticRequest(name, statistic_type(*arguments))
    except ValueError as error:
        problems.add(key, f"{error}, but found '{name}'.")
