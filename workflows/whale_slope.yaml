# Our reading of Wang, Zhang and Zhang (2021). Supervised: dc is searched for the best match to `truth`.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/whale_slope.yaml
input:
  path: $DPC_DASK_INPUT
  truth: label
output:
  path: whale_slope.zarr
scale: minmax
density:
  kernel: gaussian
  dc: whale
centers:
  rule: slope
