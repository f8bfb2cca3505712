"""The steps of a run. Each maps kernels over blocks with Dask, and stores a record for each block."""
