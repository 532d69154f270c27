"""A real Ray cluster on loopback. Each node has its own host name, and cannot see the suites' folder."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.suites import Suite, finish, wait_for
from tests.support.system import need
from tests.system.faults.namespaces import end_neighbours, isolated, neighbours, send

# Ray swaps 127.0.0.1 for an outward address, and leaves the rest of loopback alone.
ADDRESS = "127.0.0.2:6379"


class Network:
    """A network namespace that holds only loopback, and the folders of what runs in it."""

    def __init__(self, holder, folder):
        self.holder, self.folder = holder, folder
        self.suites, self.tmp, self.home = folder / "suites", folder / "tmp", folder / "home"
        for each in (self.suites, self.tmp, self.home):
            each.mkdir()
        # Without this file, Ray's head asks the clouds' metadata services where it is.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "COLUMNS": "200",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        self.nodes = {}

    def start(self, *argv, env=None, **options):
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        enter = [need("nsenter"), f"--target={self.holder}", "--net", *user]
        return subprocess.Popen([*enter, *map(str, argv)], env=self.env | (env or {}), text=True, **options)

    def suite(self, name, **env):
        suite = NetworkSuite.scripted(Path(tempfile.mkdtemp(dir=self.suites), name))
        suite.network, suite.env = self, env
        return suite

    def start_node(self, name, *options, env=None):
        """The first is the head."""
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={self.folder}/ray"]
        ports = 20000 + 1000 * len(self.nodes)
        ray = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"),
            *([f"--address={ADDRESS}"] if self.nodes else head),
            f"--node-ip-address=127.0.0.{len(self.nodes) + 2}",
            *("--num-cpus=1", "--object-store-memory=200000000", *options),
            *(f"--min-worker-port={ports}", f"--max-worker-port={ports + 999}"),
        ]
        apart = 'hostname "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
        (self.tmp / name).mkdir()
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            self.nodes[name] = node = self.start(
                *("unshare", "--uts", "--mount", "sh", "-c", apart, name, self.suites, *ray),
                env={"PYTHONUNBUFFERED": "1", "NODE": name, "TMPDIR": str(self.tmp / name)} | (env or {}),
                stdout=output,
                stderr=output,
                cwd="/",
            )
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None, 180)
        assert node.poll() is None, log.read_text()

    def processes(self, node=None):
        return neighbours(self.nodes[node].pid, "uts") if node else neighbours(self.holder)

    def kill_node(self, name):
        """As when a machine loses power: nothing on it gets to react."""
        node = self.nodes[name]
        for number in (signal.SIGSTOP, signal.SIGSTOP, signal.SIGKILL):
            for pid in (*self.processes(name), node.pid):
                send(pid, number)
        node.wait()
        shutil.rmtree(self.tmp / name)

    def leftovers(self):
        """Processes and folders of niceeval's."""
        ours = [
            line for line in self.processes().values() if re.search("niceeval|ray::Relay|sleep 999", line)
        ]
        return [*ours, *self.tmp.glob("niceeval-*"), *self.tmp.glob("*/niceeval-*"), *self.tmp.glob("ray-*")]


class NetworkSuite(Suite):
    def start(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = (sys.executable, "-m", "niceeval", *arguments)
        return self.network.start(*argv, env=self.env | (env or {}), cwd=self.root, **pipes, **options)

    @contextmanager
    def running(self, *arguments, **options):
        with self.start("exp", "--executor", "ray", *arguments, start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def on_ray(self, *arguments, **options):
        return self.run("exp", "--executor", "ray", *arguments, **options)


@contextmanager
def network():
    # Ray's sockets go in here, so its path must be short.
    with tempfile.TemporaryDirectory(prefix="net", dir="/tmp") as folder:
        command = [*isolated(), "sh", "-c", "echo up; read _"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert holder.stdout.readline() == "up\n"
        made = Network(holder.pid, Path(folder))
        try:
            yield made
        finally:
            end_neighbours(holder.pid)
            for node in made.nodes.values():
                node.wait()
            finish(holder)
