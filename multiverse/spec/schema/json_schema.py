"""The JSON Schema of a spec, for completion and validation in editors."""

from typing import Any, get_args

from multiverse.spec.grid.bundles import BUNDLES
from multiverse.spec.option_parameters import OptionParameter, get_description, get_parameters
from multiverse.spec.options import Catalog, Choice, Option, SelectionOption
from multiverse.spec.schema.data import DataSpec
from multiverse.spec.schema.root import TOP_LEVEL_KEYS, ErrorComponent, WeightingScheme
from multiverse.spec.schema.statistics import iter_statistic_schemas
from multiverse.spec.schema.validation import get_type_adapter

type JsonSchema = dict[str, Any]

_STRING_OR_NUMBER: JsonSchema = {"type": ["string", "number"]}


def build_json_schema(catalog: Catalog, analyses: tuple[type[Option], ...] = ()) -> JsonSchema:
    """Build the schema (draft 2020-12). It covers keys, options and ranges; `plan` validates the rest."""
    definitions: JsonSchema = {}

    def convert_annotation(annotation: Any) -> JsonSchema:
        schema = get_type_adapter(annotation).json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema

    properties = {
        name: convert_annotation(key.annotation)
        for name, key in TOP_LEVEL_KEYS.items()
        if key.annotation is not None
    }
    properties["data"] = convert_annotation(DataSpec)
    for name, choice in catalog.items():
        definitions[name] = {"anyOf": _build_option_schemas(choice.option_types)}
    properties["choices"] = _build_object(
        {
            name: _allow_list(_build_choice_reference(choice)) | {"description": choice.description}
            for name, choice in catalog.items()
        }
    )
    selectors = {name: _build_selector_schema(choice) for name, choice in catalog.items()}
    properties["reference"] = _build_object(selectors)
    exclusion_rule = _build_object({name: _allow_list(selector) for name, selector in selectors.items()})
    properties["exclude"] = _allow_list(exclusion_rule)
    properties["statistics"] = _allow_list({"anyOf": list(iter_statistic_schemas())})
    analysis_schemas = _build_option_schemas(analyses)
    properties["diagnostics"] = _allow_list({"anyOf": analysis_schemas}) if analysis_schemas else {}
    properties["bundles"] = _allow_list({"enum": list(BUNDLES)})
    properties["errors"] = _allow_list({"enum": list(get_args(ErrorComponent))})
    weights = {"type": "object", "additionalProperties": {"type": "number", "minimum": 0}}
    properties["weighting"]["properties"]["declared"] |= _build_object(dict.fromkeys(catalog, weights))
    properties["weighting"] = {"anyOf": [{"enum": list(get_args(WeightingScheme))}, properties["weighting"]]}
    described_properties = {
        name: properties[name] | {"description": key.description} for name, key in TOP_LEVEL_KEYS.items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "multiverse spec",
        **_build_object(described_properties, required=["data"]),
        "$defs": definitions,
    }


def _build_object(properties: JsonSchema, required: list[str] | None = None) -> JsonSchema:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | {"required": required} if required else schema


def _allow_list(schema: JsonSchema) -> JsonSchema:
    """Return a schema that accepts one instance of `schema`, or a list of them."""
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def _build_choice_reference(choice: Choice) -> JsonSchema:
    return {"$ref": f"#/$defs/{choice.name}"}


def _build_selector_schema(choice: Choice) -> JsonSchema:
    name_schema = {"enum": [option_type.name for option_type in choice.option_types]}
    label_schema = {"type": "string", "pattern": r"\(.*\)$"}
    return {"anyOf": [_build_choice_reference(choice), name_schema, label_schema]}


def _build_option_schemas(option_types: tuple[type[Option], ...]) -> list[JsonSchema]:
    return [
        schema | {"description": get_description(option_type)}
        for option_type in option_types
        for schema in _build_expression_schemas(option_type)
    ]


def _build_expression_schemas(option_type: type[Option]) -> list[JsonSchema]:
    """Return schemas for `name`, if no parameter is required, and for `name: ...`, if there are any."""
    definitions = get_parameters(option_type)
    required_names = [name for name, parameter in definitions.items() if parameter.is_required]
    schemas: list[JsonSchema] = [] if required_names else [{"const": option_type.name}]
    if issubclass(option_type, SelectionOption):
        scalar = {"type": ["string", "number", "boolean"]}
        conditions = {"type": "object", "minProperties": 1, "additionalProperties": _allow_list(scalar)}
        schemas.append(_build_object({option_type.name: conditions}, [option_type.name]))
    elif definitions:
        properties = {name: _build_parameter_schema(parameter) for name, parameter in definitions.items()}
        # The name of an option's only parameter may be omitted.
        unnamed_value = list(properties.values()) if len(properties) == 1 else []
        arguments = {"anyOf": [_build_object(properties, required_names), *unnamed_value]}
        schemas.append(_build_object({option_type.name: arguments}, [option_type.name]))
    return schemas


def _build_parameter_schema(parameter: OptionParameter) -> JsonSchema:
    value_schema = get_type_adapter(parameter.annotation).json_schema()
    if parameter.is_set_valued:
        value_schema = value_schema["items"]
    if value_schema == {"type": "string"}:
        value_schema = _STRING_OR_NUMBER
    return _allow_list(value_schema) | {"description": parameter.description}
