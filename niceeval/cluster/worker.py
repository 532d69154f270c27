"""The process on a node that runs attempts. It answers the pool's calls until its stdin ends."""

from __future__ import annotations

import asyncio
import math
import os
import secrets
import signal
import socket
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any

from niceeval.client import AdapterDown, Busy
from niceeval.client.channels import is_local
from niceeval.client.process import MAX_LOG, Output
from niceeval.cluster.bundle import unpack
from niceeval.cluster.link import Link
from niceeval.cluster.order import FORWARD_VARIABLE, Order, outline, take_variables
from niceeval.model import Endpoint, Identity, Launch, UsageError
from niceeval.project import Suite
from niceeval.results.redact import redact
from niceeval.results.secrets import Secrets, secrets_in
from niceeval.runner.executor import LocalExecutor, Try
from niceeval.runner.loop import run_loop
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, Key, Plan, known_secrets, make_plan
from niceeval.sandbox import Provider
from niceeval.sandbox.providers.bubblewrap import Bubblewrap
from niceeval.sandbox.providers.local import private_folder
from niceeval.sandbox.providers.mounts import SYSTEM, is_under
from niceeval.version import __version__

BEAT_SECONDS = 1


class Worker:
    """Runs attempts on one node. Each public coroutine is a call from the pool; text leaves masked."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._loop = asyncio.new_event_loop()
        self._root: asyncio.Future[Path] = self._loop.create_future()
        self._home = ""
        self._secrets = Secrets(secrets_in(os.environ))
        self._notifier = Notifier(
            partial(self._say, "warn"), partial(self._say, "note"), partial(link.send, "progress")
        )
        self._stack = AsyncExitStack()
        self._tasks: set[asyncio.Task[None]] = set()
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
        for stream in (1, 2):
            os.dup2(self._printed.fileno(), stream)

    def serve(self) -> None:
        loop, stopping = self._loop, threading.Event()

        def hear(number: int, method: str, *arguments: object) -> None:
            # Noted on this thread, since an eval may be blocking the loop.
            if method == "interrupt":
                stopping.set()
            loop.call_soon_threadsafe(self._take, number, method, *arguments)

        asyncio.set_event_loop(loop)
        # Adapters, sandboxes and the suite's copy go when this process does.
        self._link.listen(hear, partial(os._exit, 0))
        run_loop(
            loop,
            asyncio.sleep(math.inf),
            self._notifier,
            loop.run_until_complete(self._root),
            stopping.is_set,
        )

    async def version(self) -> str:
        return __version__

    async def load(self, order: Order, run_id: str) -> None:
        take_variables(order)
        self._secrets.add_for_run(secrets_in(os.environ))
        home, _ = await self._stack.enter_async_context(private_folder(f"niceeval-{secrets.token_hex(6)}"))
        # Under its whole path, the suite keeps its name, and a path that climbs out of it finds nothing.
        self._home = str(home / "work")
        root = Path(f"{self._home}{order.root}")
        unpack(order.archive, root)
        (root / order.folder).mkdir(parents=True, exist_ok=True)
        os.chdir(root / order.folder)
        suite = Suite(root)
        suite.origin = order.root
        if lacking := [name for name in order.expected if name not in os.environ]:
            self._notifier.warn(
                f".env stays on this machine, and a node lacks its {', '.join(lacking)}. "
                f"Set what is needed on each node, or name it in {FORWARD_VARIABLE}."
            )
        plan = _same_plan(suite, order)
        self._secrets = known_secrets(plan.suite, plan.experiments)
        self._order, self._plan = order, plan
        self._experiments = {experiment.info.id: experiment for experiment in plan.experiments}
        self._executor = LocalExecutor(plan, self._secrets)
        await self._executor.open(run_id, self._notifier)
        self._root.set_result(root)

    async def describe(self, name: str) -> Identity:
        experiment = self._experiments[name]
        if isinstance(experiment.agent, Launch):
            _check_travelled(experiment.agent, self._home)
        elif isinstance(experiment.agent, Endpoint) and self._order.host != socket.gethostname():
            _check_reachable(experiment.agent)
        identity = await self._executor.describe(experiment)
        if identity.kind == "sandbox":
            _check_hidden(self._order.root, [experiment.sandbox_for(item) for item in experiment.evals])
        return redact(identity, self._secrets)

    async def run(self, key: Key) -> Try:
        return await self._executor.run(
            Job(self._experiments[key[0]], self._plan.suite.evals[key[1]], key[2])
        )

    async def interrupt(self) -> None:
        self._executor.interrupt()

    async def close(self) -> dict[str, str]:
        for task in self._tasks - {asyncio.current_task()}:
            task.cancel()
        async with self._stack:
            logs = await self._executor.close()
        printed, file = Output(), self._printed.fileno()
        for offset in range(0, os.fstat(file).st_size, MAX_LOG):
            printed.add(os.pread(file, MAX_LOG, offset))
        return logs | ({"evals.log": self._secrets.mask(printed.text())} if printed.text() else {})

    def _take(self, number: int, method: str, *arguments: object) -> None:
        task = asyncio.create_task(self._answer(number, partial(getattr(self, method), *arguments)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)

    async def _answer(self, number: int, call: Callable[[], Any]) -> None:
        reply = partial(self._link.send, "answer", number)
        try:
            reply(await call())
        except Busy as busy:
            reply(Busy(busy.retry_after))
        except (AdapterDown, UsageError) as error:
            reply(AdapterDown(self._clean(str(error))))
        except Exception:
            reply(RuntimeError(self._clean(f"niceeval failed on a node:\n{traceback.format_exc()}")))

    def _say(self, kind: str, text: str) -> None:
        self._link.send(kind, self._clean(text))

    def _clean(self, text: str) -> str:
        """Masked, and with paths as the runner knows them."""
        return self._secrets.clean(text.replace(self._home, ""))


def _same_plan(suite: Suite, order: Order) -> Plan:
    plan = make_plan(suite, order.settings).narrowed(order.evals)
    ours = outline(plan)
    for name in order.outline | ours:
        if ours.get(name, "absent") != order.outline.get(name, "absent"):
            raise UsageError(
                f"{name} comes out differently there. If it rests on a variable, name that in "
                f"{FORWARD_VARIABLE}. It must not rest on chance, the suite's path or a file that stays here."
            )
    return plan


def _check_travelled(launch: Launch, home: str) -> None:
    for path in (str(launch.cwd), launch.argv[0], *(word for word in launch.argv if word.endswith(".py"))):
        if path.startswith(f"{home}/") and not os.path.exists(path):
            raise AdapterDown(
                f"`{launch}` needs {path}, which did not travel with the suite's folder. "
                "Move it there, or give an absolute path that each node has."
            )


def _check_hidden(original: Path, providers: list[Provider | None]) -> None:
    """Refuses a sandbox that would see the original suite: only the worker's copy is hidden from it."""
    for provider in (each or Bubblewrap() for each in providers if original.exists()):
        if isinstance(provider, Bubblewrap) and is_under(str(original), [*SYSTEM, *provider.mounts]):
            raise AdapterDown(
                f"a bubblewrap sandbox would see {original}, with its keys and hidden tests. "
                "Move the suite, or use docker()."
            )


def _check_reachable(endpoint: Endpoint) -> None:
    for address in filter(is_local, endpoint.addresses):
        raise AdapterDown(
            f"{address} is an address on the runner's machine. "
            "Give one that every node can reach, or use launch(...)."
        )


def _beat(link: Link) -> None:
    while True:
        link.send("beat")
        time.sleep(BEAT_SECONDS)


def main() -> None:
    # Ray blocks SIGINT, which adapters and sandboxes would inherit.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    link = Link.to_parent()
    threading.Thread(target=_beat, args=(link,), daemon=True).start()
    Worker(link).serve()


if __name__ == "__main__":
    main()
