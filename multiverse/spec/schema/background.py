"""`data.background`: one name for a background variable whose column or codes differ between cycles."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator

from multiverse.spec.schema.base import SpecModel

# SPSS and Stata both accept such a name, so it can be a column of exported scores.
_NAME_PATTERN = re.compile(r"[^\W\d_]\w{0,31}")


class BackgroundColumn(SpecModel):
    """The column that holds a background variable."""

    column: Annotated[str, Field(min_length=1)]
    """A column of the response files or of `join`."""
    levels: Annotated[dict[str, Annotated[str, Field(min_length=1)]], Field(min_length=1)] | None = None
    """A name for each value. Values of one name are one level, and unlisted values are unknown."""


def _validate_column(value: Any) -> BackgroundColumn:
    if not isinstance(value, str | Mapping | BackgroundColumn):
        raise ValueError(f"expected a column name or {{column: NAME, levels: ...}}, not {value!r}")
    return BackgroundColumn.model_validate({"column": value} if isinstance(value, str) else value)


def _validate_definition(value: Any) -> BackgroundColumn | dict[str, BackgroundColumn] | None:
    if value is None:
        return None
    if isinstance(value, Mapping) and value and value.keys().isdisjoint(BackgroundColumn.model_fields):
        return {str(cycle): _validate_column(column) for cycle, column in value.items()}
    return _validate_column(value)


def _serialize_definition(definition: Any) -> Any:
    if isinstance(definition, Mapping):
        return {cycle: _serialize_definition(column) for cycle, column in definition.items()}
    return definition and definition.model_dump(mode="json", exclude_none=True)


def _check_names(definitions: dict[str, Any]) -> dict[str, Any]:
    for name in definitions:
        if not _NAME_PATTERN.fullmatch(name):
            raise ValueError(f"'{name}' must be a letter followed by up to 31 letters, digits or underscores")
    if len(set(map(str.casefold, definitions))) < len(definitions):
        raise ValueError("two names differ only in case")
    return definitions


# Each value is a `BackgroundColumn`, one for each cycle name, or None, which disables a preset's variable.
BackgroundDefinitions = Annotated[
    dict[
        str,
        Annotated[
            Any,
            PlainValidator(
                _validate_definition,
                json_schema_input_type=str | BackgroundColumn | dict[str, str | BackgroundColumn] | None,
            ),
            PlainSerializer(_serialize_definition, when_used="json"),
        ],
    ],
    AfterValidator(_check_names),
]
