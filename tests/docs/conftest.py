import pytest

from multiverse.engine.executors.base import ThreadExecutor
from multiverse.scaling.catalog import CHOICES


@pytest.fixture(autouse=True)
def isolate_example(tmp_path, monkeypatch):
    """Use an empty directory, restore the option registry, and use threads, which start faster."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("multiverse.engine.executors.local.start_local_executor", ThreadExecutor)
    for name, choice in CHOICES.items():
        monkeypatch.setitem(CHOICES, name, choice)
