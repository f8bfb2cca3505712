"""A generated data set for a first run: two moons, a ring around a blob, and three unequal blobs."""

from pathlib import Path

import numpy as np
import zarr

from dpc_dask.errors import InputError

CONFIG = """\
# Only input.path and output.path are required.
input:
  path: points.zarr
  array: points
  truth: shape       # reference labels, for scores
output:
  path: result.zarr
affinity:            # also choose rows that represent the data
  n_clusters: 50
"""
_CHUNK_ROWS = 250_000
_SHARES = [0.17, 0.17, 0.26, 0.08, 0.16, 0.1, 0.06]
_MIDDLES = np.array([[2.0, 7.0], [3.5, 7.7], [10.0, 7.0], [10.0, 7.0], [2.5, 1.5], [7.5, 1.0], [11.0, 1.5]])
_SPREADS = np.array([0.12, 0.12, 0.14, 0.3, 0.7, 0.5, 0.25])
_RADII = np.array([1.5, -1.5, 2.2, 0, 0, 0, 0])
_TURNS = np.array([0.5, 0.5, 1, 0, 0, 0, 0])


def write_example(folder: Path, rows: int) -> Path:
    """Gives the path of the config."""
    config, data = folder / "config.yaml", folder / "points.zarr"
    ours = config.is_file() and config.read_text() == CONFIG and _is_example(data)
    if not ours and (config.exists() or data.exists()):
        raise InputError(
            f"{folder} already has a config.yaml or points.zarr of its own. Choose another folder."
        )
    group = zarr.create_group(data, overwrite=ours, attributes={"dpc_dask_example": True})
    points = group.create_array("points", shape=(rows, 2), chunks=(min(rows, _CHUNK_ROWS), 2), dtype="f8")
    shapes = group.create_array("shape", shape=(rows,), chunks=points.chunks[:1], dtype="i1", fill_value=-1)
    random = np.random.default_rng(0)
    for start in range(0, rows, _CHUNK_ROWS):
        shape = random.choice(len(_SHARES), min(_CHUNK_ROWS, rows - start), p=_SHARES)
        angle = 2 * np.pi * _TURNS[shape] * random.random(len(shape))
        curve = _RADII[shape, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        noise = _SPREADS[shape, None] * random.standard_normal((len(shape), 2))
        points[start : start + len(shape)] = _MIDDLES[shape] + curve + noise
        shapes[start : start + len(shape)] = shape
    config.write_text(CONFIG)
    return config


def _is_example(data: Path) -> bool:
    try:
        return "dpc_dask_example" in zarr.open_group(data, mode="r").attrs
    except (OSError, ValueError):
        return not data.exists()
