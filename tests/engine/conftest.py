import pytest

import multiverse
from tests.engine.run_comparison import SPEC


@pytest.fixture(scope="session")
def serial_results():
    return multiverse.run(SPEC, workers=1, cache=False)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MULTIVERSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
