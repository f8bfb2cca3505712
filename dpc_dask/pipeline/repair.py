"""Damaged records are computed again. A stage depends only on its key, so the stages after it stay valid."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from dpc_dask.errors import DamagedRecordError
from dpc_dask.runtime.progress import log
from dpc_dask.runtime.run import Run
from dpc_dask.store.files import is_url
from dpc_dask.store.records import DONE, Store
from dpc_dask.store.zarr_records import ZarrStore

Value = TypeVar("Value")
_MOST_REPAIRS = 3  # of stages with one title; more means that the storage is failing


def check_leftovers(store: Store) -> None:
    """Drop the damaged stages of an interrupted run.

    A finished stage may go into the result unread, so on a disk its records are checked now: after a
    power cut they can be torn.
    """
    if not isinstance(store, ZarrStore) or is_url(store.root):
        return
    for folder in store.folders():
        if "~" not in folder:
            finished = store.has(f"{folder}/{DONE}")
            keys = [f"{folder}/{name}" for name in store.names(folder)]
            if not all(store.is_whole(key) for key in keys if finished or store.has(key)):
                log.warning("The scratch data of %s is damaged, and is computed again.", folder)
                _drop_stage(store, folder)


def repairing(run: Run, attempt: Callable[[bool], Value]) -> Value:
    """attempt(whether no damage has been met), again and again, each time without the stage that failed."""
    repairs: Counter[str] = Counter()
    while True:
        try:
            return attempt(not repairs)
        except DamagedRecordError as error:
            stage = error.key.split("/")[0].split("~")[0]
            title = stage.split("-")[0]
            repairs[title] += 1
            if repairs[title] > _MOST_REPAIRS or not isinstance(run.store, ZarrStore):
                raise
            log.warning("%s It is computed again.", error)
            _drop_stage(run.store, stage)
            run.store.forget()
            if isinstance(run.earlier, ZarrStore):  # the two may share the damaged file
                run.earlier.hidden.add(stage)
            run.used.discard(stage)
            run.reused[:] = [other for other in run.reused if other != title]


def _drop_stage(store: Store, stage: str) -> None:
    for folder in store.folders():
        if folder.split("~")[0] == stage:
            store.drop(folder)
