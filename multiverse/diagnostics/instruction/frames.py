"""Instructional sensitivity as a function on DataFrames."""

from collections.abc import Mapping, Sequence
from typing import cast, get_args

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.formats import wrap_dataframe
from multiverse.diagnostics.instruction.grouping import DEFAULT_MIN_RESPONSES, UNKNOWN, AnchorMethod, Grouping
from multiverse.diagnostics.instruction.tables import InstructionTables, build_instruction_tables
from multiverse.diagnostics.instruction.topics import build_anchor_mask, read_topics
from multiverse.diagnostics.instruction.variance_design import build_independent_design, build_sandwich_design
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.irt.patterns import ScoredResponses

_MAX_SCORE = 20


def instructional_sensitivity(
    responses: pd.DataFrame,
    taught: pd.DataFrame,
    topics: pd.DataFrame | Mapping[str, str],
    *,
    weights: pd.Series | None = None,
    clusters: pd.Series | None = None,
    anchoring: AnchorMethod | Sequence[str] = "purified",
    fewest_responses: int = DEFAULT_MIN_RESPONSES,
) -> InstructionTables:
    """Estimate BDIFF: how much easier each step of an item is for students who were taught its topic.

    Parameters
    ----------
    responses : pandas.DataFrame
        One row per student and one column per item, with integer scores from 0 or missing values.
    taught : pandas.DataFrame
        One column per grouping: 1 or True if the student was taught, 0 or False if not, missing if unknown.
    topics : pandas.DataFrame or mapping of str to str
        The grouping of each studied item, as a mapping or as the columns `item` and `grouping`.
    weights : pandas.Series, optional
        Positive student weights.
    clusters : pandas.Series, optional
        The class or school of each student.
    anchoring : {"purified", "others", "single"} or sequence of str, default "purified"
        The method that selects anchors among the items of other topics, or the names of the anchors.
    fewest_responses : int, default 100
        The minimum number of responses to a studied item in each group.

    Returns
    -------
    InstructionTables
        The DataFrames `steps`, `items`, `groupings`, `anchors` and `curves`.

    Raises
    ------
    DataError
        If `taught`, `weights` or `clusters` does not have the index of `responses`, if a value is invalid, or
        if an item, grouping or anchoring method is unknown.

    Notes
    -----
    The model is the two-group generalized partial credit model (Muraki, 1999). With `weights` or `clusters`,
    standard errors come from the sandwich estimator, and otherwise from the observed information.
    """
    per_student = {"taught": taught, "weights": weights, "clusters": clusters}
    misaligned = [
        name
        for name, value in per_student.items()
        if value is not None and not value.index.equals(responses.index)
    ]
    if misaligned:
        raise DataError(
            f"{format_list(misaligned)} must have the index of `responses`, with one row per student."
        )
    methods = get_args(AnchorMethod)
    if isinstance(anchoring, str) and anchoring not in methods:
        raise DataError(f"There is no anchoring '{anchoring}'. {suggest_name(anchoring, methods)}")
    item_names, columns = [str(name) for name in responses], [str(name) for name in taught]
    if isinstance(topics, Mapping):
        topics = pd.DataFrame(topics.items(), columns=["item", "grouping"])
    topics = read_topics(wrap_dataframe("`topics`", topics), item_names, columns)
    grouping_names = topics["grouping"].unique().tolist()

    order: IntArray = np.arange(len(responses))
    design = build_independent_design(len(responses))
    if weights is not None or clusters is not None:
        design, order = build_sandwich_design(*_parse_design(weights, clusters, len(responses)))
    scores = _parse_integers(responses, _MAX_SCORE, "responses")[:, order]
    exposures = _parse_integers(taught.set_axis(columns, axis=1)[grouping_names], 1, "taught")[:, order]
    max_scores = np.maximum(scores.max(axis=1), 1).astype(int)
    scored = ScoredResponses((scores + 1).astype(np.uint8), max_scores, np.zeros(len(item_names)))
    groupings = [
        Grouping(name, exposure, np.isin(item_names, topics["item"][topics["grouping"] == name]))
        for name, exposure in zip(grouping_names, exposures, strict=True)
    ]
    method_or_mask = (
        cast(AnchorMethod, anchoring)
        if isinstance(anchoring, str)
        else build_anchor_mask(anchoring, item_names)
    )
    return build_instruction_tables(scored, item_names, design, groupings, method_or_mask, fewest_responses)


def _parse_integers(frame: pd.DataFrame, max_value: int, argument_name: str) -> IntArray:
    """Return the values as [column, student], with `UNKNOWN` for missing."""
    if frame.empty or not frame.columns.is_unique:
        raise DataError(f"`{argument_name}` needs a row for each student, and columns with distinct names.")
    values = frame.apply(pd.to_numeric, errors="coerce").astype(float)
    is_invalid_column = (frame.notna() & ~values.isin(range(max_value + 1))).any()
    if is_invalid_column.any():
        raise DataError(
            f"`{argument_name}` must hold integers from 0 to {max_value}, or be empty, but has other values "
            f"in {format_list(frame.columns[is_invalid_column])}. Recode them."
        )
    return np.asarray(values.fillna(UNKNOWN), np.int8).T


def _parse_design(
    weights: pd.Series | None, clusters: pd.Series | None, student_count: int
) -> tuple[FloatArray, IntArray | None]:
    """Validate `weights` and `clusters`, and return them as floats and cluster indices."""
    values = (
        np.ones(student_count)
        if weights is None
        else np.asarray(pd.to_numeric(weights, errors="coerce"), float)
    )
    invalid_count = np.count_nonzero(~(np.isfinite(values) & (values > 0)))
    if invalid_count:
        raise DataError(
            f"`weights` are not positive numbers for {invalid_count:,} student(s). Leave those students out."
        )
    if clusters is None:
        return values, None
    missing_count = clusters.isna().sum()
    if missing_count:
        raise DataError(
            f"`clusters` is empty for {missing_count:,} student(s). Fill it in, or leave them out."
        )
    return values, pd.factorize(clusters, sort=True)[0]
