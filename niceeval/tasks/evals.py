"""`harbor_tasks`: a folder of tasks as one eval with a case for each."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat

from niceeval.context import EvalContext, EvalSandbox, Limits
from niceeval.judges import Judge
from niceeval.model import Options, UsageError
from niceeval.model.base import hint
from niceeval.project.definitions import EvalDefinition, Names, define_eval
from niceeval.project.paths import from_caller
from niceeval.sandbox import Provider
from niceeval.tasks import environments
from niceeval.tasks.folders import Task, find_tasks, read_task
from niceeval.tasks.trial import Trial

Case = dict[str, Any]

_SHOWN_PROBLEMS = 20


class _TaskOptions(Options):
    check: Callable[..., object] | None
    min_reward: float | Annotated[dict[str, float], Field(min_length=1)]
    exclude: Names
    timeout_multiplier: PositiveFloat


def harbor_tasks(
    path: str | PathLike[str],
    check: Callable[..., object] | None = None,
    *,
    min_reward: float | Mapping[str, float] = 1,
    exclude: Sequence[str] = (),
    timeout_multiplier: float = 1,
    limits: Limits | None = None,
    judge: Judge | None = None,
    pass_rate: float | None = None,
) -> EvalDefinition:
    """Makes an eval of each task in a folder. Assign the result to a name in an eval file.

    An eval's id ends in its folder's name. Its case is the task's `[metadata]`, with `id` and `task_digest`,
    and its tags are `metadata.tags` and `task.keywords`. A task that cannot run here, such as one that needs
    a GPU, is refused when a run that includes it is planned.

    Args:
        path: A task's folder, or one with tasks at any depth. A relative path starts at the calling file.
        check: A plain or async function of `t`, and of the case if it takes a second argument. It runs after
            the last verifier, to add assertions on how the agent worked.
        min_reward: The lowest reward that passes. It applies to the reward named `reward`, or to each if
            there is none of that name. A dict names the rewards that decide, with the lowest value of each.
        exclude: Names or glob patterns of task folders, which are then not even read.
        timeout_multiplier: Scales the timeouts of the build, the agent and the verifier.
        limits: `Limits` that stop a runaway agent.
        judge: A `Judge` for `check` to use in place of the config's.
        pass_rate: The share of each task's attempts that must pass, from 0 to 1.

    Raises:
        UsageError: The folder holds no task, a task is malformed, or an entry of `exclude` matches none.
    """
    options = _TaskOptions.model_validate(
        {
            "check": check,
            "min_reward": min_reward,
            "exclude": exclude,
            "timeout_multiplier": timeout_multiplier,
        }
    )
    arguments = _count_arguments(check) if check else 0
    tasks = _read_tasks(from_caller(path), options.exclude)
    trials = {task.id: Trial(task, options.min_reward, options.timeout_multiplier) for task in tasks}
    refusals = {task.id: environments.refusals(task) for task in tasks}

    async def run(t: EvalContext, case: Case) -> None:
        await trials[case["id"]].run(t)
        if check and inspect.isawaitable(result := check(*(t, case)[:arguments])):
            await result

    async def set_up(sandbox: EvalSandbox, case: Case) -> None:
        await trials[case["id"]].set_up(sandbox)

    @asynccontextmanager
    async def fixture(case: Case) -> AsyncIterator[dict[str, Any]]:
        yield environments.extensions(trials[case["id"]].task)

    def sandbox(case: Case) -> Provider | None:
        task = trials[case["id"]].task
        return None if refusals[task.id] else environments.agent_sandbox(task, options.timeout_multiplier)

    def refusal(case: Case, experiments_sandbox: Provider | None) -> str | None:
        if experiments_sandbox:
            return "a task brings its own environment, and the experiment's sandbox= would replace it"
        return "; ".join(refusals[case["id"]]) or None

    definition = define_eval(
        run,
        cases=[{**task.config.metadata, "id": task.id, "task_digest": task.digest()} for task in tasks],
        setup=set_up,
        fixture=fixture,
        sandbox=sandbox,
        tags=lambda case: _tags(trials[case["id"]].task),
        timeout=lambda case: trials[case["id"]].timeout,
        solution=lambda case: trials[case["id"]].task.solution,
        limits=limits,
        judge=judge,
        pass_rate=pass_rate,
    )
    return replace(definition, refusal=refusal)


def _count_arguments(check: Callable[..., object]) -> int:
    for arguments in (("t",), ("t", "case")):
        try:
            inspect.signature(check).bind(*arguments)
        except TypeError:
            continue
        return len(arguments)
    raise UsageError("check= is a function that takes (t) or (t, case).")


def _read_tasks(root: Path, exclude: Sequence[str]) -> list[Task]:
    """Reads the tasks, and reports all the broken ones at once."""
    found = find_tasks(root)
    left_out = set()
    for pattern in exclude:
        matched = {id for id, folder in found.items() if fnmatchcase(id, pattern) or folder.name == pattern}
        if not matched:
            raise UsageError(f"exclude= has {pattern!r}, which names no task. {hint(pattern, found)}")
        left_out |= matched
    tasks, problems = [], []
    for id in (each for each in found if each not in left_out):
        try:
            tasks.append(read_task(id, found[id]))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        more = [f"… and {len(problems) - _SHOWN_PROBLEMS:,} more."] if len(problems) > _SHOWN_PROBLEMS else []
        advice = "Fix each task, or name its folder in exclude=."
        raise UsageError("\n".join([*problems[:_SHOWN_PROBLEMS], *more, advice]))
    if not tasks:
        raise UsageError(f"exclude= leaves none of the tasks in {root}.")
    return tasks


def _tags(task: Task) -> list[str]:
    tags = task.config.metadata.get("tags")
    named = [*(tags if isinstance(tags, list) else [tags]), *task.config.task.keywords]
    return list(dict.fromkeys(tag for tag in named if isinstance(tag, str) and tag))
