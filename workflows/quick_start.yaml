# The whole pipeline on generated points, with nothing to download:
#   dpc-dask example demo && dpc-dask run workflows/quick_start.yaml
# Only input.path and output.path are required. Relative paths start at this file.
input:
  path: ../demo/points.zarr
  array: points
  truth: shape         # reference labels, for scores
output:
  path: ../demo/result.zarr
  table: ../demo/labels.parquet
  report: ../demo/report.html
affinity:              # also choose rows that represent the data
  n_clusters: 50
