"""Rendering of the catalog of choices, derived entirely from the option definitions."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from multiverse.spec.grid.bundles import BUNDLES, Bundle
from multiverse.spec.option_parameters import (
    OptionParameter,
    format_parameter_value,
    get_description,
    get_parameters,
)
from multiverse.spec.options import Catalog, Choice, Option, PerValueShorthand, SelectionOption
from multiverse.spec.schema.validation import get_type_adapter

_BOUND_LABELS = {
    "exclusiveMinimum": "above",
    "minimum": "from",
    "exclusiveMaximum": "below",
    "maximum": "up to",
}


def render_choices(catalog: Catalog, *extra_choices: Choice) -> RenderableType:
    """Render `catalog` for the terminal, followed by `extra_choices`, which have no default option."""
    width = max(
        len(_format_usage(option_type)) for choice in catalog.values() for option_type in choice.option_types
    )
    renderables: list[RenderableType] = [Text("The first option of each choice is its default.")]
    for choice in (*catalog.values(), *extra_choices):
        table = Table(box=None, show_header=False)
        table.add_column(style="cyan", width=width)
        table.add_column(overflow="fold")
        for option_type, lines in _describe_parameters(choice, "{}"):
            notes = (Text(line, style="dim") for line in lines)
            table.add_row(
                Text(_format_usage(option_type)),
                Text("\n").join([Text(get_description(option_type)), *notes]),
            )
        renderables += [Text.assemble("\n", (choice.name, "bold"), ": ", choice.description), table]
    return Group(*renderables)


def render_bundles() -> RenderableType:
    table = Table(box=None, show_header=False)
    table.add_column(style="cyan", no_wrap=True)
    table.add_column(overflow="fold")
    for name, bundle in BUNDLES.items():
        table.add_row(
            name,
            Text.assemble(f"{bundle.title}: {_format_bundle_options(bundle)}.\n", (bundle.caveat, "dim")),
        )
    return Group(Text.assemble("\n", ("bundles", "bold"), ": Options that approximate a practice."), table)


def format_bundles_markdown() -> str:
    lines = [
        f"| `{name}` | {bundle.title} | {_format_bundle_options(bundle, '`{}`')} | {bundle.caveat} |"
        for name, bundle in BUNDLES.items()
    ]
    return "\n".join(["| Bundle | Stands for | Options | Where it differs |", "|---|---|---|---|", *lines])


def _format_bundle_options(bundle: Bundle, template: str = "{}") -> str:
    return ", ".join(template.format(f"{choice}: {option}") for choice, option in bundle.options.items())


def format_choices_markdown(catalog: Catalog, *extra_choices: Choice) -> str:
    """Return one Markdown table per choice. `extra_choices` have no default option."""
    sections = []
    for choice in (*catalog.values(), *extra_choices):
        lines = [f"### `{choice.name}`", "", choice.description, "", "| Option | Meaning | Parameters |"]
        lines.append("|---|---|---|")
        for option_type, notes in _describe_parameters(choice, "`{}`"):
            is_default = option_type is choice.option_types[0] and choice not in extra_choices
            usage = f"`{_format_usage(option_type)}`" + (" (default)" if is_default else "")
            fields = (
                field.replace("|", r"\|")
                for field in (usage, get_description(option_type), "<br>".join(notes))
            )
            lines.append(f"| {' | '.join(fields)} |")
        sections.append("\n".join(lines))
    return "\n\n".join(sections)


def _format_usage(option_type: type[Option]) -> str:
    if issubclass(option_type, SelectionOption):
        return f"{option_type.name}: {{COLUMN: VALUE}}"
    return f"{option_type.name}: COLUMN" if issubclass(option_type, PerValueShorthand) else option_type.name


def _describe_parameters(choice: Choice, template: str) -> Iterator[tuple[type[Option], list[str]]]:
    """Yield each option type with lines on its parameters. Shared parameters are described only once."""
    previous_descriptions: dict[str, str] = {}
    for option_type in choice.option_types:
        is_shorthand = issubclass(option_type, SelectionOption | PerValueShorthand)
        parameters = {} if is_shorthand else get_parameters(option_type)
        descriptions = {
            template.format(name): _describe_parameter(parameter) for name, parameter in parameters.items()
        }
        repeated_names = [
            name
            for name, description in descriptions.items()
            if previous_descriptions.get(name) == description
        ]
        lines = [
            f"{name}: {description}"
            for name, description in descriptions.items()
            if name not in repeated_names
        ]
        if repeated_names:
            lines.append(f"{', '.join(repeated_names)}: as above.")
        yield option_type, lines
        previous_descriptions |= descriptions


def _describe_parameter(parameter: OptionParameter) -> str:
    """Return the parameter's description, followed by its allowed values and its default."""
    schema = get_type_adapter(parameter.annotation).json_schema()
    bounds = (
        f"{label} {format_parameter_value(schema[bound])}"
        for bound, label in _BOUND_LABELS.items()
        if bound in schema
    )
    allowed_values = " or ".join(map(format_parameter_value, schema.get("enum", ()))) or ", ".join(bounds)
    default = "required" if parameter.is_required else f"default {format_parameter_value(parameter.default)}"
    default = "optional" if parameter.default in (None, (), "") else default
    return f"{parameter.description.rstrip('.')} ({'; '.join(filter(None, (allowed_values, default)))})."
