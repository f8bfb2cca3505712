"""One run at a time on an output. The lock of a run that died never needs removing by hand."""

import contextlib
import itertools
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from dpc_dask.errors import DpcError
from dpc_dask.store.files import RemoteFiles, is_url

_RENEWALS = 5  # in the time that a lease lasts


class BusyError(DpcError):
    def __init__(self, output: str) -> None:
        super().__init__(f"Another run is writing {output}. Wait for it to end, or choose another path.")


def locked(path: str, output: str, lease_seconds: float) -> contextlib.AbstractContextManager[Callable]:
    """Hold the lock `path`. The value is a function that raises if the lock has been lost."""
    return _Lease(path, output, lease_seconds).held() if is_url(path) else _file_lock(path, output)


@contextlib.contextmanager
def _file_lock(path: str, output: str) -> Iterator[Callable[[], None]]:
    """The operating system frees it when the process ends."""
    import filelock

    lock = filelock.FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise BusyError(output) from None
    taken = os.stat(path)

    def is_ours() -> bool:
        return os.path.exists(path) and os.path.samestat(os.stat(path), taken)

    def confirm() -> None:
        if not is_ours():
            raise DpcError(f"The lock {path} was removed during the run. Run again.")

    try:
        yield confirm
    finally:
        if is_ours():
            os.unlink(path)
        lock.release()


class _Lease:
    """Numbered objects, of which the highest counts. Its holder keeps rewriting it.

    A newcomer that sees no rewrite for the lease's length creates the next number, which only one can.
    No clocks are compared.
    """

    def __init__(self, folder: str, output: str, seconds: float) -> None:
        self.folder, self.output, self.seconds = folder, output, seconds
        self.files, self.owner = RemoteFiles(folder), uuid.uuid4().hex

    def _latest(self) -> tuple[int, bytes]:
        number = max(map(int, self.files.list(self.folder)), default=0)
        with contextlib.suppress(FileNotFoundError):
            return number, self.files.read(f"{self.folder}/{number}") if number else b""
        return number, b""

    def _is_ours(self) -> bool:
        return self._latest()[1].startswith(self.owner.encode())

    def _content(self, renewal: int) -> bytes:
        return f"{self.owner} {self.seconds} {renewal}".encode()

    def _take(self) -> str:
        number, content = seen = self._latest()
        if content:
            seconds = float(content.split()[1])
            logging.getLogger("dpc_dask").info("Waiting up to %g s for another run's lease.", seconds)
            for _ in range(4 * _RENEWALS):
                time.sleep(seconds / (4 * _RENEWALS))
                if self._latest() != seen:
                    raise BusyError(self.output)
        path = f"{self.folder}/{number + 1}"
        try:
            self.files.write_new(path, self._content(0))
        except FileExistsError:
            raise BusyError(self.output) from None
        except FileNotFoundError as error:
            raise DpcError(f"Cannot write to {self.output}: {error}") from None
        return path

    def _renew(self, path: str, ended: threading.Event) -> None:
        for renewal in itertools.count(1):
            if ended.wait(self.seconds / _RENEWALS):
                return
            with contextlib.suppress(DpcError, OSError):  # the next try may get through
                if self._is_ours():
                    self.files.write(path, [self._content(renewal)])

    def _confirm(self) -> None:
        if not self._is_ours():
            raise DpcError(f"Another run took over {self.output} while this one was stalled.")

    @contextlib.contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        path, ended = self._take(), threading.Event()
        renewing = threading.Thread(target=self._renew, args=(path, ended), daemon=True)
        renewing.start()
        try:
            yield self._confirm
        finally:
            ended.set()
            renewing.join()
            if self._is_ours():
                self.files.remove(self.folder)
