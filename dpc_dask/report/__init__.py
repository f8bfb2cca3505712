"""Pictures of a result of any size.

`summary` reduces the blocks to a few small tables, `pictures` says what to draw from them, and `page`
and `figures` draw that in HTML and in matplotlib.
"""

import os

from dpc_dask.report.page import render_page
from dpc_dask.report.summary import Summary, summarise
from dpc_dask.runtime.run import Run
from dpc_dask.store.files import files_at, is_url
from dpc_dask.store.results import StoredResult

__all__ = ["Summary", "summarise", "write_page", "write_report"]


def write_report(run: Run, stored: StoredResult, path: str) -> None:
    """One HTML file that needs no network."""
    write_page(run.timed("report", lambda: summarise(run, stored)), path)


def write_page(summary: Summary, path: str) -> None:
    if not is_url(path):
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    files_at(path).write(path, [render_page(summary).encode()])
