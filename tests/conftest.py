import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and reference values that cannot ship with the project."""
    directory = os.environ.get("MULTIVERSE_SHARED")
    if not directory or not Path(directory).is_dir():
        pytest.skip("MULTIVERSE_SHARED is not set to the directory of external data")
    return Path(directory).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MULTIVERSE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
