"""The `dpc-dask` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import errno
import gc
import os
from typing import Any

import click

from dpc_dask.cli import explore, jobs
from dpc_dask.cli.stopping import stoppable
from dpc_dask.errors import DamagedRecordError, DpcError, InputError
from dpc_dask.runtime.allocator import keep_freed_memory
from dpc_dask.version import __version__


def _explain(error: Exception) -> str:
    from dpc_dask.readers.files import without_secrets

    message = without_secrets(str(error))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{message}. Make room; the same command then goes on from the finished blocks."
    if isinstance(error, DamagedRecordError):
        return f"{message} To repair a result, delete that file and run its job again."
    return message


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """A failure with a known cause ends in its message, and not in a traceback."""
        try:
            with stoppable():
                return super().invoke(context)
        except BrokenPipeError:
            raise
        except (DpcError, OSError) as error:
            click.echo(f"Error: {_explain(error)}", err=True)
            context.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    cls=_Commands,
    commands=[*jobs.COMMANDS, *explore.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="dpc-dask")
def main() -> None:
    """Exact density-peaks clustering for point sets too large for memory.

    \b
    Try it:
      dpc-dask example demo
      dpc-dask run demo/config.yaml

    The exit status is 0 when done, 2 for a bad config or input, and 1 for any other failure.
    """


def console() -> None:
    """`main` in a process of its own, where collecting garbage during imports and at exit is wasted time."""
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and Dask has the cores
    keep_freed_memory()
    try:
        main()
    finally:
        gc.freeze()
