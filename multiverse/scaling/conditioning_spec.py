"""The settings that options pass to the conditioning stage of a calibration."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ConditioningSpec:
    """The settings of the conditioning stage. With the defaults, the stage is skipped.

    The population model has a mean and SD for each level of the column `by`. It regresses ability on the
    `covariates` (or on as many of their principal components as keep the share `components` of their
    variance), on the share of items `not_reached`, and on the other `domains` of an item-table column.

    With `prior_units`, likelihoods are tempered to match a jackknife over units. With a `misfit_cutoff`, the
    posteriors of students whose misfit exceeds it are downweighted.
    """

    by: str | None = None
    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    components: float = 1.0
    not_reached: bool = False
    domains: str | None = None
    prior_units: float | None = None
    misfit_cutoff: float | None = None

    @property
    def is_requested(self) -> bool:
        return self != ConditioningSpec()

    @property
    def response_model(self) -> ConditioningSpec:
        """The settings that define a model of the responses, and so have a likelihood."""
        return replace(self, prior_units=None, misfit_cutoff=None)
