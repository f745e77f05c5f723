"""Base classes of the options: hooks for planning a grid, and hooks that act within a calibration."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from multiverse.arrays import BoolArray
from multiverse.data.study import NOT_ADMINISTERED, Cycle
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.sample import Sample
from multiverse.scaling.study_design import StudyContext, StudyDesign
from multiverse.spec.options import Option

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig


@dataclass(frozen=True)
class ScalingOption(Option):
    """An option that validates and canonicalizes itself against a study. The default hooks do nothing.

    Attributes:
        changes_observations: The option changes the modelled data, so its likelihoods are not comparable
            with those of other options.
        uses_second_dimension: The option adds a second latent variable; a universe allows only one.
        merges_items: The option scores several items as one.
    """

    changes_observations: ClassVar[bool] = False
    uses_second_dimension: ClassVar[bool] = False
    merges_items: ClassVar[bool] = False

    def validate(self, design: StudyDesign) -> None:
        """Raise `SpecError` if a parameter is invalid, or the study lacks data that the option requires."""

    def expand(self, design: StudyDesign) -> tuple[ScalingOption, ...]:
        """Return the options that this entry of a spec stands for."""
        return (self,)

    def canonicalize(self, context: StudyContext) -> ScalingOption:
        """Return the simplest option that gives the same results on the whole study."""
        return self.canonicalize_for_items(context.design, context.design.is_administered)

    def canonicalize_for_items(self, design: StudyDesign, item_mask: BoolArray) -> ScalingOption:
        """Return the simplest option that treats the responses in `item_mask[cycle, item]` identically."""
        return self

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        """Return the reason why the option cannot be combined with the others in `config`, or None."""
        return None


@dataclass(frozen=True)
class CalibrationOption(ScalingOption):
    """An option that acts within a calibration. The hooks are listed in the order of their application."""

    def build_withheld_mask(self, cycle: Cycle) -> BoolArray | None:
        """Return the mask [item, student] of responses to treat as not administered, or None."""
        return None

    def has_withheld_responses(self, cycle: Cycle) -> bool:
        """Return whether the option withholds any administered response of `cycle`."""
        withheld_mask = self.build_withheld_mask(cycle)
        if withheld_mask is None:
            return False
        return bool((withheld_mask & (cycle.responses != NOT_ADMINISTERED)).any())

    def transform_sample(self, sample: Sample) -> Sample:
        """Return `sample` with the option's response codes, response functions or latent distribution."""
        return sample

    def configure_conditioning(self, conditioning: ConditioningSpec) -> ConditioningSpec:
        """Return `conditioning` with the option's settings for estimating the groups under fixed items."""
        return conditioning
