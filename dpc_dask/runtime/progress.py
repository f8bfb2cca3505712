"""How a run tells of its progress. The library logs; the command may draw bars instead."""

import functools
import logging
import time
from collections.abc import Callable
from typing import Any, Protocol

import numba  # by its root: a worker imports on two threads, which deadlock if one starts at a submodule

log = logging.getLogger("dpc_dask")

_SECONDS_BETWEEN_LINES = 5.0


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int) -> None: ...


class LogProgress:
    """A line when a stage has its first results, and then every few seconds."""

    def __init__(self) -> None:
        self._stage, self._logged_at = "", 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done and (stage != self._stage or now - self._logged_at >= _SECONDS_BETWEEN_LINES):
            log.info("%s: %d / %d", stage, done, total)
            self._stage, self._logged_at = stage, now


class CompileNotice(numba.core.event.Listener):
    """Calls `tell` when one of our kernels is not in the cache."""

    def __init__(self, tell: Callable[[], None]) -> None:
        self._tell = tell

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("dpc_dask"):
            self._tell()

    def on_end(self, ended: Any) -> None:
        pass


@functools.cache  # once in a process
def announce_compiling() -> None:
    log.info("Compiling kernels for this machine. Later runs load them from the cache.")


numba.core.event.register("numba:compile", CompileNotice(announce_compiling))
