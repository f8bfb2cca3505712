"""Scratch folders for work that is not resumed."""

import uuid

from dpc_dask.runtime.run import Folder, Run


def fresh_scratch(run: Run, title: str) -> Folder:
    """Under a name that no task of an interrupted run knows. What such a run left is dropped."""
    for name in run.store.folders():
        if name.startswith(f"{title}~"):
            run.store.drop(name)
    return Folder(run.store, title).scratch(uuid.uuid4().hex)
