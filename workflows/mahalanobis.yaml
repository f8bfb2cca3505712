# Our reading of Gu et al. (2020): density peaks on whitened columns.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/mahalanobis.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: mahalanobis.zarr
metric: mahalanobis
density:
  kernel: gaussian
  dc: {percent: 2}
centers:
  rule: gamma
  n_clusters: 3  # the number of clusters in your data
