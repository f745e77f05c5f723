"""The interface of an entry in a spec's `diagnostics:` list, with its input and output."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from multiverse.data.study import Study
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.options import Option
from multiverse.spec.requests import EstimationRequest


@dataclass(frozen=True)
class AnalysisContext:
    """The input of an analysis: the study, the reference universe's options, and its own input `tables`."""

    study: Study
    config: UniverseConfig
    request: EstimationRequest
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Findings:
    """The output of an analysis.

    Attributes
    ----------
    tables : mapping of str to pandas.DataFrame
        The result tables. They are stored under these names, which are unique across analyses.
    notices : tuple of str
        Caveats on the tables, such as excluded items.
    """

    tables: Mapping[str, pd.DataFrame]
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Analysis(Option, ABC):
    """A diagnostic analysis, defined like an option: by its name, typed settings and docstring summary."""

    def read_inputs(self, study: Study, directory: Path) -> Mapping[str, pd.DataFrame]:
        """Read the files that the settings name, relative to `directory`, and validate the settings.

        Runs in the main process before any fit. Raises `SpecError` or `DataError`.
        """
        return {}

    @abstractmethod
    def compute_findings(self, context: AnalysisContext) -> Findings:
        """Run the analysis as a pure function of `context`: it may run on a worker, and is cached."""
