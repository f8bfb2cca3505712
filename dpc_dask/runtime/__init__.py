"""Running block tasks on Dask: schedulers, memory, progress, and stages that remember their results."""
