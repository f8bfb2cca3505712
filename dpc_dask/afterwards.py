"""The files that `output` asks for besides the result."""

import functools
from collections.abc import Callable

from dpc_dask.exports import check_exports, write_exports
from dpc_dask.exports.summary import summarising
from dpc_dask.exports.targets import check_target
from dpc_dask.pipeline.job import Afterwards
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Config, Output
from dpc_dask.store.results import StoredResult


def afterwards_for(config: Config, config_file: str | None = None) -> Afterwards | None:
    """What to do with the published result, if anything. Raises InputError now if it could not be done."""
    check_exports(config, config_file)
    wanted = config.output.given() & {"table", "clusters", "matlab", "report"}
    return functools.partial(_write, config.output) if wanted else None


def summarised(
    config: Config, job: Callable[[], StoredResult], config_file: str | None = None
) -> StoredResult:
    """Run `job`, and tell how it ended in any `output.summary`."""
    if config.output.summary is None:
        return job()
    check_target("summary", config.output.summary, config, config_file)
    return summarising(config.output.summary, job)


def _write(output: Output, run: Run, stored: StoredResult) -> None:
    write_exports(output, run, stored)
    if output.report is not None:
        from dpc_dask.report.page import write_report

        write_report(run, stored, output.report)
