"""The default scheduler."""

import threading

import pytest

from dpc_dask.runtime.engine import open_engine
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Compute
from dpc_dask.store.records import MemoryStore


@pytest.mark.parametrize("workers", [2, 3, 5])
def test_as_many_tasks_as_threads_all_run_at_once(workers):
    everyone = threading.Barrier(workers, timeout=60)
    with open_engine(Compute(scheduler="threads", workers=workers, memory="2GB")) as engine:
        arrivals = Run(MemoryStore(), engine).map(lambda _: everyone.wait(), workers)
    assert sorted(arrivals) == list(range(workers))
