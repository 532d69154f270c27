"""Twelve trivial trials, four at once: niceeval beside Harbor, on one Docker engine.

python -m benchmarks.harbor_trials --harbor PATH [--rounds N]

PATH is the `harbor` program of a Python 3.12 environment. The engine is started here, which needs root.
Each figure is a whole command, from its start to its exit, after one round that fills the build caches.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from niceeval.results import open_results
from tests.support.sandboxes import BUSYBOX, docker_engine
from tests.support.toolchains import docker_compose

TRIALS, AT_ONCE = 12, 4
SUITE = {
    "tasks/done/task.toml": "",
    "tasks/done/instruction.md": "Make the file done.",
    "tasks/done/environment/Dockerfile": f"FROM {BUSYBOX}\nCOPY system /\nWORKDIR /app\n",
    "tasks/done/solution/solve.sh": "#!/bin/bash\ntouch done\n",
    "tasks/done/tests/test.sh": "#!/bin/bash\n[ -e done ] && echo 1 >/logs/verifier/reward.txt\n",
    "evals/bench_eval.py": 'from niceeval.tasks import harbor_tasks\ntasks = harbor_tasks("../tasks")\n',
    "experiments/oracle.py": """
from niceeval import define_experiment
from niceeval.agents import oracle
experiment = define_experiment(agent=oracle())
""",
}


def write_suite(root: Path) -> None:
    for name, text in SUITE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    # Harbor runs every command with bash.
    linked = subprocess.run(["ldd", "/bin/bash"], capture_output=True, text=True, check=True).stdout
    for file in ("/bin/bash", *re.findall(r"/\S+", linked)):
        copy = root / "tasks/done/environment/system" / file.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def timed(argv: list[object], root: Path, env: dict[str, str]) -> float:
    """The seconds that a command takes, in a network namespace that holds only loopback."""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    began = time.monotonic()
    done = subprocess.run([*isolated, *map(str, argv)], cwd=root, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.monotonic() - began


def run_ours(root: Path, env: dict[str, str]) -> tuple[float, list[float]]:
    options = ["--runs", TRIALS, "--max-concurrency", AT_ONCE]
    seconds = timed([sys.executable, "-m", "niceeval", "exp", *options], root, env)
    return seconds, [attempt.metrics["reward"] for attempt in open_results(root).run().attempts]


def run_harbor(program: Path, root: Path, env: dict[str, str]) -> tuple[float, list[float]]:
    shutil.rmtree(root / "jobs", ignore_errors=True)
    options = ["-p", "tasks", "-a", "oracle", "-k", TRIALS, "-n", AT_ONCE, "-o", "jobs", "-y"]
    seconds = timed([program, "run", *options], root, env)
    trials = [json.loads(file.read_text()) for file in root.glob("jobs/*/*/result.json")]
    return seconds, [(each["verifier_result"] or {}).get("rewards", {}).get("reward") for each in trials]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harbor", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, docker_engine() as engine:
        root, home = Path(folder, "suite"), Path(folder, "home")
        write_suite(root)
        (plugins := home / ".docker/cli-plugins").mkdir(parents=True)
        (plugins / "docker-compose").symlink_to(docker_compose() / "docker-compose")
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "DOCKER_HOST": engine.host}
        env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        times: dict[str, list[float]] = {"niceeval": [], "Harbor": []}
        for _ in range(1 + options.rounds):
            ran = run_ours(root, env), run_harbor(options.harbor.absolute(), root, env)
            for name, (seconds, rewards) in zip(times, ran, strict=True):
                if rewards != [1] * TRIALS:
                    sys.exit(f"{name} gave the rewards {rewards}.")
                times[name].append(seconds)
    medians = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    for name, seconds in times.items():
        print(f"{name:9} {medians[name]:6.1f} s  (first round {seconds[0]:.1f} s)")
    print(f"niceeval is {medians['Harbor'] / medians['niceeval']:.1f} times as fast.")


if __name__ == "__main__":
    main()
