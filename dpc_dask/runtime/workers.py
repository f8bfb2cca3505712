"""What runs on the workers and the scheduler of a `distributed` cluster, besides the tasks themselves."""

import contextlib
import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import filelock
import numba  # by its root: a worker imports on two threads, which deadlock if one starts at a submodule
from distributed import get_worker

from dpc_dask.errors import DpcError
from dpc_dask.runtime.progress import CompileNotice
from dpc_dask.store.files import files_at
from dpc_dask.version import __version__

COMPILING = "dpc-dask-compiling"  # the topic under which workers tell the driver
_UNFINISHED = "waiting", "queued", "no-worker", "processing"
_SECONDS_FOR_A_KERNEL = 30
_WRONG_VERSION = "{} has {} of dpc-dask. Install version {} on every machine of the cluster."


def probe(where: str, paths: tuple[str, ...] | None = None) -> Callable[[], None]:
    """Checks the version, and then any paths. It is pickled by value, so it runs without the package."""
    wanted = __version__

    def check() -> None:
        try:
            import dpc_dask
        except ImportError:
            raise ImportError(_WRONG_VERSION.format(where, "no version", wanted)) from None
        if dpc_dask.__version__ != wanted:
            raise ImportError(_WRONG_VERSION.format(where, f"version {dpc_dask.__version__}", wanted))
        if paths is not None:
            from dpc_dask.runtime.workers import Terms

            Terms(wanted, paths).check()

    return check


@dataclass(frozen=True)
class Terms:
    """What a worker must meet. Every task checks, so a worker that joins late is checked too."""

    version: str
    paths: tuple[str, ...]

    def check(self) -> None:
        if self.version != __version__:
            where = f"The worker {get_worker().address}"
            raise DpcError(_WRONG_VERSION.format(where, f"version {__version__}", self.version))
        for path in self.paths:
            if not files_at(path).exists(path):
                raise DpcError(
                    f"The worker {get_worker().address} cannot see {path}. The input, output.path and "
                    "compute.work_dir must be on storage that all workers share, under the same paths."
                )
        _prepare_process()


def checked(terms: Terms, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    terms.check()
    return function(*arguments, **keywords)


class _TakeTurns(numba.core.event.Listener):
    """Numba looks in its cache under its compiler lock. Extended to all the workers of a machine, that
    lock lets one of them compile a kernel and the others load it."""

    def __init__(self) -> None:
        cache = f"{os.getuid()} {__file__} {os.environ.get('NUMBA_CACHE_DIR')}".encode()
        name = f"dpc-dask-{hashlib.sha256(cache).hexdigest()[:12]}.lock"
        self._lock = filelock.FileLock(os.path.join(tempfile.gettempdir(), name))
        self._thread, self._given_up = threading.local(), False

    def on_start(self, started: Any) -> None:
        self._thread.depth = getattr(self._thread, "depth", 0) + 1
        if self._thread.depth == 1 and not self._given_up:
            try:
                self._lock.acquire(timeout=_SECONDS_FOR_A_KERNEL, poll_interval=0.01)
            except OSError:  # also a timeout: the holder may be frozen
                self._given_up = True

    def on_end(self, ended: Any) -> None:
        self._thread.depth = max(getattr(self._thread, "depth", 0) - 1, 0)
        if not self._thread.depth:
            self._lock.release()


def _tell_driver() -> None:
    with contextlib.suppress(ValueError):  # not in a task: the driver shares this process
        get_worker().log_event(COMPILING, True)


_preparing, _prepared = threading.Lock(), threading.Event()


def _prepare_process() -> None:
    with _preparing:
        if not _prepared.is_set():
            numba.core.event.register("numba:compiler_lock", _TakeTurns())
            numba.core.event.register("numba:compile", CompileNotice(_tell_driver))
            _prepared.set()


def survey(groups: list[str], dask_scheduler: Any) -> dict[str, Any]:
    """On the scheduler: the progress of these groups of tasks, and each worker's seconds of silence."""
    states = [
        dask_scheduler.task_groups[name].states for name in groups if name in dask_scheduler.task_groups
    ]
    total = sum(sum(counts.values()) for counts in states)
    workers = dask_scheduler.workers
    return {
        "total": total,
        "done": total - sum(counts[state] for counts in states for state in _UNFINISHED),
        "silence": {address: time.time() - worker.last_seen for address, worker in workers.items()},
        "running": len(dask_scheduler.running),
    }
