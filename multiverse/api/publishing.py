"""The last step of a run: weight the universes, summarize them, and publish the results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from multiverse.errors import ResultsError, format_list, suggest_name
from multiverse.inference.ensemble.effects import build_effect_table
from multiverse.inference.ensemble.schemes import compute_scheme_weights, list_weighting_notices
from multiverse.inference.ensemble.weighted_tables import WeightedTables
from multiverse.inference.ensemble.weights import SCHEMES
from multiverse.inference.official.comparison import OfficialValues, align_official_values
from multiverse.notices import Notice
from multiverse.results.manifest import has_manifest
from multiverse.results.store import StoredResults
from multiverse.results.writer import ResultsWriter


def protect_earlier_results(writer: ResultsWriter, directory: Path) -> None:
    """Raise `ResultsError` if no universe in `writer` finished, and some did in the run in `directory`."""
    universes = writer.build_universe_table()
    if (universes["status"] == "ok").any() or not has_manifest(directory):
        return
    if (StoredResults(directory).universes["status"] == "ok").any():
        raise ResultsError(
            f"No universe finished, so the earlier results in {directory} are kept. Remove the cause, or use "
            f"another output directory. Causes: {format_list(universes['message'].unique(), max_count=3)}"
        )


def stage_results(
    writer: ResultsWriter,
    weighting: str = "equal",
    claims: Sequence[str] = (),
    manifest: Mapping[str, Any] | None = None,
    notices: Sequence[Notice] = (),
    official: OfficialValues | None = None,
) -> Path:
    """Summarize the universes in `writer` under `weighting`, and return their staging directory.

    Rank draws use the `seed` of `manifest`, or that of its spec.
    """
    ensemble, universe_table = writer.build_ensemble(), writer.build_universe_table()
    if weighting not in SCHEMES:
        raise ResultsError(f"Unknown weighting '{weighting}'. {suggest_name(weighting, SCHEMES)}")
    manifest = manifest or {}
    seed = manifest.get("seed", (manifest.get("spec") or {}).get("seed", 1))

    declared_weights, held_out_loaders = writer.grid.declared_weights, writer.held_out_loaders
    weights = compute_scheme_weights(ensemble, universe_table, declared_weights, held_out_loaders, weighting)
    scheme_factors = None if weighting == "equal" else declared_weights
    official = official or align_official_values(ensemble.layout, None)
    weighted_tables = WeightedTables(
        ensemble, universe_table, weights, weighting, scheme_factors, claims, seed, official
    )
    notices = [
        *notices,
        *list_weighting_notices(ensemble, universe_table, weights, held_out_loaders, weighting),
    ]
    return writer.stage(weighted_tables, build_effect_table(ensemble), notices, manifest)
