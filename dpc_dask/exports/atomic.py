"""Files of any size that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from dpc_dask.store.files import is_url


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A stream whose content replaces `path` if the block ends without an error."""
    if is_url(path):
        import fsspec

        system, name = fsspec.url_to_fs(path, skip_instance_cache=True)
        with system.transaction, system.open(name, "wb", block_size=2**24) as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")  # one name, so killed runs do not pile them up
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
