"""Sparse affinity propagation: the decision graph proposes exemplars, and messages choose among them."""

from dpc_dask.affinity.sizes import check_request
from dpc_dask.affinity.stage import ConvergenceWarning, find_exemplars, nearest_exemplars

__all__ = ["ConvergenceWarning", "check_request", "find_exemplars", "nearest_exemplars"]
