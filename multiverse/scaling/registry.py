"""Register a user-defined option or statistic in its catalog."""

import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import get_args

import cloudpickle
import numpy as np

from multiverse.errors import SpecError, format_list
from multiverse.irt.irf.response_functions import Shape
from multiverse.scaling.catalog import CHOICES
from multiverse.scaling.extensions import ItemFunction, LinkingFunction
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.options.response_functions import IrfOption
from multiverse.spec.option_parameters import get_parameter_values, get_parameters
from multiverse.spec.options import Option
from multiverse.statistics.base import Equivariance, Statistic
from multiverse.statistics.catalog import BUILTIN_STATISTICS, STATISTICS

_BASE_BY_CHOICE = {"irf": IrfOption, "linking": LinkingOption}
_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]*")
# A shape becomes a column of the table of items.
_RESERVED_COLUMNS = re.compile(
    r"calibration|country|cycle|item|status|slope|difficulty|step_\d+|guessing|rmsd|md|freed|dropped|kept_out"
)


def register[ExtensionType: type[Option] | type[Statistic]](kind: ExtensionType) -> ExtensionType:
    """Register a subclass of `ItemFunction`, `LinkingFunction` or `Statistic`, so that specs can name it.

    Use it as a class decorator. The class becomes a frozen dataclass whose fields are its
    parameters, and replaces any class that was registered under the same `name`.

    Parameters
    ----------
    kind : type
        The subclass. Its class attribute `name` is its keyword in a spec. Its results are cached only if it
        defines the class attribute `version`, which must change whenever its code does.

    Returns
    -------
    type
        The same class.

    Raises
    ------
    SpecError
        If `kind` has none of these base classes, has an invalid or built-in `name`, lacks a required method,
        has invalid `shapes`, or has a `probability` that is not increasing within [0, 1].
    """
    if not (isinstance(kind, type) and issubclass(kind, (*_BASE_BY_CHOICE.values(), Statistic))):
        raise SpecError(
            f"{kind!r} is not a subclass of multiverse.ItemFunction or multiverse.LinkingFunction, or of "
            "multiverse.Statistic."
        )
    if "__dataclass_fields__" not in vars(kind):
        dataclass(frozen=True)(kind)
    if issubclass(kind, Statistic):
        _register_statistic(kind)
    else:
        _register_option(kind)

    # Calibrations and cache entries are keyed by repr, and class names need not be unique.
    kind.__repr__ = _format_identity  # type: ignore[assignment]
    for ancestor in kind.__mro__:
        is_extension = issubclass(ancestor, Option | Statistic) and not _is_built_in(ancestor)
        if is_extension and ancestor.__module__ in sys.modules:
            cloudpickle.register_pickle_by_value(sys.modules[ancestor.__module__])
    return kind


def is_cacheable(definition: Option | Statistic) -> bool:
    """Return whether a change to the code of an option or a statistic changes its cache key.

    The package's source hash covers the built-in ones; a registered one needs a `version`.
    """
    return _is_built_in(type(definition)) or _get_version(type(definition)) is not None


def _register_option(option_type: type[Option]) -> None:
    choice = next(CHOICES[name] for name, base in _BASE_BY_CHOICE.items() if issubclass(option_type, base))
    built_in_names = [option.name for option in choice.option_types if _is_built_in(option)]
    _raise_problems(option_type, list(_find_problems(option_type, built_in_names)))
    other_types = tuple(option for option in choice.option_types if option.name != option_type.name)
    CHOICES[choice.name] = replace(choice, option_types=(*other_types, option_type))  # type: ignore[index]


def _register_statistic(statistic_type: type[Statistic]) -> None:
    _raise_problems(statistic_type, list(_find_statistic_problems(statistic_type)))
    STATISTICS[statistic_type.name] = statistic_type


def _raise_problems(extension_type: type, problems: list[str]) -> None:
    if problems:
        raise SpecError(
            *(f"{extension_type.__name__} cannot be registered: {problem}" for problem in problems)
        )


def _find_statistic_problems(statistic_type: type[Statistic]) -> Iterator[str]:
    """Yield each reason why `statistic_type` cannot be registered."""
    name = vars(statistic_type).get("name")
    built_in_patterns = [built_in.pattern or built_in.name for built_in in BUILTIN_STATISTICS.values()]
    if not isinstance(name, str) or not _NAME_PATTERN.fullmatch(name):
        yield 'it needs a name of lower-case letters, digits and hyphens, such as name = "my-statistic".'
    elif re.fullmatch("|".join([*BUILTIN_STATISTICS, *built_in_patterns]), name):
        yield f"'{name}' is the name of a built-in statistic. Choose another."
    parameter_names = [field.name for field in fields(statistic_type)]
    reserved_names = set(parameter_names) & {"name", "version", *dir(Statistic)}
    if reserved_names:
        names = format_list(sorted(reserved_names))
        yield f"a type annotation makes {names} a parameter. Leave the annotation out."
    elif len(parameter_names) > 1:
        yield f"it has the parameters {format_list(parameter_names)}, and a statistic takes at most one."
    equivariances = get_args(Equivariance.__value__)
    if statistic_type.equivariance not in equivariances:
        yield f"equivariance must be one of {', '.join(equivariances)}."
    if inspect.isabstract(statistic_type):
        yield "it lacks the method compute_value."


def _is_built_in(option_type: type) -> bool:
    return option_type.__module__.startswith("multiverse.")


def _get_version(option_type: type) -> object:
    """Return the class's `version`, ignoring an inherited one, which does not cover the subclass's code."""
    return vars(option_type).get("version")


def _format_identity(definition: Option | Statistic) -> str:
    values = definition.arguments if isinstance(definition, Statistic) else get_parameter_values(definition)
    return f"<{definition.name} {values} version {_get_version(type(definition))!r}>"


def _find_problems(option_type: type[Option], built_in_names: list[str]) -> Iterator[str]:
    """Yield each reason why `option_type` cannot be registered."""
    name = vars(option_type).get("name")
    if not isinstance(name, str) or not _NAME_PATTERN.fullmatch(name):
        yield 'it needs a name of lower-case letters, digits and hyphens, such as name = "my-option".'
    elif name in built_in_names:
        yield f"'{name}' is the name of a built-in option. Choose another."
    parameters = get_parameters(option_type)
    annotated_names = parameters.keys() & {"name", "version", "shapes", "equal_slopes"}
    if annotated_names:
        names = format_list(sorted(annotated_names))
        yield f"a type annotation makes {names} a parameter. Leave the annotation out."
    if inspect.isabstract(option_type):
        yield f"it lacks the method {format_list(sorted(option_type.__abstractmethods__))}."  # type: ignore[attr-defined]
    elif issubclass(option_type, LinkingFunction):
        if all(
            getattr(option_type, method) is getattr(LinkingFunction, method)
            for method in ("scale", "shift", "solve_link")
        ):
            yield "it needs the method scale, or shift, or both."
    elif issubclass(option_type, ItemFunction):
        problem = _find_shape_problem(option_type.shapes)
        if problem:
            yield problem
        elif not any(field.is_required for field in parameters.values()) and not _is_increasing_probability(
            option_type()
        ):
            yield "its probability must lie from 0 to 1 and rise with z, where each shape is at its mean."


def _find_shape_problem(shapes: object) -> str | None:
    if not isinstance(shapes, tuple | list) or not all(isinstance(shape, Shape) for shape in shapes):
        return 'shapes must be a tuple such as (multiverse.Shape("skew", mean=0, sd=1),).'
    names = [shape.name for shape in shapes]
    conflicts = [name for name in names if _RESERVED_COLUMNS.fullmatch(name) or names.count(name) > 1]
    if conflicts:
        columns = format_list(dict.fromkeys(conflicts))
        return f"the table of items already has a column {columns}. Rename the shape."
    if not all(np.isfinite(shape.mean) and shape.sd > 0 for shape in shapes):
        return "a shape needs a finite mean and a positive sd."
    return None


def _is_increasing_probability(function: ItemFunction) -> bool:
    z = np.linspace(-3, 3, 25)
    probabilities = np.asarray(
        function.probability(z, *(np.array([shape.mean]) for shape in function.shapes))
    )
    is_in_range = probabilities.shape == z.shape and 0 <= probabilities[0] < probabilities[-1] <= 1
    return is_in_range and bool((np.diff(probabilities) >= 0).all())
