"""Wall time of whole runs, beside a bare gRPC client and, with --peers, three other tools.

python -m benchmarks.speed [--peers] [--go] [--scale] [--repeat N] [WORKLOAD...]
"""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.toolchains import install_once, node22, run_installer

HERE = Path(__file__).parent
GIVE_UP_SECONDS = 240
# Cases, width and seconds of sleep.
WORKLOADS = {"1": (1, 1, 0), "1000": (1000, 64, 0), "10000": (10_000, 64, 0), "wide": (2000, 500, 1)}
PYTHON_PEERS = ("pydantic-evals==2.82.*", "inspect-ai==0.3.298")
PROMPTFOO = "promptfoo@0.126"
# promptfoo calls out even with telemetry off, so every tool gets a network that holds only loopback.
OFFLINE = ("unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    finished: bool


def install_python_peers(folder: Path) -> None:
    uv = Path(sys.executable).with_name("uv")
    run_installer(uv, "venv", "--python", sys.executable, folder)
    run_installer(
        uv, "pip", "install", "--compile-bytecode", "--python", folder / "bin/python", *PYTHON_PEERS
    )


def install_promptfoo(folder: Path) -> None:
    env = os.environ | {"PATH": f"{node22()}:{os.environ['PATH']}"}
    run_installer("npm", "install", "--prefix", folder, "--ignore-scripts", PROMPTFOO, env=env)


def tools(peers: bool) -> tuple[dict[str, list[object]], list[Path]]:
    """Each tool's command, and what they need on the PATH."""
    ours = [sys.executable, "-m", "niceeval", "exp", "--max-concurrency", "{width}"]
    found: dict[str, list[object]] = {
        "niceeval": [*ours],
        "bare client": [sys.executable, HERE / "bare_client.py"],
    }
    if not peers:
        return found, []
    python = install_once("peers-python", install_python_peers) / "bin/python"
    found["pydantic-evals"] = [python, HERE / "peers/run_pydantic_evals.py"]
    found["promptfoo"] = [python, "-S", HERE / "peers/run_promptfoo.py"]
    found["Inspect AI"] = [python, HERE / "peers/run_inspect.py"]
    return found, [install_once("peers-node", install_promptfoo) / "node_modules/.bin", node22()]


def against_go(commands: dict[str, list[object]], folder: str) -> dict[str, list[object]]:
    """The runner and the bare client against the Go SDK."""
    go = f"{folder}/instant-go"
    run_installer("go", "-C", HERE.parents[1] / "sdk_go", "build", "-o", go, "./cmd/instant")
    return {
        "niceeval, Go": ["env", f"BENCH_ADAPTER={go}", *commands["niceeval"]],
        "bare client, Go": ["env", f"BENCH_ADAPTER={go}", *commands["bare client"]],
    }


def measure(command: list[object], path: list[Path], home: str, workload: tuple[int, ...]) -> Timing:
    sizes = zip(("CASES", "WIDTH", "SLEEP", "CALLS"), workload, strict=False)
    env = {f"BENCH_{name}": str(value) for name, value in sizes}
    env |= {"HOME": home, "PATH": ":".join(map(str, [*path, "/usr/bin", "/usr/sbin"])), "LANG": "C.UTF-8"}
    env |= {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
    argv = [*OFFLINE, *(str(word).replace("{width}", str(workload[1])) for word in command)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        shutil.copytree(HERE / "suite", folder, dirs_exist_ok=True)
        began = time.monotonic()
        child = subprocess.Popen(
            argv, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )
        timer = threading.Timer(
            max(GIVE_UP_SECONDS, workload[0] / 100), os.killpg, (child.pid, signal.SIGKILL)
        )
        timer.start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - began
        timer.cancel()
        if status not in (0, signal.SIGKILL):
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode(errors='replace')[-3000:]}")
    return Timing(seconds, usage.ru_maxrss / 1024, status == 0)


def compare(commands: dict[str, list[object]], path: list[Path], home: str, name: str, repeat: int) -> None:
    """Tools take turns, so that a slow spell of the machine falls on all. One that is slow runs once."""
    timings: dict[str, list[Timing]] = {tool: [] for tool in commands}
    for _ in range(repeat):
        for tool, command in commands.items():
            if not timings[tool] or timings[tool][0].seconds < 45:
                timings[tool].append(measure(command, path, home, WORKLOADS[name]))
    medians = {tool: statistics.median(each.seconds for each in own) for tool, own in timings.items()}
    for tool, own in timings.items():
        over = "" if own[0].finished else "over "
        ratio = medians["niceeval"] / medians[tool]
        figures = f"{over}{medians[tool]:.2f} s, {own[0].megabytes:.0f} MB, median of {len(own)}"
        print(f"{name:>6}  {tool:<15} {figures:<38} niceeval / this = {ratio:.2f}", flush=True)


def scale(command: list[object], home: str) -> None:
    """Short runs go before and after the long one, since a shared machine's speed drifts."""
    each: dict[int, list[float]] = {10_000: [], 100_000: []}
    for cases in (10_000, 10_000, 100_000, 10_000, 10_000):
        timing = measure(command, [], home, (cases, 64, 0))
        each[cases].append(timing.seconds / cases * 1000)
        print(f"{cases:,} attempts: {each[cases][-1]:.2f} ms each, {timing.megabytes:.0f} MB", flush=True)
    print(f"100,000 / the mean of 10,000 = {each[100_000][0] / statistics.mean(each[10_000]):.2f}")
    for calls in (2, 5_000, 25_000, 50_000):
        timing = measure(command, [], home, (1, 1, 0, calls))
        print(f"one turn of {2 * calls + 1:,} events: {timing.seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--peers", action="store_true", help="install and run the other tools too")
    parser.add_argument("--go", action="store_true", help="also run against a Go adapter")
    parser.add_argument("--scale", action="store_true", help="100,000 attempts, and 100,000 events in a turn")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    commands, path = tools(options.peers)
    with tempfile.TemporaryDirectory() as home:
        if options.go:
            commands |= against_go(commands, home)
        for command in commands.values():
            measure(command, path, home, WORKLOADS["1"])  # warms caches
        for name in options.workloads or (() if options.scale else WORKLOADS):
            compare(commands, path, home, name, options.repeat)
        if options.scale:
            scale(commands["niceeval"], home)


main()
