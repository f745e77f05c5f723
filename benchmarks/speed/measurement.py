"""Measure wall time, CPU time and peak memory.

This module imports only the standard library, so that it adds nothing to the measurements.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CommandUsage:
    """The wall and CPU seconds of a command, and the peak memory of its largest process."""

    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.wall_seconds:.1f} s ({self.cpu_seconds:.0f} CPU s), {self.peak_bytes / 1e9:.2f} GB"


def get_peak_memory(child_usage: resource.struct_rusage | None = None) -> int:
    """Return the peak resident bytes of this process, or of the finished child with `child_usage`."""
    status_path = Path("/proc/self/status")
    if child_usage is None and status_path.exists():
        # On Linux, `ru_maxrss` includes the parent's peak before `exec`, and VmHWM does not.
        return 1024 * int(status_path.read_text().split("VmHWM:")[1].split()[0])
    usage = child_usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure_cpu_time[T](function: Callable[[], T], repeat_count: int = 3) -> tuple[float, T]:
    """Return the minimum CPU seconds of `repeat_count` calls, and the last result.

    The minimum excludes the loading of compiled code in the first call.
    """
    durations = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        result = function()
        durations.append(time.process_time() - start_time)
    return min(durations), result


def measure_command(*arguments: object, cache_directory: str | Path) -> CommandUsage:
    """Run the `multiverse` command in a subprocess. Raise `CalledProcessError` if it or a universe fails."""
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "multiverse", *map(str, arguments)],
        env=os.environ | {"MULTIVERSE_CACHE": str(cache_directory)},
        stdout=subprocess.DEVNULL,
    )
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(wait_status), process.args)
    wall_seconds = time.perf_counter() - start_time
    return CommandUsage(wall_seconds, usage.ru_utime + usage.ru_stime, get_peak_memory(usage))
