"""The files that a job writes besides its result."""

from dpc_dask.exports.targets import check_exports, cluster_table_path
from dpc_dask.runtime.run import Run
from dpc_dask.settings import Output
from dpc_dask.store.results import StoredResult

__all__ = ["check_exports", "write_exports"]


def write_exports(output: Output, run: Run, stored: StoredResult) -> None:
    """The tables and the MATLAB files that `output` asks for. Only they import pyarrow."""
    if output.table is not None:
        from dpc_dask.exports.points import write_point_table

        write_point_table(run, stored, output.table)
    if (path := cluster_table_path(output)) is not None:
        from dpc_dask.exports.clusters import write_cluster_table

        write_cluster_table(run, stored, path)
    if output.matlab is not None:
        from dpc_dask.exports.points import write_matlab_files

        write_matlab_files(run, stored, output.matlab)
