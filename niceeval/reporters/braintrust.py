"""Sends results to Braintrust: an experiment there for each of a run's, and a row for each attempt."""

from __future__ import annotations

import importlib.util
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from niceeval.model import Assertion, AttemptResult, ExperimentInfo, RunInfo, UsageError
from niceeval.model.text import count
from niceeval.results.measures import cost_of, score_names_among, scores_by_name, tokens_of
from niceeval.results.reporter import Reporter
from niceeval.results.summary import Summary

BATCH = 100
MAX_WAIT_SECONDS = 5

_Scores = dict[str, float | None]


class Braintrust(Reporter):
    """A reporter that uploads each experiment to Braintrust, with a row for each attempt.

    `project` defaults to the suite's name, and `metadata` is added to each experiment's. Braintrust's own
    client logs in, with `BRAINTRUST_API_KEY` and its other variables. Raises UsageError if the `braintrust`
    package is not installed.
    """

    def __init__(self, project: str | None = None, *, metadata: Mapping[str, Any] | None = None) -> None:
        if importlib.util.find_spec("braintrust") is None:
            raise UsageError(
                "The Braintrust reporter needs the braintrust package, which is not installed. "
                "Install niceeval with its extra, niceeval[braintrust], or run `pip install braintrust`."
            )
        self._project = project
        self._metadata = dict(metadata or {})
        self._upload: _Upload | None = None

    def on_run_start(self, run: RunInfo) -> None:
        """Logs in to Braintrust. If that fails, the run warns once and goes on without uploading."""
        self._upload = None
        self._upload = _Upload(run, self._project or run.suite or "niceeval", self._metadata)

    def on_attempt_complete(self, result: AttemptResult) -> None:
        """Queues a row for `result`, and sends the queue if it is full or has waited long enough."""
        if self._upload:
            self._upload.add(result)

    def on_run_complete(self, summary: Summary) -> None:
        """Sends the remaining rows. Raises UsageError if Braintrust does not take them."""
        if self._upload:
            self._upload.finish(summary)


class _Upload:
    """One run's rows, on a login of their own, so that other uses of the client are left alone."""

    def __init__(self, run: RunInfo, project: str, metadata: dict[str, Any]) -> None:
        from braintrust.logger import login_to_state

        self._run = run
        self._project = project
        self._metadata = metadata
        self._plans = {plan.id: plan for plan in run.plan}
        self._evals = {item.id: item for item in run.evals}
        self._experiments: dict[str, Any] = {}
        self._unsent: list[AttemptResult] = []
        self._sent: list[tuple[AttemptResult, _Scores]] = []
        self._sent_at = time.monotonic()
        self._failed = False
        self._state = login_to_state()
        # In the background, the client would drop rows that it cannot send, and tell nobody.
        self._state.global_bg_logger().sync_flush = True

    def add(self, result: AttemptResult) -> None:
        self._unsent.append(result)
        due = len(self._unsent) >= BATCH or time.monotonic() - self._sent_at > MAX_WAIT_SECONDS
        if due and not self._failed:
            try:
                recent = [result for result, _ in self._sent[-BATCH:]]
                self._send(score_names_among([*recent, *self._unsent]))
            except Exception:
                # The rows wait for `finish`, which tries again and raises.
                self._failed = True

    def finish(self, summary: Summary) -> None:
        name_of = score_names_among(summary.results)
        # The first rows may have gone before it showed that a judge's question differs from case to case.
        self._unsent += [result for result, scores in self._sent if _scores(result, name_of) != scores]
        try:
            self._send(name_of)
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            lost = count(len(self._unsent), "attempt")
            raise UsageError(
                f"Braintrust did not take {lost}, though the run has stored all: {cause}"
            ) from error

    def _send(self, name_of: Callable[[Assertion], str]) -> None:
        for name in dict.fromkeys(result.experiment for result in self._unsent):
            if name not in self._experiments:
                self._experiments[name] = self._open(self._plans[name])
        rows = [(result, _scores(result, name_of)) for result in self._unsent]
        for result, scores in rows:
            self._log(result, scores)
        self._state.flush()
        self._sent += rows
        self._unsent.clear()
        self._sent_at = time.monotonic()

    def _open(self, plan: ExperimentInfo) -> Any:
        import braintrust
        from braintrust.git_fields import RepoInfo

        run = self._run
        experiment = braintrust.init(
            project=self._project,
            experiment=f"{plan.id}-{run.id}",
            description=plan.description or None,
            metadata={"suite": run.suite, "run": run.id, **_setup(plan), **_marks(run), **self._metadata},
            # Given, so that the client does not gather and send the repository's diff.
            repo_info=RepoInfo(commit=run.git.commit, dirty=run.git.dirty) if run.git else RepoInfo(),
            update=True,  # A resumed run adds to its experiment.
            set_current=False,
            state=self._state,
        )
        _ = experiment.id  # Creates it now, where a refusal is ours to report.
        return experiment

    def _log(self, result: AttemptResult, scores: _Scores) -> None:
        info = self._evals.get(result.id)
        start = (result.started_at or self._run.started_at).timestamp()
        span = self._experiments[result.experiment].start_span(
            # A row that is sent again replaces itself.
            id=str(uuid.uuid5(uuid.NAMESPACE_URL, repr((self._run.id, *result.key)))),
            name=result.id,
            start_time=start,
            set_current=False,
            # Braintrust lines up the rows of two experiments by their input.
            input=result.id,
            output=result.outcome,
            error=result.error,
            tags=sorted(set(info.tags)) if info and info.tags else None,
            scores=scores,
            metrics=_metrics(result),
            metadata={
                "run": self._run.id,
                **_setup(self._plans[result.experiment]),
                **_identity(result),
                "eval_metadata": info.metadata if info else None,
            },
        )
        span.end(start + result.duration_ms / 1000)


def _marks(run: RunInfo) -> dict[str, list[str]]:
    """The arguments that make the run an overridden or a partial one, or a sample, if any do."""
    marks = {"overrides": run.settings.overrides, "selection": run.settings.selection}
    marks["sample"] = ["--until-decided"] * run.settings.until_decided
    return {name: arguments for name, arguments in marks.items() if arguments}


def _setup(plan: ExperimentInfo) -> dict[str, Any]:
    return plan.model_dump(include={"model", "reasoning_effort", "flags"}, by_alias=False) | {
        "experiment": plan.id
    }


def _identity(result: AttemptResult) -> dict[str, Any]:
    fields = {"attempt", "agent", "agent_version", "model", "outcome", "skip_reason", "reused_from"}
    misses = [item.model_dump(by_alias=False) for item in result.assertions if item.outcome != "passed"]
    return {"eval": result.id, **result.model_dump(include=fields, by_alias=False), "misses": misses}


def _scores(result: AttemptResult, name_of: Callable[[Assertion], str]) -> _Scores:
    """Returns an attempt's scores. One that is unknown is None, which Braintrust leaves out of its means."""
    soft = scores_by_name((item for item in result.assertions if item.severity == "soft"), name_of)
    gates = scores_by_name((item for item in result.assertions if item.severity == "gate"), name_of)
    found = soft | {f"gate:{name}": score for name, score in gates.items()}
    scores = {name: score if score is not None and 0 <= score <= 1 else None for name, score in found.items()}
    return scores | {"passed": None if result.outcome == "skipped" else float(result.outcome == "passed")}


def _metrics(result: AttemptResult) -> dict[str, float]:
    """Returns an attempt's metrics, without lower bounds, which Braintrust would take for totals."""
    found = {f"metric:{name}": value for name, value in result.metrics.items()} | {
        "estimated_cost": cost_of(result),
        "judge_cost": result.judge_cost_usd if result.judge_cost_complete else None,
        "user_cost": result.user_cost_usd if result.user_cost_complete else None,
        "score": result.score,
        "max_score": result.max_score,
    }
    if result.usage and (total := tokens_of(result)) is not None:
        found |= {
            "tokens": total,
            # There, cached tokens are part of the prompt's.
            "prompt_tokens": total - (result.usage.output_tokens or 0),
            "completion_tokens": result.usage.output_tokens,
            "prompt_cached_tokens": result.usage.cache_read_tokens,
            "prompt_cache_creation_tokens": result.usage.cache_write_tokens,
        }
    return {name: value for name, value in found.items() if value is not None}
