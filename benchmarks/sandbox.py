"""What a sandbox costs: a whole attempt on each provider, and the diff beside git.

python -m benchmarks.sandbox [--rounds N] [--image IMAGE]

Docker uses the engine at DOCKER_HOST with --image. Without it, one is started, which needs root.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from niceeval.sandbox import Provider, bubblewrap, docker, open_workspace

FILES = 5000


async def attempt(provider: Provider) -> float:
    """Start, write a fixture, take a turn, upload a test, run it beside results.json, and remove."""
    start = time.perf_counter()
    async with open_workspace(provider) as ws:
        await ws.write_files({"answer": "41\n"})
        async with ws.turn():
            await ws.shell("echo 42 > answer")
        await ws.write_files({"test.sh": "grep -q 42 answer"})
        async with ws.lend("__niceeval__/results.json", b"{}"):
            result = await ws.run("sh", "test.sh")
    assert result.exit_code == 0 and len(ws.diff) == 1
    return time.perf_counter() - start


def make_repository(folder: Path) -> None:
    for number in range(FILES):
        file = folder / f"package{number % 100}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"value_{line} = {number * line}\n" for line in range(100)))
    git = "git -c user.name=a -c user.email=a@example.com -c gc.auto=0"
    subprocess.run(f"git init -q && git add . && {git} commit -qm start", shell=True, cwd=folder, check=True)


async def our_diff(repository: Path) -> float:
    """Both ends of the turn count, so this includes recording all the files beforehand."""
    async with open_workspace(bubblewrap(mounts=[repository])) as ws:
        await ws.run("cp", "-r", f"{repository}/.", ".")
        start = time.perf_counter()
        async with ws.turn():
            await ws.shell("echo more >> package0/module0.py")
        assert len(ws.diff) == 1
        return time.perf_counter() - start


async def gits_diff(repository: Path) -> float:
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(repository, copy, dirs_exist_ok=True)
        start = time.perf_counter()
        script = "echo more >> package0/module0.py && git status && git diff"
        subprocess.run(script, shell=True, cwd=copy, check=True, capture_output=True)
        return time.perf_counter() - start


async def compare(rounds: int, target: float, sides: dict[str, Callable[[], Awaitable[float]]]) -> None:
    times = [[await measure() for measure in sides.values()] for _ in range(rounds + 1)][1:]
    ours, theirs = medians = [statistics.median(column) for column in zip(*times, strict=True)]
    for name, median in zip(sides, medians, strict=True):
        print(f"{name:<40}{median * 1000:8.1f} ms")
    print(f"{'ratio':<40}{ours / theirs:8.2f}    (target: at most {target:g})\n")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--image")
    options = parser.parse_args()
    with ExitStack() as stack:
        if not options.image:
            from tests.support.sandboxes import BUSYBOX, docker_engine

            os.environ["DOCKER_HOST"] = stack.enter_context(docker_engine()).host
            options.image = BUSYBOX
        providers = {"an attempt on bubblewrap": bubblewrap(), "an attempt on Docker": docker(options.image)}
        await compare(options.rounds, 0.1, {name: partial(attempt, each) for name, each in providers.items()})
    with tempfile.TemporaryDirectory() as folder:
        make_repository(repository := Path(folder))
        diffs = {f"the diff of 1 change in {FILES:,} files": our_diff, "git status and git diff": gits_diff}
        await compare(options.rounds, 3, {name: partial(each, repository) for name, each in diffs.items()})


if __name__ == "__main__":
    asyncio.run(main())
