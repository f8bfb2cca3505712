"""Where a run works, and how its result comes to stand at the output path."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dpc_dask.errors import InputError
from dpc_dask.pipeline.places import check_places, replaceable, resolved
from dpc_dask.settings import Config
from dpc_dask.store.files import files_at, is_url
from dpc_dask.store.locks import locked
from dpc_dask.store.publishing import OURS, flushing, publisher
from dpc_dask.store.records import DONE, MemoryStore, Store
from dpc_dask.store.results import FORMAT, MemoryResult, StoredResult, ZarrResult
from dpc_dask.store.zarr_records import ZarrStore

LEASE_SECONDS = 20.0
_LOCK, _RECORDS = f"{OURS}lock", f"{OURS}records"


@dataclass(frozen=True)
class Workspace:
    store: Store
    earlier: ZarrResult | None  # the result that is to be replaced
    draft: Callable[[], StoredResult]  # an empty result to write into
    publish: Callable[[StoredResult], StoredResult]
    witnesses: tuple[str, ...] = ()  # files that exist while the run lasts; every worker must see them


@contextlib.contextmanager
def open_workspace(config: Config, fits_in_memory: bool, format: str = FORMAT) -> Iterator[Workspace]:
    """Scratch data is removed when the run succeeds, and kept for the next run when it fails.

    Only a result whose `format` attribute is the given one is ever replaced.
    """
    if config.output.path is not None:
        yield from _beside_output(config, resolved(config.output.path), format)
    elif fits_in_memory and config.compute.work_dir is None:
        yield Workspace(MemoryStore(), None, MemoryResult, lambda result: result)
    else:
        yield from _temporary(config.compute.work_dir)


def _temporary(parent: str | None) -> Iterator[Workspace]:
    """The result lasts as long as the object that is returned for it."""
    if parent and is_url(parent):
        raise InputError("A compute.work_dir on an object store needs an output.path.")
    if parent:
        os.makedirs(parent, exist_ok=True)
    root = tempfile.mkdtemp(prefix=OURS, dir=parent)
    result = ZarrResult(f"{root}/result")
    weakref.finalize(result, shutil.rmtree, root, ignore_errors=True)

    def publish(draft: StoredResult) -> StoredResult:
        assert isinstance(draft, ZarrResult)
        draft.seal()
        os.rename(draft.path, result.path)
        return result

    try:
        yield Workspace(ZarrStore(f"{root}/work"), None, lambda: _new_draft(root), publish, (root,))
    finally:
        shutil.rmtree(f"{root}/work", ignore_errors=True)


def _new_draft(folder: str) -> ZarrResult:
    """Under a name of its own, which no task of an earlier attempt knows."""
    draft = ZarrResult(f"{folder}/{OURS}draft-{uuid.uuid4().hex}")
    draft.files.make_folder(draft.path)
    return draft


def _beside_output(config: Config, path: str, format: str) -> Iterator[Workspace]:
    beside = work = f"{path}.work"
    if config.compute.work_dir is not None:
        work = f"{config.compute.work_dir}/{OURS}{hashlib.sha256(path.encode()).hexdigest()[:12]}.work"
    check_places(config, path, {beside, work})
    lease_seconds, publishing = min(config.compute.timeout, LEASE_SECONDS), publisher(path, beside)
    with _folders({beside, work}), locked(f"{beside}/{_LOCK}", path, lease_seconds) as confirm_lock:
        publishing.recover()
        earlier = replaceable(path, format)

        def publish(draft: StoredResult) -> StoredResult:
            assert isinstance(draft, ZarrResult)
            draft.seal()
            replaceable(path, format)  # files may have been added while we worked
            publishing.publish(draft.path, confirm_lock)
            result = ZarrResult(path)
            result.attributes()  # read now, so that the object stays with this result
            return result

        store = ZarrStore(f"{work}/{_RECORDS}")
        with _scratch(store, {beside, work}, confirm_lock, publishing.recover) as witnesses, flushing(store):
            earlier = earlier if format == FORMAT else None
            yield Workspace(store, earlier, lambda: _new_draft(beside), publish, witnesses)


@contextlib.contextmanager
def _folders(folders: set[str]) -> Iterator[None]:
    local = [folder for folder in folders if not is_url(folder)]
    try:
        for folder in local:
            try:
                os.makedirs(folder, exist_ok=True)
            except (PermissionError, NotADirectoryError, FileExistsError) as error:
                raise InputError(f"Cannot create {folder}: {error.strerror}. Choose another path.") from None
        yield
    finally:
        for folder in local:
            with contextlib.suppress(OSError):  # it stays if it holds anything
                os.rmdir(folder)


@contextlib.contextmanager
def _scratch(
    store: ZarrStore, folders: set[str], confirm_lock: Callable[[], None], recover: Callable[[], None]
) -> Iterator[tuple[str, ...]]:
    """Clears what a dead run left, but for its records. The value is the new run's witnesses."""
    _sweep(folders)
    store.sweep()
    witnesses = tuple(f"{folder}/{OURS}run-{uuid.uuid4().hex}" for folder in folders)
    resumable = True
    try:
        for witness in witnesses:
            files_at(witness).write(witness, [])
        yield witnesses
        resumable = False
    except InputError:  # other settings may use the blocks; a refused input is of no use
        resumable = any(
            name.startswith("partition-") and store.has(f"{name}/{DONE}") for name in store.folders()
        )
        raise
    finally:
        confirm_lock()
        recover()
        _sweep(folders)
        if not resumable:
            store.clear()


def _sweep(folders: set[str]) -> None:
    for folder in folders:
        files = files_at(folder)
        for name in files.list(folder):
            if name.startswith(OURS) and name not in (_LOCK, _RECORDS):
                files.remove(f"{folder}/{name}")
