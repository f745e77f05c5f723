"""Run an analysis on the DataFrames that a public function takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import pandas as pd

from multiverse.data.loading import load_study
from multiverse.diagnostics.analysis import Analysis, AnalysisContext, Findings
from multiverse.scaling.catalog import CHOICES, StudyRules
from multiverse.scaling.study_design import build_study_design
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.grid.builder import build_grid
from multiverse.spec.loading import load_spec
from multiverse.spec.options import Choice


def prepare_analysis(
    analysis_class: type[Analysis],
    settings: Mapping[str, Any],
    items: pd.DataFrame | Sequence[str],
    choices: Mapping[str, Any] | None,
    data: Mapping[str, Any],
    seed: int = 1,
) -> tuple[Analysis, AnalysisContext]:
    """Validate as a spec, and return the analysis and its context. A setting that is None keeps its default.

    Without a replicate design, schools or weights, the students are treated as a simple random sample.
    """
    has_sampling_design = any(key in data for key in ("replicates", "school", "weight", "preset"))
    spec = load_spec(
        {
            "data": {**data, "items": items if isinstance(items, pd.DataFrame) else {"columns": items}},
            "choices": choices or {},
            "errors": ["sampling"] if has_sampling_design else [],
            "seed": seed,
            "diagnostics": [
                {analysis_class.name: {name: value for name, value in settings.items() if value is not None}}
            ],
        },
        CHOICES,
        lambda: Choice("diagnostics", "", (analysis_class,)),
    )
    study = load_study(spec.data, spec.directory, spec.request)
    spec = spec.replace_plausible_values(study.plausible_value_pattern)
    grid = build_grid(
        spec, CHOICES, StudyRules(build_study_design(study), splits_countries=False), smoke=True
    )
    reference = next(universe for universe in grid.universes if universe.id == grid.reference_id)
    analysis = cast(Analysis, spec.diagnostics[0].option)
    context = AnalysisContext(study, UniverseConfig.from_options(reference.options), spec.request)
    return analysis, replace(context, tables=analysis.read_inputs(study, spec.directory))


def run_analysis(analysis: Analysis, context: AnalysisContext) -> Findings:
    """Run `analysis`, and append the notices from reading the data, which a run of a spec shows itself."""
    findings = analysis.compute_findings(context)
    return replace(findings, notices=(*findings.notices, *map(str, context.study.notices)))
