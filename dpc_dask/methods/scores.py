"""How good a clustering is."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from dpc_dask.runtime.run import Run
from dpc_dask.stages.blocks import Blocks


def agreement(contingency: Counter[tuple[Any, int]]) -> dict[str, float]:
    """ARI, AMI, FMI and accuracy, from the rows by (reference label, label)."""
    return {}


def silhouette(run: Run, blocks: Blocks, labels: Callable[[int], np.ndarray]) -> dict[str, float]:
    return {}
