"""Exclusion of the columns of a plain table that repeat others: raw answers beside scores, copies, parts."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from multiverse.arrays import IntArray
from multiverse.data.drafting.inferred_spec import InferredSpec
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import normalize_name
from multiverse.data.preparation.item_table import ItemRow
from multiverse.data.preparation.scoring import build_scoring_rule, map_missing_codes, score_column
from multiverse.data.study import NOT_ADMINISTERED
from multiverse.data.validation.dependence import find_dependencies
from multiverse.spec.schema.data import Codes

_RAW_AFFIX = re.compile(r"^raw[_.]?|[_.]?raw$|(?<=\d)[_.]?r$")
_SCORED_AFFIX = re.compile(r"^(scored?|sc)[_.]?|[_.]?(scored?|sc)$|(?<=\d)[_.]?s$")


def exclude_duplicate_items(
    inferred: InferredSpec, sources: Sequence[Source], codes: Mapping[str, Sequence[str]]
) -> None:
    """Keep one of each set of dependent items in `inferred.items`. `codes` are the guessed missing codes.

    Of identical columns, the one that marks omissions stays. Of a column and a function of it with fewer
    values, the function stays, since the other may hold raw answers.
    """
    names = [row["item"] for row in inferred.items]
    raw_pairs = _pair_raw_columns(list(map(normalize_name, names)))
    responses = _read_responses(sources, inferred.items, map_missing_codes(Codes.model_validate(codes)))
    reasons: dict[int, str] = {}
    for dependency in find_dependencies(responses):
        redundant_items = dependency.redundant_items
        if dependency.kind == "recoded":
            (original,) = dependency.predictors
            has_fewer_values = responses[dependency.item].max() < responses[original].max()
            if has_fewer_values or raw_pairs.get(original) == dependency.item:
                redundant_items = (original,)
        reasons |= dict.fromkeys(redundant_items, dependency.describe(names))
    for raw_index, scored_index in raw_pairs.items():
        if scored_index not in reasons:
            reasons.setdefault(raw_index, f"by its name, the raw form of {names[scored_index]}")
    for index, reason in sorted(reasons.items()):
        inferred.exclude("column", [names[index]], reason)
    inferred.items = [row for index, row in enumerate(inferred.items) if index not in reasons]


def _pair_raw_columns(names: Sequence[str]) -> dict[int, int]:
    """Map the index of each raw column, such as `q1_raw` or `q1`, to that of `q1` or `q1_scored`.

    A bare `r` or `s` may be the letter of a part, so it counts only if several columns pair up.
    """
    scored_by_stem = {_SCORED_AFFIX.sub("", name): name for name in names if _SCORED_AFFIX.search(name)}
    pairs = {name: scored_by_stem[name] for name in names if name in scored_by_stem}
    for name in filter(_RAW_AFFIX.search, names):
        stem = _RAW_AFFIX.sub("", name)
        if stem in scored_by_stem or stem in names:
            pairs[name] = scored_by_stem.get(stem, stem)
    return {
        names.index(raw): names.index(scored)
        for raw, scored in pairs.items()
        if len(pairs) > 1 or re.search("raw|sc", raw + scored)
    }


def _read_responses(
    sources: Sequence[Source], rows: Sequence[ItemRow], missing_codes: Mapping[str, int]
) -> IntArray:
    """Return the responses [item, student] of all `sources`."""
    blocks = [np.empty((len(rows), 0), dtype=np.int8)]
    for source in sources:
        columns = {index: source.find_column(row["item"]) or "" for index, row in enumerate(rows)}
        rules = {
            index: build_scoring_rule(rows[index], source.labels.get(column, {}), missing_codes, {})
            for index, column in columns.items()
            if column
        }
        for chunk in source.iter_chunks([columns[index] for index in rules], ()) if rules else ():
            blocks.append(np.full((len(rows), len(chunk)), NOT_ADMINISTERED, dtype=np.int8))
            for index, rule in rules.items():
                blocks[-1][index] = score_column(chunk[columns[index]], rule)[0]
    return np.concatenate(blocks, axis=1)
