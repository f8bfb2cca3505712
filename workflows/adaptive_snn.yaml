# Adaptive SNN-DPC (Zhou, Zheng, Zhang and Zhang 2022): k is found, and labels pass through representatives.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/adaptive_snn.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: adaptive_snn.zarr
scale: minmax
density:
  kernel: snn
  k: adaptive
centers:
  n_clusters: 3  # the number of clusters in your data
