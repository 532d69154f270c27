"""Results made by hand, in memory or on disk."""

from datetime import UTC, datetime

from niceeval.model import AttemptResult, ExperimentInfo, RunInfo, Usage
from niceeval.results import layout
from niceeval.results.store import RunStore
from niceeval.results.summary import summarize

START = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
OUTCOMES = {"P": "passed", "F": "failed", "E": "errored", "S": "skipped"}


def attempt(eval_id="e", outcome="passed", n=1, experiment="local", tokens=None, **fields):
    if tokens is not None:
        fields["usage"] = Usage(input_tokens=tokens, output_tokens=0)
    folder = layout.attempt_dir(experiment, eval_id, n)
    return AttemptResult(
        id=eval_id, experiment=experiment, attempt=n, outcome=outcome, artifacts_dir=folder, **fields
    )


def attempts(pattern, **fields):
    """From a word for each eval and a letter for each attempt: "PPF PEE". A dash never started."""
    return [
        attempt(f"e{index}", OUTCOMES[letter], n, **fields)
        for index, word in enumerate(pattern.split())
        for n, letter in enumerate(word, 1)
        if letter != "-"
    ]


def info_for(results, run_id="run", **plan):
    by_experiment = {}
    for result in results:
        by_experiment.setdefault(result.experiment, []).append(result)
    experiments = [
        {"id": name, "runs": max(r.attempt for r in own), "evals": list(dict.fromkeys(r.id for r in own))}
        for name, own in by_experiment.items()
    ]
    plans = [ExperimentInfo(**experiment | plan) for experiment in experiments]
    return RunInfo(id=run_id, started_at=START, completed_at=START, plan=plans)


def summary_of(results, **plan):
    return summarize(info_for(results, **plan), results)


def store_run(suite, run_id, results, **plan):
    """Writes a finished run into a suite, and returns its folder."""
    folder = suite / layout.RESULTS_DIR / run_id
    folder.mkdir(parents=True)
    info = info_for(results, run_id, **plan)
    store = RunStore(folder)
    store.write(layout.RUN_FILE, info)
    for result in results:
        store.append(result)
    store.write(layout.SUMMARY_FILE, summarize(info, results))
    store.close()
    return folder
