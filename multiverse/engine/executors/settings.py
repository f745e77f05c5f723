"""Dask configuration for the clusters that a run starts itself, locally or through a batch system."""

import dask

LOOPBACK_HTTP_ADDRESS = "127.0.0.1:0"
"""Dask always opens an HTTP port, by default on all interfaces. The settings below remove its routes."""

MALLOC_ENVIRONMENT = {
    # Dask's default returns freed memory to the OS at once, so every large array would page-fault again.
    "MALLOC_TRIM_THRESHOLD_": 2**28,
    "MALLOC_MMAP_THRESHOLD_": 2**25,
}
WORKER_SETTINGS = {
    "distributed.admin.tick.limit": "1h",
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # The running fit holds most of the memory: a paused worker would never resume, and spilling would only
    # write student data to disk.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
}
SCHEDULER_SETTINGS = {
    "distributed.admin.tick.limit": "1h",
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.work-stealing-interval": "100ms",
    # The memory manager would drop a worker's replica of the data between two fits.
    "distributed.scheduler.active-memory-manager.start": False,
}


def extend_preloads(role: str, *preloads: str) -> list[str]:
    """Return the user's configured preload scripts for `role` ("worker" or "nanny"), then `preloads`."""
    return [*dask.config.get(f"distributed.{role}.preload"), *preloads]
