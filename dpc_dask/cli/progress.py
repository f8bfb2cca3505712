"""Progress bars on a terminal, and log lines anywhere else."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from dpc_dask.runtime.progress import LogProgress, Progress, log


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    with _bars() if sys.stderr.isatty() else contextlib.nullcontext(LogProgress()) as progress:
        on_terminal = not isinstance(progress, LogProgress)
        handler = logging.StreamHandler()  # made after the bars, which redirect stderr above themselves
        handler.setFormatter(
            logging.Formatter("%(message)s" if on_terminal else "%(asctime)s %(message)s", "%F %T")
        )
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            yield progress
        finally:
            log.removeHandler(handler)


@contextlib.contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description:<11}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        tasks: dict[str, Any] = {}

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage)
            display.update(tasks[stage], completed=done, total=total)

        yield advance
