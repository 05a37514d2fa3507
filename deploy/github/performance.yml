# Captures a training job, fails if its step has got slower, and uploads the report. Copy it to
# .github/workflows/, and see docs/guides/ci.md for the URL and the baseline.
name: performance

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  TRAIN: python train.py # It must end by itself, after a few hundred steps.
  BASELINE: baseline.json
  WARM_UP_STEPS: 20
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
          read -ra train <<< "$TRAIN"
          profctl run -o profile/new.pctl -- "${train[@]}"
          # A partial capture is the gate's to judge.
          profctl summary profile/new.pctl --skip-steps "$WARM_UP_STEPS" --allow-partial --json \
            > profile/summary.json

      - name: Report
        run: profctl report profile/new.pctl -o profile/report.html --allow-partial

      - name: Gate
        run: |
          profctl check profile/new.pctl --baseline "$BASELINE" --max-regression "$MAX_REGRESSION" \
            --skip-steps "$WARM_UP_STEPS" --junit profile/gate.xml --markdown - |
            tee -a "$GITHUB_STEP_SUMMARY"

      - name: Upload
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: profile
          path: profile/
