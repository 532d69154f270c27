"""Measures how cost grows: CPU with a conversation's length, and each command with the stored history.

    python benchmarks/growth.py [conversations | history] [--size N] [--runs N] [--only NAME]

The figures are of the `niceeval` process alone, without its adapter.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ADAPTER = """
from niceeval_sdk import Turn, define_agent, events, serve

async def send(input, ctx):
    start, calls = map(int, input.text.split())
    for n in range(start, start + calls):
        ctx.emit(events.action_called(f"c{n}", "look", {"n": n}), events.action_result(f"c{n}"))
        ctx.report_usage(input_tokens=1, output_tokens=1, cost_usd=0.0001)
    return Turn(events=[events.message("ok")], coverage="complete")

serve(define_agent(name="a", version="1", send=send))
"""
EXPERIMENT = """
from niceeval import define_experiment, launch
experiment = define_experiment(agent=launch("../adapter.py"), model="gpt-4o", timeout=3600)
"""
CONVERSATIONS = """
import os
from niceeval import Limits, define_eval

SIZE = int(os.environ["SIZE"])
LIMITS = Limits(tool_calls=10**6, tokens=10**9, cost=1000)

def check(t, n):
    t.called_tool("look", input={"n": n})
    t.not_called_tool("refund")
    t.message_includes("ok")
    t.max_cost(1000)

@define_eval
async def plain(t):
    for n in range(SIZE):
        await t.send(f"{5 * n} 5")

@define_eval(limits=LIMITS)
async def limits(t):
    for n in range(SIZE):
        await t.send(f"{5 * n} 5")

@define_eval
async def assertions_each_turn(t):
    for n in range(SIZE):
        await t.send(f"{5 * n} 5")
        check(t, 5 * n)

@define_eval(limits=LIMITS)
async def sessions(t):
    for n in range(SIZE):
        await t.new_session().send(f"{5 * n} 5")
        check(t, 5 * n)

@define_eval
async def assertion_each_call(t):
    await t.send(f"0 {2 * SIZE}")
    for n in range(2 * SIZE):
        t.called_tool("look", input={"n": n})
"""
CASES = """
import os
from niceeval import define_eval

@define_eval(cases=[{"id": n} for n in range(int(os.environ["SIZE"]))])
async def e(t, case):
    await t.send("0 0")
    t.message_includes("ok" if case["id"] else "no")
"""
MEASURED = """
import atexit, resource, runpy, sys
usage = lambda: resource.getrusage(resource.RUSAGE_SELF)
atexit.register(lambda: print("\\nUSED", sum(usage()[:2]), usage().ru_maxrss, file=sys.stderr))
exec(sys.argv.pop(1))
"""
CLI = "runpy.run_module('niceeval', run_name='__main__')"
VIEW = (
    "from pathlib import Path; from niceeval.view.site import Site; site = Site(Path('.niceeval').resolve());"
)
COMMANDS = {
    "--failed": (CLI, "exp", "local", "--failed", "--dry"),
    "--cached": (CLI, "exp", "local", "--cached", "--dry"),
    "--resume": (CLI, "exp", "--resume", "--dry"),
    "show": (CLI, "show"),
    "show, a typo": (CLI, "show", "x/e/1x"),
    "list": (CLI, "list"),
    "compare": (CLI, "compare", "local", "latest"),
    "clean": (CLI, "clean", "--keep", "50", "--dry"),
    "export": (CLI, "export", "x/e/1", "--atif", "exported"),
    "open_results": ("import niceeval; niceeval.open_results().run().summary",),
    "view": (VIEW + "site.document('index')",),
    "view, history": (VIEW + "site.document('history'); site.document('catalogue')",),
}


def measure(suite: Path, size: int, *arguments: str) -> str:
    command, env = [sys.executable, "-c", MEASURED, *arguments], os.environ | {"SIZE": str(size)}
    done = subprocess.run(command, cwd=suite, env=env, capture_output=True, text=True, check=False)
    seconds, peak = done.stderr.rpartition("USED")[2].split()
    megabytes = int(peak) / (1e6 if sys.platform == "darwin" else 1e3)
    return f"{float(seconds):7.1f} s {megabytes:5.0f} MB (exit {done.returncode})"


def write_suite(suite: Path, evals: str) -> None:
    for name, text in {
        "adapter.py": ADAPTER,
        "experiments/local.py": EXPERIMENT,
        "evals/x_eval.py": evals,
    }.items():
        (suite / name).parent.mkdir(parents=True, exist_ok=True)
        (suite / name).write_text(text)


def conversations(suite: Path, size: int, only: str) -> None:
    write_suite(suite, CONVERSATIONS)
    print(f"CPU and peak memory at 1, {size} and {2 * size} turns of 5 calls, or twice as many calls")
    for name in (each for each in re.findall(r"async def (\w+)", CONVERSATIONS) if only in each):
        runs = (measure(suite, n, CLI, "exp", "local", f"x/{name}", "--quiet") for n in (1, size, 2 * size))
        print(f"{name:22}", *runs, flush=True)
        print(f"{'  its rescore':22}{' ' * 54}", measure(suite, 2 * size, CLI, "rescore"), flush=True)


def add_older_copy(run: Path, year: int) -> None:
    """Stores the run again, without its evidence, as if it had been made in an earlier year."""
    older = run.with_name(f"{year}{run.name[4:]}")
    older.mkdir()
    for file in run.glob("*.json*"):
        text = file.read_text().replace(run.name, older.name)
        (older / file.name).write_text(text.replace(f'At":"{run.name[:4]}-', f'At":"{year}-'))
    assert json.loads((older / "run.json").read_text())["startedAt"].startswith(str(year))


def history(suite: Path, size: int, runs: int, only: str) -> None:
    write_suite(suite, CASES)
    print(f"{size:,} cases:", measure(suite, size, CLI, "exp", "--quiet", "--max-concurrency", "64"))
    commands = {name: command for name, command in COMMANDS.items() if only in name}
    alone = {name: measure(suite, size, *command) for name, command in commands.items()}
    run = next((suite / ".niceeval").glob("2*"))
    for age in range(1, runs):
        add_older_copy(run, int(run.name[:4]) - age)
    print(f"CPU and peak memory with 1 stored run, and with {runs}")
    for name, command in commands.items():
        print(f"{name:15}", alone[name], measure(suite, size, *command), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["conversations", "history"])
    parser.add_argument("--size", type=int, help="turns (500) or cases (10,000)")
    parser.add_argument("--runs", type=int, default=51)
    parser.add_argument("--only", default="", help="measure only the rows with this in their name")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.part != "history":
            conversations(Path(folder, "conversations"), options.size or 500, options.only)
        if options.part != "conversations":
            history(Path(folder, "history"), options.size or 10_000, options.runs, options.only)


if __name__ == "__main__":
    main()
