"""The schedulers that run a graph of tasks, and what they have to offer."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import dask.local
import psutil
from dask.system import CPU_COUNT

from dpc_dask.errors import InputError
from dpc_dask.settings import Compute

PROCESS_BYTES = 300_000_000  # Python, its libraries and the compiled kernels
LEAST_TASK_BYTES = 50_000_000
_SECONDS_TO_STOP = 3.0  # that Ctrl-C waits for running tasks, which nothing can interrupt


@dataclass(frozen=True)
class Resources:
    workers: int  # tasks that run at once
    task_bytes: int  # what each may hold
    memory_bytes: int  # the whole budget on one machine
    in_process: bool  # whether tasks share the driver's memory


class Engine(Protocol):
    @property
    def resources(self) -> Resources: ...

    def compute(
        self, graph: dict[Any, Any], keys: list[Any], advance: Callable[[int, int], None]
    ) -> list[Any]:
        """The values of `keys`. `advance` gets the number of finished tasks and of all tasks."""

    def require(self, paths: Iterable[str]) -> None:
        """From now on, a worker that cannot see these files or folders is an error."""


def memory_budget(compute: Compute) -> int:
    return compute.memory or _default_budget()


@functools.cache
def _default_budget() -> int:
    """Half of the tightest limit on this process, those of nested cgroups included."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            if controller in ("", "memory"):
                for level in Path(group), *Path(group).parents:
                    with contextlib.suppress(OSError, ValueError):
                        limits.append(int(Path(f"/sys/fs/cgroup/{controller}{level}/{name}").read_text()))
    return max(min(limits) // 2, PROCESS_BYTES + LEAST_TASK_BYTES)


def local_resources(compute: Compute, in_process: bool) -> Resources:
    """Share one machine's budget among threads, or among worker processes and the driver."""
    memory = memory_budget(compute)
    worker_bytes = 0 if in_process else PROCESS_BYTES
    most = (memory - PROCESS_BYTES) // (worker_bytes + LEAST_TASK_BYTES)
    workers = compute.workers or max(min(CPU_COUNT, most // 2), 1)
    if workers > most:
        needed = PROCESS_BYTES + workers * (worker_bytes + LEAST_TASK_BYTES)
        raise InputError(
            f"{workers} worker(s) need a compute.memory of at least {needed // 10**6}MB; it is "
            f"{memory // 10**6}MB. Raise it, or lower compute.workers."
        )
    return Resources(workers, (memory - PROCESS_BYTES) // workers - worker_bytes, memory, in_process)


@dataclass(frozen=True)
class Threads:
    resources: Resources
    pool: ThreadPoolExecutor

    def compute(
        self, graph: dict[Any, Any], keys: list[Any], advance: Callable[[int, int], None]
    ) -> list[Any]:
        def finished(key: Any, value: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            advance(done, done + len(state["running"]) + len(state["ready"]) + len(state["waiting"]))

        callbacks = [(None, None, None, finished, None)]
        if len(graph) <= 2:  # one task and its context: not worth waking a thread
            return list(dask.local.get_sync(graph, keys, callbacks=callbacks))
        running: set[Future[Any]] = set()

        def submit(*call: Any) -> Future[Any]:
            future = self.pool.submit(*call)
            running.add(future)
            future.add_done_callback(running.discard)
            return future

        slots = self.resources.workers + 1  # one task waits in the pool, so that no thread waits for Dask
        try:
            return list(dask.local.get_async(submit, slots, graph, keys, callbacks=callbacks, chunksize=1))
        except BaseException as error:  # the caller may go on to delete what the other tasks use
            started = [future for future in running.copy() if not future.cancel()]
            wait(started, None if isinstance(error, Exception) else _SECONDS_TO_STOP)
            raise

    def require(self, paths: Iterable[str]) -> None:
        """Threads see what the driver sees."""


def _active_client() -> Any:
    """None inside a worker's task, where waiting for other tasks could take every thread."""
    distributed = sys.modules.get("distributed")
    if distributed is None or hasattr(distributed.worker.thread_state, "execution_state"):
        return None
    with contextlib.suppress(ValueError):
        return distributed.default_client()
    return None


@contextlib.contextmanager
def open_engine(compute: Compute) -> Iterator[Engine]:
    """The scheduler that the settings ask for."""
    client = _active_client() if compute.scheduler is None else None
    if client is None and compute.scheduler in (None, "threads"):
        resources = local_resources(compute, in_process=True)
        pool = ThreadPoolExecutor(resources.workers, "dpc-dask")
        try:
            yield Threads(resources, pool)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    else:
        from dpc_dask.runtime.cluster import open_cluster

        with open_cluster(compute, client) as engine:
            yield engine
