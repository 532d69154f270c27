# Runs the evals in shards. On main it stores the result as the baseline, and it fails a pull request that
# is worse than that. Copy it to .github/workflows/evals.yml, and put any gates in niceeval_config.py.
name: evals

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:
  schedule:
    - cron: "0 4 * * 1,4"  # GitHub deletes a cache that is unused for 7 days

permissions:
  contents: read

concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  SUITE: .  # the folder that holds experiments/
  EXPERIMENT: local

defaults:
  run:
    shell: bash  # which sets pipefail, so that tee does not hide an exit code

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install niceeval and the agent's dependencies
        run: pip install -r requirements.txt

      # Misses (1) and errors (3) are weighed later, over the whole run.
      - name: Run a shard
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          NICEEVAL_ANNOTATIONS: "0"  # merge prints them once
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: niceeval -C "$SUITE" exp "$EXPERIMENT" --shard "$SHARD" || [[ $? == [13] ]]

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ env.SUITE }}/.niceeval/
          include-hidden-files: true
          overwrite: true  # for a job that is run again

  gate:
    needs: shard
    if: ${{ !cancelled() }}  # a job that is skipped would count as passed
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install niceeval and the config's dependencies
        run: pip install -r requirements.txt
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards

      # A run with no full verdict (3), as when a shard is missing, stops here and never becomes the baseline.
      - name: Merge the shards
        run: niceeval -C "$SUITE" merge "$RUNNER_TEMP/shards" --json "$RUNNER_TEMP/run.json" || [[ $? == 1 ]]

      - name: Make it the baseline
        if: ${{ github.ref == 'refs/heads/main' }}
        run: cp "$RUNNER_TEMP/run.json" "$RUNNER_TEMP/baseline.json"
      - uses: actions/cache/save@v6
        if: ${{ github.ref == 'refs/heads/main' }}
        with:
          path: ${{ runner.temp }}/baseline.json
          key: niceeval-baseline-${{ github.sha }}-${{ github.run_id }}-${{ github.run_attempt }}

      # That of the pull request's base commit, or else the newest.
      - uses: actions/cache/restore@v6
        if: ${{ github.event_name == 'pull_request' }}
        with:
          path: ${{ runner.temp }}/baseline.json
          key: niceeval-baseline-${{ github.event.pull_request.base.sha }}
          restore-keys: niceeval-baseline-
      - name: Compare with the baseline
        if: ${{ github.event_name == 'pull_request' }}
        run: |
          if [[ ! -f "$RUNNER_TEMP/baseline.json" ]]; then
            echo "::error::There is no baseline. Run this workflow on main, then run this job again."
            exit 3
          fi
          niceeval -C "$SUITE" compare "$RUNNER_TEMP/baseline.json" "$RUNNER_TEMP/run.json" --markdown |
            tee -a "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: eval-results
          path: ${{ env.SUITE }}/.niceeval/
          include-hidden-files: true
          overwrite: true
