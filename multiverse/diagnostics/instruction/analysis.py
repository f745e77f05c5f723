"""The `instruction` analysis: its settings, and the preparation of each cycle."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import compress
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from annotated_types import Ge, MinLen

from multiverse.arrays import IntArray
from multiverse.data.formats import open_sources
from multiverse.data.preparation.conversion import normalize_code
from multiverse.data.study import NOT_ADMINISTERED, Background, Cycle, Study
from multiverse.diagnostics.analysis import Analysis, AnalysisContext, Findings
from multiverse.diagnostics.instruction.grouping import DEFAULT_MIN_RESPONSES, UNKNOWN, AnchorMethod, Grouping
from multiverse.diagnostics.instruction.tables import InstructionTables, build_instruction_tables
from multiverse.diagnostics.instruction.topics import build_anchor_mask, read_topics
from multiverse.diagnostics.instruction.variance_design import VarianceDesign, build_sandwich_design
from multiverse.errors import DataError, SpecError, format_list
from multiverse.scaling.options.scoring import score_responses
from multiverse.scaling.options.student_weights import StudentWeightsOption, build_weighting
from multiverse.spec.schema.data import FileFormatSpec

CodeValues = tuple[int | str, ...]


@dataclass(frozen=True)
class InstructionAnalysis(Analysis):
    """BDIFF: how much easier each step of an item is for students who were taught its topic."""

    name = "instruction"
    topics: Annotated[
        str, "A file with the columns `item` and `grouping`: the column that goes with an item."
    ]
    groupings: Annotated[
        tuple[str, ...], MinLen(1), "The columns, or patterns of them, that say who was taught a topic."
    ]
    taught: Annotated[CodeValues, MinLen(1), "The values of those columns that mean taught."] = (1,)
    untaught: Annotated[CodeValues, MinLen(1), "The values that mean not taught."] = (0,)
    unknown: Annotated[CodeValues, "The values that, like an empty cell, mean neither."] = ()
    anchoring: Annotated[AnchorMethod, "How to choose the anchors among the items of other topics."] = (
        "purified"
    )
    anchors: Annotated[tuple[str, ...], "The items that are the anchors, in place of `anchoring`."] = ()
    cluster: Annotated[str, "A column of classes or schools, for errors in place of the replicates'."] = ""
    fewest_responses: Annotated[int, Ge(1), "The responses that an item needs in each group."] = (
        DEFAULT_MIN_RESPONSES
    )

    def get_background_columns(self) -> tuple[str, ...]:
        return (*self.groupings, self.cluster) if self.cluster else self.groupings

    def read_inputs(self, study: Study, directory: Path) -> Mapping[str, pd.DataFrame]:
        exposure_by_code = self._map_codes_to_exposure()
        code_count = sum(
            len(set(map(normalize_code, values))) for values in (self.taught, self.untaught, self.unknown)
        )
        if len(exposure_by_code) < code_count:
            raise SpecError("A value is in two of `taught`, `untaught` and `unknown`. Keep it in one.")
        build_anchor_mask(self.anchors, study.items.names)
        sources = open_sources([self.topics], directory, FileFormatSpec(), "item")
        if len(sources) > 1:
            raise SpecError(f"`topics` matches {len(sources)} files. Name one.")
        columns = study.cycles[0].match_background(*self.groupings)
        topics = read_topics(sources[0], study.items.names, columns)
        problems = []
        for name in topics["grouping"].unique():
            unmapped = [
                level for level in columns[name].levels if normalize_code(level) not in exposure_by_code
            ]
            if unmapped:
                problems.append(
                    f"{name} has the value(s) {format_list(unmapped)}. "
                    "List each in `taught`, `untaught` or `unknown`."
                )
        if self.cluster:
            missing_count = sum((self._get_cluster_column(cycle).codes < 0).sum() for cycle in study.cycles)
            if missing_count:
                problems.append(
                    f"`cluster` is empty for {missing_count:,} student(s). Fill it in, or remove `cluster`."
                )
        if problems:
            raise DataError(*problems)
        return {"topics": topics}

    def compute_findings(self, context: AnalysisContext) -> Findings:
        cycles = context.study.cycles
        all_results = {cycle.name: self._examine_cycle(context, cycle) for cycle in cycles}
        results = {name: result for name, result in all_results.items() if result is not None}
        if not results:
            raise DataError("The reference universe's `item_set` has none of the items in `topics`.")
        tables = {}
        for field in fields(InstructionTables):
            by_cycle = {name: getattr(result, field.name) for name, result in results.items()}
            table = pd.concat(by_cycle, names=["cycle", None])
            tables[f"instruction_{field.name}"] = table.reset_index("cycle").reset_index(drop=True)
        notices = []
        excluded_items = sorted(
            set(context.tables["topics"]["item"]) - set(tables["instruction_items"]["item"])
        )
        if excluded_items:
            notices.append(f"The reference universe's item set leaves out {format_list(excluded_items)}.")
        if any(len(cycle.countries) > 1 for cycle in cycles):
            notices.append(
                "The countries are pooled. Where they differ in what they teach, BDIFF also holds any other "
                "reason that makes an item easier in one of them."
            )
        if not self.cluster and not all(map(_has_clustered_design, cycles)):
            notices.append(
                "The errors treat students as independent, though classes are taught together. They may be "
                "too small: set `cluster`."
            )
        return Findings(tables, tuple(notices))

    def _examine_cycle(self, context: AnalysisContext, cycle: Cycle) -> InstructionTables | None:
        """Analyze `cycle`, or return None if none of its items has a topic."""
        items, config, topics = context.study.items, context.config, context.tables["topics"]
        item_set = config.item_set
        withheld_mask = item_set.build_withheld_mask(cycle)
        if withheld_mask is not None:
            cycle = replace(
                cycle, responses=np.where(withheld_mask, np.int8(NOT_ADMINISTERED), cycle.responses)
            )
        item_mask = item_set.select_items(items) & np.isin(np.arange(len(items.names)), cycle.items)
        item_names = list(compress(items.names, item_mask))
        topics = topics[topics["item"].isin(item_names)]
        if topics.empty:
            return None
        scored = score_responses(
            items,
            [cycle],
            np.flatnonzero(item_mask),
            config.omitted,
            not_reached_wrong=config.not_reached.wrong_for_items,
        )
        design, order = self._build_design(cycle, config.student_weights)
        groupings = []
        for name, rows in topics.groupby("grouping", sort=False):
            exposure = self._decode_exposure(cycle.background[str(name)])
            groupings.append(Grouping(str(name), exposure[order], np.isin(item_names, rows["item"])))
        anchoring = (
            build_anchor_mask(self.anchors, items.names)[item_mask] if self.anchors else self.anchoring
        )
        scored = replace(scored, codes=scored.codes[:, order])
        return build_instruction_tables(
            scored, item_names, design, groupings, anchoring, self.fewest_responses
        )

    def _build_design(self, cycle: Cycle, weights: StudentWeightsOption) -> tuple[VarianceDesign, IntArray]:
        """Return the variance design, and the order of the students in it."""
        reweighting, replicates = build_weighting(weights, [cycle], cycle.country), cycle.replicates
        if self.cluster:
            clusters = self._get_cluster_column(cycle)
            keys = cycle.country.astype(np.int64) * len(clusters.levels) + clusters.codes
            return build_sandwich_design(reweighting.weights, np.unique(keys, return_inverse=True)[1])
        if replicates is None:
            return build_sandwich_design(reweighting.weights, cycle.school)
        design = VarianceDesign(
            reweighting, replicates.multiplier, replicates.degrees_of_freedom, cycle.school
        )
        return design, np.arange(len(cycle.weights))

    def _get_cluster_column(self, cycle: Cycle) -> Background:
        columns = cycle.match_background(self.cluster)
        if len(columns) > 1:
            raise SpecError(f"`cluster` matches the columns {format_list(columns)}. Name one.")
        return next(iter(columns.values()))

    def _map_codes_to_exposure(self) -> dict[str, int]:
        exposures = ((self.taught, 1), (self.untaught, 0), (self.unknown, UNKNOWN))
        return {normalize_code(value): exposure for values, exposure in exposures for value in values}

    def _decode_exposure(self, column: Background) -> IntArray:
        exposure_by_code = self._map_codes_to_exposure()
        return np.array([*(exposure_by_code[normalize_code(level)] for level in column.levels), UNKNOWN])[
            column.codes
        ]


def _has_clustered_design(cycle: Cycle) -> bool:
    return cycle.school is not None if cycle.replicates is None else cycle.replicates.method != "students"
