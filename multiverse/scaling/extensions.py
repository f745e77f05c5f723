"""Base classes for user-defined item response functions and linking functions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.data.study import Items
from multiverse.errors import ScalingError
from multiverse.irt.irf.adjacent_category import AdjacentCategoryFunction
from multiverse.irt.irf.response_functions import ItemResponseFunction, Shape
from multiverse.scaling.linking.haberman import fit_haberman
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.linking.moments import solve_moment_links
from multiverse.scaling.linking.scales import ResampleSolver, ScaleParameters
from multiverse.scaling.options.response_functions import IrfOption

_MIN_PROBABILITY = 1e-15
_TOLERANCE = 1e-6  # allows for the error of a user's function that runs an optimizer


@dataclass(frozen=True)
class ItemFunction(IrfOption, ABC):
    """Base class of a user-defined option of `irf`: a response curve in z = a (theta - b).

    Subclass it, implement `probability`, and decorate the subclass with `register`. For a polytomous item,
    the curve is the probability of a score, conditional on that score or the one below.

    Attributes
    ----------
    name : str
        The option's keyword in a spec.
    shapes : tuple of Shape
        Further parameters that are estimated for each item. Empty by default.
    equal_slopes : bool
        Whether every slope a is fixed at 1. False by default.
    """

    shapes: ClassVar[tuple[Shape, ...]] = ()
    equal_slopes: ClassVar[bool] = False

    @abstractmethod
    def probability(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        """Compute the probability of a correct response, elementwise.

        Parameters
        ----------
        z : numpy.ndarray
            The values of a (theta - b).
        *shapes : numpy.ndarray
            One array for each entry of `shapes`, in order. All arrays broadcast against each other.

        Returns
        -------
        numpy.ndarray
            Probabilities from 0 to 1, which increase with `z`.
        """

    def build_irfs(self, items: Items) -> tuple[ItemResponseFunction, ...]:
        return tuple(
            _UserDefinedIrf(max_score, self.equal_slopes, function=self)
            for max_score in items.max_scores.tolist()
        )


@dataclass(frozen=True)
class _UserDefinedIrf(AdjacentCategoryFunction):
    function: ItemFunction = field(kw_only=True)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(self.function.shapes)

    def compute_logit(self, z: FloatArray, *shapes: FloatArray) -> FloatArray:
        probabilities = np.clip(self.function.probability(z, *shapes), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        return np.log(probabilities / (1 - probabilities))


@dataclass(frozen=True)
class LinkItems:
    """The parameters of the items in a link, on one scale.

    Attributes
    ----------
    slopes : numpy.ndarray
        One slope for each item.
    difficulties : numpy.ndarray
        One difficulty for each step; an item with maximum score k has k steps.
    """

    slopes: FloatArray
    difficulties: FloatArray


@dataclass(frozen=True)
class LinkingFunction(LinkingOption, ABC):
    """Base class of a user-defined option of `linking`: common ability = `scale` * theta + `shift`.

    Subclass it, override `scale`, `shift` or both, and decorate the subclass with `register`. The default
    methods are those of mean-geometric-mean linking. Every scale is matched to the international parameters
    on its usable items, and the matching is iterated until those parameters converge.

    Attributes
    ----------
    name : str
        The option's keyword in a spec.
    min_slope, max_slope : float
        An item whose estimated slope is outside this range is excluded from the link.
    """

    def scale(self, own: LinkItems, common: LinkItems) -> float:
        """Compute the scale factor sigma. It is not called if the slopes are fixed.

        Parameters
        ----------
        own : LinkItems
            The items as estimated on the scale that is being linked.
        common : LinkItems
            The international parameters of the same items.

        Returns
        -------
        float
            The factor, which must be positive.
        """
        return float(np.exp(np.mean(np.log(own.slopes / common.slopes))))

    def shift(self, own: LinkItems, common: LinkItems) -> float:
        """Compute the shift mu.

        Parameters
        ----------
        own : LinkItems
            The items of the scale that is being linked, already rescaled to the unit of the common scale.
        common : LinkItems
            The international parameters of the same items.

        Returns
        -------
        float
            The shift, on the common scale.
        """
        return float(np.mean(common.difficulties - own.difficulties))

    def solve_link(self, full_sample: ScaleParameters) -> tuple[FloatArray, ResampleSolver]:
        def solve_resamples(scales: ScaleParameters, start: FloatArray) -> FloatArray:
            return solve_moment_links(scales, self._match_scales, start, _TOLERANCE)

        return solve_resamples(full_sample, fit_haberman(full_sample)), solve_resamples

    def _match_scales(
        self, scales: ScaleParameters, slopes: FloatArray, difficulties: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return (shift, scale), each [resample, scale], by calling the user's methods for each entry."""
        shift, scale = np.zeros(scales.is_usable.shape[:2]), np.ones(scales.is_usable.shape[:2])
        for index in np.ndindex(shift.shape):
            item_mask: BoolArray = scales.is_usable[index]
            step_mask: BoolArray = scales.is_step_usable[index]
            scale_items = LinkItems(scales.slopes[index][item_mask], scales.difficulties[index][step_mask])
            common_items = LinkItems(slopes[index[0], 0, item_mask], difficulties[index[0], 0, step_mask])
            if not scales.has_fixed_slopes:
                scale[index] = self.scale(scale_items, common_items)
            shift[index] = self.shift(
                LinkItems(scale_items.slopes / scale[index], scale_items.difficulties * scale[index]),
                common_items,
            )
        if (scale <= 0).any():
            raise ScalingError(
                f"{self.name} linking gave the scale factor {scale.min():g}; it must be positive."
            )
        return shift, scale
