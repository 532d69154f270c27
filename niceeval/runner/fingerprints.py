"""Digests of all that a result rests on, so that it is reused only while none of it has changed."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
from functools import cache
from pathlib import Path

from dotenv import dotenv_values

from niceeval.model.file_digests import file_digest
from niceeval.project import Eval
from niceeval.project.datasets import case_digest
from niceeval.project.definitions import EvalDefinition
from niceeval.project.sources import Sources
from niceeval.results.secret_names import is_credential
from niceeval.runner.plan import Plan, PlannedExperiment
from niceeval.runner.watched_files import WatchedFiles
from niceeval.version import __version__

# Variables that say how to reach a service or what to log. One may have to change to end an outage.
_PLUMBING = re.compile(
    r"(^|_)(URL|URI|HOST|PORT|ADDR|ENDPOINT|PROXY|RETRIES|CONCURRENCY|DEBUG)$|^NICEEVAL_"
    r"|(^|_)(TIMEOUT(_[A-Z]+)?|LOG(_?LEVEL|_FORMAT|_FILE)?)$",
    re.IGNORECASE,
)
_URL = re.compile(r"[\w+.-]+://\S*")


@cache
def code_digest() -> str:
    """A hash of the code of niceeval and its Python SDK, since the version need not change with that."""
    specs = map(importlib.util.find_spec, ("niceeval", "niceeval_sdk"))
    folders = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    files = (
        file for folder in folders for kind in ("py", "json") for file in sorted(folder.rglob(f"*.{kind}"))
    )
    return _hash(__version__, *map(file_digest, files))


class Fingerprints:
    """The fingerprints of a plan and its evals. Files are read at once, so a later edit changes none."""

    def __init__(self, plan: Plan) -> None:
        self.files = WatchedFiles(plan)
        """The files that are compared one by one, so that a message can name the one that changed."""
        self._root = plan.suite.root
        self._dotenv = _dotenv_settings(self._root)
        self._code = Sources(plan.suite).digests
        self._shared: dict[PlannedExperiment, dict[Eval, str]] = {}
        self._cases: dict[Eval, str | None] = {}
        self.experiments: dict[str, str] = {}
        """The part that all evals of an experiment share, by its id."""
        whole = hashlib.sha256()
        for experiment in plan.experiments:
            common = self.experiments[experiment.info.id] = self._of_experiment(experiment)
            whole.update(
                ascii((experiment.info.id, experiment.info.runs, experiment.info.early_exit)).encode()
            )
            # The provider is kept, so that no other can get its id.
            alike: dict[tuple[EvalDefinition, int], tuple[str, object]] = {}
            shared = self._shared[experiment] = {}
            for item in experiment.evals:
                sandbox = experiment.sandbox_for(item)
                if (kind := (item.definition, id(sandbox))) not in alike:
                    alike[kind] = _hash(common, self._of_eval(experiment, item)), sandbox
                shared[item] = alike[kind][0]
                if item not in self._cases:
                    self._cases[item] = case_digest(item.arguments[0]) if item.arguments else ""
                whole.update(ascii((item.id, shared[item], self._cases[item])).encode())
        self.plan = whole.hexdigest()[:32]

    def of(
        self, experiment: PlannedExperiment, item: Eval, agent: str | None, version: str | None
    ) -> str | None:
        """The fingerprint of an eval's result, or None if that must never be reused."""
        if not version or (case := self._cases[item]) is None:
            return None
        return _hash(self._shared[experiment][item], case, agent, version, code_digest())

    def _of_experiment(self, experiment: PlannedExperiment) -> str:
        """Leaves out addresses, timeouts, concurrency and the number of runs, which change no result."""
        info, agent = experiment.info, experiment.definition.agent
        return _hash(
            (info.model, info.reasoning_effort, case_digest(info.flags), experiment.settings.strict),
            [pair for pair in agent.variables.items() if not is_credential(*pair)],
            self._dotenv,
            agent.fingerprint_parts(self._code),
            experiment.config.pricing,
            experiment.user_model and experiment.user_model.fingerprint(),
        )

    def _of_eval(self, experiment: PlannedExperiment, item: Eval) -> object:
        judge, sandbox = experiment.judge_for(item), experiment.sandbox_for(item)
        code = self._code(self._root / item.file)
        return code, judge and judge.fingerprint(), sandbox and sandbox.fingerprint(self._root)


def _dotenv_settings(root: Path) -> list[tuple[str, str]]:
    """The variables of `.env` that may change a result, with the values that are in force."""
    names = dotenv_values(root / ".env", encoding="utf-8-sig") if (root / ".env").is_file() else {}
    pairs = ((name, os.environ.get(name, "")) for name in sorted(names) if not _PLUMBING.search(name))
    return [
        (name, value)
        for name, value in pairs
        if value and not (_URL.fullmatch(value) or is_credential(name, value))
    ]


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
