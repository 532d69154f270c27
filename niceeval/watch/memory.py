"""What a watch knows of each attempt, and from that which evals an edit affects."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from niceeval.model import AttemptResult
from niceeval.model.file_digests import file_digest
from niceeval.results import Run
from niceeval.results.journal import is_settled
from niceeval.results.reader import open_for_evidence
from niceeval.runner.plan import Job, Key, Plan
from niceeval.watch.basis import Bases, Basis
from niceeval.watch.replay import Recording


@dataclass(frozen=True, slots=True)
class Known:
    """An attempt's newest result, the run that holds it, and the recording that it was graded on."""

    result: AttemptResult
    run: Run
    basis: Basis
    recording: Recording


class Memory:
    """The newest result of each attempt of a watch."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.known: dict[Key, Known] = {}
        self._planned: dict[tuple[str, str], Basis] = {}

    def forget(self) -> None:
        self.known, self._planned = {}, {}

    def affected(self, plan: Plan, bases: Bases) -> Plan:
        """The part of the plan that is new, or whose results no longer hold."""
        evals: dict[str, set[str]] = {}
        for experiment in plan.experiments:
            for chain in experiment.chains():
                if not self._holds(chain, bases):
                    evals.setdefault(experiment.info.id, set()).add(chain[0].eval.id)
        return plan.narrowed(evals)

    def replayable(self, job: Job, bases: Bases) -> Known | None:
        """What is known of the attempt, if nothing but its grading has changed since it was recorded."""
        known = self.known.get(job.key)
        if not (known and known.recording.is_whole and bases.code.shape(job.eval).is_recorded):
            return None
        same = known.basis.conversation == bases.of[job.key[:2]].conversation
        return known if same and self._inputs_hold(job, known.recording.result, bases) else None

    def learn(
        self, plan: Plan, bases: Bases, run: Run, results: list[AttemptResult], replayed: set[Key]
    ) -> None:
        """Takes the results of a run of `plan`. Those in `replayed` were graded on their old recordings."""
        planned = {(each.info.id, item.id) for each in plan.experiments for item in each.evals}
        self._planned |= {key: bases.of[key] for key in planned}
        old, self.known = self.known, {key: it for key, it in self.known.items() if key[:2] not in planned}
        run = open_for_evidence(run.folder)
        for result in filter(is_settled, results):
            key = result.key
            recording = old[key].recording if key in replayed else Recording(run, result, bases.code)
            self.known[key] = Known(result, run, bases.of[key[:2]], recording)

    def inputs(self) -> set[Path]:
        """The files that the attempts have read."""
        results = (each.recording.result for each in self.known.values())
        return {self._root / path for result in results for path in result.inputs or ()}

    def _holds(self, chain: list[Job], bases: Bases) -> bool:
        for job in chain:
            known = self.known.get(job.key)
            if self._planned.get(job.key[:2]) != bases.of[job.key[:2]]:
                return False
            if known is None:
                continue  # A budget or a broken adapter kept it back, which an unrelated save must not undo.
            if not all(
                self._inputs_hold(job, each, bases) for each in (known.result, known.recording.result)
            ):
                return False
            if known.result.outcome == "passed":
                break
        return True

    def _inputs_hold(self, job: Job, result: AttemptResult, bases: Bases) -> bool:
        # A traceback reads the eval's own source, which its shape covers.
        code = {path for path in bases.code.shape(job.eval).files if path.suffix == ".py"}
        read = ((self._root / path, digest) for path, digest in (result.inputs or {}).items())
        return all(path in code or file_digest(path) == digest for path, digest in read)
