"""What `run` and `diagnose` share: execution options, the output directory and progress bars."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich import progress

from multiverse.cli.terminal import NoCache, create_console
from multiverse.errors import ResultsError
lazy from multiverse.results.manifest import has_results_of_other_spec


@dataclass(frozen=True)
class ExecutionOptions:
    """The flags that `run` and `diagnose` share. All but `no_cache` are named as in the Python API."""

    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The output directory.", show_default="results/<spec name>"),
    ] = None
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Worker processes.", show_default="one per core")
    ] = None
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use a Dask scheduler that is already running.")
    ] = None
    cluster: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Start workers as SLURM, PBS, SGE or LSF jobs, configured by this YAML file."
        ),
    ] = None
    no_cache: NoCache = False

    @contextmanager
    def open_api_arguments(self, output_directory: Path) -> Iterator[dict[str, Any]]:
        """Show progress bars, and yield the keyword arguments for `api.run` or `api.diagnose`."""
        arguments = asdict(self)
        arguments["cache"] = not arguments.pop("no_cache")
        with _show_progress_bars() as report_progress:
            yield arguments | {"out": output_directory, "processes": True, "progress": report_progress}


def add_execution_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expand the parameter `execution` of `command` into one flag per field of `ExecutionOptions`.

    Typer derives flags from a function's signature, and cannot share a group of them between commands.
    """
    option_parameters = inspect.signature(ExecutionOptions).parameters
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += option_parameters.values() if parameter.name == "execution" else [parameter]

    @wraps(command)
    def invoke_command(**arguments: Any) -> None:
        execution = ExecutionOptions(**{name: arguments.pop(name) for name in option_parameters})
        command(execution=execution, **arguments)

    vars(invoke_command)["__signature__"] = inspect.Signature(parameters)
    return invoke_command


def choose_output_directory(
    spec: Path, sample: int | None = None, smoke: bool = False, universe: str | None = None
) -> Path:
    """Return `results/<spec name>`, with a suffix for a partial run so that it never replaces a full one.

    Raise `ResultsError` if the directory holds the results of another spec with the same name.
    """
    if universe is not None:
        suffix = "-" + "".join(filter(str.isalnum, universe.lower()))
    else:
        suffix = "-smoke" if smoke else "-sample" if sample else ""
    directory = Path("results") / f"{spec.stem}{suffix}"
    if has_results_of_other_spec(directory, spec):
        raise ResultsError(
            f"{directory} holds the results of a spec of this name in another directory. Pass --out with "
            "a new directory, or with this one to replace them."
        )
    return directory


@contextmanager
def _show_progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback that draws one bar per stage on standard error, if that is a terminal."""
    error_console = create_console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=error_console,
        transient=True,
        disable=not error_console.is_terminal,
    )
    reading_bar = bars.add_task("Reading", total=None)
    stage_bars: dict[str, progress.TaskID] = {}

    def update_bar(stage: str, completed_count: int, total_count: int) -> None:
        if stage not in stage_bars:
            bars.update(reading_bar, visible=False)
            stage_bars[stage] = bars.add_task(stage.capitalize())
        bars.update(stage_bars[stage], completed=completed_count, total=total_count)

    with bars:
        yield update_bar
