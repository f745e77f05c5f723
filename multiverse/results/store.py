"""Reweight, compare and copy the stored results of a run."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd

from multiverse.errors import ResultsError, suggest_name
from multiverse.files.atomic import translate_write_errors
from multiverse.inference.ensemble.claims import Verdict, evaluate_claim, find_contrast, parse_claim
from multiverse.inference.ensemble.comparisons import build_contrast_table
from multiverse.inference.ensemble.weighted_tables import WEIGHTED_TABLES
from multiverse.inference.ensemble.weights import (
    compute_option_weights,
    resolve_declared_weights,
)
from multiverse.results.integrity import build_file_entries
from multiverse.results.manifest import (
    DEVIATIONS_DIRECTORY_NAME,
    FORMAT_VERSION,
)
from multiverse.results.output_directory import (
    REPORT_FILE_NAME,
    open_staging_directory,
    publish_staged_files,
)
from multiverse.results.reader import CUSTOM_SCHEME, ResultsReader
from multiverse.results.replacement import locate_file
from multiverse.results.tables.io import write_table
from multiverse.spec.requests import WHOLE_GROUP


class StoredResults(ResultsReader):
    """The stored results of a run, without the plotting methods that the public subclass adds."""

    def reweight(self, weighting: str | Mapping[str, Any]) -> Self:
        """Return the same results under other universe weights.

        No model is refitted and no file is modified; `save` stores the new summaries.

        Parameters
        ----------
        weighting : str or mapping
            A scheme that is a column of `weights`, such as ``"equal"`` or ``"bic"``, or relative option
            weights by choice, such as ``{"irf": {"1pl": 2}}``, which define the scheme ``"custom"``.

        Returns
        -------
        Results
            A new object whose summaries, ranks, pairs and claims use these weights.

        Raises
        ------
        ResultsError
            If the scheme, a choice or an option is unknown, a weight is negative, or every finished
            universe has weight 0.
        """
        weights, manifest = self.weights, dict(self.manifest)
        if isinstance(weighting, Mapping):
            manifest[CUSTOM_SCHEME] = resolve_declared_weights(
                self.cells, weighting.get("declared", weighting)
            )
            weights[CUSTOM_SCHEME] = compute_option_weights(
                self.cells, self.ensemble.is_finished, manifest[CUSTOM_SCHEME]
            )
            scheme = CUSTOM_SCHEME
        else:
            scheme = weighting
        schemes = weights.columns.drop("universe")
        if scheme not in schemes:
            hints = {
                "stacking": "It needs held-out likelihoods: run the spec with `weighting: stacking`.",
                "declared": "The spec declares none. Pass them instead, as in {'irf': {'1pl': 2}}.",
            }
            hint = hints.get(scheme) or suggest_name(str(scheme), schemes)
            raise ResultsError(f"These results have no weighting '{scheme}'. {hint}")
        if self.ensemble.is_finished.any() and not weights[scheme].any():
            raise ResultsError("These weights are 0 for every universe that finished.")
        reweighted = type(self)(self._get_verified_directory(), self.keep_alive)
        reweighted.manifest, reweighted.ensemble = manifest | {"weighting": scheme}, self.ensemble
        reweighted.verifier = self.verifier
        reweighted._reweighted_tables = self._build_weighted_tables(weights, reweighted.manifest)
        return reweighted

    def difference(
        self,
        country: str,
        other: str,
        cycle: object = None,
        statistic: str | None = None,
        *,
        from_cycle: object = None,
        to_cycle: object = None,
        subgroup: object = WHOLE_GROUP,
    ) -> pd.DataFrame:
        """Compute `country` minus `other` in each finished universe, with the errors of the difference.

        Parameters
        ----------
        country, other : str
            The country codes.
        cycle : str or int, optional
            The cycle. Default: the latest that has both countries.
        statistic : str, optional
            The name of a statistic. Default: the mean, or else the first statistic of the run.
        from_cycle, to_cycle : str or int, optional
            Pass both to compare the trends of the two countries. Mutually exclusive with `cycle`.
        subgroup : str, optional
            A level of the spec's ``by``, or a gap such as ``"girls - boys"``. Default: all students.

        Returns
        -------
        pandas.DataFrame
            One row per finished universe: ``universe``, the choice columns, ``weight``, ``bundle``,
            ``estimate``, ``se``, ``le``, ``df``, ``lower``, ``upper`` and ``significant``.

        Raises
        ------
        ResultsError
            If an argument is not in the results, or the cycle arguments are inconsistent.
        """
        if (from_cycle is None) != (to_cycle is None) or (cycle is not None and from_cycle is not None):
            raise ResultsError("Pass either `cycle`, or both `from_cycle` and `to_cycle`.")
        period = tuple(str(name) for name in (cycle, from_cycle, to_cycle) if name is not None)
        contrast = find_contrast(self.layout, country, other, period, statistic, str(subgroup))
        self._get_verified_directory()
        labels = self.universes.loc[
            ~self.ensemble.is_degenerate, ["universe", *self.levels, "weight", "bundle"]
        ]
        differences = build_contrast_table(self.ensemble, contrast, include_added=True)
        return labels.join(differences, how="inner").reset_index(drop=True)

    def claim(self, text: str) -> Verdict:
        """Evaluate a claim in every finished universe.

        Parameters
        ----------
        text : str
            The claim, such as ``"FIN above CAN"`` or ``"DEU fell"``.

        Returns
        -------
        Verdict
            Where the claim holds, and the fewest option changes that overturn it. It has the columns of
            `claims` as attributes, and prints as a sentence.

        Raises
        ------
        SpecError
            If `text` cannot be parsed, or names something that is not in the results.
        """
        self._get_verified_directory()
        return evaluate_claim(
            self.ensemble, self.universes["weight"].to_numpy(), parse_claim(text, self.layout)
        )

    def save(self, folder: str | Path) -> Self:
        """Copy the results to an output directory, with the summaries under the current weights.

        Existing results there are replaced atomically. Diagnostics of the same data are copied too. The
        copy has the current format. The report is copied unless the results were reweighted or converted.

        Parameters
        ----------
        folder : str or pathlib.Path
            The output directory. It must be new, empty, or contain multiverse results.

        Returns
        -------
        Results
            The results, loaded from `folder`.

        Raises
        ------
        ResultsError
            If `folder` contains only unrelated files, is locked by another run, or cannot be written.
        """
        target_directory = Path(folder).resolve()
        diagnostics = None if target_directory == self.folder else self.diagnostics
        with (
            open_staging_directory(target_directory) as staging_directory,
            translate_write_errors(target_directory),
        ):
            source_directory = self._get_verified_directory()
            self.verifier.verify_all_files()
            (staging_directory / DEVIATIONS_DIRECTORY_NAME).mkdir()
            for name in {*self.manifest["files"]} - {REPORT_FILE_NAME}:
                shutil.copyfile(locate_file(source_directory, name), staging_directory / name)
            for name in self._migrated_names:
                is_parquet_only = (
                    f"{name}.parquet" in self.manifest["files"]
                    and f"{name}.csv" not in self.manifest["files"]
                )
                write_table(staging_directory, name, self.table(name), export_csv=not is_parquet_only)
            report_path = locate_file(source_directory, REPORT_FILE_NAME)
            if self._reweighted_tables is not None:
                for name in WEIGHTED_TABLES:
                    write_table(staging_directory, name, self.table(name))
            elif not self._migrated_names and report_path.exists():
                shutil.copyfile(report_path, staging_directory / REPORT_FILE_NAME)
            manifest = self.manifest | {"format_version": FORMAT_VERSION}
            publish_staged_files(staging_directory, manifest | build_file_entries(staging_directory))
        if diagnostics:
            diagnostics.copy_to_directory(target_directory)
        return type(self)(target_directory, self.keep_alive if target_directory == self.folder else None)
