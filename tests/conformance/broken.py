"""Adapters that are broken on purpose, and what the checks make of them."""

import asyncio
import shutil
import sys
from pathlib import Path

import yaml

from niceeval.conformance import Settings, check
from niceeval.model import Launch
from tests.support.system import REPO

HERE = Path(__file__).parent
SDK_BUGS = yaml.safe_load((HERE / "sdk_bugs.yaml").read_text())


def faulty(*fault):
    return Launch((sys.executable, str(HERE / "faulty_adapter.py"), *fault), HERE)


def with_sdk_bug(name, folder):
    """The scripted agent, on a copy of the Python SDK with the bug that the case `name` is there to find."""
    package = shutil.copytree(REPO / "sdk_python/niceeval_sdk", folder / "niceeval_sdk")
    for module, text, replacement in SDK_BUGS[name]["edits"]:
        file = package / f"{module}.py"
        source = file.read_text()
        assert source.count(text) == 1, f"{name}: {file.name} should have {text!r} once. Mend sdk_bugs.yaml."
        file.write_text(source.replace(text, replacement))
    return Launch((sys.executable, "-m", "niceeval_sdk.scripted"), folder)


async def unexpected(trials, **settings):
    """Of (adapter, case name, words of the miss), those that ended in any other way."""
    room = asyncio.Semaphore(6)

    async def run(adapter, name, words):
        # Some faults show only as a step that never ends. A loaded machine may need the longer limit.
        for timeout in (2, 40):
            async with room:
                chosen = Settings(only=(name,), timeout=timeout, **settings)
                [result] = [each async for each in check(adapter, chosen)]
            if result.outcome in ("failed", "warned") and words in result.detail:
                return None
        return f"{name} on {adapter}: wanted {words!r}, but it {result.outcome}: {result.detail}"

    # One that raises must not leave the others starting their adapters as the loop closes.
    problems = await asyncio.gather(*(run(*trial) for trial in trials), return_exceptions=True)
    return [problem for problem in problems if problem]
