# Our reading of Wu et al. (2020): dc of least Gini impurity, and centres before the knee of their weights.
# DPC_DASK_INPUT=$PWD/points.csv dpc-dask run workflows/gini_weight.yaml
input:
  path: $DPC_DASK_INPUT
output:
  path: gini_weight.zarr
scale: minmax
density:
  kernel: gaussian
  dc: gini
centers:
  rule: weight
