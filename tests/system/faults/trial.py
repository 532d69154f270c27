"""One seed: a run that meets its faults and is resumed until it is done.

`seeds.run_trial` starts this module in namespaces of its own, where it mounts small disks.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tests.system.faults import invariants
from tests.system.faults.invariants import KEY, Life
from tests.system.faults.namespaces import end_neighbours, neighbours, send
from tests.system.faults.scenario import Scenario
from tests.system.faults.servers import Model, Replica
from tests.system.faults.wire import Wire

HANG_SECONDS = 200
SETTLE_SECONDS = 60
# All of a seed's processes share this namespace. A sandbox may leave each of the others.
OURS = "time"
# The `niceeval` script, which also leaves a sign that Python itself has started.
RUNNER = "import sys; from niceeval.cli import main; open(sys.argv.pop(1), 'w').close(); main()"
# Only a timeout ends these.
ENDLESS = {"freeze adapter for good", "stall connections for good", "stall model for good"}
MODEL_ORDERS = {
    "kill model mid-reply": "die",
    "reset model mid-reply": "reset",
    "reset model before its reply": "hang up",
    "end model's reply early": "end early",
    "have model refuse": "refuse",
}


class Hang(Exception):
    pass


def settles(condition, seconds=SETTLE_SECONDS, pause=0.01):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


class Trial:
    def __init__(self, scenario, folder):
        self.scenario, self.folder = scenario, folder
        self.root = shutil.copytree(Path(__file__).with_name("suite"), folder / "suite")
        self.results, self.tmp, self.journal = self.root / ".niceeval", folder / "tmp", folder / "journal"
        self.journal.touch()
        self.started = folder / "started"
        self.signs = folder / "signs"
        self.signs.mkdir()
        size = "size=48m" if scenario.load else "size=4m"
        for disk in (self.results, self.tmp):
            disk.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", size, "none", disk], check=True)
        self.env = os.environ | {
            "HOME": str(folder),
            "TMPDIR": str(self.tmp),
            "COLUMNS": "200",
            "FAULTS_JOURNAL": str(self.journal),
            "FAULTS_SANDBOX": scenario.sandbox,
            "FAULTS_CASES": str(scenario.cases),
            "FAULTS_LOAD": scenario.load,
            "FAULTS_GATEWAY": scenario.gateway,
            # Not a name that niceeval masks by itself.
            "FAULTS_PASSPHRASE": KEY,
            "FAULTS_SIGNS": str(self.signs),
        }
        log = (folder / "servers.log").open("a")
        self.model = Model(folder, self.env, log) if scenario.gateway else None
        self.env["FAULTS_MODEL"] = self.model.url if self.model else ""
        self.replicas = [Replica(n, self.root / "agent.py", self.env, log) for n in range(scenario.replicas)]
        self.servers = [*self.replicas, *([self.model] if self.model else [])]
        self.wires = [each.wire for each in self.replicas]
        self.env["FAULTS_REPLICAS"] = " ".join(each.address for each in self.replicas)
        if scenario.needs_docker:
            from tests.system.faults.containers import Containers  # slow to import

            self.containers = Containers(self.signs)
        self.waiting = list(scenario.faults)
        self.lives = []
        self.struck = set()
        self.adapter_hits = []
        """The faults that hit an adapter, or its connections, while it had attempts open."""
        self.abandoned = set()
        """Replicas that are not started again until the runner is."""

    def run(self):
        """A life that meets no fault must finish the run."""
        while not self.lives or (self.lives[-1].faults and not self.lives[-1].finished):
            self.live()

    def live(self):
        for server in self.servers:
            self.wait(lambda server=server: server.revive() or server.listens(), "a server to start")
        number, faults = len(self.lives) + 1, []
        hurried = any(fault.kind in ENDLESS for fault in self.waiting)
        env = self.env | {"FAULTS_LIFE": str(number)}
        if not self.replicas and any("connections" in fault.kind for fault in self.waiting):
            env["FAULTS_WIRE"] = wire = str(self.folder / f"wire{number}")
            self.wires = [Wire(wire, f"{wire}.far")]
        # Without this right, the runner cannot join a container's network.
        limited = ["setpriv", "--bounding-set", "-sys_admin"] if self.scenario.tunnel else []
        flags = ["--max-concurrency", str(self.scenario.width), "--timeout", "2" if hurried else "100"]
        flags += ["--resume"] if any(self.results.glob("*/run.json")) else []
        output = self.folder / f"life{number}.log"
        self.started.unlink(missing_ok=True)
        with output.open("w") as file:
            self.runner = subprocess.Popen(
                [*limited, sys.executable, "-c", RUNNER, self.started, "exp", *flags],
                cwd=self.root,
                env=env,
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

    def revive(self):
        for server in self.servers:
            if server.process.pid not in self.abandoned:
                server.revive()

    def is_due(self):
        self.revive()
        return self.waiting and self.journal.read_bytes().count(b'"lease"') >= self.waiting[0].after

    def wait(self, condition, what):
        if not settles(condition, HANG_SECONDS):
            raise Hang(f"it hung in life {len(self.lives) + 1}, waiting for {what}")
        return True

    def strike(self, fault):
        """Returns False if there is nothing to hit yet."""
        if fault.kind.endswith(" mid-request"):
            return self.strike_mid_request(replace(fault, kind=fault.kind.removesuffix(" mid-request")))
        if fault.kind.startswith("interrupt") and not self.started.exists():
            # Python's own start answers SIGINT with a fatal error, before any program has a say.
            return False
        runner, pause = self.runner.pid, fault.pause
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
            case "fill results disk" | "fill sandbox disk":
                fill(self.results if "results" in fault.kind else self.tmp, fault)
            case "fill results disk briefly":
                fill(self.results, fault)
                time.sleep(pause / 3)
                (self.results / ".filler").unlink(missing_ok=True)
            case "kill sandbox":
                return self.kill_sandbox(fault)
            case "kill tunnel":
                # A sandbox has two, and the held request is on one of them.
                return self.containers.kill_all("tunnel")
            case kind if "connections" in kind:
                return self.strike_connections(fault)
            case kind if "model" in kind:
                return self.strike_model(fault)
            case kind if "service" in kind:
                return self.strike_service(fault)
            case _:
                return self.strike_adapter(fault)
        return True

    def strike_mid_request(self, fault):
        """The model holds a reply back until the fault has struck, however slow the machine is."""
        # A file for each fault, or the next one would hold this reply again.
        (hold := self.folder / f"hold{len(self.waiting)}").touch()
        struck = self.order(hold.name, 1) and self.strike(fault)
        hold.unlink()
        return struck

    def strike_adapter(self, fault):
        if not (adapter := fault.pick([pid for pid, line in processes().items() if "agent.py" in line])):
            return False
        self.count_adapter_hit(fault)
        if fault.kind == "freeze adapter":
            self.signal_twice(adapter, signal.SIGSTOP, fault.pause, signal.SIGCONT)
        elif fault.kind == "freeze adapter for good":
            send(adapter, signal.SIGSTOP)
        else:
            self.struck.add(adapter)
            self.abandoned |= {adapter} if fault.chance > 0.85 else set()
            send(adapter, signal.SIGKILL if fault.kind == "kill adapter" else signal.SIGTERM)
        return True

    def strike_connections(self, fault):
        """The adapter's process lives on."""
        if not (wire := fault.pick([each for each in self.wires if each.is_used()])):
            return False
        self.count_adapter_hit(fault)
        if fault.kind.startswith("stall"):
            wire.stall()
            time.sleep(fault.pause)
        if fault.kind == "stall connections":
            wire.resume()
        elif fault.kind != "stall connections for good":
            wire.cut(reset=fault.kind.startswith("reset"))
        return True

    def count_adapter_hit(self, fault):
        notes = read(self.journal)
        ended = {note["lease"] for note in notes if note["what"] == "teardown"}
        adapters = {note["pid"] for note in notes if note["what"] == "setup" and note["lease"] not in ended}
        if any(Path(f"/proc/{pid}").exists() for pid in adapters):
            self.adapter_hits.append(fault.kind)

    def strike_model(self, fault):
        if fault.kind == "kill model's client":
            clients = [pid for pid, line in processes().items() if line.startswith("busybox wget")]
            for pid in clients:
                send(pid, signal.SIGKILL)
            return bool(clients)
        if fault.kind.startswith("stall"):
            return self.order("", 9999 if fault.kind in ENDLESS else fault.pause)
        return self.order(MODEL_ORDERS[fault.kind], fault.chance * 0.05)

    def order(self, what, seconds):
        """Has the model's next reply stall halfway and then do `what`. Returns False if none comes."""
        order, draft = self.model.order, self.folder / "draft"
        draft.write_text(json.dumps([what, seconds]))
        draft.rename(order)
        self.wait(lambda: self.revive() or self.ended() or not order.exists(), "a request to the model")
        with suppress(FileNotFoundError):
            order.unlink()
            return False
        return True

    def strike_service(self, fault):
        match fault.kind:
            case "kill service":
                return self.containers.kill("store", fault)
            case "kill service mid-command":
                return self.containers.kill_busy_service(fault)
            case "freeze service" | "freeze service for good":
                return self.containers.freeze_service(fault, None if "good" in fault.kind else fault.pause)
        (self.signs / "sick").touch()
        self.wait(lambda: self.revive() or self.ended() or self.containers.any_unhealthy(), "a health check")
        (self.signs / "sick").unlink()
        # Even if none was seen, one may have failed between two looks.
        return True

    def kill_sandbox(self, fault):
        """Kills all that runs in one of them."""
        if self.scenario.needs_docker:
            return self.containers.kill("main", fault)
        members = {}
        for pid in processes():
            with suppress(OSError):
                for variable in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    if variable.startswith(b"NICEEVAL_SANDBOX="):
                        members.setdefault(variable, []).append(pid)
        for pid in fault.pick(list(members.values())) or ():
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
        for wire in self.wires:
            wire.resume()
        for replica in self.replicas:
            replica.process.send_signal(signal.SIGCONT)
            if replica.process.pid in self.struck:
                self.wait(lambda replica=replica: replica.process.poll() is not None, "a replica to drain")

    def leftovers(self):
        servers = {each.process.pid for each in self.servers if each.process.poll() is None}
        notes = [note for note in read(self.journal) if note["pid"] in servers]
        leases = [{note["lease"] for note in notes if note["what"] == what} for what in ("setup", "teardown")]
        return [
            *(line for pid, line in processes().items() if pid not in servers),
            *map(str, self.tmp.iterdir()),
            *(f"lease {each}" for each in leases[0] - leases[1]),
        ]

    def check(self):
        try:
            self.run()
        except Hang as hang:
            return [str(hang)]
        # Waiting lets the agents' notes be complete, too.
        left = (
            []
            if settles(lambda: not self.leftovers(), pause=0.1)
            else [f"these are left: {self.leftovers()}"]
        )
        notes, bills = read(self.journal), read(self.model.journal) if self.model else []
        return [*invariants.broken(self.scenario, self.lives, notes, bills, self.results), *left]


def processes():
    return neighbours(os.getpid(), OURS)


def read(journal):
    return [json.loads(line) for line in journal.read_text().split("\n")[:-1]]


def fill(disk, fault):
    """Leaves a few pages, so that the disk runs out in the middle of some later write."""
    with open(disk / ".filler", "ab", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(1 << 20))
        filler.truncate(max(0, os.fstat(filler.fileno()).st_size - 4096 * int(fault.chance * 6)))


def main(seed, folder):
    # A shell's background job ignores SIGINT, and the runner would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    trial = Trial(Scenario.of(seed), folder)
    try:
        broken = trial.check()
    finally:
        end_neighbours(os.getpid(), OURS)
    if broken:
        shutil.copytree(trial.results, folder / "results")
    last = trial.lives[-1].settled.values() if trial.lives else ()
    report = {
        "broken": broken,
        "faults": [kind for life in trial.lives for kind in life.faults],
        "adapter_hits": trial.adapter_hits,
        "lives": len(trial.lives),
        "outcomes": [line["outcome"] for line in last],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
