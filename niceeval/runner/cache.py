"""`--cached`: finds the results of earlier runs that nothing has changed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from niceeval.model import AttemptResult, Identity
from niceeval.model.file_digests import file_digest
from niceeval.results import Results, ResultsError, Run, layout
from niceeval.results.outline import Outline, read_outline
from niceeval.results.reader import RunWithoutEvals, open_for_evidence
from niceeval.results.validate import is_plausible
from niceeval.runner.fingerprints import Fingerprints, code_digest
from niceeval.runner.plan import Job, Key, Plan, PlannedExperiment

_FINGERPRINT = re.compile(rb'"fingerprint": ?"([0-9a-f]{32})"')
_EDITED = "the eval, a helper, its case, the experiment or .env has changed"


class Cache:
    """Passes and failures of earlier runs. The newest that fits is taken, whatever its verdict.

    Where that one may be damaged, the attempt runs again, since an older pass could hide a failure.
    """

    def __init__(self, plan: Plan, results: Results, fingerprints: Fingerprints) -> None:
        self._root = plan.suite.root
        self._folders = [results.folder / run_id for run_id in results.run_ids()]
        self._fingerprints = fingerprints

    def find(
        self, experiment: PlannedExperiment, agent: Identity
    ) -> tuple[dict[Job, tuple[Run, AttemptResult]], dict[Job, str]]:
        """The attempts that can be reused, and why each of the others cannot."""
        chains = list(experiment.chains())
        jobs = [job for chain in chains for job in chain]
        if not agent.version:
            return {}, dict.fromkeys(jobs, "the adapter gives no version")
        prints = {job: self._fingerprints.of(experiment, job.eval, agent.name, agent.version) for job in jobs}
        wanted = {job.key: job for job in jobs if prints[job]}
        reasons = {job: "its case has no stable form" for job in jobs if not prints[job]}
        found: dict[Job, tuple[Run, AttemptResult]] = {}
        name, open_run = experiment.info.id, cache(open_for_evidence)
        for folder in self._folders:
            if not wanted:
                break
            outline = read_outline(folder)
            if outline and (outline.rescored_from or name not in outline.adapters):
                continue
            planned = next((each for each in outline.plan if each.id == name), None) if outline else None
            evals = set(planned.evals if planned else ())
            if outline and evals.isdisjoint(key[1] for key in wanted):
                continue
            try:
                if outline is None:
                    raise ResultsError
                objection = self._objection_to_run(name, agent, folder, outline)
                stored, whole = (
                    ({}, True)
                    if objection
                    else _read(folder, outline, {prints[job] for job in wanted.values()})
                )
                for key in () if whole else _missing(RunWithoutEvals(folder), outline):
                    if job := wanted.pop(key, None):
                        reasons[job] = f"run {folder.name} has lost its result"
                for key, result in stored.items():
                    if not (job := wanted.get(key)) or result.fingerprint != prints[job]:
                        continue
                    if reason := self._objection(result):
                        reasons.setdefault(job, reason)
                    elif _has_evidence(folder, result):
                        found[job] = open_run(folder), result
                        del wanted[key]
                    else:
                        reasons[wanted.pop(key)] = "its evidence is gone"
            except ResultsError:
                reasons |= dict.fromkeys(wanted.values(), f"run {folder.name} cannot be read")
                break
            for job in wanted.values():
                ran = planned and job.eval.id in evals and job.attempt <= planned.runs
                if ran and (objection or not outline.unfinished):
                    reasons.setdefault(job, objection or _EDITED)
        _drop_after_pass(chains, found)
        return found, {job: reasons.get(job, "it has not run before") for job in jobs if job not in found}

    def _objection_to_run(self, name: str, agent: Identity, folder: Path, outline: Outline) -> str | None:
        if outline.settings.failed:
            # Only failures get this second draw, so taking it would raise the pass rate.
            return "it was a second draw, by --failed"
        if outline.settings.watch_rerun:
            # Its adapter may have been started for an earlier run, and its attempts may be replays.
            return "it was a rerun by --watch"
        if (version := outline.adapters[name].version) != agent.version:
            return f"the adapter's version was {version or None}, and is {agent.version}"
        if outline.code_digest != code_digest():
            return "niceeval itself has changed"
        if changed := self._fingerprints.files.changed_since(folder, name):
            return f"the adapter's {changed[0]} has changed"
        return None

    def _objection(self, result: AttemptResult) -> str | None:
        if result.outcome not in ("passed", "failed"):
            return f"it was {result.outcome} last time"
        for path, digest in (result.inputs or {}).items():
            if file_digest(self._root / path) != digest:
                return f"{path} has changed"
        return None


def _drop_after_pass(chains: list[list[Job]], found: dict[Job, tuple[Run, AttemptResult]]) -> None:
    """A newer run may have exited earlier than an older one, whose later attempts then do not count."""
    for chain in chains:
        passed = False
        for job in filter(found.__contains__, chain):
            if passed:
                del found[job]
            else:
                passed = found[job][1].outcome == "passed"


def _read(
    folder: Path, outline: Outline, wanted: Collection[str | None]
) -> tuple[dict[Key, AttemptResult], bool]:
    """A run's results that have these fingerprints, and whether none is missing. Others are not parsed."""
    found: dict[Key, AttemptResult] = {}
    number, whole = 0, True
    if not os.path.isfile(path := folder / layout.ATTEMPTS_FILE):
        return found, False
    try:
        with path.open("rb") as lines:
            for line in lines:
                number += 1
                if (mark := _FINGERPRINT.search(line)) and mark[1].decode() not in wanted:
                    continue
                try:
                    result = AttemptResult.model_validate_json(line)
                except ValueError:
                    whole = False
                    continue
                if is_plausible(result):
                    result.compact()
                    found[result.key] = result
                else:
                    whole = False
    except OSError:
        return found, False
    fewest = sum(len(each.evals) * (1 if each.early_exit else each.runs) for each in outline.plan)
    return found, whole and (outline.unfinished or number >= fewest)


def _missing(run: Run, outline: Outline) -> list[Key]:
    """The attempts that a run made, and has no result of."""
    if outline.unfinished:
        return run.lost
    return [(each.id, *rest) for each in run.summary.experiments for rest in each.unstarted_attempts]


def _has_evidence(folder: Path, result: AttemptResult) -> bool:
    home = folder / layout.attempt_dir(*result.key)
    return all(os.path.isfile(home / name) for name in result.evidence_counts or ())
