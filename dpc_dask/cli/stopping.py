"""Ctrl-C and SIGTERM end a command alike: it tidies up, says so, and exits with status 1."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

import click

_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield
        return
    received: list[int] = []

    def stop(number: int, frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def unraisable(failure: Any) -> None:
        if failure.exc_type is KeyboardInterrupt:  # it fell into a finalizer or a callback from C
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            earlier_hook(failure)

    earlier_hook, sys.unraisablehook = sys.unraisablehook, unraisable
    earlier = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        yield
    except BaseException:
        if not received:  # else the interrupt, or what a library has turned it into
            raise
        _exit(signal.Signals(received[0]).name)
    finally:
        sys.unraisablehook = earlier_hook
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _exit(cause: str) -> None:
    click.echo(
        f"Stopped by {cause}. Finished work is kept, and the same command goes on from there.", err=True
    )
    if any(thread.name.startswith("dpc-dask") for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(1)  # Python would wait for a kernel that is still running
    sys.exit(1)
