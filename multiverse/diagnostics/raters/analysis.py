"""The `raters` analysis: its settings and its sequence of models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray
from multiverse.data.study import Study
from multiverse.diagnostics.analysis import Analysis, AnalysisContext, Findings
from multiverse.diagnostics.frames import prepare_analysis, run_analysis
from multiverse.diagnostics.marginal import (
    build_scoring_spec,
    list_scoring_notices,
)
from multiverse.diagnostics.raters.agreement import build_agreement_table, read_double_scoring
from multiverse.diagnostics.raters.bivariate import MAX_CORRELATION, is_at_bound
from multiverse.diagnostics.raters.coders import read_coders
from multiverse.diagnostics.raters.dimensions import (
    MIN_STUDENTS,
    build_country_table,
    build_model_table,
    fit_bivariate_models,
)
from multiverse.diagnostics.raters.effects import estimate_rater_effects
from multiverse.diagnostics.raters.table_reading import open_table
from multiverse.errors import ScalingError, SpecError, format_list, suggest_name
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.options.item_sets import get_item_column
from multiverse.scaling.sample import Sample
from multiverse.scaling.study_design import build_study_design

_DEFAULT_COLUMN, _DEFAULT_RATED_CLASSES = "format", ("human", "cr")


@dataclass(frozen=True)
class RatersAnalysis(Analysis):
    """Whether human- and machine-coded items measure the same, and whether raters differ or disagree."""

    name = "raters"
    column: Annotated[str, "The column of the item table that has each item's class, if not `format`."] = ""
    rated: Annotated[tuple[str, ...], "Its values for the rated class, if not human or cr."] = ()
    cycle: Annotated[str, "The cycle to examine, if not the latest."] = ""
    coders: Annotated[str, "A table of who coded what: country, student, item and rater."] = ""
    double_scoring: Annotated[str, "A table of two scores for each response, or IEA reliability files."] = ""

    def read_inputs(self, study: Study, directory: Path) -> Mapping[str, pd.DataFrame]:
        tables, cycle = {}, study.cycles[self._get_cycle_index(study)]
        if self._needs_item_classes(study):
            self._classify_items(study)
        if self.coders:
            tables["coders"] = read_coders(open_table(self.coders, directory), study.items, cycle)
        if self.double_scoring:
            tables["double_scoring"] = read_double_scoring(
                open_table(self.double_scoring, directory), study.items
            )
        return tables

    def compute_findings(self, context: AnalysisContext) -> Findings:
        findings = (
            self._compare_item_classes(context) if self._needs_item_classes(context.study) else Findings({})
        )
        if "double_scoring" not in context.tables:
            return findings
        agreement = build_agreement_table(context.tables["double_scoring"])
        notices = findings.notices
        unknown_items = sorted(set(agreement["item"]) - set(context.study.items.names))
        if unknown_items:
            notices += (
                f"The agreement rates include items that are not in the data: {format_list(unknown_items)}.",
            )
        return Findings({**findings.tables, "raters_agreement": agreement}, notices)

    def _get_cycle_index(self, study: Study) -> int:
        names = [cycle.name for cycle in study.cycles]
        if self.cycle and self.cycle not in names:
            raise SpecError(f"there is no cycle '{self.cycle}'. {suggest_name(self.cycle, names)}")
        return names.index(self.cycle or names[-1])

    def _needs_item_classes(self, study: Study) -> bool:
        """Return False if `double_scoring` is the only input, and the items do not have mixed formats."""
        is_multiple_choice = study.items.multiple_choice
        has_mixed_formats = (
            is_multiple_choice is not None and is_multiple_choice.any() and not is_multiple_choice.all()
        )
        return bool(has_mixed_formats or self.column or self.rated or self.coders or not self.double_scoring)

    def _classify_items(self, study: Study) -> tuple[np.ndarray, BoolArray]:
        """Return each item's class (empty if it has none, or is not in the cycle) and whether it is rated."""
        column, cycle = self.column or _DEFAULT_COLUMN, study.cycles[self._get_cycle_index(study)]
        try:
            labels = np.array(get_item_column(study.items, column))
        except SpecError as error:
            raise SpecError(f"{error} `column` names the one that has the items' classes.") from None
        labels[~np.isin(np.arange(len(labels)), cycle.items)] = ""
        classes = sorted(set(labels.tolist()) - {""})
        rated_classes = self.rated or tuple(
            name for name in classes if name.casefold() in _DEFAULT_RATED_CLASSES
        )
        if len(classes) < 2:
            raise SpecError(
                f"the column '{column}' needs two classes among the items. Name another `column`."
            )
        if not rated_classes or not set(rated_classes) < set(classes):
            raise SpecError(
                f"`rated` must name some, but not all, of the classes in '{column}': {format_list(classes)}."
            )
        return labels, np.isin(labels, rated_classes)

    def _compare_item_classes(self, context: AnalysisContext) -> Findings:
        cycle_index, notices = self._get_cycle_index(context.study), list_scoring_notices(context.config)
        cycle, names = context.study.cycles[cycle_index], np.array(context.study.items.names)
        labels, is_rated = self._classify_items(context.study)
        sample, unidimensional_fit, item_parameter_count = _fit_unidimensional_model(
            context, cycle_index, labels != ""
        )
        labels, is_rated = labels[sample.item_indices], is_rated[sample.item_indices]
        bivariate_fits = fit_bivariate_models(sample, unidimensional_fit, is_rated)
        if not bivariate_fits:
            raise ScalingError(f"No country has {MIN_STUDENTS} students with responses to both classes.")
        tables = {
            "raters_models": build_model_table(
                sample, unidimensional_fit, bivariate_fits, item_parameter_count
            ),
            "raters_countries": build_country_table(sample, unidimensional_fit, is_rated, bivariate_fits),
            "raters_items": pd.DataFrame(
                {"item": names[sample.item_indices], "class": labels, "rated": is_rated}
            ),
        }
        excluded_items = format_list(names[np.setdiff1d(cycle.items, sample.item_indices)])
        if excluded_items:
            notices.append(f"Left out, as they have no class or are not in the item set: {excluded_items}.")
        unfitted = [name for group, name in enumerate(cycle.countries) if group not in bivariate_fits]
        if unfitted:
            notices.append(
                f"Too few responses to both classes for a second dimension: {format_list(unfitted)}."
            )
        bounded = [
            cycle.countries[group]
            for group, result in bivariate_fits.items()
            if is_at_bound(result.parameters)[-1]
        ]
        if bounded:
            notices.append(
                f"The correlation stops at its bound of {MAX_CORRELATION} in {format_list(bounded)}."
            )
        if tables["raters_countries"]["rated_omitted"].isna().all():
            notices.append("These data mark no response as omitted, so there are no omission rates.")
        if cycle.replicates is None or cycle.replicates.method == "students":
            notices.append("The errors of gaps and correlations take no account of schools.")
        if "coders" in context.tables:
            effects = estimate_rater_effects(sample, unidimensional_fit, is_rated, context.tables["coders"])
            tables |= effects.tables
            notices += effects.notices
        for table in tables.values():
            table.insert(0, "cycle", cycle.name)
        return Findings(tables, tuple(notices))


def examine_raters(
    responses: pd.DataFrame,
    items: pd.DataFrame,
    column: str | None = None,
    *,
    rated: str | list[str] | None = None,
    coders: pd.DataFrame | None = None,
    choices: Mapping[str, Any] | None = None,
    **data: Any,
) -> Findings:
    """Test whether human- and machine-coded items measure one dimension, and estimate rater effects.

    Parameters
    ----------
    responses : pandas.DataFrame
        One row per student and one column per item.
    items : pandas.DataFrame
        The item table.
    column : str, optional
        The column of `items` that holds each item's class. The default is `format`.
    rated : str or list of str, optional
        The values of `column` that mark human-coded items. The defaults are `human` and `cr`.
    coders : pandas.DataFrame, optional
        The rater of each response, in the columns `student`, `item`, `rater` and, if there are several
        countries, `country`. Requires the argument `student`.
    choices : mapping, optional
        The scoring and the item response function, as in a spec's `choices`.
    **data
        Keys of a spec's `data`, such as `country`, `weight` and `student`.

    Returns
    -------
    Findings
        `tables` holds `raters_models`, `raters_countries`, `raters_items` and, with `coders`,
        `raters_effects` and `raters_regressions`. `notices` holds caveats.

    Raises
    ------
    SpecError
        If `column` and `rated` do not divide the items into two classes, or another setting is invalid.
    DataError
        If `responses` is invalid, or `coders` does not match it.
    """
    settings, data = {"column": column, "rated": rated}, data | {"responses": responses}
    analysis, context = prepare_analysis(RatersAnalysis, settings, items, choices, data)
    if coders is not None:
        table = read_coders(open_table(coders, Path.cwd()), context.study.items, context.study.cycles[-1])
        context = replace(context, tables={"coders": table})
    return run_analysis(analysis, context)


def _fit_unidimensional_model(
    context: AnalysisContext, cycle_index: int, item_mask: BoolArray
) -> tuple[Sample, Fit, int]:
    """Calibrate the items, and refit the countries with the items fixed.

    Return the sample, that fit, and the number of estimated item parameters. Item parameters are
    international, since country-specific ones would absorb the rater effects.
    """
    study, config, cycles = context.study, context.config, [context.study.cycles[cycle_index]]
    published_dif = None if config.dif.estimates_items else config.dif
    spec = build_scoring_spec(
        build_study_design(study), config, [cycle_index], item_mask, irf=config.irf, dif=published_dif
    )
    if spec.unlinked_items:
        # An unlinked item would need a dimension, and its parameters would absorb part of the gap.
        raise ScalingError(
            f"The test of {cycles[0].name} is adaptive, so leaving out {format_list(spec.unlinked_items)} "
            "would bias the gaps. Give every item a class, and use `item_set: all`. If these items routed "
            "no student, set their `scaled` to no in the item table."
        )
    sample = prepare_sample(spec, study.items, cycles)
    item_fit = spec.dif.calibrate(sample).fits[-1].require_convergence("the items")
    problem, model = item_fit.problem, replace(item_fit.problem.model, has_fixed_items=True)
    if spec.not_reached.wrong_for_groups:
        sample = prepare_sample(spec, study.items, cycles, not_reached_wrong=True)
        problem = sample.build_problem(model.scales)
    group_fit = fit_model(problem.replace_model(model), item_fit.parameters, item_fit.nodes)
    item_parameter_count = 0 if published_dif else item_fit.problem.free_parameter_count
    return sample, group_fit.require_convergence("one dimension"), item_parameter_count
