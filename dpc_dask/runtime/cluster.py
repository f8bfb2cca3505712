"""Running graphs on `distributed`: worker processes on this machine, or a cluster that is running.

The client's blocking calls can wait for ever on a frozen peer, so they run on its event loop while
this thread watches the clock.
"""

import asyncio
import contextlib
import functools
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures as waiting
from typing import Any

import dask
from dask.task_spec import Task
from distributed import Client, KilledWorker, LocalCluster
from distributed.utils import key_split_group

from dpc_dask.errors import DpcError, InputError
from dpc_dask.runtime import allocator, workers
from dpc_dask.runtime.engine import LEAST_TASK_BYTES, PROCESS_BYTES, Resources, local_resources, memory_budget
from dpc_dask.runtime.progress import announce_compiling, log
from dpc_dask.settings import Compute
from dpc_dask.version import __version__

_USABLE_SHARE = 0.7  # of a worker's memory limit; at 0.8 it pauses
_SECONDS_BETWEEN_SURVEYS = 0.2, 2.0  # at first and at most; each adds a line to the scheduler's log
_SECONDS_TO_CONNECT = 30.0
_SECONDS_FOR_PROBES = 5.0  # at the start; the answer of a busy worker is looked at later
_WORKER_VARIABLES = "distributed.nanny.pre-spawn-environ"
_MORE_VARIABLES = "PYTHONHASHSEED", "__DASK_PARENT_PID"  # that a nanny sets in our own process
_RESUME = "The same command goes on from the finished blocks."
_LEAST_SILENCE = 10.0  # seconds that a healthy peer may be silent, as while it imports the package


class Cluster:
    def __init__(self, client: Client, resources: Resources, timeout: float) -> None:
        self.client, self.resources, self._timeout = client, resources, timeout
        self._terms = workers.Terms(__version__, ())
        self._probes: dict[str, Any] = {}  # by worker: the future of its check
        self._last_working = time.monotonic()
        self._silent: set[str] = set()

    def require(self, paths: Iterable[str]) -> None:
        self._terms, self._probes = workers.Terms(__version__, tuple(paths)), {}
        deadline = time.monotonic() + _SECONDS_FOR_PROBES
        self._survey([])
        while not all(probe.done() for probe in self._probes.values()) and time.monotonic() < deadline:
            time.sleep(0.01)
            self._raise_refusals()
        self._raise_refusals()

    def compute(
        self, graph: dict[Any, Any], keys: list[Any], advance: Callable[[int, int], None]
    ) -> list[Any]:
        groups = list({key_split_group(key) for key in graph})
        self._last_working = time.monotonic()
        guarded = {key: self._guarded(node) for key, node in graph.items()}
        # Dask's advice on large graphs is nothing that a user could follow.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            futures = self.client.get(guarded, keys, sync=False)
        gathering, total = _begin(self.client, self.client.gather, futures, direct=False), len(keys)
        pause, longest_pause = _SECONDS_BETWEEN_SURVEYS
        try:
            while not waiting.wait([gathering], pause).done:
                pause = min(1.1 * pause, longest_pause)
                state = self._survey(groups)
                total = max(state["total"], total)
                advance(state["done"], total)
            values = self._outcome(gathering)
        finally:
            for future in futures:  # while it is held, a finished task runs again if its worker dies
                future.release()
        advance(total, total)
        return values

    def _guarded(self, node: Any) -> Any:
        if type(node) is not Task:
            return node
        return Task(node.key, workers.checked, self._terms, node.func, *node.args, **node.kwargs)

    def _outcome(self, gathering: waiting.Future[Any]) -> Any:
        try:
            return gathering.result()
        except KilledWorker as error:
            self._raise_refusals()
            raise DpcError(
                f"{error.allowed_failures + 1} workers died during one task, the last at "
                f"{error.last_worker.address}. If they ran out of memory, lower compute.memory. "
                f"{_RESUME}"
            ) from None
        except waiting.CancelledError:
            raise DpcError(f"The scheduler is gone, or it cancelled the run. {_RESUME}") from None

    def _survey(self, groups: list[str]) -> dict[str, Any]:
        """Check new workers, drop frozen ones, and give up when none has been working for too long."""
        scheduler = self.client.scheduler
        if scheduler is None or self.client.status != "running":
            raise DpcError(f"The scheduler is gone. {_RESUME}")
        state = _ask(self.client, self._timeout, self.client.run_on_scheduler, workers.survey, groups)
        # Twice in a row, since all seem silent to a scheduler that has itself been busy.
        suspects, limit = self._silent, max(self._timeout, _LEAST_SILENCE)
        self._silent = {address for address, seconds in state["silence"].items() if seconds > limit}
        for address, seconds in state["silence"].items():
            if address in suspects & self._silent:
                log.warning("The worker %s has been silent for %d s. Others take over.", address, seconds)
                _ask(
                    self.client,
                    self._timeout,
                    scheduler.unregister,
                    address=address,
                    stimulus_id=f"dpc-dask-{time.time()}",
                )
            elif address not in self._probes:
                probe = workers.probe(f"The worker {address}", self._terms.paths)
                self._probes[address] = self.client.submit(probe, workers=[address], pure=False, priority=99)
        self._raise_refusals()
        if state["running"]:
            self._last_working = time.monotonic()
        elif time.monotonic() - self._last_working > self._timeout:
            raise DpcError(
                f"The cluster has had no working worker for {self._timeout:g} s (compute.timeout). {_RESUME}"
            )
        return state

    def _raise_refusals(self) -> None:
        for probe in self._probes.values():
            if probe.status == "error":
                error = _ask(self.client, self._timeout, probe.exception)
                if isinstance(error, ImportError):
                    raise DpcError(str(error))
                if not isinstance(error, KilledWorker):
                    raise error


def _begin(client: Client, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> waiting.Future[Any]:
    async def on_the_loop() -> Any:
        return await call(*arguments, **keywords)

    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(on_the_loop(), loop.asyncio_loop)


def _ask(client: Client, timeout: float, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    asking, timeout = _begin(client, call, *arguments, **keywords), max(timeout, _SECONDS_TO_CONNECT)
    try:
        return asking.result(timeout)
    except (OSError, waiting.CancelledError):  # also a timeout
        raise DpcError(
            f"The scheduler is gone, or has not answered for {timeout:g} s (compute.timeout). {_RESUME}"
        ) from None
    finally:
        asking.cancel()


@contextlib.contextmanager
def open_cluster(compute: Compute, client: Client | None) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        if client is None and compute.scheduler == "processes":
            resources = local_resources(compute, in_process=False)
            cluster = stack.enter_context(_local_cluster(resources.workers))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        else:
            if client is None:
                client = _connect(compute)
                stack.callback(_close, client)
            resources = _resources(compute, client)
        client.subscribe_topic(workers.COMPILING, lambda event: announce_compiling())
        stack.callback(_unsubscribe, client)
        yield Cluster(client, resources, compute.timeout)


def _close(client: Client) -> None:
    with contextlib.suppress(OSError):
        client.close(timeout=2)


def _unsubscribe(client: Client) -> None:
    if client.status == "running":
        client.unsubscribe_topic(workers.COMPILING)


@contextlib.contextmanager
def _local_cluster(count: int) -> Iterator[LocalCluster]:
    variables = dask.config.get(_WORKER_VARIABLES) | allocator.ENVIRONMENT
    settings = {
        _WORKER_VARIABLES: variables,
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.allowed-failures": 8,  # a death counts against every task queued there
    }
    environment = dict(os.environ)
    encrypted = dask.config.get("distributed.comm.require-encryption")
    with dask.config.set(settings):
        cluster = LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=0,  # blocks are sized to fit, and Dask cannot spill what a task holds
            host="127.0.0.1",
            protocol="tls" if encrypted else "tcp",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,  # a task's error reaches the driver, which explains it
        )
        try:
            yield cluster
        finally:
            with contextlib.suppress(TimeoutError):
                cluster.close(timeout=10)
            for name in {*variables, *_MORE_VARIABLES}:
                os.environ.pop(name, None)
                os.environ.update({name: environment[name]} if name in environment else {})


def _connect(compute: Compute) -> Client:
    where, seconds = str(compute.scheduler), min(compute.timeout, _SECONDS_TO_CONNECT)
    is_file, deadline = os.path.isabs(where), time.monotonic() + seconds
    while is_file and not os.path.exists(where):  # a scheduler that is starting has yet to write it
        if time.monotonic() > deadline or not where.endswith(".json"):
            raise InputError(
                f"compute.scheduler takes threads, processes, an address or a scheduler file, "
                f"and there is no file {where}."
            )
        time.sleep(0.1)
    target = {"scheduler_file" if is_file else "address": where}
    joining: waiting.Future[Client] = waiting.Future()

    def join() -> None:
        try:
            joining.set_result(Client(**target, set_as_default=False, timeout=seconds))
        except Exception as error:
            joining.set_exception(error)

    # The client's own timeout does not cover a frozen scheduler, whose port still accepts.
    threading.Thread(target=join, daemon=True).start()
    try:
        return joining.result(seconds + _SECONDS_FOR_PROBES)
    except Exception as error:
        cause = str(error) or "it does not answer"
        raise DpcError(f"compute.scheduler: cannot join a scheduler at {where}: {cause}") from None


def _resources(compute: Compute, client: Client) -> Resources:
    """Blocks are sized for the worker that has the least memory for each of its threads."""
    if client.asynchronous:
        raise InputError("The active Dask client is asynchronous. Set compute.scheduler to its address.")
    ask = functools.partial(_ask, client, compute.timeout)
    try:
        ask(client.run_on_scheduler, workers.probe("The scheduler"))
    except ImportError as error:
        raise DpcError(str(error)) from None
    wanted, deadline = compute.workers or 1, time.monotonic() + compute.timeout
    while len(members := ask(client.scheduler.identity, n_workers=-1)["workers"].values()) < wanted:
        if time.monotonic() > deadline:
            raise DpcError(
                f"The cluster has {len(members)} of {wanted} worker(s) after {compute.timeout:g} s "
                "(compute.timeout). Start workers, or wait longer."
            )
        time.sleep(0.1)
    on_host, shares = Counter(worker["host"] for worker in members), []
    for worker in members:
        limits = [worker["memory_limit"] * _USABLE_SHARE] if worker["memory_limit"] else []
        if compute.memory or not limits:
            limits.append(memory_budget(compute) / on_host[worker["host"]])
        shares.append((min(limits) - PROCESS_BYTES) / worker["nthreads"])
    threads = sum(worker["nthreads"] for worker in members)
    return Resources(threads, int(max(min(shares), LEAST_TASK_BYTES)), memory_budget(compute), False)
