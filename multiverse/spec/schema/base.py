"""The base class of the spec's models, and the field types for string lists and tables."""

import os
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)


class SpecModel(BaseModel):
    """An immutable section of a spec, which rejects unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def check_not_empty(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("the list is empty")
    return values


def validate_table_source(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    # Duck typing, so that loading a spec does not import pandas.
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        return value
    raise ValueError("expected the path of a file (or, in Python, a pandas DataFrame)")


def serialize_table_source(table: Any) -> str:
    return table if isinstance(table, str) else f"<DataFrame of {len(table):,} rows>"


_STRING_OR_NUMBER = {"type": ["string", "number"]}
_SCALAR_OR_LIST_SCHEMA = WithJsonSchema(
    {"anyOf": [_STRING_OR_NUMBER, {"type": "array", "items": _STRING_OR_NUMBER}]}
)

# A file path or a DataFrame. These are not `type` aliases, which Pydantic would move to `$defs`.
TableSource = Annotated[
    Any,
    PlainValidator(validate_table_source, json_schema_input_type=str),
    PlainSerializer(serialize_table_source, when_used="json"),
]
TableSourceList = Annotated[
    tuple[TableSource, ...],
    BeforeValidator(_wrap_in_list),
    AfterValidator(check_not_empty),
    _SCALAR_OR_LIST_SCHEMA,
]
StringList = Annotated[tuple[str, ...], BeforeValidator(_wrap_in_list), _SCALAR_OR_LIST_SCHEMA]
