"""The tables that depend on the universe weights. A run stores them; reweighting recomputes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.claims import build_verdict_table, evaluate_claim, parse_claim
from multiverse.inference.ensemble.comparisons import build_pair_table, compute_trend_shares
from multiverse.inference.ensemble.ranks import build_rank_table
from multiverse.inference.ensemble.sensitivity import build_sensitivity_table
from multiverse.inference.ensemble.summaries import (
    ModelAverage,
    build_scheme_table,
    build_summary_table,
    compute_model_averages,
)
from multiverse.inference.ensemble.weights import (
    CellWeights,
    DeclaredWeights,
    compute_effective_universe_count,
    distribute_over_cells,
)
from multiverse.inference.layout import select_group_rows, select_trend_rows
from multiverse.inference.official.comparison import (
    OfficialValues,
    add_official_columns,
    compute_official_distances,
)

WEIGHTED_TABLES = (
    "universes",
    "weights",
    "schemes",
    "summary",
    "trend_summary",
    "scheme_summary",
    "sensitivity",
    "ranks",
    "pairs",
    "claims",
)


@dataclass(frozen=True)
class WeightedTables:
    """The `WEIGHTED_TABLES` as attributes, computed with the column of `weights` that `scheme` names.

    `declared` holds the scheme's weight factors by option label, which divide a universe's weight among its
    cells.
    """

    ensemble: Ensemble
    records: pd.DataFrame
    weights: pd.DataFrame
    scheme: str
    declared: DeclaredWeights | None
    claim_texts: Sequence[str]
    seed: int
    official: OfficialValues

    @property
    def universes(self) -> pd.DataFrame:
        distances = compute_official_distances(self.ensemble.layout, self.ensemble.estimates, self.official)
        return self.records.assign(weight=self._weights_by_scheme[self.scheme], official_distance=distances)

    @property
    def schemes(self) -> pd.DataFrame:
        rows = [
            (name, name == self.scheme, compute_effective_universe_count(weights), weights.max())
            for name, weights in self._weights_by_scheme.items()
        ]
        return pd.DataFrame(rows, columns=["scheme", "in_use", "effective_universes", "largest_weight"])

    @property
    def summary(self) -> pd.DataFrame:
        return self._clear_if_all_failed(select_group_rows(self._combined_summary))

    @property
    def trend_summary(self) -> pd.DataFrame:
        shares = compute_trend_shares(self.ensemble, self._weights_by_scheme[self.scheme])
        table = select_trend_rows(self._combined_summary).drop(columns="fixed")
        return self._clear_if_all_failed(
            table.assign(**{name: share.ravel() for name, share in shares.items()})
        )

    @property
    def scheme_summary(self) -> pd.DataFrame:
        return self._clear_if_all_failed(build_scheme_table(self.ensemble, self._averages_by_scheme))

    @property
    def sensitivity(self) -> pd.DataFrame:
        return self._clear_if_all_failed(build_sensitivity_table(self.ensemble, self._cell_weights))

    @property
    def ranks(self) -> pd.DataFrame:
        return build_rank_table(self.ensemble, self._weights_by_scheme[self.scheme], self.seed)

    @property
    def pairs(self) -> pd.DataFrame:
        return self._clear_if_all_failed(
            build_pair_table(self.ensemble, self._averages_by_scheme[self.scheme])
        )

    @property
    def claims(self) -> pd.DataFrame:
        claims = [parse_claim(text, self.ensemble.layout) for text in self.claim_texts]
        return build_verdict_table(
            evaluate_claim(self.ensemble, self._weights_by_scheme[self.scheme], claim) for claim in claims
        )

    @cached_property
    def _weights_by_scheme(self) -> dict[str, FloatArray]:
        return {name: self.weights[name].to_numpy() for name in self.weights.columns.drop("universe")}

    @cached_property
    def _cell_weights(self) -> CellWeights:
        return distribute_over_cells(
            self.ensemble, self._weights_by_scheme[self.scheme], self.scheme, self.declared
        )

    @cached_property
    def _averages_by_scheme(self) -> dict[str, ModelAverage]:
        return compute_model_averages(self.ensemble, self._weights_by_scheme)

    @cached_property
    def _combined_summary(self) -> pd.DataFrame:
        summary = build_summary_table(
            self.ensemble, self._averages_by_scheme[self.scheme], self._cell_weights
        )
        return add_official_columns(summary, self.official)

    def _clear_if_all_failed(self, table: pd.DataFrame) -> pd.DataFrame:
        return table if self.ensemble.is_finished.any() else table.iloc[:0]
