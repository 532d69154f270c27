"""Which attempts a run is to make."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from niceeval.model import Endpoint, ExperimentInfo, Launch, Settings, UsageError
from niceeval.model.base import hint
from niceeval.model.text import shorten
from niceeval.project import Eval, Experiment, Suite
from niceeval.project.adapters import parse_address
from niceeval.project.discovery import under
from niceeval.results import layout
from niceeval.results.secrets import Secrets, secrets_in
from niceeval.sandbox import Provider

MAX_ATTEMPTS = 1_000_000
TOKEN_VARIABLE = "NICEEVAL_TOKEN"

Key = tuple[str, str, int]


@dataclass(frozen=True, slots=True, eq=False)
class Arm:
    """An experiment as this run takes it: with the flags applied and its evals chosen."""

    info: ExperimentInfo
    definition: Experiment
    agent: Launch | Endpoint
    evals: list[Eval]

    def chains(self) -> Iterator[list[Job]]:
        """Attempts that must follow one another. Every eval gets its first before any gets its second."""
        numbers = range(1, self.info.runs + 1)
        if self.info.early_exit:
            return ([Job(self, item, n) for n in numbers] for item in self.evals)
        return ([Job(self, item, n)] for n in numbers for item in self.evals)


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    arm: Arm
    eval: Eval
    attempt: int

    @property
    def key(self) -> Key:
        return self.arm.info.id, self.eval.id, self.attempt


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    suite: Suite
    settings: Settings
    arms: list[Arm]

    @property
    def max_concurrency(self) -> int:
        return self.settings.max_concurrency or self.suite.config.max_concurrency

    def timeout(self, job: Job) -> float:
        chosen = self.settings.timeout or job.arm.definition.timeout or job.eval.options.timeout
        return chosen or self.suite.config.timeout

    def sandbox(self, arm: Arm, item: Eval) -> Provider | None:
        return arm.definition.sandbox or item.options.sandbox or self.suite.config.sandbox

    def narrowed(self, evals: Mapping[str, Collection[str]]) -> Plan:
        """With only these evals of each experiment."""
        arms = []
        for arm in self.arms:
            if kept := [item for item in arm.evals if item.id in evals.get(arm.info.id, ())]:
                info = arm.info.model_copy(update={"evals": [item.id for item in kept]})
                arms.append(replace(arm, info=info, evals=kept))
        return replace(self, arms=arms)


def make_plan(suite: Suite, settings: Settings) -> Plan:
    """Raises UsageError for anything that can be found wrong before a run starts."""
    suite.config  # noqa: B018 - a broken config is the first thing to hear of
    experiments = suite.experiments(settings.experiments)
    if not experiments:
        raise UsageError(f"{suite.root / 'experiments'} holds no experiment. `niceeval init` writes one.")
    if not suite.evals:
        raise UsageError(f"{suite.root / 'evals'} holds no eval. The name of an eval file ends in _eval.py.")
    every = list(suite.evals.values())
    asked = _select(every, settings.evals, settings.tags, "")
    arms = [_arm(name, experiment, every, asked, settings) for name, experiment in experiments.items()]
    if not any(arm.evals for arm in arms):
        raise UsageError(f"None of the evals asked for belongs to {' or '.join(experiments)}.")
    for arm in arms:
        if not arm.evals and arm.info.id in settings.experiments:
            raise UsageError(f"None of the evals asked for belongs to {arm.info.id}.")
    if (total := sum(len(arm.evals) * arm.info.runs for arm in arms)) > MAX_ATTEMPTS:
        raise UsageError(f"The plan has {total:,} attempts, and a run may have {MAX_ATTEMPTS:,}. Split it.")
    _check_folders(arms)
    return Plan(suite, settings, [arm for arm in arms if arm.evals])


def known_secrets(suite: Suite, arms: Sequence[Arm] = ()) -> Secrets:
    """Those that can be told before any adapter has named its own."""
    judges = {suite.config.judge, *(item.options.judge for item in suite.evals.values())}
    names = [judge.api_key_env for judge in judges if judge]
    values = secrets_in(os.environ)
    for arm in arms:
        if isinstance(arm.agent, Launch):
            values += secrets_in(dict(arm.agent.env))
        else:
            names.append(arm.agent.token_env)
    return Secrets([*values, *(os.environ.get(name, "") for name in names if name)])


def _arm(name: str, experiment: Experiment, every: list[Eval], asked: list[Eval], settings: Settings) -> Arm:
    where = f"experiment {name}: "
    if experiment.evals is not None and not experiment.evals:
        raise UsageError(f"{where}evals is empty, so nothing would run. Leave it out to run them all.")
    own = set(_select(every, experiment.evals or (), experiment.tags, where))
    if experiment.exclude:
        own -= set(_select(every, experiment.exclude, (), where))
    if not own:
        raise UsageError(f"{where}it excludes every eval that it selects.")
    evals = [item for item in asked if item in own]
    agent = _redirect(experiment.agent, settings.endpoint) if settings.endpoint else experiment.agent
    info = ExperimentInfo(
        id=name,
        description=experiment.description,
        adapter=str(agent),
        model=experiment.model,
        reasoning_effort=experiment.reasoning_effort,
        flags=experiment.flags,
        runs=settings.runs or experiment.runs,
        early_exit=experiment.early_exit if settings.early_exit is None else settings.early_exit,
        pass_rate=experiment.pass_rate,
        max_error_rate=experiment.max_error_rate,
        budget=experiment.budget,
        evals=[item.id for item in evals],
    )
    return Arm(info, experiment, agent, evals)


def _select(evals: list[Eval], prefixes: Sequence[str], tags: Sequence[str], where: str) -> list[Eval]:
    """A name that matches nothing is refused, since a misspelt one would quietly leave evals out."""
    for prefix in prefixes:
        if not any(under(prefix, item.id) for item in evals):
            starts = {"/".join(item.id.split("/")[: prefix.strip("/").count("/") + 1]): 0 for item in evals}
            advice = "Put spaces between prefixes." if "," in prefix else hint(prefix, starts)
            raise UsageError(f"{where}No eval's id starts with {prefix!r}. {advice}")
    for tag in tags:
        if not any(tag in item.options.tags for item in evals):
            known = sorted({each for item in evals for each in item.options.tags})
            raise UsageError(f"{where}No eval has the tag {tag!r}. {hint(tag, known)}")
    chosen = [
        item
        for item in evals
        if (not prefixes or any(under(prefix, item.id) for prefix in prefixes))
        and (not tags or any(tag in item.options.tags for tag in tags))
    ]
    if not chosen:
        raise UsageError(f"{where}No eval under {', '.join(prefixes)} has the tag {' or '.join(tags)}.")
    return chosen


def _redirect(agent: Launch | Endpoint, addresses: Sequence[str]) -> Endpoint:
    parsed = tuple(dict.fromkeys(parse_address(address, Path.cwd()) for address in addresses))
    if isinstance(agent, Endpoint):
        return replace(agent, addresses=parsed)
    return Endpoint(parsed, TOKEN_VARIABLE if os.environ.get(TOKEN_VARIABLE) else None)


def _check_folders(arms: list[Arm]) -> None:
    """Some disks ignore letter case and Unicode form, and results must open on those too."""
    seen: dict[str, str] = {}
    for arm in arms:
        for item in arm.evals:
            folder, name = layout.eval_dir(arm.info.id, item.id), f"{item.id} in {arm.info.id}"
            path = folder.encode(errors="replace")
            if len(path) > layout.MAX_PATH_BYTES or max(map(len, path.split(b"/"))) > layout.MAX_NAME_BYTES:
                raise UsageError(f"{item.file}: the id {shorten(name, 120)} is too long to name a folder.")
            if (other := seen.setdefault(unicodedata.normalize("NFC", folder).casefold(), name)) is not name:
                raise UsageError(f"{name} and {other} would be stored in one folder. Rename one.")
    for folder, name in seen.items():
        for attempt in re.finditer(r"/a[0-9]+(?=/|$)", folder):
            if owner := seen.get(folder[: attempt.start()]):
                raise UsageError(f"{name} would be stored inside an attempt of {owner}. Rename one.")
