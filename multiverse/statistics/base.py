"""The base class of statistics, and the interface of the distributions that they are computed from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, Protocol

from multiverse.arrays import FloatArray
from multiverse.errors import ScalingError

type Equivariance = Literal["location", "scale", "invariant", "none"]


class AbilityDistribution(Protocol):
    """An array of ability distributions on the reporting scale. Every method returns that array's shape.

    A universe supplies its posteriors [resample, group], and the official results the weighted plausible
    values of one group [weight, plausible value].
    """

    def compute_mean(self) -> FloatArray:
        """Return the weighted mean."""

    def compute_sd(self) -> FloatArray:
        """Return the population SD, whose divisor is the total weight."""

    def compute_quantile(self, probability: float) -> FloatArray:
        """Return the quantile at `probability`, which is strictly between 0 and 1."""

    def compute_share_below(self, cut_score: float) -> FloatArray:
        """Return P(ability < `cut_score`), from 0 to 1."""

    def compute_expectation(self, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Return the weighted mean of `function(ability)`, for a smooth and elementwise `function`."""

    def compute_regression(self, column: str) -> tuple[FloatArray, FloatArray]:
        """Return the slope and R^2 (0 to 1) of ability on `column`, one of the statistic's `regressors`."""

    def compute_between_school_share(self) -> FloatArray:
        """Return the variance of the schools' means over the total, if the statistic `needs_schools`."""


@dataclass(frozen=True)
class Statistic(ABC):
    """A functional of a group's ability distribution.

    Subclass it, implement `compute_value`, and decorate the subclass with `register`. A spec lists it by
    `name`, or as `{name: value}` if it has an annotated attribute, which is its parameter.

    Attributes
    ----------
    name : str
        The keyword in a spec.
    unit : str
        The unit of a difference, as the report writes it.
    equivariance : {"location", "scale", "invariant", "none"}
        How the value g responds to the link ability -> A + B * ability: it becomes A + B g, B g, g, or none
        of these. An official trend gets the published link error only under "location".
    needs_absolute_scale : bool
        Whether it refers to a point of the scale, and so is undefined on the default scale.
    needs_schools : bool
        Whether it calls `compute_between_school_share`.
    """

    name: ClassVar[str]
    unit: ClassVar[str] = "points"
    equivariance: ClassVar[Equivariance] = "none"
    needs_absolute_scale: ClassVar[bool] = False
    needs_schools: ClassVar[bool] = False
    # Whether the reporting scale fixes it, if one group alone defines that scale.
    is_scale_moment: ClassVar[bool] = False
    # A regular expression that replaces `name` in a spec. Its groups are the numeric fields, in order.
    pattern: ClassVar[str | None] = None
    example: ClassVar[str | None] = None

    @property
    def arguments(self) -> tuple[object, ...]:
        """The values of the fields, in order."""
        return tuple(getattr(self, field.name) for field in fields(self))

    @property
    def regressors(self) -> tuple[str, ...]:
        """The columns for which it calls `compute_regression`."""
        return ()

    @property
    def label(self) -> str:
        """The name in running text, such as `10th percentile`."""
        parts = (self.name, *self.arguments)
        return " ".join(f"{part:g}" if isinstance(part, float) else str(part) for part in parts)

    @property
    def unit_label(self) -> str:
        """The `unit`, which a subclass may extend by its parameter."""
        return self.unit

    @abstractmethod
    def compute_value(self, distribution: AbilityDistribution) -> FloatArray:
        """Return the statistic of each distribution in `distribution`.

        Parameters
        ----------
        distribution : AbilityDistribution
            The distributions on the reporting scale. Combine its methods' results elementwise.

        Returns
        -------
        numpy.ndarray
            The values, in the shape that the methods of `distribution` return.
        """


def build_unlisted_regressor_error(column: str) -> ScalingError:
    """Return the error that `compute_regression` raises if no statistic lists `column` in `regressors`."""
    return ScalingError(f"A statistic that calls compute_regression must list '{column}' in regressors.")
