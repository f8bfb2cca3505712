# Our reading of Ding, Ge and Zhou (2019): the number of centres from the divergence of the gammas.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/kl.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: kl.zarr
scale: minmax
density:
  kernel: gaussian
  dc: {percent: 2}
centers:
  rule: kl
