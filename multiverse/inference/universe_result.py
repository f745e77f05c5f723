"""The result types of the engine's tasks: universes, item reports, held-out likelihoods, closed forms."""

from dataclasses import dataclass, field

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.notices import Notice

LOCAL_WEIGHT_ABILITIES = (-2, -1, 0, 1, 2)  # abilities of the local item weights, on the calibration scale
MIN_INFLUENCE = 2.0  # the effect of a unit, in the unit of the statistic, above which it is reported


@dataclass(frozen=True)
class UniverseLikelihood:
    """The fit of a universe's all-items model, with student weights rescaled to sum to `student_count`.

    Universes with equal `observations_hash` model the same scored responses under the same weights; only
    those are comparable. Universes with equal `model_id` use the same calibrations. `response_count` is the
    weighted number of scored responses. The traces are the effective number of parameters under the sampling
    design, from the weights alone and from the replicates; None if unknown.
    """

    observations_hash: str
    model_id: str
    log_likelihood: float
    parameter_count: int
    student_count: int
    response_count: float
    kish_trace: float | None = None
    replicate_trace: float | None = None


@dataclass(frozen=True)
class CalibrationUse:
    """A calibration that a universe used for a cycle. The fields are columns of the table `calibrations`.

    `role` is `estimates`, `national`, or `marginal FROM to TO`.
    """

    calibration: str
    cycle: str
    role: str
    log_likelihood: float
    iterations: int
    converged: bool


@dataclass(frozen=True)
class LinkExclusion:
    """An item that was excluded from a link. The fields are columns of the table `kept_out`.

    `country` is the empty string for the link between cycles.
    """

    calibration: str
    country: str
    cycle: str
    item: str
    reason: str


@dataclass(frozen=True)
class UniverseResult:
    """A finished universe: `estimates[row, statistic]` and float32 `deviations[row, statistic, deviation]`.

    Estimates are finite unless suppressed. A deviation is NaN if its resample has no estimate, as when the
    only unit of a link is left out; that error is then unknown, and `notices` reports it.

    `degeneracy` is the reason why the estimates are arbitrary although the fits converged, or None. It is one
    or more complete sentences.
    """

    universe_id: str
    estimates: FloatArray
    deviations: FloatArray
    likelihood: UniverseLikelihood
    calibration_uses: tuple[CalibrationUse, ...]
    link_exclusions: tuple[LinkExclusion, ...]
    notices: tuple[Notice, ...]
    degeneracy: str | None = None


@dataclass(frozen=True)
class UniverseFailure:
    """A universe that could not be estimated."""

    universe_id: str
    message: str


@dataclass(frozen=True)
class ItemReport:
    """A calibration's item results, with one entry per group and item administered in that group.

    `group_indices` indexes `Layout.groups`. Parameters are on the calibration scale: mean 0 and, unless
    slopes are fixed, SD 1. `step_difficulties[entry, step]` is padded with NaN, and `guessing` is NaN if the
    item has no lower asymptote. `status` is `shared`, `freed`, `own` (the group was fitted separately) or
    `dropped`; a dropped item has NaN parameters, and the fit statistics that it had when it was dropped.
    `shapes[entry, shape]` holds any further parameters, and `weights[entry]` the effective, the typical and
    the local weights. `populations[entry, name]` describes the skew or the second latent variable in the
    entry's group.
    """

    calibration_id: str
    group_indices: IntArray
    item: tuple[str, ...]
    status: tuple[str, ...]
    slope: FloatArray
    step_difficulties: FloatArray
    guessing: FloatArray
    rmsd: FloatArray
    md: FloatArray
    shape_names: tuple[str, ...]
    shapes: FloatArray
    weights: FloatArray
    population_names: tuple[str, ...] = ()
    populations: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    freed_in: tuple[str, ...] = ()


@dataclass(frozen=True)
class HeldOutLikelihoods:
    """Each student's log-likelihood under `model_id` fitted without that student's school, for stacking."""

    model_id: str
    log_likelihoods: FloatArray
    weights: FloatArray


@dataclass(frozen=True)
class UnitInfluence:
    """`effects[unit, row, statistic]`: an estimate without each of `Layout.units`, minus that with all.

    `item_indices`, of the same shape, indexes the one of `item_names` that accounts for an effect, or is -1.
    """

    effects: FloatArray
    item_names: tuple[str, ...]
    item_indices: IntArray


@dataclass(frozen=True)
class ItemEffect:
    """A difference in item difficulty, in reporting-scale points; positive means harder.

    DIF has a `country`, and one cycle as its `period`. Drift has an empty `country`, and a pair of cycles.
    The other fields are columns of the table `item_effects`.
    """

    country: str
    period: tuple[str, ...]
    item: str
    unit: str
    effect: float
    se: float


@dataclass(frozen=True)
class ClosedFormLinkingError:
    """The closed-form linking error of a mean, in one cycle or between a pair of cycles (`period`).

    `corrected` is true if the sampling variance was subtracted. `items` and `units` count those that enter
    `formula`. The SDs are those of the item effects, or NaN if the formula does not use them. The fields
    other than `period` are columns of the table `linking_errors`.
    """

    country: str
    period: tuple[str, ...]
    formula: str
    corrected: bool
    le: float
    items: int
    units: int
    dif_sd: float
    drift_sd: float
    cycle_dif_sd: float


@dataclass(frozen=True)
class ClosedFormResult:
    """The item effects of separately fitted and linked groups, and the linking errors that they imply."""

    effects: tuple[ItemEffect, ...]
    errors: tuple[ClosedFormLinkingError, ...]
