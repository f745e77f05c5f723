"""The `multiverse` command. Commands import the numerical packages lazily, so that --help is quick."""

from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from multiverse.cli import EXIT_INTERRUPTED
from multiverse.cli.commands import cache, choices, data, diagnose, figure, official, plan, run, scores
from multiverse.cli.entry_points import load_extensions
from multiverse.cli.terminal import EXIT_INVALID_INPUT
from multiverse.errors import OUT_OF_MEMORY_MESSAGE, MultiverseError
from multiverse.files.inputs import track_inputs


def _list_problems(error: Exception) -> tuple[str, ...]:
    if isinstance(error, MultiverseError):
        return error.problems
    return (OUT_OF_MEMORY_MESSAGE if isinstance(error, MemoryError) else str(error),)


class _ErrorHandlingGroup(TyperGroup):
    """A command group that turns user errors into a message and an exit code. Only bugs show a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            with track_inputs():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (MultiverseError, OSError, MemoryError) as error:
            for problem in _list_problems(error):
                typer.echo(f"{typer.style('Error:', fg='red', bold=True)} {problem}", err=True)
            raise typer.Exit(EXIT_INVALID_INPUT) from None
        except KeyboardInterrupt:
            typer.echo("Interrupted.", err=True)
            raise typer.Exit(EXIT_INTERRUPTED) from None


app = typer.Typer(
    cls=_ErrorHandlingGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run_spec)
app.command("plan")(plan.show_plan)
app.command("official")(official.show_official_results)
app.command("report")(run.regenerate_report)
app.command("diagnose")(diagnose.run_diagnostics)
app.command("figure")(figure.save_figure)
app.command("scores")(scores.write_scores)
app.command("choices")(choices.list_choices)
app.command("init")(data.init_spec)
app.command("simulate")(data.simulate_data)
app.command("cache")(cache.manage_cache)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"multiverse {version('multiverse')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """See how the rankings and trends of an assessment depend on the choices made in scaling it."""
    load_extensions()
