"""Pydantic validation of a part of a spec, with its errors translated to messages for users."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from numbers import Number
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from multiverse.errors import suggest_name
from multiverse.spec.problems import KeyPath, ProblemCollector, SourceMap

# Keyed by the first word of Pydantic's error type.
_EXPECTED_TYPES = {
    "bool": "true or false",
    "dict": "a mapping of keys to values",
    "finite": "a finite number",
    "float": "a number (with a decimal point, not a comma)",
    "int": "an integer",
    "list": "a list",
    "model": "a mapping of keys to values",
    "string": "a string",
    "tuple": "a list",
}


@cache
def get_type_adapter(annotation: Any) -> TypeAdapter[Any]:
    """Return a cached `TypeAdapter`. It rejects NaN and infinity, unless a model sets its own config."""
    base_type = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    is_model = isinstance(base_type, type) and issubclass(base_type, BaseModel)
    return TypeAdapter(annotation, config=None if is_model else ConfigDict(allow_inf_nan=False))


def validate_value(annotation: Any, value: Any, key: KeyPath, problems: ProblemCollector) -> Any:
    """Convert `value` to the type `annotation`, or add its errors to `problems` and return None."""
    try:
        return get_type_adapter(annotation).validate_python(value)
    except ValidationError as validation_error:
        for error in validation_error.errors():
            problems.add((*key, *error["loc"]), _format_error(error, annotation))
        return None


def validate_settings[ModelT: BaseModel](
    model_type: type[ModelT], values: Mapping[str, Any], source_name: str
) -> ModelT:
    """Validate settings from outside a spec, such as keyword arguments, raising `SpecError` as for a spec."""
    problems = ProblemCollector(SourceMap(source_name))
    model: ModelT = validate_value(model_type, values, (), problems)
    problems.raise_if_any()
    return model


def format_unknown_name(noun: str, name: str, valid_names: Iterable[str]) -> str:
    return f"unknown {noun} '{name}'. {suggest_name(name, valid_names)}"


def describe_value(value: Any) -> str:
    """Describe an invalid value for an error message: a scalar in quotes, anything else by its type."""
    if isinstance(value, str | Number):
        return f"'{value!s:.60}'"
    return {type(None): "nothing", dict: "a mapping", list: "a list"}.get(type(value), "a table")


def _format_error(error: ErrorDetails, annotation: Any) -> str:
    error_type, value = error["type"], error["input"]
    match error_type:
        case "extra_forbidden":
            valid_keys = _iter_valid_keys(annotation, error["loc"][:-1])
            return format_unknown_name("key", str(error["loc"][-1]), valid_keys)
        case "missing":
            return "this key is required."
        case "value_error":
            return f"{str(error['ctx']['error']).rstrip('.')}."
        case "literal_error" if isinstance(value, str):
            valid_values = error["ctx"]["expected"].split("'")[1::2]
            return format_unknown_name("value", value, valid_values)
        case "too_short":
            return f"{error['msg']}." if value else "the list is empty."
    expected_type = _EXPECTED_TYPES.get(error_type.split("_")[0])
    if expected_type and error_type.endswith(("_type", "_parsing", "_number")):
        return f"expected {expected_type}, but found {describe_value(value)}."
    expectation = error["msg"].replace("Input should be", "expected a value")
    return f"{expectation}, but found {describe_value(value)}."


def _iter_valid_keys(annotation: Any, path: KeyPath) -> Iterator[str]:
    """Yield the keys that the models in `annotation` accept at `path`."""
    if get_origin(annotation) is dict:
        yield from _iter_valid_keys(get_args(annotation)[1], path[1:])
    elif get_origin(annotation) is tuple:
        yield from _iter_valid_keys(get_args(annotation)[0], path[1:])
    elif get_origin(annotation) is not None:
        for type_argument in get_args(annotation):
            yield from _iter_valid_keys(type_argument, path)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not path:
            yield from annotation.model_fields
        elif path[0] in annotation.model_fields:
            yield from _iter_valid_keys(annotation.model_fields[str(path[0])].annotation, path[1:])
