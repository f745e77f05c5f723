"""Fixtures of the data tests."""

import pytest

from multiverse.data.formats.table_cache import use_table_cache
from multiverse.engine.cache import get_cache_directory


@pytest.fixture
def save_csv(tmp_path):
    def save(frame, name="data.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.fixture
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def official(shared, empty_working_directory):
    """The directory of real official files. The working directory is empty, for `init` to write to.

    Direct loads share the session's table cache with the commands, so each R file is parsed once.
    """
    with use_table_cache(get_cache_directory()):
        yield shared / "data/official"
