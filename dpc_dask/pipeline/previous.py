"""Keep the cluster numbers of an earlier result."""

from dpc_dask.settings import Config
from dpc_dask.store.results import StoredResult


def numbers_are_current(config: Config, earlier: StoredResult) -> bool:
    return config.output.previous is None
