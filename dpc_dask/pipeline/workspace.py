"""Where a run works, and how its result comes to stand at the output path."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dpc_dask.errors import InputError
from dpc_dask.settings import Config
from dpc_dask.store.files import files_at
from dpc_dask.store.records import MemoryStore, Store
from dpc_dask.store.results import MemoryResult, StoredResult, ZarrResult
from dpc_dask.store.zarr_records import ZarrStore


@dataclass(frozen=True)
class Workspace:
    store: Store
    earlier: StoredResult | None  # the result that is to be replaced
    draft: Callable[[], StoredResult]  # an empty result to write into
    publish: Callable[[StoredResult], StoredResult]


@contextlib.contextmanager
def open_workspace(config: Config, fits_in_memory: bool) -> Iterator[Workspace]:
    """Scratch data is removed when the run succeeds, and kept for the next run when it fails."""
    if config.output.path is not None:
        yield from _beside_output(config, config.output.path)
    elif fits_in_memory and config.compute.work_dir is None:
        yield Workspace(MemoryStore(), None, MemoryResult, lambda result: result)
    else:
        yield from _temporary(config.compute.work_dir)


def _temporary(parent: str | None) -> Iterator[Workspace]:
    """The result lasts as long as the object that is returned for it."""
    if parent:
        os.makedirs(parent, exist_ok=True)
    root = tempfile.mkdtemp(prefix="dpc-dask-", dir=parent)
    result = ZarrResult(f"{root}/result")
    os.mkdir(result.path)
    weakref.finalize(result, shutil.rmtree, root, ignore_errors=True)
    try:
        yield Workspace(ZarrStore(f"{root}/work"), None, lambda: result, lambda done: done)
    finally:
        shutil.rmtree(f"{root}/work", ignore_errors=True)


def _beside_output(config: Config, path: str) -> Iterator[Workspace]:
    files, target = files_at(path), ZarrResult(path)
    if files.exists(path) and not target.is_complete() and (not os.path.isdir(path) or files.list(path)):
        raise InputError(f"output.path {path} exists and is not a dpc-dask result. Choose another path.")
    beside = work = f"{path}.work"
    if config.compute.work_dir is not None:
        work = f"{config.compute.work_dir}/dpc-dask-{hashlib.sha256(path.encode()).hexdigest()[:12]}.work"
    for folder in beside, work:
        os.makedirs(folder, exist_ok=True)

    def draft() -> StoredResult:
        files.remove(f"{beside}/result.draft")
        files.make_folder(f"{beside}/result.draft")
        return ZarrResult(f"{beside}/result.draft")

    def publish(result: StoredResult) -> StoredResult:
        if files.exists(path):
            os.rename(path, f"{beside}/result.old")
        os.rename(f"{beside}/result.draft", path)
        return target

    yield Workspace(ZarrStore(work), target if target.is_complete() else None, draft, publish)
    for folder in beside, work:
        files.remove(folder)
