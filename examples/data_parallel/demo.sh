#!/usr/bin/env bash
# Usage: demo.sh PROFCTL TRAIN FOLDER
# Starts four ranks of the example, captures them into FOLDER, writes a report, and stops them.
set -euo pipefail

profctl=$1
train=$2
mkdir -p "$3"
folder=$(realpath --relative-base=. "$3")
ranks=4
export PROFCTL_JOB=demo-$$
unset PROFCTL_LISTEN

workers=()
trap 'kill "${workers[@]}" 2>/dev/null || true; wait' EXIT
echo "Starting $ranks workers. One of them has been made slow."
for ((rank = 0; rank < ranks; rank++)); do
  : >"$folder/rank$rank.log"
  RANK=$rank WORLD_SIZE=$ranks SLOW_RANK=2 "$train" >>"$folder/rank$rank.log" 2>&1 &
  workers+=($!)
done

# A step needs every rank, so once rank 0 has finished one, all are serving.
until grep -q loss "$folder/rank0.log"; do
  for worker in "${workers[@]}"; do
    kill -0 "$worker" 2>/dev/null || { cat "$folder"/rank*.log >&2 && exit 1; }
  done
  sleep 0.05
done

capture=(capture --duration 3 --extended --workers localhost --job "$PROFCTL_JOB" -o "$folder/demo.pctl")
printf '\n$ profctl%s\n' "$(printf ' %q' "${capture[@]}")"
"$profctl" "${capture[@]}"
"$profctl" export "$folder/demo.pctl" --format perfetto -o "$folder/demo.pftrace"
report=$("$profctl" report "$folder/demo.pctl")
printf '\nThe demo has made the Perfetto export and the report, in %s. Open this in a browser:\n%s\n' \
  "$folder" "$report"
