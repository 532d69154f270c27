"""One seed: a run that meets its faults and is resumed until it is done.

`run_trial` starts this module in namespaces of its own, where it mounts small disks.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.system import REPO
from tests.system.faults import invariants
from tests.system.faults.invariants import Life
from tests.system.faults.namespaces import end_neighbours, isolated, neighbours, send
from tests.system.faults.replicas import Replica
from tests.system.faults.scenario import WIDTH, Scenario

HANG_SECONDS = 200
SETTLE_SECONDS = 60


class Hang(Exception):
    pass


def run_trial(seed, engine=None, keep=None):
    """Its report. A scenario with Docker needs `engine`. If it breaks, its files are copied into `keep`."""
    assert engine or Scenario.of(seed).sandbox != "docker"
    with tempfile.TemporaryDirectory(prefix="faults-", dir="/tmp") as folder:
        command = [*isolated(), sys.executable, "-m", "tests.system.faults.trial", str(seed), folder]
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "DOCKER_HOST": engine.host if engine else ""}
        env["PYTHONPATH"] = f"{REPO}:{REPO / 'sdk_python'}"
        done = subprocess.run(command, cwd=REPO, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"seed {seed}:\n{done.stderr}"
        report = json.loads(done.stdout)
        if engine and Scenario.of(seed).sandbox == "docker" and not settles(lambda: not engine.containers()):
            report["broken"].append(f"containers are left: {[each['Names'] for each in engine.containers()]}")
            for each in engine.containers():
                engine.api.remove_container(each, force=True)
        if keep and report["broken"]:
            shutil.copytree(folder, Path(keep, f"seed-{seed}"), dirs_exist_ok=True)
        return report


def settles(condition, seconds=SETTLE_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


class Trial:
    def __init__(self, scenario, folder):
        self.scenario, self.folder = scenario, folder
        self.root = shutil.copytree(Path(__file__).with_name("suite"), folder / "suite")
        self.results, self.tmp, self.journal = self.root / ".niceeval", folder / "tmp", folder / "journal"
        self.journal.touch()
        for disk in (self.results, self.tmp):
            disk.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk], check=True)
        self.env = os.environ | {
            "HOME": str(folder),
            "TMPDIR": str(self.tmp),
            "COLUMNS": "200",
            "FAULTS_JOURNAL": str(self.journal),
            "FAULTS_SANDBOX": scenario.sandbox,
            "FAULTS_CASES": str(scenario.cases),
        }
        log = (folder / "replicas.log").open("a")
        self.replicas = [Replica(n, self.root / "agent.py", self.env, log) for n in range(scenario.replicas)]
        self.env["FAULTS_REPLICAS"] = " ".join(each.address for each in self.replicas)
        self.waiting = list(scenario.faults)
        self.lives = []
        self.struck = set()
        self.abandoned = set()
        """Replicas that are not started again until the runner is."""

    def notes(self):
        return [json.loads(line) for line in self.journal.read_text().split("\n")[:-1]]

    def run(self):
        """A life that meets no fault must finish the run."""
        while not self.lives or (self.lives[-1].faults and not self.lives[-1].finished):
            self.live()

    def live(self):
        for replica in self.replicas:
            self.wait(lambda replica=replica: replica.revive() or replica.listens(), "a replica to start")
        number, faults = len(self.lives) + 1, []
        hurried = any(fault.kind == "freeze adapter for good" for fault in self.waiting)
        flags = ["--max-concurrency", str(WIDTH), "--timeout", "2" if hurried else "100"]
        flags += ["--resume"] if any(self.results.glob("*/run.json")) else []
        output = self.folder / f"life{number}.log"
        with output.open("w") as file:
            self.runner = subprocess.Popen(
                [sys.executable, "-m", "niceeval", "exp", *flags],
                cwd=self.root,
                env=self.env | {"FAULTS_LIFE": str(number)},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        while self.wait(lambda: self.ended() or self.is_due(), "the run to go on") and not self.ended():
            fault = self.waiting[0]
            if not fault.after:
                settles(lambda: b'"lease"' in self.journal.read_bytes(), fault.chance / 2)
            time.sleep(fault.chance * 0.02)
            if not self.ended() and self.strike(fault):
                faults.append(self.waiting.pop(0).kind)
            if "kill" in fault.kind and "runner" in fault.kind:
                self.runner.wait()
        self.mend()
        self.lives.append(
            Life(number, faults, hurried, self.runner.returncode, output.read_text(), self.results)
        )

    def ended(self):
        return self.runner.poll() is not None

    def is_due(self):
        for replica in self.replicas:
            if replica.process.pid not in self.abandoned:
                replica.revive()
        return self.waiting and self.journal.read_bytes().count(b'"lease"') >= self.waiting[0].after

    def wait(self, condition, what):
        if not settles(condition, HANG_SECONDS):
            raise Hang(f"it hung in life {len(self.lives) + 1}, waiting for {what}")
        return True

    def strike(self, fault):
        """Returns False if there is nothing to hit yet."""
        runner, pause = self.runner.pid, 0.1 + fault.chance / 2
        match fault.kind:
            case "kill runner":
                send(runner, signal.SIGKILL)
            case "interrupt runner":
                send(runner, signal.SIGINT if fault.chance < 0.5 else signal.SIGTERM)
            case "interrupt runner twice":
                self.signal_twice(runner, signal.SIGINT, pause, signal.SIGINT)
            case "freeze runner":
                self.signal_twice(runner, signal.SIGSTOP, pause, signal.SIGCONT)
            case "freeze runner, then kill it":
                self.signal_twice(runner, signal.SIGSTOP, pause, signal.SIGKILL)
            case "reset connections" | "close connections":
                pick(self.replicas, fault).cut(reset=fault.kind.startswith("reset"))
            case "fill results disk" | "fill sandbox disk":
                fill(self.results if "results" in fault.kind else self.tmp, fault)
            case "fill results disk briefly":
                fill(self.results, fault)
                time.sleep(pause / 3)
                (self.results / ".filler").unlink(missing_ok=True)
            case "kill sandbox":
                return self.kill_sandbox(fault)
            case _:
                return self.strike_adapter(fault, pause)
        return True

    def strike_adapter(self, fault, pause):
        if not (
            adapter := pick(
                [pid for pid, line in neighbours(os.getpid()).items() if "agent.py" in line], fault
            )
        ):
            return False
        if fault.kind == "freeze adapter":
            self.signal_twice(adapter, signal.SIGSTOP, pause, signal.SIGCONT)
        elif fault.kind == "freeze adapter for good":
            send(adapter, signal.SIGSTOP)
        else:
            self.struck.add(adapter)
            self.abandoned |= {adapter} if fault.chance > 0.85 else set()
            send(adapter, signal.SIGKILL if fault.kind == "kill adapter" else signal.SIGTERM)
        return True

    def kill_sandbox(self, fault):
        """Kills all that runs in one of them."""
        if self.scenario.sandbox == "docker":
            return kill_container(fault)
        members = {}
        for pid in neighbours(os.getpid()):
            with suppress(OSError):
                for variable in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    if variable.startswith(b"NICEEVAL_SANDBOX="):
                        members.setdefault(variable, []).append(pid)
        for pid in pick(list(members.values()), fault) or ():
            send(pid, signal.SIGKILL)
        return bool(members)

    def signal_twice(self, pid, first, pause, second):
        send(pid, first)
        time.sleep(pause)
        send(pid, second)

    def mend(self):
        """What a user would do before resuming. A launched adapter that is frozen is niceeval's to end."""
        for disk in (self.results, self.tmp):
            (disk / ".filler").unlink(missing_ok=True)
        for replica in self.replicas:
            replica.process.send_signal(signal.SIGCONT)
            if replica.process.pid in self.struck:
                self.wait(lambda replica=replica: replica.process.poll() is not None, "a replica to drain")

    def leftovers(self):
        replicas = {each.process.pid for each in self.replicas if each.process.poll() is None}
        processes = [line for pid, line in neighbours(os.getpid()).items() if pid not in replicas]
        notes = [note for note in self.notes() if note["pid"] in replicas]
        leases = [{note["lease"] for note in notes if note["what"] == what} for what in ("setup", "teardown")]
        return [
            *processes,
            *map(str, self.tmp.iterdir()),
            *(f"lease {each}" for each in leases[0] - leases[1]),
        ]

    def check(self):
        try:
            self.run()
        except Hang as hang:
            return [str(hang)]
        # Waiting lets the agents' notes be complete, too.
        left = [] if settles(lambda: not self.leftovers()) else [f"these are left: {self.leftovers()}"]
        return [*invariants.broken(self.scenario, self.lives, self.notes(), self.results), *left]


def pick(choices, fault):
    return choices[int(fault.chance * 1000) % len(choices)] if choices else None


def kill_container(fault):
    import docker

    with docker.APIClient(os.environ["DOCKER_HOST"]) as api, suppress(docker.errors.APIError):
        if container := pick(api.containers(), fault):
            api.kill(container)
            return True
    return False


def fill(disk, fault):
    """Leaves a few pages, so that the disk runs out in the middle of some later write."""
    with open(disk / ".filler", "ab", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(1 << 20))
        filler.truncate(max(0, os.fstat(filler.fileno()).st_size - 4096 * int(fault.chance * 6)))


def main(seed, folder):
    trial = Trial(Scenario.of(seed), folder)
    try:
        broken = trial.check()
    finally:
        end_neighbours(os.getpid())
    if broken:
        shutil.copytree(trial.results, folder / "results")
    last = trial.lives[-1].settled.values() if trial.lives else ()
    report = {
        "broken": broken,
        "faults": [kind for life in trial.lives for kind in life.faults],
        "lives": len(trial.lives),
        "outcomes": [line["outcome"] for line in last],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
