"""Introspection of an option's parameters, and the formatting of their values as labels."""

import inspect
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, fields
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from multiverse.spec.options import Option, PerValueShorthand, SelectionOption


@dataclass(frozen=True)
class OptionParameter:
    """A field of an option class. `annotation` is its type, including the constraints.

    In the spec, a list is a single value of a set-valued parameter, and several alternatives of any other.
    """

    name: str
    annotation: Any
    description: str
    default: Any
    is_set_valued: bool

    @property
    def is_required(self) -> bool:
        return self.default is MISSING


def get_parameters(option_type: type[Option]) -> dict[str, OptionParameter]:
    """Return the parameters of an option class by name, in field order."""
    annotations = get_type_hints(option_type, include_extras=True)
    parameters_by_name = {}
    for field in fields(option_type):
        annotation = annotations[field.name]
        base_type, *metadata = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
        help_text = next((entry for entry in metadata if isinstance(entry, str)), "")
        is_tuple = get_origin(base_type) is tuple
        parameters_by_name[field.name] = OptionParameter(
            field.name, annotation, help_text, field.default, is_tuple
        )
    return parameters_by_name


def get_description(option_type: type[Option]) -> str:
    """Return the first line of the docstring of an option class."""
    return (inspect.getdoc(option_type) or "").partition("\n")[0]


def format_parameter_value(value: Any) -> str:
    """Format a parameter value for a label: `1` for 1.0, `true` for True, and `a|b` for a set."""
    match value:
        case tuple():
            return "|".join(map(format_parameter_value, value))
        case bool():
            return str(value).lower()
        case float():
            return repr(value).removesuffix(".0")
        case _:
            return str(value)


def get_parameter_values(option: Option) -> dict[str, Any]:
    """Return the parameter values of an option by name, or the conditions of a selection by column."""
    if isinstance(option, SelectionOption):
        return dict(option.conditions)
    return {field.name: getattr(option, field.name) for field in fields(option)}


def list_changed_parameters(option: Option) -> list[str]:
    """Return the names of the parameters whose values differ from their defaults."""
    values = get_parameter_values(option)
    if isinstance(option, SelectionOption | PerValueShorthand):
        return list(values)
    definitions = get_parameters(type(option))
    return [name for name, value in values.items() if value != definitions[name].default]


def format_label(option: Option, parameter_names: Iterable[str] | None = None) -> str:
    """Format an option as `name(a=1, b=2)`, with `parameter_names` in alphabetical order.

    By default, the label includes the parameters that differ from their defaults.
    """
    values = get_parameter_values(option)
    if parameter_names is None:
        parameter_names = list_changed_parameters(option)
    arguments = ", ".join(
        f"{name}={format_parameter_value(values[name])}" for name in sorted(parameter_names)
    )
    return f"{option.name}({arguments})" if arguments else option.name
