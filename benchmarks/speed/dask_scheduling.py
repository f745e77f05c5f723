"""Compare `DaskExecutor` with plain `scatter` and `as_completed`, for speed and after workers are killed.

    python -m benchmarks.speed.dask_scheduling [SPEC] [--repeats N]

Every trial runs SPEC without the cache, in a new process with two new local worker processes. All executors
use the same cluster settings, serialization and capacity, so they differ only in who places data and tasks.
Times exclude loading the data and starting the cluster.
"""

import argparse
import hashlib
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from contextlib import ExitStack
from typing import Any
from uuid import uuid4

import psutil
from distributed import Future, as_completed

import multiverse
from multiverse.engine.cache import get_source_version
from multiverse.engine.executors import local, serialization
from multiverse.engine.executors.base import Task

WORKER_COUNT = 2
EXECUTOR_NAMES = ("DaskExecutor", "scatter", "scatter with broadcast")
DEFAULT_SPEC = {
    "data": {"simulate": {"countries": 20, "cycles": 2, "students": 4000, "schools": 100, "dif_sd": 0.25}},
    "choices": {
        "irf": ["2pl", "1pl"],
        "dif": ["ignore", "partial", "separate"],
        "trend": ["original", "concurrent"],
    },
    "statistics": ["mean", "sd"],
}


class ScatterExecutor:
    """An executor that scatters each shared value once, and leaves the placement of tasks to Dask."""

    def __init__(self, worker_count: int, broadcast: bool) -> None:
        self.capacity = 2 * worker_count
        self._broadcast = broadcast
        self._resources = ExitStack()
        self._client = local.start_local_cluster(worker_count, self._resources)
        self._completed = as_completed(loop=self._client.loop)
        self._shared_values: dict[int, tuple[object, Future]] = {}
        self._tags: dict[object, object] = {}

    def submit(self, task: Task, tag: object) -> None:
        future = self._client.submit(
            serialization.run_call,
            get_source_version(),
            serialization.serialize_call(task),
            *map(self._scatter_value, task.shared_values),
            key=f"{task.function.__name__}-{uuid4()}",
        )
        self._tags[future.key] = tag
        self._completed.add(future)

    def wait_for_result(self) -> tuple[Any, Any]:
        future = next(self._completed)
        return self._tags.pop(future.key), future.result()

    def release_shared_value(self, shared_value: object) -> None:
        self._shared_values.pop(id(shared_value), None)

    def close(self) -> None:
        self._resources.close()

    def _scatter_value(self, value: object) -> Future:
        if id(value) not in self._shared_values:
            wrapped = serialization.SharedValue(value)
            future = self._client.scatter(wrapped, hash=False, broadcast=self._broadcast)
            self._shared_values[id(value)] = value, future
        return self._shared_values[id(value)][1]


def kill_workers(executor: Any, kill_count: int) -> None:
    """Kill `kill_count` workers, first those that hold the most shared values. Nannies restart them."""
    client = executor._client
    shared_keys = {future.key for _, future in executor._shared_values.values()}
    held_counts = {
        address: len(shared_keys.intersection(keys)) for address, keys in client.has_what().items()
    }
    addresses = sorted(held_counts, key=held_counts.__getitem__, reverse=True)[:kill_count]
    assert held_counts[addresses[0]], "no worker holds a shared value"
    for pid in client.run(lambda: psutil.Process().pid, workers=addresses).values():
        psutil.Process(pid).kill()


def run_trial(spec: str | dict[str, Any], executor_name: str, kill_count: int) -> dict[str, Any]:
    """Run `spec` in this process, and return the seconds and a hash of the estimates, or else the error."""
    start_default_executor = local.start_local_executor
    executor: Any = None
    start_time = 0.0

    def start_executor(worker_count: int) -> Any:
        nonlocal executor, start_time
        if executor_name == "DaskExecutor":
            executor = start_default_executor(worker_count)
        else:
            executor = ScatterExecutor(worker_count, broadcast=executor_name != "scatter")
        start_time = time.perf_counter()
        return executor

    def kill_after_first_result(stage: str, completed_count: int, total_count: int) -> None:
        if kill_count and completed_count == 1:
            kill_workers(executor, kill_count)

    local.start_local_executor = start_executor
    try:
        results = multiverse.run(
            spec, workers=WORKER_COUNT, processes=True, cache=False, progress=kill_after_first_result
        )
    except (CancelledError, multiverse.ClusterError) as error:
        return {"error": f"{type(error).__name__}: {str(error).partition('\n')[0]}"}
    seconds = time.perf_counter() - start_time
    return {"seconds": seconds, "hash": hashlib.sha256(results.estimates.to_csv().encode()).hexdigest()}


def run_trial_in_subprocess(
    spec_path: str | None, executor_name: str, kill_count: int = 0, timeout: float | None = None
) -> dict[str, Any]:
    command = [sys.executable, "-m", __spec__.name, "--trial", executor_name, "--kill-count", str(kill_count)]
    command += [spec_path] if spec_path else []
    try:
        process = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=timeout, check=True)
    except subprocess.TimeoutExpired:
        return {"error": f"still running after {timeout:.0f} s"}
    return json.loads(process.stdout.splitlines()[-1])


def compare_executors(spec_path: str | None, repeat_count: int) -> None:
    # The first trial also warms Numba's cache.
    expected_hash = run_trial_in_subprocess(spec_path, EXECUTOR_NAMES[0])["hash"]
    timings: dict[str, list[float]] = {name: [] for name in EXECUTOR_NAMES}
    for _ in range(repeat_count):
        for name in EXECUTOR_NAMES:
            trial = run_trial_in_subprocess(spec_path, name)
            assert trial["hash"] == expected_hash, f"{name} changed the estimates"
            timings[name].append(trial["seconds"])
    for name, seconds in timings.items():
        print(f"{name}: median {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})")

    timeout = 30 + 3 * max(map(max, timings.values()))
    for kill_count in (1, WORKER_COUNT):
        for name in EXECUTOR_NAMES:
            trial = run_trial_in_subprocess(spec_path, name, kill_count, timeout)
            if "error" in trial:
                outcome = f"FAILS, {trial['error']}"
            else:
                estimates = "identical" if trial["hash"] == expected_hash else "DIFFERENT"
                outcome = f"finishes in {trial['seconds']:.1f} s with {estimates} estimates"
            print(f"{name}, {kill_count} of {WORKER_COUNT} workers killed: {outcome}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("spec", nargs="?", help="spec file (default: 160,000 simulated students)")
    parser.add_argument("--repeats", type=int, default=3, help="timed trials per executor")
    parser.add_argument("--trial", choices=EXECUTOR_NAMES, help=argparse.SUPPRESS)
    parser.add_argument("--kill-count", type=int, default=0, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.trial:
        print(json.dumps(run_trial(arguments.spec or DEFAULT_SPEC, arguments.trial, arguments.kill_count)))
    else:
        compare_executors(arguments.spec, arguments.repeats)


if __name__ == "__main__":
    main()
