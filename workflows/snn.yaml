# SNN-DPC (Liu, Wang and Yu 2018). k counts the point itself, and is worth tuning for each data set.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/snn.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: snn.zarr
scale: minmax
density:
  kernel: snn
  k: 15
centers:
  n_clusters: 3  # the number of clusters in your data
