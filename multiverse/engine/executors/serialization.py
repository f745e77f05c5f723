"""Serialization of tasks, and their execution on a worker. The scheduler never unpickles their contents."""

import pickle
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any

import cloudpickle
import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from multiverse.arrays import IntArray
from multiverse.engine.cache import get_source_version
from multiverse.engine.executors.base import Task
from multiverse.engine.executors.tls_patch import install_tls_patch
from multiverse.errors import ClusterError


class _TaskPickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Pickle SciPy's ufuncs by name. They lack `__module__`, so pickle would pick any importer's."""
        if isinstance(value, np.ufunc):
            name = value.__name__
            if getattr(special, name, None) is value:
                return getattr, (special, name)
        return super().reducer_override(value)


def serialize_call(task: Task) -> bytes:
    """Cloudpickle the function and arguments. Dask tries plain pickle, which sends a user's class by name."""
    buffer = BytesIO()
    try:
        _TaskPickler(buffer).dump((task.function, task.arguments))
    except (pickle.PicklingError, TypeError) as error:
        raise ClusterError(
            f"A registered option or statistic refers to something that cannot be sent to a worker: {error}. "
            "Create it inside the method that uses it, or run on threads."
        ) from error
    return buffer.getvalue()


def serialize_value(value: object) -> tuple[bytes | IntArray, ...]:
    """Return a pickle header followed by byte views of the arrays, which Dask sends without copying."""
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return header, *(np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers)


@dataclass(frozen=True)
class SharedValue:
    """A shared value on a worker. Transfers between workers use `serialize_value` too."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return deserialize_value, serialize_value(self.value)


def deserialize_value(header: bytes, *buffers: IntArray) -> SharedValue:
    """Invert `serialize_value`. Buffers are copied, since NumPy sums unaligned arrays in another order."""
    return SharedValue(pickle.loads(header, buffers=[buffer.copy() for buffer in buffers]))


def run_call(client_version: str, serialized_call: bytes, *shared_values: SharedValue) -> Any:
    """Run the output of `serialize_call` on a worker, whose source version must equal `client_version`."""
    if client_version != get_source_version():
        raise build_version_error("a worker")
    _configure_worker_process()
    try:
        function, arguments = cloudpickle.loads(serialized_call)
    except ImportError as error:
        raise ClusterError(
            f"A registered class uses the module {error.name}, which a worker lacks. Install it there, "
            "or move what the option needs into the file that defines it."
        ) from error
    return function(*arguments, *(shared.value for shared in shared_values))


def build_version_error(worker_names: str) -> ClusterError:
    return ClusterError(
        f"multiverse is missing, or is another version, on {worker_names}. Install the same version on "
        "every machine, and restart the workers."
    )


@cache
def _configure_worker_process() -> None:
    """Limit BLAS to one thread, and patch TLS in workers that were started without the preload script."""
    threadpool_limits(1)
    install_tls_patch()
