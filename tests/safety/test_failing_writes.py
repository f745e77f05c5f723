"""Whichever file operation of a writing command fails, the earlier outputs stay whole."""

import errno
import functools
import os
import re
import resource
import shutil
from contextlib import contextmanager
from contextvars import Context
from pathlib import Path

import pytest

import multiverse
from multiverse.cli import app
from multiverse.engine.cache import Cache
from multiverse.errors import ResultsError
from multiverse.inference.official.estimates import build_empty_official_table
from multiverse.results.diagnostics import load_diagnostics
from multiverse.results.tables.official import write_official_files
from tests.safety.file_operations import intercept_file_operations
from tests.safety.tiny_study import invoke_cli, read_files

MAX_EXHAUSTIVE_COUNT = 150
SMALL_SIMULATION = ("--countries", 2, "--cycles", 1, "--students", 60, "--set", "schools=4")
COMMANDS = {
    "run": ("run", "new.yaml", "--out", "out"),
    "diagnose": ("diagnose", "new.yaml", "--out", "out"),
    "report": ("report", "out"),
    "figure": ("figure", "other", "league", "--out", "out/league.svg", "--force"),
    "scores": ("scores", "new.yaml", "--out", "out/scores.csv", "--force"),
    "simulate": ("simulate", *SMALL_SIMULATION, "--out", "out/new"),
    "init": ("init", "students.csv", "--out", "out/new"),
    "official": ("official", "official.yaml", "--out", "out/official"),
    "save": None,
}


@pytest.fixture(autouse=True)
def earlier_outputs(study):
    for name in ("league.svg", "scores.csv", "report.html"):
        Path("out", name).write_text("earlier")
    Path("out/official").mkdir()
    write_official_files(Path("out/official"), build_empty_official_table())


@pytest.fixture
def memoize_computation(monkeypatch):
    """Compute only once what writes no file, since each test repeats one command hundreds of times."""

    def memoize_function(target):
        module_name, _, name = target.rpartition(".")
        function, values = getattr(__import__(module_name, fromlist=[name]), name), []

        def call_once(*arguments, **options):
            if not values:
                values.append(function(*arguments, **options))
            return values[0]

        monkeypatch.setattr(target, call_once)

    for target in (
        "api.runs.build_plan",
        "api.diagnostics.build_plan",
        "api.publishing.WeightedTables",
        "api.publishing.compute_scheme_weights",
        "api.publishing.build_effect_table",
        "api.collector.build_closed_form_tables",
        "report.page.PanelCollection",
        "report.page.build_sections",
        "report.page.build_diagnostic_sections",
        "report.html.rendering.build_findings",
        "cli.commands.run.render_summary",
        "cli.commands.figure.make_figure",
        "cli.commands.figure.render_signed_figure",
    ):
        memoize_function(f"multiverse.{target}")


def execute_command(name):
    """Return the exit code and the error message."""
    if COMMANDS[name]:
        result = invoke_cli(*COMMANDS[name])
        return result.exit_code, result.stderr
    try:
        multiverse.load("other").save("out")
    except ResultsError as error:
        return 2, str(error)
    return 0, ""


def get_stored_titles():
    """Check every table and array against its manifest, and return the titles of the run and diagnostics."""
    stored_parts = multiverse.load("out"), load_diagnostics(Path("out"))
    for stored in stored_parts:
        stored.verifier.verify_all_files()
    return tuple(stored.title for stored in stored_parts)


def split_outputs(files):
    """Group the visible files by the unit that is replaced together. The manifest has a time stamp."""
    units = {}
    for name, content in files.items():
        if not name.startswith(".") and "/." not in name and not name.endswith("manifest.json"):
            unit = name.partition("/")[0]
            unit = (
                unit
                if unit in ("diagnostics", "new", "official", "league.svg", "scores.csv", "report.html")
                else "run"
            )
            # Of a new report, only the start and the end are the same each time.
            units.setdefault(unit, {})[name] = (
                content[:50] + content[-50:] if unit == "report.html" else content
            )
    return units


def fail_operation(remaining_operations, description):
    if next(remaining_operations, None) == 0:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), description)


def select_operations(operations):
    """Return (index, description) of the operations to fail: all of them with MULTIVERSE_EXHAUSTIVE=1.

    `run` and `save` repeat the same steps for each of some 45 tables. By default, of the operations that
    differ only in the table's name, the first and the last are selected.
    """
    entries = list(enumerate(operations))
    if os.environ.get("MULTIVERSE_EXHAUSTIVE") or len(operations) <= MAX_EXHAUSTIVE_COUNT:
        return entries
    entries_by_kind = {}
    for entry in entries:
        entries_by_kind.setdefault(re.sub(r"\w+\.(csv|parquet)$", "", entry[1]), []).append(entry)
    return sorted({entry for similar in entries_by_kind.values() for entry in (similar[0], similar[-1])})


def restore_files(files):
    shutil.rmtree("out")
    for name, content in files.items():
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_bytes(content)


def test_every_writing_command_is_covered():
    assert {command.name for command in app.registered_commands} - COMMANDS.keys() == {
        "plan",
        "choices",
        "cache",
    }


@pytest.mark.usefixtures("memoize_computation")
@pytest.mark.parametrize("name", COMMANDS)
def test_each_failing_operation_leaves_earlier_outputs_whole(study, name):
    old_files, operations, visited_titles = read_files("out"), [], []

    def check_as_if_killed(description):
        operations.append(description)
        # In the command's own context, the results would count as its inputs.
        visited_titles.append(Context().run(get_stored_titles))

    with intercept_file_operations(study, check_as_if_killed):
        assert execute_command(name) == (0, "")
    old_units, new_units = split_outputs(old_files), split_outputs(read_files("out"))
    assert new_units != old_units
    assert visited_titles[0] == ("old", "old")
    restore_files(old_files)

    selected_operations, failure_count = select_operations(operations), 0
    for index, description in selected_operations:
        countdown = iter(range(index, -1, -1))
        with intercept_file_operations(study, functools.partial(fail_operation, countdown)):
            exit_code, message = execute_command(name)
        assert next(countdown, None) is None, f"{description} was not reached"
        files = read_files("out")
        units, titles = split_outputs(files), get_stored_titles()
        if exit_code == 0:
            # The operation was a cleanup after the commit, or created a directory that exists.
            assert units == new_units, description
        else:
            failure_count += 1
            assert exit_code == 2 and "Free some disk space" in message, description
            # `diagnose` and `save` write two outputs in turn, and the first may have been committed.
            first_units = {"diagnose": ["diagnostics"], "save": ["run", "report.html"]}.get(name, [])
            if "new" in titles:
                assert first_units, description
                assert units == old_units | {unit: new_units[unit] for unit in first_units}, description
            else:
                assert files == old_files, description
        if files != old_files:
            restore_files(old_files)
    assert failure_count > len(selected_operations) / 3


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", COMMANDS)
def test_write_that_stops_midway_leaves_no_fragment(name):
    old_files = read_files("out")
    with limit_file_size(200):
        exit_code, message = execute_command(name)
    assert exit_code == 2 and "Earlier output is kept" in message
    assert read_files("out") == old_files


@pytest.mark.parametrize("suffix", ["sav", "dta", "parquet"])
def test_scores_that_lack_their_last_byte_replace_nothing(suffix):
    arguments = ("scores", "new.yaml", "--out", f"out/scores.{suffix}", "--force")
    assert invoke_cli(*arguments).exit_code == 0
    old_files = read_files("out")
    with limit_file_size(len(old_files[f"scores.{suffix}"]) - 1):
        result = invoke_cli(*arguments)
    assert result.exit_code == 2 and "Earlier output is kept" in result.stderr
    assert read_files("out") == old_files


def test_files_of_a_killed_run_are_never_mixed_and_are_restored(study, tmp_path):
    old_files, new_files, snapshots = read_files("out"), read_files("other"), []
    differing_names = [
        name for name in new_files if "diagnostics" not in name and old_files[name] != new_files[name]
    ]

    def take_snapshot(description):
        if description.startswith("os.rename") and "diagnostics" not in description:
            files = read_files("out")
            is_old = {
                files[name] == old_files[name] for name in {*differing_names} & {*files} - {"manifest.json"}
            }
            assert len(is_old) <= 1
            if description.endswith(("summary.csv", "/manifest.json")):
                snapshots.append(files)

    with intercept_file_operations(study, take_snapshot):
        multiverse.load("other").save("out")
    assert len(snapshots) >= 3
    for files in (snapshots[0], snapshots[-2], snapshots[-1]):
        restore_files(files)
        assert multiverse.load("out").summary["estimate"].mean() == pytest.approx(500)
        assert invoke_cli("report", "out").exit_code == 0
        assert read_files("out") | {"report.html": b"earlier"} == old_files


def test_csv_that_is_open_in_excel_is_named(study):
    def deny_access(description):
        if description.endswith(str(Path("out", "summary.csv"))):
            raise PermissionError(errno.EACCES, "The file is being used by another process", "summary.csv")

    old_files = read_files("out")
    with intercept_file_operations(study, deny_access):
        exit_code, message = execute_command("run")
    assert exit_code == 2 and "summary.csv" in message and "Close the file" in message
    assert read_files("out") == old_files


def test_deviations_may_be_a_link_to_another_disk(study, tmp_path, monkeypatch):
    other_disk, replace_file = Path("out/deviations").rename(tmp_path / "disk"), os.replace
    Path("out/deviations").symlink_to(other_disk)

    def replace_within_disk(source, target):
        if len({Path(path).resolve().is_relative_to(other_disk) for path in (source, target)}) == 2:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        replace_file(source, target)

    monkeypatch.setattr(os, "replace", replace_within_disk)
    assert execute_command("run")[0] == 0
    assert get_stored_titles() == ("new", "old") and Path("out/deviations").is_symlink()
    assert read_files(other_disk) == read_files("other/deviations")


@pytest.mark.parametrize(
    ("error", "expected_exit_code"), [(KeyboardInterrupt(), 130), (SystemExit(143), 143)]
)
def test_interrupted_report_leaves_the_earlier_run(study, error, expected_exit_code):
    def interrupt_report(description):
        if description.startswith("os.rename") and "report.html." in description:
            raise error

    old_files = read_files("out")
    with intercept_file_operations(study, interrupt_report):
        assert execute_command("run")[0] == expected_exit_code
    assert read_files("out") == old_files


def test_each_failing_cache_operation_leaves_only_whole_private_entries(tmp_path):
    cache, operations = Cache(tmp_path / "cache"), []
    key = "0" * 32
    with intercept_file_operations(tmp_path, operations.append):
        cache.put(key, (1, 2))
    (entry_path,) = cache.list_entries()
    assert entry_path.stat().st_mode & 0o777 == 0o600
    for index in range(len(operations)):
        countdown = iter(range(index, -1, -1))
        with intercept_file_operations(tmp_path, functools.partial(fail_operation, countdown)):
            Cache(cache.directory).put(key, (3, 4))
        assert cache.get(key) in ((1, 2), (3, 4)) and cache.list_entries() == [entry_path]
