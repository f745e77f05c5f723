import os

import pytest

from tests.engine.executors.mock_queue import CLUSTER, MockQueue
from tests.engine.executors.processes import Launcher


@pytest.fixture
def launcher(tmp_path, cache_directory):
    with Launcher(tmp_path) as launcher:
        yield launcher


@pytest.fixture
def install_queue(tmp_path, cache_directory, monkeypatch):
    """Return a function that puts a mock queue on PATH and returns (queue, cluster settings)."""
    queues = []

    def create_queue(system, **settings):
        queues.append(MockQueue(tmp_path / "queue", system))
        monkeypatch.setenv("PATH", str(tmp_path / "queue"), prepend=os.pathsep)
        return queues[0], CLUSTER | {"system": system} | settings

    monkeypatch.chdir(tmp_path)
    yield create_queue
    for queue in queues:
        for job_id in queue.session_ids:
            queue.kill_job(job_id)
