# Lai and Zhou's DPCA_AP on Iris: density peaks propose a fifth of the points, and affinity
# propagation on the n by x matrix chooses among them. docs/affinity.md says how to write iris.csv.
input:
  path: iris.csv
  truth: label
output:
  path: affinity_paper.zarr
scale: symmetric
density:
  kernel: gaussian
  dc: {percent: 2}
affinity:
  n_clusters: 3      # the number of classes
  candidates: 0.2
  links: all
