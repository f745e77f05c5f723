"""Validation of the variables that statistics relate to ability, and the groups that lack them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.data.study import Cycle, Study
from multiverse.data.survey.missing_codes import check_missing_codes
from multiverse.data.validation.problems import map_collecting_errors
from multiverse.data.validation.small_groups import find_respondents
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_name
from multiverse.spec.requests import WHOLE_GROUP, EstimationRequest
from multiverse.statistics.base import Statistic

_MIN_REGRESSION_SIZE = 3


def check_associations(study: Study, request: EstimationRequest) -> tuple[Study, EstimationRequest]:
    """Return `study` with notices, and `request` with its `undefined_statistics`.

    Raises `DataError` for an unusable variable, and for a statistic that no group of some cycle has.
    """
    statistics = [
        entry
        for entry in request.whole_group_statistics
        if entry.definition.regressors or entry.definition.needs_schools
    ]
    if not statistics:
        return study, request
    problems = [problem for cycle in study.cycles for problem in _iter_variable_problems(cycle, request)]
    if problems:
        raise DataError(*dict.fromkeys(problems))
    code_notices = map_collecting_errors(
        partial(check_missing_codes, study.cycles), request.associations.regressors
    )
    min_size = max(request.min_reported_size, _MIN_REGRESSION_SIZE)
    undefined = tuple(
        (country, cycle.name, subgroup, entry.name)
        for cycle in study.cycles
        for country, subgroup, is_member in _iter_subgroups(cycle, request.subgroup_column)
        for entry in statistics
        if not _is_estimable(entry.definition, cycle, is_member, min_size)
    )
    notices = [*chain(*code_notices), *_iter_missing_value_notices(study, request)]
    for entry in statistics:
        requirement = _describe_requirement(entry.definition, min_size)
        keys = [
            key[:3]
            for key in undefined
            if key[3] == entry.name and key[:3] not in request.suppressed_subgroups
        ]
        for cycle in study.cycles:
            if all((country, cycle.name, WHOLE_GROUP) in keys for country in cycle.countries):
                names = format_list(format_group_name(country, cycle.name) for country in cycle.countries)
                raise DataError(f"The statistic {entry.name} needs {requirement}, which {names} lack(s).")
        if keys:
            notices.append(_build_undefined_notice(entry.name, requirement, keys))
    # The variable of `by.quantiles` may be a regressor too, and is then checked twice.
    distinct_notices = tuple(dict.fromkeys([*study.notices, *notices]))
    return replace(study, notices=distinct_notices), replace(request, undefined_statistics=undefined)


def _iter_variable_problems(cycle: Cycle, request: EstimationRequest) -> Iterator[str]:
    if request.associations.needs_schools and cycle.school is None:
        yield f"The between-school share needs `school` in `data`, which the cycle '{cycle.name}' lacks."
    for column in request.associations.regressors:
        variable = next(iter(cycle.match_background(column).values()))
        if variable.numbers is None:
            yield (
                f"A slope or R^2 needs numbers, and '{column}' holds text, such as "
                f"{format_list(variable.levels, 3)}. "
                "Declare missing codes in `data.missing`, or compare categories with `by`."
            )


def _iter_subgroups(cycle: Cycle, column: str | None) -> Iterator[tuple[str, str, BoolArray]]:
    """Yield (country, subgroup, mask [student] of its respondents), with each whole group first."""
    is_respondent = find_respondents(cycle.responses)
    for index, country in enumerate(cycle.countries):
        is_member = is_respondent & (cycle.country == index)
        yield country, WHOLE_GROUP, is_member
        for code, name in enumerate(cycle.background[column].levels if column else ()):
            yield country, name, is_member & (cycle.background[str(column)].codes == code)


def _is_estimable(statistic: Statistic, cycle: Cycle, is_member: BoolArray, min_size: int) -> bool:
    for column in statistic.regressors:
        values = cycle.get_numeric_variable(column)[is_member]
        known_values = values[~np.isnan(values)]
        if len(known_values) < min_size or not np.ptp(known_values):
            return False
    if not statistic.needs_schools or cycle.school is None:
        return True
    return bool(1 < len(np.unique(cycle.school[is_member])) < is_member.sum())


def _describe_requirement(statistic: Statistic, min_size: int) -> str:
    requirements = [
        f"at least {min_size} students with '{column}', and two distinct values"
        for column in statistic.regressors
    ]
    return " and ".join(
        requirements + ["at least two schools, one of them with two students"] * statistic.needs_schools
    )


def _build_undefined_notice(name: str, requirement: str, keys: list[tuple[str, str, str]]) -> Notice:
    groups = [format_group_name(country, cycle) for country, cycle, _ in keys]
    labels = [
        group if key[2] == WHOLE_GROUP else f"'{key[2]}' in {group}"
        for group, key in zip(groups, keys, strict=True)
        if key[2] == WHOLE_GROUP or (*key[:2], WHOLE_GROUP) not in keys
    ]
    return Notice(
        f"The statistic {name} is suppressed for {format_list(labels)}: it needs {requirement}.",
        "warning",
        "This statistic and its trends are empty there. The other countries are ranked among themselves.",
        groups=tuple(dict.fromkeys(groups)),
    )


def _iter_missing_value_notices(study: Study, request: EstimationRequest) -> Iterator[Notice]:
    for column in request.associations.regressors:
        missing_shares = {
            format_group_name(country, cycle.name): np.isnan(
                cycle.get_numeric_variable(column)[is_member]
            ).mean()
            for cycle in study.cycles
            for country, _, is_member in _iter_subgroups(cycle, None)
        }
        shares = {group: share for group, share in missing_shares.items() if 0 < share < 1}
        if shares:
            group = max(shares, key=shares.__getitem__)
            yield Notice(
                f"Students who lack '{column}' are not in the regression on it. Their share is highest "
                f"in {group}, at {shares[group]:.1%}.",
                "info",
                "The slope and the explained variance describe the students who have a value.",
                groups=tuple(shares),
            )
