# Regions of settlement on the globe, from a table of places such as GeoNames'.
#   PLACES=places.parquet RESULTS=out dpc-dask run workflows/places.yaml
input:
  path: ${PLACES}
  columns: [latitude, longitude]
  id: geonameid
  weight: population
output:
  path: ${RESULTS}/places.zarr
  table: ${RESULTS}/places.parquet
  report: ${RESULTS}/places.html
metric: haversine
