# Our reading of Zhao et al. (2021): density relative to the neighbours', and labels by mutual proximity.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/mutual_proximity.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: mutual_proximity.zarr
scale: minmax
density:
  kernel: relative_knn
centers:
  rule: gamma
  n_clusters: 3  # the number of clusters in your data
assign:
  rule: mutual
