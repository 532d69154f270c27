# Fails a pull request that makes the agent worse, or that breaks an eval with a pass_rate of its own.
# Copy it to .github/workflows/evals.yml.
name: evals

on: pull_request

permissions:
  contents: read

concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      SUITE: .  # the folder that holds experiments/
      EXPERIMENT: local
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          path: head
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install niceeval and the agent's dependencies
        run: pip install -r head/requirements.txt

      - name: Run both sides
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        # Misses and errors are for `compare` to weigh, so only a run without results stops the job here.
        run: |
          for side in base head; do
            summary="$RUNNER_TEMP/$side.json"
            niceeval -C "$side/$SUITE" exp "$EXPERIMENT" --json "$summary" || test -s "$summary"
          done

      # The summary also lists the evals that the pull request edited, for the reviewer.
      - name: Compare
        shell: bash  # which sets pipefail, so that tee does not hide the exit code
        run: |
          niceeval compare "$RUNNER_TEMP/base.json" "$RUNNER_TEMP/head.json" --markdown |
            tee -a "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: eval-results
          path: "**/.niceeval/"
          include-hidden-files: true
