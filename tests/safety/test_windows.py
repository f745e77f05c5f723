"""Windows behavior that can be emulated on any platform, and Ctrl-C at start-up."""

import ctypes
import signal
import subprocess
import sys
from pathlib import PureWindowsPath
from unittest.mock import Mock, call

import pandas as pd
import pytest

from multiverse.cli.shell_quoting import format_command
from multiverse.data.drafting.cycles import infer_cycles
from multiverse.data.drafting.inferred_spec import DataFile
from multiverse.data.formats import open_sources
from multiverse.engine.executors import signals
from multiverse.results.tables.io import write_csv
from multiverse.spec.schema.data import FileFormatSpec


@pytest.mark.parametrize(("country", "has_mark"), [("Türkiye", True), ("Turkey", False)])
def test_csv_reads_the_same_in_excel_pandas_and_multiverse(tmp_path, country, has_mark):
    table, path = pd.DataFrame({"country": [country], "mean": [1.5]}), tmp_path / "table.csv"
    write_csv(path, table)
    content = path.read_bytes()
    assert content.startswith(b"\xef\xbb\xbf") == has_mark
    # Excel uses the system's code page unless there is a byte-order mark.
    assert content.decode("utf-8-sig" if has_mark else "cp1252") == f"country,mean\r\n{country},1.5\r\n"
    pd.testing.assert_frame_equal(pd.read_csv(path), table)
    assert open_sources([path.name], tmp_path, FileFormatSpec())[0].columns == ("country", "mean")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"D:\pisa\spec.yaml", {"": r"run D:\pisa\spec.yaml"}),
        (r"Ana's R&D\spec.yaml", {"": r'''run "Ana's R&D\spec.yaml"'''}),
        (
            r"\\pc\c$\it's.yaml",
            {"cmd.exe": r'''run "\\pc\c$\it's.yaml"''', "PowerShell": r"run '\\pc\c$\it''s.yaml'"},
        ),
        (r"a\%OS%.yaml", {"cmd.exe": r'run "a\\"^%"OS"^%".yaml"', "PowerShell": r"run 'a\%OS%.yaml'"}),
    ],
)
def test_command_is_quoted_for_both_windows_shells(path, expected):
    assert format_command(["run", path], "win32") == expected


def test_cycles_are_inferred_from_files_on_two_drives():
    paths = [PureWindowsPath(r"C:\study\2018\a.csv"), PureWindowsPath(r"D:\2022\a.csv")]
    files = infer_cycles([DataFile(path, source=None) for path in paths])
    assert [file.cycle for file in files] == ["2018", "2022"]


def test_workers_start_while_the_console_ignores_ctrl_c(monkeypatch):
    windll = Mock()
    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "windll", windll, raising=False)
        patch.setattr(signals, "sys", Mock(platform="win32"))
        with signals.block_sigint_in_children():
            assert windll.kernel32.SetConsoleCtrlHandler.mock_calls == [call(None, True)]
    assert windll.kernel32.SetConsoleCtrlHandler.mock_calls == [call(None, True), call(None, False)]
    assert signal.getsignal(signal.SIGINT) is not signal.SIG_IGN


@pytest.mark.parametrize("module_name", ["typer", "numpy._core._multiarray_umath"])
def test_ctrl_c_during_an_import_prints_no_traceback(module_name):
    code = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, details: event == "import" and details[0] == {module_name!r} and signal.raise_signal(2)
)
from multiverse.cli import main
main()
"""
    process = subprocess.run(
        [sys.executable, "-c", code, "plan", "absent.yaml"], capture_output=True, text=True
    )
    assert (process.returncode, process.stderr.strip()) == (130, "Interrupted.")
