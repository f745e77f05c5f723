"""The on-disk cache of task results. Entries are pickle-free NumPy archives, and any can be deleted."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from multiverse.data.formats.table_cache import TABLE_SUFFIX
from multiverse.engine.tasks import SerializedFindings, TaskFailure
from multiverse.files.atomic import PRIVATE_DIRECTORY_MODE, open_atomic
from multiverse.inference import universe_result
from multiverse.scaling.calibration import result as calibration_result
from multiverse.scaling.resamples import Resamples

_STORABLE_TYPES = {
    cls.__name__: cls
    for cls in (
        Resamples,
        SerializedFindings,
        *vars(calibration_result).values(),
        *vars(universe_result).values(),
    )
    if isinstance(cls, type) and is_dataclass(cls)
}
_SUFFIX = ".stage"


@cache
def get_source_version() -> str:
    """Return a hash of the package's source code."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


@cache
def get_package_versions() -> dict[str, str]:
    return {
        name: version(name) for name in ("multiverse", "numpy", "scipy", "numba", "pandas", "pyarrow", "dask")
    }


def compute_cache_key(*inputs: object) -> str:
    """Return a cache key that hashes `inputs`, the source code and the numerical libraries' versions."""
    code_versions = (
        get_source_version(),
        [get_package_versions()[name] for name in ("numpy", "scipy", "numba")],
    )
    return hashlib.sha256(repr((code_versions, inputs)).encode()).hexdigest()[:32]


def get_cache_directory() -> Path:
    """Return `$MULTIVERSE_CACHE`, or else the platform's user cache directory."""
    return Path(os.environ.get("MULTIVERSE_CACHE") or user_cache_path("multiverse"))


class Cache:
    """A content-keyed store. If `directory` or a key is None, lookups miss and nothing is stored.

    `write_error` is the first failed write, after which no more are attempted.
    """

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        self.write_error: OSError | None = None

    def get(self, key: str | None) -> object:
        """Return the stored value, or None if its entry is missing or corrupt."""
        if self.directory is None or key is None:
            return None
        try:
            with (
                (self.directory / f"{key}{_SUFFIX}").open("rb") as file,
                np.load(file, allow_pickle=False) as arrays,
            ):
                return _deserialize_tree(json.loads(arrays["tree"].tobytes()), arrays)
        except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
            return None

    def put(self, key: str | None, value: object) -> None:
        """Store `value`, unless it is a failure, whose cause may be temporary."""
        if self.directory is None or key is None or self.write_error or isinstance(value, TaskFailure):
            return
        arrays: dict[str, Any] = {}
        tree = np.frombuffer(json.dumps(_serialize_tree(value, arrays)).encode(), np.uint8)
        try:
            self.directory.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            with open_atomic(self.directory / f"{key}{_SUFFIX}", private=True, durable=False) as file:
                np.savez(file, tree=tree, **arrays)
        except OSError as error:
            self.write_error = error

    def partition_requests[K, T](
        self, requests: Iterable[K], get_key: Callable[[K], str | None], result_type: type[T]
    ) -> tuple[list[tuple[K, T]], list[K]]:
        """Return the `requests` that are cached, each with its result, and those that are not."""
        hits: list[tuple[K, T]] = []
        misses = []
        for request in requests:
            result = self.get(get_key(request))
            if result is not None and isinstance(result, result_type):
                hits.append((request, result))
            else:
                misses.append(request)
        return hits, misses

    def get_or_compute[K, T, F](
        self,
        keys: Mapping[K, str | None],
        result_type: type[T],
        compute: Callable[[list[K]], Generator[tuple[K, T | F]]],
    ) -> Generator[tuple[K, T | F]]:
        """Yield the cached results, and then those of `compute(misses)`, which are stored as they arrive.

        `compute` is not called if all of `keys` are cached. `F` is the type of its failures, if it has any.
        """
        hits, misses = self.partition_requests(keys, keys.__getitem__, result_type)
        yield from hits
        if misses:
            with closing(compute(misses)) as results:
                for request, result in results:
                    self.put(keys[request], result)
                    yield request, result

    def list_entries(self) -> list[Path]:
        """Return the paths of complete and partial entries, ignoring unrelated files in the directory."""
        if self.directory is None:
            return []
        return [
            path
            for suffix in (_SUFFIX, TABLE_SUFFIX)
            for path in self.directory.glob(f"{'[0-9a-f]' * 32}{suffix}*")
        ]


def _serialize_tree(value: Any, arrays: dict[str, Any]) -> Any:
    """Convert `value` to a JSON tree, moving its arrays into `arrays` under generated names."""
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        field_trees = {
            field.name: _serialize_tree(getattr(value, field.name), arrays) for field in fields(value)
        }
        return {"type": type(value).__name__, "fields": field_trees}
    return [_serialize_tree(child, arrays) for child in value] if isinstance(value, tuple) else value


def _deserialize_tree(tree: Any, arrays: Any) -> Any:
    """Invert `_serialize_tree`."""
    if isinstance(tree, list):
        return tuple(child if isinstance(child, str) else _deserialize_tree(child, arrays) for child in tree)
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return arrays[tree["array"]]
    return _STORABLE_TYPES[tree["type"]](
        **{name: _deserialize_tree(child, arrays) for name, child in tree["fields"].items()}
    )
