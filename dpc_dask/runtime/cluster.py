"""Running graphs on `distributed`: worker processes on this machine, or a cluster that is running."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from distributed import Client, LocalCluster, as_completed

from dpc_dask.errors import DpcError
from dpc_dask.runtime.engine import LEAST_TASK_BYTES, PROCESS_BYTES, Resources, local_resources, memory_budget
from dpc_dask.settings import Compute

_USABLE_SHARE = 0.7  # of a worker's memory limit; at 0.8 it pauses


@dataclass(frozen=True)
class Cluster:
    resources: Resources
    client: Client

    def compute(
        self, graph: dict[Any, Any], keys: list[Any], advance: Callable[[int, int], None]
    ) -> list[Any]:
        futures = self.client.get(graph, keys, sync=False)
        try:
            for done, future in enumerate(as_completed(futures), 1):
                if future.status != "finished":
                    future.result()
                advance(done, len(futures))
            return self.client.gather(futures)
        finally:
            self.client.cancel(futures)


@contextlib.contextmanager
def open_cluster(compute: Compute, client: Client | None) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        if client is None and compute.scheduler == "processes":
            resources = local_resources(compute, in_process=False)
            cluster = LocalCluster(
                n_workers=resources.workers,
                threads_per_worker=1,
                memory_limit=0,  # blocks are sized to fit, and Dask cannot spill what a task holds
                host="127.0.0.1",
                protocol="tcp",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
            stack.enter_context(cluster)
            yield Cluster(resources, stack.enter_context(Client(cluster, set_as_default=False)))
        else:
            client = client or stack.enter_context(_connect(compute))
            yield Cluster(_resources(compute, client), client)


def _connect(compute: Compute) -> Client:
    where = str(compute.scheduler)
    target = {"address": where} if ":" in where else {"scheduler_file": where}
    try:
        return Client(**target, set_as_default=False)
    except OSError as error:
        raise DpcError(f"compute.scheduler: no scheduler answers at {where}: {error}") from error


def _resources(compute: Compute, client: Client) -> Resources:
    client.wait_for_workers(1, timeout=compute.timeout)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    budget = memory_budget(compute)
    task_bytes = min(
        (min((worker["memory_limit"] or budget) * _USABLE_SHARE, budget) - PROCESS_BYTES)
        // worker["nthreads"]
        for worker in workers
    )
    threads = sum(worker["nthreads"] for worker in workers)
    return Resources(threads, int(max(task_bytes, LEAST_TASK_BYTES)), budget, in_process=False)
