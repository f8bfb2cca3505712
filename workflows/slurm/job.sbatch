#!/usr/bin/env bash
# sbatch job.sbatch config.yaml
#
# Submit it from a folder that all nodes share, with dpc-dask's environment active. A job that runs out
# of time goes on from its finished blocks when it is submitted again.
#SBATCH --job-name=dpc-dask
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@60
set -euo pipefail
config=${1:?usage: sbatch job.sbatch config.yaml}

private=$(mktemp -d "$PWD/.dpc-dask.XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$private"' EXIT

# Whoever can connect to Dask can run code, so only holders of this job's key are let in.
openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=dpc-dask \
  -keyout "$private/key.pem" -out "$private/cert.pem" 2>"$private/openssl.log" ||
  { cat "$private/openssl.log" >&2; exit 1; }
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$private/cert.pem
for role in SCHEDULER WORKER CLIENT; do
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/cert.pem"
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/key.pem"
done

common=(--protocol tls --scheduler-file "$private/scheduler.json" --no-dashboard --dashboard-address 127.0.0.1:0)
dask scheduler "${common[@]}" --host "$SLURMD_NODENAME" --port 0 &
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
  dask worker "${common[@]}" --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit "${SLURM_MEM_PER_NODE}MiB" &

dpc-dask run "$config" --set "compute.scheduler=$private/scheduler.json" --set "compute.workers=$SLURM_NTASKS" &
driver=$!
trap 'kill -TERM "$driver"; wait "$driver"' TERM
wait "$driver"
