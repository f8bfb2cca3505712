"""A result in a form that outlives its process."""

import pickle
import shutil
import tempfile
import weakref
from pathlib import Path

from dpc_dask.store.results import StoredResult, ZarrResult

Frozen = bytes | dict[str, bytes]


def freeze(stored: StoredResult, is_temporary: bool) -> Frozen:
    """A published result goes by its path, and any other by its content.

    As bytes, because joblib would map arrays read-only, and the kernels are compiled for writable ones.
    """
    if not (is_temporary and isinstance(stored, ZarrResult)):
        return pickle.dumps(stored)
    root = Path(stored.path)
    return {
        file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()
    }


def thaw(frozen: Frozen) -> StoredResult:
    if isinstance(frozen, bytes):
        return pickle.loads(frozen)
    stored = ZarrResult(tempfile.mkdtemp(prefix="dpc-dask-"))
    weakref.finalize(stored, shutil.rmtree, stored.path, ignore_errors=True)
    for name, content in frozen.items():
        file = Path(stored.path, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return stored
