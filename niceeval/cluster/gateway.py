"""The only process of ours that talks to Ray. It starts workers and passes on their messages.

It hears `hire`, `send`, `dismiss` and `leave`, and says `nodes`, `heard`, `lost` and `failed`.
"""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from shlex import quote
from typing import Any
from urllib.parse import urlsplit

from niceeval.cluster.link import Link
from niceeval.sandbox.providers.local import Janitor

POLL_SECONDS = 2
CONNECT_SECONDS = 10
LEAVE_SECONDS = 10
BATCH = 200


class Relay:
    """The actor on a node. Ray sends this class by value, so it runs even where niceeval is missing."""

    def __init__(self) -> None:
        self._worker, theirs = multiprocessing.Pipe()
        self._has_spoken = False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
        command = [sys.executable, "-u", "-P", "-m", "niceeval.cluster.worker"]
        with theirs:
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), stderr=self._errors)

    def send(self, messages: list[bytes]) -> None:
        with suppress(OSError):
            for message in messages:
                self._worker.send_bytes(message)

    def receive(self) -> list[bytes] | str:
        """At least one message, or how the worker ended."""
        messages: list[bytes] = []
        with suppress(EOFError, OSError):
            while not messages or (len(messages) < BATCH and self._worker.poll()):
                messages.append(self._worker.recv_bytes())
        if messages:
            self._has_spoken = True
            return messages
        if (code := self._process.wait()) < 0:
            return f"it was ended by signal {-code} ({signal.strsignal(-code)})"
        self._errors.seek(0)
        if not self._has_spoken and (words := self._errors.read().decode(errors="replace").strip()):
            return f"it did not start ({words.splitlines()[-1]}). Install niceeval in {sys.prefix} there"
        return f"it exited with code {code}"


class Gateway:
    def __init__(self, link: Link, ray: Any) -> None:
        self._link = link
        self._ray = ray
        # One call waits for messages while another delivers some. Neither is ever repeated.
        self._relay = ray.remote(num_cpus=0, max_concurrency=2, max_restarts=0, max_task_retries=0)(Relay)
        self._workers: dict[int, tuple[Any, SimpleQueue[bytes]]] = {}

    def tell_nodes(self) -> None:
        nodes = [
            (node["NodeID"], node["NodeManagerHostname"], cpus)
            for node in self._ray.nodes()
            if node["Alive"] and (cpus := node["Resources"].get("CPU"))
        ]
        self._link.send("nodes", nodes)

    def hire(self, number: int, node: str) -> None:
        place = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        self._workers[number] = self._relay.options(scheduling_strategy=place).remote(), SimpleQueue()
        for work in (self._deliver, self._collect):
            threading.Thread(target=work, args=(number,), daemon=True).start()

    def send(self, number: int, message: bytes) -> None:
        self._workers[number][1].put(message)

    def dismiss(self, number: int) -> None:
        self._ray.kill(self._workers[number][0])

    def _deliver(self, number: int) -> None:
        relay, queue = self._workers[number]
        with suppress(self._ray.exceptions.RayActorError):
            while True:
                messages = [queue.get(), *(queue.get() for _ in range(queue.qsize()))]
                self._ray.get(relay.send.remote(messages))

    def _collect(self, number: int) -> None:
        try:
            while isinstance(news := self._ray.get(self._workers[number][0].receive.remote()), list):
                self._link.send("heard", number, news)
        except Exception as error:
            news = f"Ray lost it ({type(error).__name__})"
        self._link.send("lost", number, news)


def _connect(address: str, folder: str) -> Any:
    # Under `uv run`, Ray would upload the working folder by itself.
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    if address == "local":
        os.environ |= _private_cluster(folder)
    elif (parts := urlsplit(f"//{address.rpartition('://')[2]}")).port:
        # Ray itself would try for minutes.
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    import ray

    own = {"include_dashboard": False, "num_cpus": 1, "_temp_dir": folder} if address == "local" else {}
    ray.init(address, log_to_driver=False, **own)
    return ray


def _private_cluster(folder: str) -> dict[str, str]:
    """Variables that keep a cluster to this machine and this user."""
    # Without this file in HOME, Ray asks the clouds' metadata services where it is, even with reporting off.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": folder,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback only.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _end_all() -> None:
    """This process leads a group of its own, which holds the cluster if it started one."""
    os.killpg(os.getpid(), signal.SIGKILL)


def main(address: str) -> None:
    link, leaving = Link.to_parent(), threading.Event()
    gateway: Gateway | None = None

    def hear(order: str, *arguments: Any) -> None:
        if order == "leave":
            leave()
        else:
            getattr(gateway, order)(*arguments)

    def leave() -> None:
        leaving.set()
        threading.Timer(LEAVE_SECONDS if gateway else 0, _end_all).start()

    # Ray's sockets go in here, and a socket's whole path must be short.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 20 else "/tmp"
    folder = f"{parent}/ray-{secrets.token_hex(4)}"
    janitor = Janitor(f"for try in 1 2 3 4 5; do rm -rf {quote(folder)} && break; sleep 0.2; done")
    os.mkdir(folder, 0o700)
    link.listen(hear, leave)
    try:
        ray = _connect(address, folder)
        gateway = Gateway(link, ray)
        gateway.tell_nodes()
        while not leaving.wait(POLL_SECONDS):
            gateway.tell_nodes()
        ray.shutdown(wait_for_processes=True)
        asyncio.run(janitor.close())
    except Exception as error:
        link.send("failed", str(error).strip() or type(error).__name__)
        leaving.wait()
    _end_all()


if __name__ == "__main__":
    main(sys.argv[1])
