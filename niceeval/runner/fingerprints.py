"""Digests of all that a result rests on, so that it is reused only while none of it has changed."""

from __future__ import annotations

import hashlib

from niceeval.project import Eval
from niceeval.project.datasets import case_digest
from niceeval.project.definitions import EvalDefinition
from niceeval.project.sources import Sources
from niceeval.results.secrets import secrets_in
from niceeval.runner.plan import Plan, PlannedExperiment
from niceeval.version import __version__


class Fingerprints:
    """The fingerprints of a plan and its evals. Files are read at once, so a later edit changes none."""

    def __init__(self, plan: Plan) -> None:
        self._root = plan.suite.root
        self._code = Sources(plan.suite).digests
        self._shared: dict[tuple[PlannedExperiment, EvalDefinition], str] = {}
        self._cases: dict[Eval, str | None] = {}
        whole = hashlib.sha256()
        for experiment in plan.experiments:
            common = self._of_experiment(experiment)
            whole.update(
                ascii((experiment.info.id, experiment.info.runs, experiment.info.early_exit)).encode()
            )
            for item in experiment.evals:
                if (key := (experiment, item.definition)) not in self._shared:
                    self._shared[key] = _hash(common, self._of_eval(experiment, item))
                if item not in self._cases:
                    self._cases[item] = case_digest(item.arguments[0]) if item.arguments else ""
                whole.update(ascii((item.id, self._shared[key], self._cases[item])).encode())
        self.plan = whole.hexdigest()[:32]

    def of(
        self, experiment: PlannedExperiment, item: Eval, agent: str | None, version: str | None
    ) -> str | None:
        """The fingerprint of an eval's result, or None if that must never be reused."""
        if not version or (case := self._cases[item]) is None:
            return None
        return _hash(self._shared[experiment, item.definition], case, agent, version, __version__)

    def _of_experiment(self, experiment: PlannedExperiment) -> str:
        """Leaves out addresses, timeouts, concurrency and the number of runs, which change no result."""
        info, agent = experiment.info, experiment.definition.agent
        hidden = secrets_in(agent.variables)
        return _hash(
            (info.model, info.reasoning_effort, case_digest(info.flags), experiment.settings.strict),
            [pair for pair in agent.variables.items() if pair[1] not in hidden],
            agent.fingerprint_parts(self._code),
            experiment.config.pricing,
        )

    def _of_eval(self, experiment: PlannedExperiment, item: Eval) -> object:
        judge, sandbox = experiment.judge_for(item), experiment.sandbox_for(item)
        code = self._code(self._root / item.file)
        return code, judge and judge.model, sandbox and sandbox.fingerprint(self._root)


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
