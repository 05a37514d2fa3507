# Captures a training job, fails if its step has got slower, and uploads the report. Copy it to
# .github/workflows/, and see docs/guides/ci.md for the URL and the baseline.
name: performance

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  TRAIN: python train.py # It must run until it is ended.
  BASELINE: baseline.json
  WARM_UP_STEPS: 20
  STEPS: 200
  MAX_REGRESSION: 5%

defaults:
  run:
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-latest # Shared runners differ in speed from run to run. Prefer your own.
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      # Install your job's own dependencies here.

      - name: Install profctl
        env:
          PROFCTL_URL: ${{ vars.PROFCTL_URL }}
        run: |
          : "${PROFCTL_URL:?set this repository variable to an archive of the installed tree}"
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/profctl.tar" "$PROFCTL_URL"
          mkdir "$RUNNER_TEMP/profctl"
          tar -xf "$RUNNER_TEMP/profctl.tar" -C "$RUNNER_TEMP/profctl"
          echo "$RUNNER_TEMP/profctl/bin" >> "$GITHUB_PATH"

      - name: Capture
        run: |
          mkdir -p profile
          # A runner of your own may run other jobs at the same time.
          export PROFCTL_JOB=ci-$GITHUB_RUN_ID-$$
          workers=(--workers localhost --job "$PROFCTL_JOB" --timeout 30)
          read -ra train <<< "$TRAIN"
          profctl run -- "${train[@]}" &
          job=$!
          trap 'kill "$job" 2> /dev/null || true; wait' EXIT

          until profctl status "${workers[@]}" &> /dev/null; do
            kill -0 "$job" 2> /dev/null || { echo "The job ended before it served." >&2; exit 1; }
            sleep 0.2
          done
          # A partial capture is the gate's to judge.
          capture=(profctl capture "${workers[@]}" --duration 10m --allow-partial)
          "${capture[@]}" --num-steps "$WARM_UP_STEPS" -o "$RUNNER_TEMP/warm-up.pctl" > /dev/null
          "${capture[@]}" --num-steps "$STEPS" -o profile/new.pctl --json > profile/summary.json

      - name: Report
        run: profctl report profile/new.pctl -o profile/report.html --allow-partial

      - name: Gate
        run: |
          profctl check profile/new.pctl --baseline "$BASELINE" --max-regression "$MAX_REGRESSION" \
            --junit profile/gate.xml --markdown - | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Upload
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: profile
          path: profile/
