"""A run's universe weights under every scheme that it supports, and the notices that qualify them."""

from collections.abc import Callable, Collection, Mapping

import pandas as pd

from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.weights import (
    DeclaredWeights,
    compute_criterion_weights,
    compute_option_weights,
    compute_stacking_weights,
)
from multiverse.inference.universe_result import HeldOutLikelihoods
from multiverse.notices import Notice


def compute_scheme_weights(
    ensemble: Ensemble,
    records: pd.DataFrame,
    declared: DeclaredWeights | None,
    held_out: Mapping[str, Callable[[], HeldOutLikelihoods]],
    weighting: str,
) -> pd.DataFrame:
    """Return a column of weights for each available scheme. Weights by fit start from the declared ones."""
    base_weights = compute_option_weights(ensemble.cells, ensemble.is_finished, declared)
    schemes = {"equal": compute_option_weights(ensemble.cells, ensemble.is_finished)}
    if declared is not None or weighting == "declared":
        schemes["declared"] = base_weights
    schemes |= {
        criterion: compute_criterion_weights(base_weights, records, criterion) for criterion in ("aic", "bic")
    }
    if held_out or weighting == "stacking":
        schemes["stacking"] = compute_stacking_weights(base_weights, records, held_out)
    return records[["universe"]].assign(**schemes)


def list_weighting_notices(
    ensemble: Ensemble,
    records: pd.DataFrame,
    weights: pd.DataFrame,
    held_out: Collection[str],
    weighting: str,
) -> list[Notice]:
    """Return the limitations of the summaries. `held_out` names the models with held-out likelihoods."""
    notices: list[Notice] = []
    if not ensemble.is_finished.any():
        qualifier = " without a degenerate fit" if ensemble.is_degenerate.any() else ""
        text = f"No universe finished{qualifier}, so there is nothing to summarise."
        return [Notice(text, "warning", "There are no results.")]
    if ensemble.reference_index is None:
        cause = ensemble.describe_missing_reference()
        notices.append(
            Notice(
                f"The reference universe {cause}, so the reference values are left empty.",
                "warning",
                "Nothing can be compared with the reference analysis.",
            )
        )
    if ensemble.cells.sampling_frame_size is not None and ensemble.cells.expansion_factors is None:
        notices.append(
            Notice(
                "These universes are not a random sample, so their summaries do not describe the grid.",
                "warning",
                "Averages, ranges and model errors hold for the universes that were run only.",
            )
        )
    if not weights[weighting].any():
        notices.append(
            Notice(
                "Every universe that finished has declared weight 0, so the weighted summaries are empty.",
                "warning",
                "There are no averages or model errors.",
            )
        )
    unvalidated_mask = ensemble.is_finished & ~records["model"].isin(list(held_out))
    if "stacking" in weights and unvalidated_mask.any():
        notices.append(
            Notice(
                f"Held-out likelihoods are missing for {unvalidated_mask.sum():,} universes. "
                "Under stacking they keep their weight by option.",
                "warning",
                "The stacking weights of these universes do not reflect their fit.",
            )
        )
    return notices
