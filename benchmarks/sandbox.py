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
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from niceeval.results import open_results
from niceeval.sandbox import bubblewrap, open_workspace

FILES = 5000
SUITE = {
    "adapter.py": """
from niceeval_sdk import Turn, define_sandbox_agent, events, serve

async def send(input, ctx):
    await ctx.sandbox.shell("echo 42 > answer")
    return Turn(events=[events.message("Done.")])

serve(define_sandbox_agent(name="echo", send=send))
""",
    "evals/answer_eval.py": """
from niceeval import define_eval
from niceeval.expect import command_succeeded

async def seed(sandbox):
    await sandbox.write_files({"answer": "41"})

@define_eval(setup=seed)
async def mend(t):
    await t.send("Mend the answer.")
    t.sandbox.file_changed("answer")
    await t.sandbox.write_files({"test.sh": "grep -q 42 answer"})
    t.check(await t.sandbox.run("sh", "test.sh"), command_succeeded())
""",
    "experiments/on.py": """
import os
from niceeval import define_experiment, launch
from niceeval.sandbox import bubblewrap, docker

experiments = {
    name: define_experiment(agent=launch("../adapter.py"), sandbox=sandbox)
    for name, sandbox in {"bubblewrap": bubblewrap(), "docker": docker(os.environ["IMAGE"])}.items()
}
""",
}


def attempts(provider: str, image: str, rounds: int) -> list[float]:
    """From each attempt's start to the next one's in a serial run, so removal and storage count too."""
    with tempfile.TemporaryDirectory() as suite:
        for name, text in SUITE.items():
            Path(suite, name).parent.mkdir(exist_ok=True)
            Path(suite, name).write_text(text)
        command = [sys.executable, "-m", "niceeval", "exp", f"on/{provider}", "--max-concurrency", "1"]
        command += ["--runs", str(rounds + 2)]
        done = subprocess.run(command, cwd=suite, env=os.environ | {"IMAGE": image}, capture_output=True)
        if done.returncode:
            sys.exit((done.stdout + done.stderr).decode())
        starts = sorted(each.started_at for each in open_results(suite).run().attempts if each.started_at)
    return [(later - earlier).total_seconds() for earlier, later in pairwise(starts[1:])]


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


def gits_diff(repository: Path) -> float:
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(repository, copy, dirs_exist_ok=True)
        start = time.perf_counter()
        script = "echo more >> package0/module0.py && git status && git diff"
        subprocess.run(script, shell=True, cwd=copy, check=True, capture_output=True)
        return time.perf_counter() - start


def report(target: float, sides: dict[str, Sequence[float]]) -> None:
    ours, theirs = medians = [statistics.median(times) for times in sides.values()]
    for name, median in zip(sides, medians, strict=True):
        print(f"{name:<40}{median * 1000:8.1f} ms")
    print(f"{'ratio':<40}{ours / theirs:8.2f}    (target: at most {target:g})\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--image")
    options = parser.parse_args()
    with ExitStack() as stack:
        if not options.image:
            from tests.support.sandboxes import BUSYBOX, docker_engine

            os.environ["DOCKER_HOST"] = stack.enter_context(docker_engine()).host
            options.image = BUSYBOX
        each = {name: attempts(name, options.image, options.rounds) for name in ("bubblewrap", "docker")}
        report(0.1, {f"a whole attempt on {name}": times for name, times in each.items()})
    with tempfile.TemporaryDirectory() as folder:
        make_repository(repository := Path(folder))
        pairs = [
            (asyncio.run(our_diff(repository)), gits_diff(repository)) for _ in range(options.rounds + 1)
        ]
        ours, gits = zip(*pairs[1:], strict=True)
        report(3, {f"the diff of 1 change in {FILES:,} files": ours, "git status and git diff": gits})


if __name__ == "__main__":
    main()
