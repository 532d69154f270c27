"""Chooses the cases that apply to an adapter, and plays them in order."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Literal

from niceeval.client.servers import AdapterDown
from niceeval.conformance.adapter_under_test import AdapterUnderTest, reach
from niceeval.conformance.case import Case, load_cases
from niceeval.conformance.play import play
from niceeval.conformance.settings import Settings
from niceeval.model import AdapterSpec, Identity, UsageError
from niceeval.model.base import hint
from niceeval.sandbox import SandboxError

MAX_FILL = 32


@dataclass(frozen=True)
class Result:
    case: Case
    outcome: Literal["passed", "failed", "warned", "skipped"]
    detail: str = ""


async def check(adapter: AdapterSpec, settings: Settings) -> AsyncGenerator[Result]:
    """Yields each case's result.

    Raises AdapterDown if the adapter never answers, and UsageError if it cannot be checked as asked.
    """
    cases = _select(settings)
    async with AsyncExitStack() as running:
        tested = await running.enter_async_context(reach(adapter, {}))
        _refuse_unfit(adapter, tested.identity, settings)
        # The variables that the running process has, or None when it cannot be used again.
        env: dict[str, str] | None = {}
        first = tested
        for case in cases:
            if reason := _reason_to_skip(case, first, settings):
                yield Result(case, "skipped", reason)
                continue
            try:
                if tested.process and (case.fresh or case.env != env):
                    await running.aclose()
                    tested = await running.enter_async_context(reach(adapter, case.env))
                if problem := await play(case, tested, settings):
                    problem += await tested.exit_report()
            except AdapterDown as error:
                problem = str(error)
            except SandboxError as error:
                raise UsageError(f"{case.name} needs a sandbox: {error}") from None
            env = None if problem or case.fresh else case.env
            if not problem:
                yield Result(case, "passed")
            else:
                yield Result(case, "warned" if case.advice and not settings.scripted else "failed", problem)


def _select(settings: Settings) -> list[Case]:
    cases = load_cases(scripted=settings.scripted)
    names = {name: None for case in cases for name in (case.name.partition("/")[0], case.name)}
    for wanted in settings.only:
        if wanted not in names:
            raise UsageError(f"there is no check or group named {wanted!r}. {hint(wanted, names)}")
    only = set(settings.only)
    return [case for case in cases if not only or only & {case.name, case.name.partition("/")[0]}]


def _refuse_unfit(adapter: AdapterSpec, identity: Identity, settings: Settings) -> None:
    if settings.scripted and identity.name != "scripted":
        raise UsageError(
            f"--scripted is for an SDK's scripted agent, but this adapter is {identity.name!r}. Leave it out."
        )
    adapter.check_trust(identity)


def _reason_to_skip(case: Case, tested: AdapterUnderTest, settings: Settings) -> str:
    if (case.env or case.fresh or "launch" in case.needs) and not tested.process:
        return "needs a command to launch"
    if "token" in case.needs and not tested.target.token:
        return "needs --token-env"
    if "limit" in case.needs and not 0 < tested.identity.max_concurrency <= MAX_FILL:
        return f"needs an adapter whose max_concurrency is 1 to {MAX_FILL}"
    if "revision_2" in case.needs and tested.identity.revision < 2:
        return "needs revision 2 of the contract"
    if "history" in case.needs and "history" not in tested.identity.features:
        return "needs the feature `history`"
    if "patience" in case.needs and not settings.slow:
        return "needs --slow"
    return ""
