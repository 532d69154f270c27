"""Ten attempts whose set-up takes 20 seconds, as `setup=` and as `prepare=`, on each provider.

python -m benchmarks.prepare [--seconds S] [--image IMAGE] [--skip-setup]

Docker uses the engine at DOCKER_HOST with --image. Without it, one is started, which needs root.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.sandbox import SUITE

ATTEMPTS, AT_ONCE = 10, 4
EVAL = """
import os
from niceeval import define_eval
from niceeval.expect import command_succeeded

async def install(sandbox):
    with open(os.environ["TALLY"], "a") as tally:
        tally.write(".")
    await sandbox.shell("sleep {seconds}; mkdir lib; for n in $(seq 1000); do echo $n > lib/$n; done")

@define_eval({option}=install)
async def mend(t):
    t.check(await t.sandbox.shell("test -e lib/1000 && test ! -e answer"), command_succeeded())
    await t.send("Write the answer.")
    t.sandbox.file_changed("answer")
"""


def run(suite: Path, provider: str, image: str) -> tuple[float, int]:
    """The seconds that a whole `niceeval exp` takes, and how often the set-up ran."""
    (tally := suite.parent / "tally").write_text("")
    env = os.environ | {"IMAGE": image, "TALLY": str(tally), "NICEEVAL_CACHE": str(suite.parent / "cache")}
    command = [sys.executable, "-m", "niceeval", "exp", f"on/{provider}"]
    command += ["--runs", str(ATTEMPTS), "--max-concurrency", str(AT_ONCE)]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=suite, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - start, len(tally.read_text())


def compare(provider: str, image: str, seconds: float, skip_setup: bool) -> None:
    rounds = {"setup=": "setup", "prepare=": "prepare", "prepare=, a second run": "prepare"}
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "suite")
        for label, option in list(rounds.items())[skip_setup:]:
            files = SUITE | {"evals/answer_eval.py": EVAL.format(seconds=seconds, option=option)}
            for name, text in files.items():
                (suite / name).parent.mkdir(parents=True, exist_ok=True)
                (suite / name).write_text(text)
            took, times = run(suite, provider, image)
            print(f"{provider:<12}{label:<24}{took:7.1f} s    set-ups: {times}", flush=True)
        env = os.environ | {"NICEEVAL_CACHE": f"{folder}/cache"}
        subprocess.run([sys.executable, "-m", "niceeval", "clean"], cwd=suite, env=env, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--image")
    parser.add_argument("--skip-setup", action="store_true", help="leave out the slow side")
    options = parser.parse_args()
    with ExitStack() as stack:
        if not options.image:
            from tests.support.sandboxes import BUSYBOX, docker_engine

            os.environ["DOCKER_HOST"] = stack.enter_context(docker_engine()).host
            options.image = BUSYBOX
        for provider in ("bubblewrap", "docker"):
            compare(provider, options.image, options.seconds, options.skip_setup)


if __name__ == "__main__":
    main()
