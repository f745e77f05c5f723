"""The setup that `run` and `diagnose` share: output directory, cache, progress callback and manifest."""

import functools
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import ThreadpoolController

from multiverse.engine.cache import Cache, get_cache_directory, get_package_versions, get_source_version
from multiverse.engine.plan import Plan
from multiverse.notices import NO_EFFECT, Notice
from multiverse.results.manifest import hash_relative_path

type SpecSource = str | Path | Mapping[str, Any]
type ProgressCallback = Callable[[str, int, int], None]

_MAX_PROGRESS_UPDATES = 200
_get_threadpool_controller = functools.cache(ThreadpoolController)


@dataclass(frozen=True)
class Workspace:
    """One call's resources. Without `out`, `directory` exists while `temporary_directory` is referenced."""

    directory: Path
    temporary_directory: TemporaryDirectory[str] | None
    cache: Cache
    report_progress: ProgressCallback


def open_workspace(out: str | Path | None, cache: bool, progress: ProgressCallback | None) -> Workspace:
    temporary_directory = TemporaryDirectory(prefix="multiverse-") if out is None else None
    directory = Path(temporary_directory.name if temporary_directory else str(out))
    return Workspace(
        directory, temporary_directory, open_cache(cache), progress or _create_notebook_progress()
    )


def _create_notebook_progress() -> ProgressCallback:
    """Return a callback that updates a counter in a notebook, and does nothing elsewhere."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        return lambda *_: None
    display_handle = ipython.display.display(ipython.display.Pretty(""), display_id=True)

    def show_progress(stage: str, completed_count: int, total_count: int) -> None:
        if completed_count == total_count or not completed_count % max(
            1, total_count // _MAX_PROGRESS_UPDATES
        ):
            display_handle.update(ipython.display.Pretty(f"{completed_count:,} of {total_count:,} {stage}"))

    return show_progress


def open_cache(is_enabled: bool) -> Cache:
    return Cache(get_cache_directory() if is_enabled else None)


def limit_native_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread. Tasks run in parallel, and threaded sums depend on the thread count."""
    return _get_threadpool_controller().limit(limits=1)


def list_run_notices(plan: Plan, workspace: Workspace) -> list[Notice]:
    """Return the notices of the plan, and one if the cache could not be written."""
    notices, write_error = list(plan.notices), workspace.cache.write_error
    if write_error:
        text = f"Fits could not be cached, so a rerun will repeat them: {write_error.strerror}."
        notices.append(Notice(text, "info", NO_EFFECT))
    return notices


def build_manifest(plan: Plan, workspace: Workspace, timings: Mapping[str, float]) -> dict[str, Any]:
    """Build the manifest entries that runs and diagnostics have in common."""
    spec = plan.spec
    return {
        "title": spec.title,
        "name": spec.name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "spec_text": spec.text,
        "spec_folder": hash_relative_path(spec.directory, workspace.directory),
        "spec": spec.resolved,
        "seed": spec.request.seed,
        "fingerprints": {cycle.name: cycle.fingerprint for cycle in plan.study.cycles},
        "responses": plan.study.responses_fingerprint,
        "replicates": {
            cycle.name: cycle.replicates.method for cycle in plan.study.cycles if cycle.replicates
        },
        "versions": get_package_versions() | {"source": get_source_version()},
        "notices": [notice.text for notice in list_run_notices(plan, workspace)],
        "timings": dict(timings),
    }
