# From the root of a checkout: docker build -f workflows/kubernetes/Dockerfile -t dpc-dask .
FROM python:3.12-slim
COPY pyproject.toml README.md /src/
COPY dpc_dask /src/dpc_dask
RUN pip install --no-cache-dir "/src[all]"
USER 1000
ENTRYPOINT ["dpc-dask"]
