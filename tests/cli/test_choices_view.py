from multiverse.cli.choices_view import format_choices_markdown, render_choices
from multiverse.cli.terminal import create_console
from tests.spec.toy_catalog import TOY_CATALOG


def test_markdown_has_ranges_and_defaults():
    lines = format_choices_markdown(TOY_CATALOG).splitlines()
    assert "| `2pl` (default) | The option 2pl. |  |" in lines
    assert "| `where: {COLUMN: VALUE}` | The option where. |  |" in lines
    assert "| `haebara` | The option haebara. | `power`: as above. |" in lines
    assert (
        "| `haberman` | The option haberman. | "
        "`power`: The power of the loss (above 0, up to 2; default 2).<br>"
        "`form`: What is linked (difficulties or intercepts; default difficulties). |"
    ) in lines


def test_the_terminal_view_has_every_option(capsys):
    create_console().print(render_choices(TOY_CATALOG))
    output = capsys.readouterr().out
    assert all(
        f"The option {option_type.name}." in output
        for choice in TOY_CATALOG.values()
        for option_type in choice.option_types
    )
