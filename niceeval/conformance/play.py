"""Plays one case, step by step, up to its first miss."""

import asyncio
import json
from contextlib import AsyncExitStack
from typing import Any

from niceeval.conformance.actions import Actions
from niceeval.conformance.adapter_under_test import AdapterUnderTest
from niceeval.conformance.case import Case, Step
from niceeval.conformance.match import ABSENT, difference, expand
from niceeval.conformance.plain import Miss
from niceeval.conformance.settings import Settings
from niceeval.conformance.streams import Seen, Stream
from niceeval.model.text import shorten

ENDED_WELL = {"code": "OK", "failure": ABSENT}
# What a step expects besides what it says, unless it says how the call ends.
USUAL: dict[str, Seen] = {
    "describe": {"code": "OK"},
    "open": {"answer": "ready"},
    "send": ENDED_WELL,
    "finish": ENDED_WELL,
    "race": ENDED_WELL,
    "teardown": {"code": "OK"},
}


async def play(case: Case, adapter: AdapterUnderTest, settings: Settings) -> str | None:
    """What went wrong, if anything did."""
    missed: asyncio.Future[Miss] = asyncio.get_running_loop().create_future()

    def on_miss(miss: Miss) -> None:
        if not missed.done():
            missed.set_result(miss)

    async with AsyncExitStack() as stack:
        actions = Actions(adapter, settings, stack, on_miss)
        for number, step in enumerate(case.steps, 1):
            # A stream may break a rule at any time, even one that this step is not waiting on.
            doing = asyncio.create_task(_take(step, actions, step.within or settings.timeout))
            either: list[asyncio.Future[Any]] = [doing, missed]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                doing.cancel()
                await asyncio.wait([doing])
            if problem := missed.result() if missed.done() else doing.result():
                return f"step {number} ({step.action}): {problem}"
    return f"at the end: {missed.result()}" if missed.done() else None


async def _take(step: Step, actions: Actions, limit: float) -> str | None:
    wanted = expand(step.expect or step.until)
    if not wanted.keys() & {"code", "failure", "answer"}:
        wanted = USUAL.get(step.action, {}) | wanted
    problem, pause, seen = None, 0.05, None

    def compare(seen: Seen) -> str | None:
        found = difference(wanted, _by_name(seen, actions.id_suffix)) if wanted else None
        return found and found + _cause(seen)

    try:
        async with asyncio.timeout(limit):
            while True:
                seen = await getattr(actions, step.action)(**expand(step.arguments)) or {}
                if isinstance(seen, Stream):
                    seen = await seen.wait(lambda so_far: not compare(so_far))
                problem = compare(seen)
                if not (problem and step.until):
                    return problem
                # Each try may be a turn that someone pays for.
                pause = min(pause * 2, limit / 16)
                await asyncio.sleep(pause)
    except TimeoutError:
        problem = compare(seen.seen) if isinstance(seen, Stream) else problem
        return f"after {limit:g} s, {problem}" if problem else f"this had not finished after {limit:g} s"
    except Miss as miss:
        return str(miss)


def _by_name(seen: Seen, id_suffix: str) -> Seen:
    """Cases know an attempt by its name, which is its id without the random part."""
    if "end" not in seen:
        return seen
    return {**seen, "end": json.loads(json.dumps(seen["end"]).replace(id_suffix, ""))}


def _cause(seen: Seen) -> str:
    if "failure" in seen:
        return f"\nThe adapter sent a Failure: {shorten(seen['failure'].get('message', ''), 500)}"
    if seen.get("code", "OK") != "OK":
        return f"\nThe call ended with {seen['code']}: {seen['details'] or 'no details'}"
    return ""
