import shutil

import pytest

from multiverse.engine.executors.base import ThreadExecutor
from tests.safety.tiny_study import invoke_cli, write_study


@pytest.fixture(scope="module", autouse=True)
def use_threads():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("multiverse.engine.executors.local.start_local_executor", ThreadExecutor)
        # The library is 5 MB of every report, and holds nothing of the run.
        patch.setattr("multiverse.report.html.rendering._read_plotly_script", lambda: "")
        yield


@pytest.fixture(scope="module")
def original_study(tmp_path_factory, use_threads):
    """The study, with the results and diagnostics of old.yaml in `out`, and those of new.yaml in `other`."""
    directory = tmp_path_factory.mktemp("study")
    write_study(directory)
    for spec_name, output_name in (("old.yaml", "out"), ("new.yaml", "other")):
        for command in ("diagnose", "run"):
            result = invoke_cli(command, directory / spec_name, "--out", directory / output_name)
            assert result.exit_code == 0, result.output
    return directory


@pytest.fixture
def study(original_study, tmp_path, monkeypatch):
    """A copy of `original_study`, which is the working directory."""
    directory = shutil.copytree(original_study, tmp_path / "study")
    monkeypatch.chdir(directory)
    return directory
