"""Put a finished draft in the place of the old result, so that a cut at any moment loses neither."""

import contextlib
import ctypes
import json
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from dpc_dask.store.files import PARTIAL, LocalFiles, RemoteFiles, is_url, overlapped
from dpc_dask.store.records import DONE
from dpc_dask.store.zarr_records import METADATA, ZarrStore

OURS = "dpc-dask-"  # in a work folder, only entries with this prefix are ever deleted
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_SECONDS_BETWEEN_FLUSHES = 0.3


class Renaming:
    """On a file system: swap two folders in one step, or else by two renames."""

    def __init__(self, target: str, work: str) -> None:
        self.target, self.files = target, LocalFiles()
        self.spare, self.old = f"{work}/{OURS}spare", f"{work}/{OURS}old"

    def recover(self) -> None:
        if os.path.isdir(self.old) and not self.files.list(self.target):
            os.rename(self.old, self.target)

    def publish(self, draft: str, confirm: Callable[[], None]) -> None:
        os.rename(draft, self.spare)  # from here on, a late task finds no folder to write to
        for name in self.files.walk(self.spare):
            if name.endswith(PARTIAL):
                os.unlink(f"{self.spare}/{name}")
        _flush_tree(self.spare)
        confirm()
        if not os.path.exists(self.target):
            os.rename(self.spare, self.target)
        elif not exchange(self.spare, self.target):
            os.rename(self.target, self.old)
            try:
                os.rename(self.spare, self.target)
            finally:
                self.recover()
            os.rename(self.old, self.spare)  # so that a half-deleted result is never brought back
        _flush(os.path.dirname(self.target))
        self.files.remove(self.spare)


def exchange(path: str, other: str) -> bool:
    """Linux can swap two folders at once, on most local file systems. Python has no call for it."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and not rename(
        _AT_FDCWD, os.fsencode(path), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE
    )


class Copying:
    """On an object store, which cannot rename: note the plan, delete, and copy.

    Metadata goes first and comes last, so a reader finds the old result, none, or the new one.
    """

    def __init__(self, target: str, work: str) -> None:
        self.target, self.files, self.plan = target, RemoteFiles(target), f"{work}/{OURS}publishing"

    def recover(self) -> None:
        if self.files.exists(self.plan):
            self._carry_out()

    def publish(self, draft: str, confirm: Callable[[], None]) -> None:
        plan = {"draft": draft, "old": list(self.files.walk(self.target))}
        confirm()
        self.files.write(self.plan, [json.dumps(plan).encode()])
        self._carry_out(confirm)
        self.files.remove(draft)

    def _carry_out(self, confirm: Callable[[], None] = lambda: None) -> None:
        plan = json.loads(self.files.read(self.plan))
        new = list(self.files.walk(plan["draft"]))
        if METADATA in new:
            for names in reversed(_in_layers(plan["old"])):
                confirm()
                overlapped(self.files.remove_file, [f"{self.target}/{name}" for name in names])
            for names in _in_layers(new):
                confirm()
                self.files.share([(f"{plan['draft']}/{name}", f"{self.target}/{name}") for name in names])
        self.files.remove_file(self.plan)


def _in_layers(names: list[str]) -> list[list[str]]:
    """Chunks, the members' metadata, and the root's."""
    return [
        [name for name in names if name.endswith(METADATA) + (name == METADATA) == layer]
        for layer in range(3)
    ]


def publisher(target: str, work: str) -> Renaming | Copying:
    return Copying(target, work) if is_url(target) else Renaming(target, work)


def _flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_tree(root: str) -> None:
    paths = [f"{folder}/{name}" for folder, _, names in os.walk(root) for name in (*names, ".")]
    overlapped(_flush, paths)


@contextlib.contextmanager
def flushing(store: ZarrStore) -> Iterator[None]:
    """Write finished stages through to the disk while later ones run, so that publishing need not wait."""
    ended = threading.Event()

    def keep_flushing() -> None:
        flushed = set()
        while not is_url(store.root) and not ended.wait(_SECONDS_BETWEEN_FLUSHES):
            with contextlib.suppress(FileNotFoundError):  # a stage may be dropped meanwhile
                for folder in store.folders():
                    lasting = "~" not in folder and not folder.startswith("scan-")
                    if lasting and folder not in flushed and store.has(f"{folder}/{DONE}"):
                        _flush_tree(f"{store.root}/{folder}")
                        flushed.add(folder)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(keep_flushing)
        try:
            yield
        finally:
            ended.set()
        running.result()
