"""The base class of the conditional analyses, and its selection of students and items."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray
from multiverse.data.adaptivity import detect_targeting
from multiverse.data.study import NOT_ADMINISTERED, Cycle, Study
from multiverse.diagnostics.analysis import Analysis, AnalysisContext, Findings
from multiverse.diagnostics.rasch.responses import ResponseMatrix, build_response_matrix
from multiverse.errors import DataError, SpecError, format_list, suggest_name
from multiverse.scaling.options.scoring import OmittedFractional, OmittedWrong, score_responses

UNWEIGHTED_NOTICE = (
    "This analysis is unweighted, and treats the students as independent: it uses neither student weights "
    "nor schools. Its means and ranks describe the sample, and its p-values ignore clustering."
)


@dataclass(frozen=True)
class ConditionalAnalysis(Analysis):
    """An analysis of each cycle separately, conditional on the students' total scores."""

    items: Annotated[tuple[str, ...], "The items, as names or patterns. By default, all."] = ()
    countries: Annotated[tuple[str, ...], "The countries, as the data write them. By default, all."] = ()
    complete: Annotated[
        bool, "Keep only the items that every country has, and the students with a score on all of those."
    ] = False
    targeted: Annotated[
        bool, "Go on where abler students got harder items, but not by their scores on these ones."
    ] = False

    @abstractmethod
    def examine_cycle(self, responses: ResponseMatrix, context: AnalysisContext) -> Findings:
        """Analyze one cycle. Raise `DataError` if `responses` cannot be analyzed."""

    def read_inputs(self, study: Study, directory: Path) -> Mapping[str, pd.DataFrame]:
        countries = sorted({country for cycle in study.cycles for country in cycle.countries})
        problems = describe_unknown_items(self.items, study.items.names) + [
            f"'{name}' is not a country of the data. {suggest_name(name, countries)}"
            for name in self.countries
            if name not in countries
        ]
        if problems:
            raise SpecError(*problems)
        return {}

    def compute_findings(self, context: AnalysisContext) -> Findings:
        cycle_tables: dict[str, list[pd.DataFrame]] = {}
        notices, problems = [UNWEIGHTED_NOTICE], []
        if isinstance(context.config.omitted, OmittedFractional):
            notices.append("Conditional inference needs whole scores, so omitted responses count as wrong.")
        for cycle in context.study.cycles:
            prefix = f"{cycle.name}: " if len(context.study.cycles) > 1 else ""
            try:
                responses, selection_notices = self._select_responses(context, cycle)
                findings = self.examine_cycle(responses, context)
            except DataError as error:
                problems += [prefix + problem for problem in error.problems]
                continue
            notices += [prefix + notice for notice in (*selection_notices, *findings.notices)]
            for name, table in findings.tables.items():
                table.insert(0, "cycle", cycle.name)
                cycle_tables.setdefault(name, []).append(table)
        if not cycle_tables:
            raise DataError(*problems)
        tables = {name: pd.concat(parts, ignore_index=True) for name, parts in cycle_tables.items()}
        return Findings(tables, (*notices, *problems))

    def _select_responses(self, context: AnalysisContext, cycle: Cycle) -> tuple[ResponseMatrix, list[str]]:
        """Return the responses that the settings select, and notices of what is excluded."""
        responses, is_administered = self._score_responses(context, cycle)
        if not responses.informative_student_mask.any():
            raise DataError("No student of these countries has a total that is neither 0 nor the maximum.")
        selected_countries = responses.countries
        correlation = detect_targeting(
            responses.scores.T, is_administered, responses.max_scores, responses.country
        )
        notices = self._check_targeting(correlation)
        responses = responses.select_items(responses.forms.sum(axis=0) > 0).drop_empty_countries()
        if self.complete:
            responses, item_notices = select_common_items(responses)
            notices += item_notices
            item_count = len(responses.items)
            responses = responses.select_complete_cases(*range(item_count)).drop_empty_countries()
            if not responses.informative_student_mask.any():
                raise DataError(
                    f"No student has scores on all {item_count} items and a total that is not "
                    "extreme. Name one booklet's `items`, or leave `complete` out."
                )
            notices.append(f"{len(responses.totals):,} students have scores on all {item_count} items.")
        empty_countries = sorted(set(selected_countries) - set(responses.countries))
        if empty_countries:
            notices.append(f"No student is left in {format_list(empty_countries)}.")
        responses, size_notices = _drop_small_countries(responses, context.request.min_reported_size)
        return responses, notices + size_notices

    def _score_responses(self, context: AnalysisContext, cycle: Cycle) -> tuple[ResponseMatrix, BoolArray]:
        """Score as the reference universe does. Return the responses and `is_administered[item, student]`."""
        items, config = context.study.items, context.config
        item_set = config.item_set
        item_mask = item_set.select_items(items) & match_item_patterns(self.items or ("*",), items.names)
        cycle_item_mask = item_mask[cycle.items]
        item_indices = cycle.items[cycle_item_mask]
        if len(item_indices) < 2:
            raise DataError("Fewer than two of the selected `items` were administered.")
        omitted = OmittedWrong() if isinstance(config.omitted, OmittedFractional) else config.omitted
        not_reached_wrong = config.not_reached.wrong_for_items
        codes = score_responses(
            items, [cycle], item_indices, omitted, not_reached_wrong=not_reached_wrong
        ).codes
        is_administered = cycle.responses[cycle_item_mask] != NOT_ADMINISTERED
        withheld_mask = item_set.build_withheld_mask(cycle)
        if withheld_mask is not None:
            is_administered &= ~withheld_mask[cycle_item_mask]
            codes *= is_administered
        country_mask = np.isin(cycle.countries, self.countries or cycle.countries)
        student_mask = country_mask[cycle.country] & codes.any(axis=0)
        responses = build_response_matrix(
            tuple(items.names[item] for item in item_indices),
            tuple(items.units[item] for item in item_indices),
            items.max_scores[item_indices],
            tuple(np.array(cycle.countries)[country_mask].tolist()),
            codes.T[student_mask].astype(np.int8) - 1,
            (country_mask.cumsum() - 1)[cycle.country[student_mask]],
        )
        return responses, is_administered[:, student_mask]

    def _check_targeting(self, correlation: float | None) -> list[str]:
        """Raise `DataError` for a targeted design, unless `targeted` is set; then return a notice."""
        if correlation is None:
            return []
        finding = f"Abler students were given harder items (the correlation is {correlation:.2f})"
        if not self.targeted:
            raise DataError(
                f"{finding}, as in an adaptive test, where `{self.name}` would reject a true model. Name the "
                "`items` of one stage. If no score on the chosen items decided which of them a student got, "
                "set `targeted: true`."
            )
        return [
            f"{finding}. The tests hold only if no score on these items decided which of them a student "
            "got, and a mean score describes only the students who were given the item."
        ]


def _drop_small_countries(responses: ResponseMatrix, min_size: int) -> tuple[ResponseMatrix, list[str]]:
    """Drop the countries in which the selection left fewer than `min_size` students, with a notice."""
    is_small = np.bincount(responses.country, minlength=len(responses.countries)) < min_size
    if not is_small.any():
        return responses, []
    names = format_list(np.array(responses.countries)[is_small])
    message = (
        f"Fewer than {min_size} students (`data.min_group_size`) are left in {names}, which get no results."
    )
    responses = responses.select_students(~is_small[responses.country]).drop_empty_countries()
    if not responses.informative_student_mask.any():
        raise DataError(message)
    return responses.select_items(responses.forms.sum(axis=0) > 0), [message]


def select_common_items(responses: ResponseMatrix) -> tuple[ResponseMatrix, list[str]]:
    """Drop the items that have no score in some country, and return a notice that names them."""
    is_common = responses.common_item_mask
    if is_common.all():
        return responses, []
    if is_common.sum() < 2:
        raise DataError("Fewer than two items have scores in every country. Name fewer `countries`.")
    names = format_list(np.array(responses.items)[~is_common])
    return responses.select_items(is_common), [f"Left out, for having no score in some country: {names}."]


def match_item_patterns(patterns: Iterable[str], names: Sequence[str]) -> BoolArray:
    """Return the mask of the `names` that equal or match any of the glob `patterns`, ignoring case."""
    patterns = [pattern.casefold() for pattern in patterns]
    return np.array(
        [
            name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)
            for name in map(str.casefold, names)
        ]
    )


def describe_unknown_items(patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return an error message for each of `patterns` that matches none of `names`."""
    return [
        f"No item is called '{pattern}'. {suggest_name(pattern, names)}"
        for pattern in patterns
        if not match_item_patterns([pattern], names).any()
    ]
