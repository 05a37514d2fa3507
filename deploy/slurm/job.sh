#!/usr/bin/env bash
# Usage: sbatch [OPTIONS...] job.sh COMMAND...
#
# Runs COMMAND as each task, with profctl serving in it, and prints how to capture the job.
# Every node must see profctl, and the folder that the job runs in.
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
set -euo pipefail

if (($# == 0)) || [[ -z ${SLURM_JOB_ID:-} ]]; then
  echo "Usage: sbatch [OPTIONS...] job.sh COMMAND..." >&2
  exit 2
fi
job=$SLURM_JOB_ID
[[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# The one would take the place of the file, and the other of the job's id.
unset PROFCTL_TOKEN PROFCTL_JOB
export PROFCTL_LISTEN=0.0.0.0 PROFCTL_TOKEN_FILE=$PWD/profctl-$job.token

# A new token for each job, from which both ends derive their TLS keys. It must be random, since
# guesses can be tested offline. mktemp gives the file mode 600 from the start.
trap 'rm -f "$PROFCTL_TOKEN_FILE"' EXIT
token_file=$(mktemp "$PROFCTL_TOKEN_FILE.XXXXXX")
head -c 32 /dev/urandom | base64 >"$token_file"
mv -f "$token_file" "$PROFCTL_TOKEN_FILE"

printf 'To capture: env -u PROFCTL_TOKEN PROFCTL_TOKEN_FILE=%q profctl capture --slurm-job %s\n' \
  "$PROFCTL_TOKEN_FILE" "$job"
# Without --export, `sbatch --export=NONE` would keep these variables from the tasks.
srun --export=ALL profctl run -- "$@"
