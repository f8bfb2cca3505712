# Our reading of Wang et al. (2019): dc of least entropy, and centres up to the largest jump in gamma.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/entropy_jump.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: entropy_jump.zarr
scale: minmax
density:
  kernel: gaussian
  dc: entropy
centers:
  rule: jump
