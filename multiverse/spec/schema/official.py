"""The `official:` section of a spec: the plausible values and link errors of the published results."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from multiverse.spec.schema.base import SpecModel


def _validate_patterns(value: Any) -> Any:
    patterns = list(value.values()) if isinstance(value, Mapping) else [value]
    if value is not None and not (patterns and all(isinstance(entry, str) and entry for entry in patterns)):
        raise ValueError("expected a pattern such as 'PV*READ', or a mapping from cycles to patterns")
    return value


class LinkErrorSpec(SpecModel):
    """The published link error of one pair of cycles."""

    from_cycle: str
    """The earlier cycle."""
    to_cycle: str
    """The later cycle."""
    le: Annotated[float, Field(ge=0)]
    """The link error, in points of the official scale."""


class OfficialSpec(SpecModel):
    """The official results. A preset, or `scale.plausible_values`, implies this section."""

    plausible_values: Annotated[str | dict[str, str] | None, BeforeValidator(_validate_patterns)] = None
    """A pattern of columns, such as `PV*READ`, or one for each cycle. By default, those of the scale."""
    link_errors: tuple[LinkErrorSpec, ...] = ()
    """The published link errors. A trend without one has an empty `le`."""
    sampling_variance: Literal["all", "first"] | None = None
    """The plausible values that the sampling variance is averaged over. By default, the study's rule."""

    @model_validator(mode="after")
    def _check_link_errors(self) -> Self:
        pairs = [frozenset((entry.from_cycle, entry.to_cycle)) for entry in self.link_errors]
        for entry, pair in zip(self.link_errors, pairs, strict=True):
            if len(pair) == 1:
                raise ValueError(f"a link error has `from_cycle` and `to_cycle` both {entry.from_cycle}")
            if pairs.count(pair) > 1:
                raise ValueError(f"`link_errors` lists {entry.from_cycle} and {entry.to_cycle} twice")
        return self


def expand_official_shorthand(value: Any) -> Any:
    """Expand `official: true` to an empty section, and `official: false` to None."""
    if isinstance(value, str) and value.casefold() in ("true", "false"):
        return {} if value.casefold() == "true" else None
    return value
