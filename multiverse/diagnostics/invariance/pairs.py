"""The tables of one pair of cycles: the two models, each item's drift, and the link errors."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.study import Cycle
from multiverse.diagnostics.analysis import AnalysisContext
from multiverse.diagnostics.invariance.comparison import InvarianceTest, run_invariance_test
from multiverse.diagnostics.invariance.difficulties import (
    build_separate_problem,
    center_changes,
    compute_standard_errors,
    find_complete_items,
)
from multiverse.diagnostics.invariance.positions import compute_mean_positions, estimate_position_difficulties
from multiverse.diagnostics.marginal import build_scoring_spec
from multiverse.errors import ScalingError, format_list
from multiverse.inference.estimates.closed_forms import compute_monseur_berezner_variance
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.options.response_functions import OneParameterOption
from multiverse.scaling.sample import Sample
from multiverse.scaling.study_design import StudyDesign

MIN_LINK_ITEMS = 2


@dataclass(frozen=True)
class CyclePair:
    """The comparison of two cycles, restricted to `countries` unless that is empty.

    `link_mask` marks the study's link items, and `drift_limits` are the lower limits of the classes B and C.
    """

    context: AnalysisContext
    design: StudyDesign
    cycle_indices: tuple[int, int]
    countries: tuple[str, ...]
    link_mask: BoolArray
    drift_limits: tuple[float, float]
    points_per_logit: float
    notices: list[str] = field(default_factory=list)

    def build_tables(self, common_mask: BoolArray) -> dict[str, pd.DataFrame]:
        sample = self._build_sample(common_mask)
        problem = build_separate_problem(sample)
        is_complete = find_complete_items(sample, problem).all(axis=0)
        if not is_complete.all():
            incomplete_items = sample.selected_item_indices[~is_complete]
            names = format_list(self.design.items.names[item] for item in incomplete_items)
            self.notices.append(f"Left out, as one of their scores has no response in a cycle: {names}.")
            common_mask = common_mask.copy()
            common_mask[incomplete_items] = False
            sample = self._build_sample(common_mask)
            problem = build_separate_problem(sample)
        common_test = run_invariance_test(sample, problem)
        tests = {"link": common_test}
        if (common_mask & ~self.link_mask).any():
            link_sample = self._build_sample(common_mask & self.link_mask)
            link_test = run_invariance_test(link_sample, build_separate_problem(link_sample))
            tests = {"link": link_test, "common": common_test}

        items = self._build_drift_table(common_test)
        link_errors = [
            {"item_set": name, "position": "all"} | self._compute_link_error(test.items, test.changes)
            for name, test in tests.items()
        ]
        if all(cycle.positions is not None for cycle in sample.sources):
            items["position_change"] = np.diff(compute_mean_positions(sample), axis=0)[0]
            link_errors += self._compute_link_errors_by_position(sample, list(tests))
        models = [test.models.assign(item_set=name) for name, test in tests.items()]
        test_rows = [
            {"item_set": name, "items": len(test.items)} | test.statistics for name, test in tests.items()
        ]
        return {
            "invariance_tests": pd.DataFrame(test_rows),
            "invariance_models": pd.concat(models).set_index("item_set").reset_index(),
            "invariance_items": items,
            "invariance_link_errors": pd.DataFrame(link_errors),
        }

    def _build_sample(self, item_mask: BoolArray) -> Sample:
        if item_mask.sum() < MIN_LINK_ITEMS:
            raise ScalingError(
                f"Fewer than {MIN_LINK_ITEMS} link items have all their scores in both cycles."
            )
        study, indices = self.context.study, list(self.cycle_indices)
        spec = build_scoring_spec(
            self.design, self.context.config, indices, item_mask, irf=OneParameterOption()
        )
        cycles = [self._select_countries(study.cycles[index], item_mask) for index in indices]
        return prepare_sample(spec, study.items, cycles)

    def _select_countries(self, cycle: Cycle, item_mask: BoolArray) -> Cycle:
        """Restrict `cycle` to `countries`, dropping any with too few items to identify a mean and an SD."""
        responses = cycle.responses[item_mask[cycle.items]]
        has_responses = [np.bincount(cycle.country, row >= 0) > 0 for row in responses]
        is_requested = np.isin(cycle.countries, self.countries or cycle.countries)
        country_mask = is_requested & (np.sum(has_responses, axis=0) >= MIN_LINK_ITEMS)
        if not country_mask.any():
            raise ScalingError(f"No country has {MIN_LINK_ITEMS} of the link items in {cycle.name}.")
        dropped = format_list(compress(cycle.countries, is_requested & ~country_mask))
        if dropped:
            self.notices.append(
                f"Left out in {cycle.name}, with fewer than {MIN_LINK_ITEMS} link items: {dropped}."
            )
        if country_mask.all():
            return cycle
        replicates = cycle.replicates
        if replicates:
            replicates = replace(replicates, factors=replicates.factors[country_mask[cycle.country]])
        return replace(cycle.select_countries(country_mask), replicates=replicates)

    def _build_drift_table(self, test: InvarianceTest) -> pd.DataFrame:
        """Tabulate drift relative to the link items' mean change, which the link sets to 0."""
        items, is_link_item = self.design.items, self.link_mask[test.items]
        score_points = items.max_scores[test.items]
        resampled_drift = center_changes(test.changes, score_points * is_link_item)
        drift, standard_errors = resampled_drift[0], compute_standard_errors(resampled_drift)
        return pd.DataFrame(
            {
                "item": np.array(items.names)[test.items],
                "unit": np.array(items.units)[test.items],
                "max_score": score_points,
                "link": is_link_item,
                "earlier_difficulty": test.difficulties[0],
                "later_difficulty": test.difficulties[0] + drift,
                "drift": drift,
                "se": standard_errors,
                "p": special.erfc(np.abs(drift) / standard_errors / np.sqrt(2)),
                "drift_class": np.array(["A", "B", "C"])[np.digitize(np.abs(drift), self.drift_limits)],
            }
        )

    def _compute_link_error(self, items: IntArray, changes: FloatArray) -> dict[str, Any]:
        """Compute the Monseur-Berezner link error.

        `trend_shift` is the change in every trend, in points, if a mean-mean link drops the class C items.
        """
        score_points, units = self.design.items.max_scores[items], np.array(self.design.items.units)[items]
        variances = compute_monseur_berezner_variance(changes, score_points, units)
        corrected_variance = np.maximum(variances[0] - variances[1:].sum(), 0)
        drift = center_changes(changes[0], score_points)
        dropped_points = score_points * (np.abs(drift) >= self.drift_limits[1])
        retained_points = (score_points - dropped_points).sum()
        trend_shift = (
            self.points_per_logit * drift @ dropped_points / retained_points if retained_points else np.nan
        )
        return {
            "items": len(items),
            "units": len(set(units)),
            "logits": np.sqrt(variances[0]),
            "points": self.points_per_logit * np.sqrt(variances[0]),
            "corrected_points": self.points_per_logit * np.sqrt(corrected_variance),
            "trend_shift": trend_shift,
        }

    def _compute_link_errors_by_position(
        self, sample: Sample, item_sets: list[str]
    ) -> Iterator[dict[str, Any]]:
        try:
            estimates = estimate_position_difficulties(sample)
        except ScalingError as error:
            self.notices.append(f"There are no link errors by position. {error}")
            return
        changes = estimates.difficulties[:, 1] - estimates.difficulties[:, 0]
        for name in item_sets:
            is_usable = estimates.is_estimable.all(axis=0) & (
                self.link_mask[estimates.items] | (name == "common")
            )
            for position in np.unique(estimates.positions[is_usable]):
                mask = is_usable & (estimates.positions == position)
                labels = {"item_set": name, "position": str(position)}
                yield labels | self._compute_link_error(estimates.items[mask], changes[:, mask])
