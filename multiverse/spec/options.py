"""The base classes of options and choices. The concrete options are defined in `scaling`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol


@dataclass(frozen=True)
class Option:
    """One alternative of a choice.

    A subclass is the complete definition: `name` is its keyword in the spec, its fields are its typed
    parameters, and the first line of its docstring is its description. Each field is declared as
    `Annotated[type, constraints..., "description"]`, with constraints from `annotated_types`.
    """

    name: ClassVar[str]

    def get_background_columns(self) -> tuple[str, ...]:
        """Return the names or patterns of the background columns that the option needs to be loaded."""
        return ()


@dataclass(frozen=True)
class SelectionOption(Option):
    """An option written `name: {COLUMN: VALUE}`, where a list of values is a set.

    `conditions` holds (column, values) pairs, with the values as sorted strings.
    """

    conditions: tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class PerValueShorthand(Option):
    """A shorthand written `name: COLUMN`, which expands to one option per value of an item table column."""

    column: str


@dataclass(frozen=True)
class Choice:
    """An analytic decision, with the option classes that it offers. The first is the default.

    `original_default` is the default of the first release, if that differs. Universe ids are relative to it.
    """

    name: str
    description: str
    option_types: tuple[type[Option], ...]
    original_default: type[Option] | None = None

    @property
    def id_baseline(self) -> Option:
        """The option that universe ids omit. It never changes, even if the default does."""
        return (self.original_default or self.option_types[0])()


# Both are keyed by the name of the choice.
type Catalog = Mapping[str, Choice]
type Cell = Mapping[str, Option]


class GridRules(Protocol):
    """The data-dependent rules that shape a grid."""

    def expand_option(self, option: Option) -> tuple[Option, ...]:
        """Return the options that `option` expands to: itself, or one `without` per value for `each_without`.

        Raises `SpecError` if the option refers to something that the data lack.
        """

    def get_effective_option(self, option: Option) -> Option:
        """Return the simplest option with the same result on these data.

        For example, `3pl` reduces to `2pl` if there is no multiple-choice item.
        """

    def find_incompatibility(self, cell: Cell) -> str | None:
        """Return why the options of `cell` are incompatible, which excludes it, or None if they are not.

        The inactive choices of `cell` are at their default.
        """

    def find_inactive_choices(self, cell: Cell) -> Mapping[str, str]:
        """Map each choice that has no effect in `cell` to the reason. `cell` covers every choice."""
