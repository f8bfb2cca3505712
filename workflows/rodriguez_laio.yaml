# Rodriguez and Laio (2014): a Gaussian density at the 2% distance, and the largest gammas as centres.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/rodriguez_laio.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: rodriguez_laio.zarr
scale: minmax
density:
  kernel: gaussian
  dc: {percent: 2}
centers:
  rule: gamma
  n_clusters: 3  # the number of clusters in your data
