"""Which attempts a run is to make."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from niceeval.judges import Judge
from niceeval.llm import Model
from niceeval.model import AdapterSpec, Endpoint, ExperimentInfo, Settings, UsageError
from niceeval.model.base import hint
from niceeval.model.solutions import Solution
from niceeval.model.text import shorten
from niceeval.project import Config, Eval, Experiment, Suite
from niceeval.project.adapters import parse_address
from niceeval.results import layout
from niceeval.results.secret_names import secrets_in, secrets_in_command, secrets_in_dotenv
from niceeval.results.secrets import Secrets
from niceeval.runner.selection import is_glob, sample, selects
from niceeval.sandbox import Provider

MAX_ATTEMPTS = 1_000_000
TOKEN_VARIABLE = "NICEEVAL_TOKEN"

Key = tuple[str, str, int]


@dataclass(frozen=True, slots=True, eq=False)
class PlannedExperiment:
    """An experiment as this run takes it: with the flags applied and its evals chosen."""

    info: ExperimentInfo
    definition: Experiment
    agent: AdapterSpec
    evals: list[Eval]
    config: Config
    settings: Settings

    def timeout_for(self, item: Eval) -> float:
        return self.settings.timeout or self.definition.timeout or item.options.timeout or self.config.timeout

    def sandbox_for(self, item: Eval) -> Provider | None:
        return self.definition.sandbox or item.options.sandbox or self.config.sandbox

    def solution_for(self, item: Eval, root: Path) -> Solution | None:
        given = item.options.solution
        return Solution((str((root / item.file).parent / given),)) if isinstance(given, Path) else given

    @property
    def user_model(self) -> Model | None:
        return self.definition.user_model or self.config.user_model

    def judge_for(self, item: Eval) -> Judge | None:
        return item.options.judge or self.config.judge

    def secrets(self) -> list[str]:
        """The secrets in its flags, its adapter's variables, command line and token, and its sandboxes."""
        agent = self.agent
        given = [*secrets_in(self.info.flags), *secrets_in(agent.variables)]
        given += self.user_model.secrets() if self.user_model else []
        providers = {id(each): each for each in map(self.sandbox_for, self.evals) if each}
        given += [secret for each in providers.values() for secret in secrets_in(each.given_variables())]
        return [*given, *secrets_in_command(getattr(agent, "argv", ())), *agent.tokens(os.environ)]

    def chains(self, only: Eval | None = None) -> Iterator[list[Job]]:
        """Lists of attempts that must run in order. Every eval gets its first before any gets its second."""
        evals, numbers = [only] if only else self.evals, range(1, self.info.runs + 1)
        if self.info.early_exit:
            return ([Job(self, item, n) for n in numbers] for item in evals)
        return ([Job(self, item, n)] for n in numbers for item in evals)


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """One attempt to make: an eval, in an experiment, for the nth time."""

    experiment: PlannedExperiment
    eval: Eval
    attempt: int
    key: Key = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", (self.experiment.info.id, self.eval.id, self.attempt))


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """A run's experiments, each with its evals."""

    suite: Suite
    settings: Settings
    experiments: list[PlannedExperiment]

    @property
    def max_concurrency(self) -> int:
        return self.settings.max_concurrency or self.suite.config.max_concurrency

    def narrowed(self, evals: Mapping[str, Collection[str]]) -> Plan:
        """The plan with only these evals of each experiment."""
        experiments = []
        for experiment in self.experiments:
            if kept := [item for item in experiment.evals if item.id in evals.get(experiment.info.id, ())]:
                info = experiment.info.model_copy(update={"evals": [item.id for item in kept]})
                experiments.append(replace(experiment, info=info, evals=kept))
        return replace(self, experiments=experiments)


def make_plan(suite: Suite, settings: Settings, definitions: Mapping[str, Experiment] | None = None) -> Plan:
    """Chooses a run's attempts. Raises UsageError for any mistake that shows before the run starts.

    `definitions` are experiments to run in place of the suite's.
    """
    suite.config  # noqa: B018 - a broken config is the first thing to hear of
    definitions = definitions or suite.experiments(settings.experiments)
    if not definitions:
        raise UsageError(f"{suite.root / 'experiments'} holds no experiment. `niceeval init` writes one.")
    if not suite.evals:
        raise UsageError(f"{suite.root / 'evals'} holds no eval. The name of an eval file ends in _eval.py.")
    asked = _select(list(suite.evals.values()), settings.evals, settings.tags, "")
    experiments = [_plan_experiment(suite, name, each, asked, settings) for name, each in definitions.items()]
    if not any(experiment.evals for experiment in experiments):
        raise UsageError(f"None of the evals asked for belongs to {' or '.join(definitions)}.")
    for experiment in experiments:
        if not experiment.evals and experiment.info.id in settings.experiments:
            raise UsageError(f"None of the evals asked for belongs to {experiment.info.id}.")
    if (
        total := sum(len(experiment.evals) * experiment.info.runs for experiment in experiments)
    ) > MAX_ATTEMPTS:
        raise UsageError(f"The plan has {total:,} attempts, and a run may have {MAX_ATTEMPTS:,}. Split it.")
    _check_folders(experiments)
    return Plan(suite, settings, [experiment for experiment in experiments if experiment.evals])


def known_secrets(suite: Suite, experiments: Sequence[PlannedExperiment] = ()) -> Secrets:
    """The secrets that are known before any adapter has named its own."""
    judges = {suite.config.judge, *(item.options.judge for item in suite.evals.values())}
    values = [*secrets_in(os.environ), *secrets_in_dotenv(suite.root / ".env")]
    values += [secret for experiment in experiments for secret in experiment.secrets()]
    return Secrets([*values, *(value for judge in judges if judge for value in judge.secrets())])


def _plan_experiment(
    suite: Suite, name: str, definition: Experiment, asked: list[Eval], settings: Settings
) -> PlannedExperiment:
    every, where = list(suite.evals.values()), f"experiment {name}: "
    if definition.evals is not None and not definition.evals:
        raise UsageError(f"{where}evals is empty, so nothing would run. Leave it out to run them all.")
    own = set(_select(every, definition.evals or (), definition.tags, where))
    if definition.exclude:
        own -= set(_select(every, definition.exclude, (), where))
    if not own:
        raise UsageError(f"{where}it excludes every eval that it selects.")
    evals = sample([item for item in asked if item in own], settings.limit, settings.seed)
    agent = (
        definition.agent.moved_to(endpoint_from_flags(settings.endpoint))
        if settings.endpoint
        else definition.agent
    )
    info = ExperimentInfo(
        id=name,
        description=definition.description,
        adapter=str(agent),
        model=settings.model or definition.model,
        reasoning_effort=definition.reasoning_effort,
        flags=definition.flags | (settings.flags or {}),
        runs=settings.runs or definition.runs,
        early_exit=definition.early_exit if settings.early_exit is None else settings.early_exit,
        pass_rate=definition.pass_rate,
        max_error_rate=definition.max_error_rate,
        budget=definition.budget,
        evals=[item.id for item in evals],
    )
    return PlannedExperiment(info, definition, agent, evals, suite.config, settings)


def _select(evals: list[Eval], prefixes: Sequence[str], tags: Sequence[str], where: str) -> list[Eval]:
    """Chooses evals. A name that matches nothing is refused, or a typo would quietly leave some out."""
    for prefix in prefixes:
        if not any(selects(prefix, item) for item in evals):
            if is_glob(prefix) or prefix.endswith(".py"):
                raise UsageError(f"{where}No eval matches {prefix!r}. `niceeval list` shows them.")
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
        if (not prefixes or any(selects(prefix, item) for prefix in prefixes))
        and (not tags or any(tag in item.options.tags for tag in tags))
    ]
    if not chosen:
        raise UsageError(f"{where}No eval under {', '.join(prefixes)} has the tag {' or '.join(tags)}.")
    return chosen


def endpoint_from_flags(addresses: Sequence[str]) -> Endpoint:
    """The endpoint that `--endpoint` names. Its token is in NICEEVAL_TOKEN, if that is set."""
    parsed = tuple(dict.fromkeys(parse_address(address, Path.cwd()) for address in addresses))
    return Endpoint(parsed, TOKEN_VARIABLE if os.environ.get(TOKEN_VARIABLE) else None)


def check_refusals(plan: Plan) -> None:
    """Refuses the evals that say that they cannot run, all in one message."""
    refused: dict[str, dict[str, None]] = {}
    for experiment in plan.experiments:
        for item in experiment.evals:
            ask = item.definition.refusal
            if ask and (reason := ask(item.arguments[0], experiment.definition.sandbox)):
                refused.setdefault(reason, {})[item.id] = None
    if refused:
        lines = [f"{shorten(', '.join(ids), 1000)} cannot run: {reason}." for reason, ids in refused.items()]
        raise UsageError("\n".join([*lines, "Fix the cause, or leave each out with exclude=."]))


def _check_folders(experiments: list[PlannedExperiment]) -> None:
    """Refuses ids whose folders would clash, also on a disk that ignores letter case or Unicode form."""
    seen: dict[str, str] = {}
    for experiment in experiments:
        for item in experiment.evals:
            folder, name = layout.eval_dir(experiment.info.id, item.id), f"{item.id} in {experiment.info.id}"
            path = folder.encode(errors="replace")
            if len(path) > layout.MAX_PATH_BYTES or max(map(len, path.split(b"/"))) > layout.MAX_NAME_BYTES:
                raise UsageError(f"{item.file}: the id {shorten(name, 120)} is too long to name a folder.")
            if (other := seen.setdefault(unicodedata.normalize("NFC", folder).casefold(), name)) is not name:
                raise UsageError(f"{name} and {other} would be stored in one folder. Rename one.")
    for folder, name in seen.items():
        for attempt in re.finditer(r"/a[0-9]+(?=/|$)", folder):
            if owner := seen.get(folder[: attempt.start()]):
                raise UsageError(f"{name} would be stored inside an attempt of {owner}. Rename one.")
