"""A Dask cluster of real processes, started as users start one, for benchmarks and tests."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

DASK = [sys.executable, "-m", "dask"]
_QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Servers:
    """`dask scheduler` and `dask worker`. `prefix` is a command that runs a server elsewhere."""

    def __init__(
        self, folder: Path, host: str = "127.0.0.1", options: Sequence[str] = (), prefix: Sequence[str] = ()
    ) -> None:
        self.file, self.processes = folder / "scheduler.json", []
        self._log = (folder / "servers.log").open("a")
        command = [*prefix, *DASK, "scheduler", "--host", host, "--port", "0", *_QUIET, *options]
        self.scheduler = self._start([*command, "--scheduler-file", str(self.file)])

    def _start(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> Any:
        self.processes.append(subprocess.Popen(command, stdout=self._log, stderr=self._log, env=environment))
        return self.processes[-1]

    @property
    def address(self) -> str:
        while self.scheduler.poll() is None:
            try:
                return json.loads(self.file.read_text())["address"]
            except (FileNotFoundError, ValueError):
                time.sleep(0.05)
        raise RuntimeError(f"The scheduler has ended. See {self._log.name}.")

    def add_worker(
        self,
        *options: str,
        host: str = "127.0.0.1",
        prefix: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> Any:
        """Without a nanny, so that a signal to the process reaches the worker itself."""
        command = [*prefix, *DASK, "worker", "--scheduler-file", str(self.file), "--host", host, *_QUIET]
        return self._start([*command, "--no-nanny", "--nthreads", "1", *options], environment)

    def __enter__(self) -> "Servers":
        return self

    def __exit__(self, *failure: Any) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        self._log.close()
