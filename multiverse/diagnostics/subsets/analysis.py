"""The `subsets` analysis: its settings and its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from annotated_types import Ge, Le

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.study import Items, Study
from multiverse.diagnostics.analysis import AnalysisContext, Findings
from multiverse.diagnostics.frames import prepare_analysis, run_analysis
from multiverse.diagnostics.rasch.conditional_analysis import (
    ConditionalAnalysis,
    describe_unknown_items,
    match_item_patterns,
    select_common_items,
)
from multiverse.diagnostics.rasch.likelihood_ratios import adjust_p_values
from multiverse.diagnostics.rasch.responses import ResponseMatrix
from multiverse.diagnostics.subsets.null_distribution import simulate_item_means
from multiverse.diagnostics.subsets.search import (
    ExtremeRanks,
    find_extreme_ranks,
    is_exhaustive,
    rank_countries,
)
from multiverse.errors import DataError, SpecError, format_list
from multiverse.scaling.options.item_sets import get_item_column

# With fewer responses, the normal approximation of a country's item mean is poor.
_MIN_RESPONSES = 30
# Multiplies ranks [side, country] so that smaller is more extreme on both sides.
_SIDE_SIGNS = np.array([[1], [-1]])


@dataclass(frozen=True)
class SubsetsAnalysis(ConditionalAnalysis):
    """Ranks by subsets of the items, and whether the Rasch model could have produced them."""

    name = "subsets"
    size: Annotated[int, Ge(0), "The number of items in the subsets to search; 0 is a third of them."] = 0
    named: Annotated[tuple[str, ...], "Subsets to rank by, each written `NAME = ITEM + ITEM + ...`."] = ()
    by: Annotated[tuple[str, ...], "Columns of the item table, each of whose values is a subset."] = ()
    simulations: Annotated[int, Ge(19), Le(99_999), "The number of data sets drawn from the model."] = 999

    def read_inputs(self, study: Study, directory: Path) -> Mapping[str, pd.DataFrame]:
        self._parse_named_subsets(study.items)
        return super().read_inputs(study, directory)

    def examine_cycle(self, responses: ResponseMatrix, context: AnalysisContext) -> Findings:
        if len(responses.countries) < 2:
            raise DataError("A ranking needs two countries or more.")
        responses, notices = select_common_items(responses)
        names, item_count = np.array(responses.items), len(responses.items)
        size = self.size or max(round(item_count / 3), 1)
        if size >= item_count:
            raise DataError(
                f"`size` is {size}, and must be less than the {item_count} items that all countries have."
            )
        named_masks = {}
        for label, members in self._parse_named_subsets(context.study.items).items():
            missing_items = sorted(members - set(responses.items))
            if missing_items:
                notices.append(f"The subset '{label}' goes without {format_list(missing_items)}.")
            item_mask = np.isin(names, list(members))
            if item_mask.any():
                named_masks[label] = item_mask
        notices += self._list_precision_notices(responses, size)

        means = responses.item_means
        named_subsets = np.array([*named_masks.values()], bool).reshape(-1, item_count)
        sizes = (size, *named_subsets.sum(axis=1).tolist())
        null_extremes: dict[int, list[IntArray]] = {k: [] for k in sizes if k < item_count}
        null_ranks = []
        for null_means in simulate_item_means(responses, self.simulations, context.request.seed):
            for subset_size, draws in null_extremes.items():
                draws.append(find_extreme_ranks(null_means, subset_size).ranks)
            null_ranks.append(rank_countries(null_means, named_subsets))

        overall = pd.DataFrame({"country": responses.countries, "mean": means.sum(axis=1)})
        overall["rank"] = rank_countries(means, np.ones((1, item_count)))[:, 0]
        extremes = find_extreme_ranks(means, size)
        tables = {
            "subset_extremes": _build_extremes_table(
                overall.assign(size=size), names, extremes, np.array(null_extremes[size])
            )
        }
        if named_masks:
            tables["subset_ranks"] = _build_rank_table(
                overall, means, named_masks, np.array(null_ranks), null_extremes
            )
        return Findings(tables, tuple(notices))

    def _list_precision_notices(self, responses: ResponseMatrix, size: int) -> list[str]:
        country_count, item_count = len(responses.countries), len(responses.items)
        notices = []
        min_response_count = int(responses.counts.sum(axis=2).min())
        if min_response_count < _MIN_RESPONSES:
            notices.append(
                f"An item has only {min_response_count} scores in some country, "
                "so the probabilities are rough."
            )
        if not is_exhaustive(country_count, item_count, size):
            notices.append(
                f"There are too many subsets of {size} among {item_count} items to try them all, so a search "
                "picks them. A rank more extreme than the one shown may exist."
            )
        required_simulations = 40 * country_count - 1
        if self.simulations < required_simulations:
            notices.append(
                f"With {self.simulations:,} simulations, one country alone cannot reach q = .05 among "
                f"{country_count}. That takes `simulations: {required_simulations}`."
            )
        return notices

    def _parse_named_subsets(self, items: Items) -> dict[str, set[str]]:
        """Return the item names of each subset in `named` and `by`."""
        names, subsets, problems = np.array(items.names), {}, []
        for definition in self.named:
            label, _, expression = (part.strip() for part in definition.rpartition("="))
            label = label or expression
            patterns = [term.strip() for term in expression.split("+")]
            problems += describe_unknown_items(patterns, items.names)
            if label in subsets:
                problems.append(f"Two subsets are called '{label}'.")
            subsets[label] = set(names[match_item_patterns(patterns, items.names)].tolist())
        if problems:
            raise SpecError(*problems)
        for column in self.by:
            values = np.array(get_item_column(items, column))
            for value in sorted(set(values) - {""}):
                subsets[f"{column}={value}"] = set(names[values == value].tolist())
        return subsets


def _build_extremes_table(
    overall: pd.DataFrame, item_names: np.ndarray, extremes: ExtremeRanks, null_ranks: IntArray
) -> pd.DataFrame:
    """Add the extreme ranks to `overall`, and test them against `null_ranks[draw, side, country]`."""
    p_values = _compute_monte_carlo_p(null_ranks * _SIDE_SIGNS <= extremes.ranks * _SIDE_SIGNS)
    q_values = adjust_p_values(p_values.ravel()).reshape(p_values.shape)
    table = overall.copy()
    for side, prefix in enumerate(("best", "worst")):
        table[f"{prefix}_rank"] = extremes.ranks[side]
        table[f"{prefix}_by_chance"] = np.median(null_ranks[:, side], axis=0)
        table[f"{prefix}_p"], table[f"{prefix}_q"] = p_values[side], q_values[side]
        table[f"{prefix}_items"] = [" + ".join(item_names[mask]) for mask in extremes.subsets[side]]
    return table


def _build_rank_table(
    overall: pd.DataFrame,
    means: FloatArray,
    named_masks: Mapping[str, BoolArray],
    null_ranks: IntArray,
    null_extremes: Mapping[int, list[IntArray]],
) -> pd.DataFrame:
    """Tabulate the ranks on the named subsets, with one-sided p-values in the direction of the rank change.

    `p_prespecified` refers to `null_ranks[draw, country, subset]`. `p` also allows for a post hoc choice of
    the subset, through `null_extremes[size][draw][side, country]`.
    """
    tables = []
    for index, (label, item_mask) in enumerate(named_masks.items()):
        ranks, size = rank_countries(means, item_mask[None])[:, 0], int(item_mask.sum())
        sign = np.sign(overall["rank"].to_numpy() - ranks)
        is_as_extreme = sign * null_ranks[:, :, index] <= sign * ranks
        is_as_extreme_post_hoc = is_as_extreme.copy()
        if size in null_extremes:
            best, worst = np.array(null_extremes[size]).transpose(1, 0, 2)
            is_as_extreme_post_hoc |= sign * np.where(sign > 0, best, worst) <= sign * ranks
        columns = {
            "subset": label,
            "size": size,
            "country": overall["country"],
            "mean": means @ item_mask,
            "rank": ranks,
            "rank_by_all": overall["rank"],
            "p": _compute_monte_carlo_p(is_as_extreme_post_hoc),
            "p_prespecified": _compute_monte_carlo_p(is_as_extreme),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _compute_monte_carlo_p(is_as_extreme: BoolArray) -> FloatArray:
    """Return the p-values from `is_as_extreme[draw, ...]`, counting the observed data as one draw."""
    return (1 + is_as_extreme.sum(axis=0)) / (1 + len(is_as_extreme))


def examine_subsets(
    responses: pd.DataFrame,
    items: pd.DataFrame | Sequence[str],
    country: str,
    *,
    seed: int = 1,
    **settings: Any,
) -> Findings:
    """Rank countries on subsets of the items, and test the rank changes against the Rasch model.

    Parameters
    ----------
    responses : pandas.DataFrame
        One row per student and one column per item, with a missing value where there is no score.
    items : pandas.DataFrame or sequence of str
        An item table, or the names or glob patterns of the item columns.
    country : str
        The column of `responses` that holds the country.
    seed : int, default 1
        The seed of the simulations under the Rasch model.
    **settings
        The settings of `subsets` in a spec: `countries`, `complete`, `targeted`, `size`, `named`, `by` and
        `simulations`.

    Returns
    -------
    Findings
        `tables` holds `subset_extremes` and, with `named` or `by`, `subset_ranks`. `notices` holds caveats.

    Raises
    ------
    SpecError
        If a setting is invalid, or names an unknown item, country or column.
    DataError
        If there are fewer than two countries, or `size` is not less than the number of common items.

    Notes
    -----
    The analysis follows Kreiner (2011), section 5.2. It is unweighted, and treats students as independent.
    """
    data = {"responses": responses, "country": country}
    return run_analysis(*prepare_analysis(SubsetsAnalysis, settings, items, None, data, seed))
