"""Digests of all that a result rests on, so that it is reused only while none of it has changed."""

from __future__ import annotations

import hashlib
import sys

from niceeval import __version__
from niceeval.model import Launch
from niceeval.project import Eval
from niceeval.project.datasets import case_digest
from niceeval.project.definitions import EvalDefinition
from niceeval.project.inputs import file_digest
from niceeval.project.sources import Sources
from niceeval.results.secrets import secrets_in
from niceeval.runner.plan import Arm, Plan


class Fingerprints:
    """Files are read when this is made, just after they were loaded, so a later edit is not vouched for."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._root = plan.suite.root
        self._code = Sources(plan.suite).digests
        self._shared: dict[tuple[Arm, EvalDefinition], str] = {}
        self._cases: dict[Eval, str | None] = {}
        whole = hashlib.sha256()
        for arm in plan.arms:
            experiment = self._experiment(arm)
            whole.update(ascii((arm.info.id, arm.info.runs, arm.info.early_exit)).encode())
            for item in arm.evals:
                if (key := (arm, item.definition)) not in self._shared:
                    self._shared[key] = _digest(experiment, self._eval(arm, item))
                if item not in self._cases:
                    self._cases[item] = case_digest(item.arguments[0]) if item.arguments else ""
                whole.update(ascii((item.id, self._shared[key], self._cases[item])).encode())
        self.plan = whole.hexdigest()[:32]

    def of(self, arm: Arm, item: Eval, agent: str | None, version: str | None) -> str | None:
        """None if a result must never be reused."""
        if not version or (case := self._cases[item]) is None:
            return None
        return _digest(self._shared[arm, item.definition], case, agent, version, __version__)

    def _experiment(self, arm: Arm) -> str:
        """Addresses, timeouts, widths and the number of runs change no result."""
        info, agent, config = arm.info, arm.definition.agent, self._plan.suite.config
        launched = self._launch(agent) if isinstance(agent, Launch) else None
        settings = info.model, info.reasoning_effort, case_digest(info.flags), self._plan.settings.strict
        return _digest(settings, launched, config.pricing)

    def _launch(self, launch: Launch) -> object:
        hidden = secrets_in(dict(launch.env))
        words = [word for word in launch.argv if word != sys.executable and len(word) < 200]
        if "-m" in words[:-1]:
            module = words[words.index("-m") + 1].replace(".", "/")
            words += [f"{module}.py", f"{module}/__main__.py"]
        files = [launch.cwd / word for word in words]
        code = [self._code(file) for file in files if file.is_file()]
        return str(launch), [pair for pair in launch.env if pair[1] not in hidden], launch.fingerprint, code

    def _eval(self, arm: Arm, item: Eval) -> object:
        suite = self._plan.suite
        judge = item.options.judge or suite.config.judge
        sandbox = self._plan.sandbox(arm, item)
        return (
            self._code(self._root / item.file),
            judge and judge.model,
            repr(sandbox).replace(str(self._root), ""),
            [file_digest(path) for path in sandbox.sources()] if sandbox else None,
        )


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
