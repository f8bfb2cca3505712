# Clusters a folder of Parquet files, and keeps each cluster's number from night to night.
# DATA_DIR and RESULTS_DIR come from the environment.
input:
  path: ${DATA_DIR}/points
  columns: [x, y]
  id: id
output:
  path: ${RESULTS_DIR}/clusters.zarr
  previous: ${RESULTS_DIR}/clusters.zarr
  table: ${RESULTS_DIR}/labels.parquet
  summary: ${RESULTS_DIR}/summary.json
