# Our reading of Xie, Gao and Xie (2016): labels spread along short edges, and outliers take a vote.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/knn_vote.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: knn_vote.zarr
scale: minmax
density:
  kernel: knn
centers:
  rule: gamma
  n_clusters: 3  # the number of clusters in your data
assign:
  rule: knn_vote
